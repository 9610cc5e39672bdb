//! Who is asked whether they are in sync, and what each can reply.

use std::sync::Arc;

use super::Replication;
use crate::databases::{SyncCheck, clickhouse, zookeeper};
use crate::model::{NoAnswer, Pod, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct SyncQuestion {
    pub check: SyncCheck,
    /// Whether the preset says that the engine speaks HTTPS, whatever the pods' probes show.
    pub uses_https: bool,
    /// Whether the database is a Redis Cluster, whose servers are also asked for the cluster's state.
    pub is_cluster: bool,
    pub shards: Vec<AskedShard>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AskedShard {
    /// False if these pods are only assumed to be a shard, or have yet to join one. They are then not compared.
    pub is_known: bool,
    pub members: Vec<AskedMember>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AskedMember {
    pub name: Text,
    /// None for a slot that has no pod now. It is listed so that we remember that it has answered.
    pub pod: Option<Arc<Pod>>,
    /// Whether CloudNativePG labels it as the primary. In a cluster that copies another, that member is a standby.
    pub may_lead_as_standby: bool,
}

/// One member's reply, as its engine's parser has read it.
#[derive(Clone, Debug, PartialEq)]
pub enum MemberReply {
    Replication(Replication),
    Ensemble(zookeeper::Mode),
    Tables(clickhouse::Tables),
    /// The HTTP status of the user's own check.
    Status(u16),
}

pub type Outcome = Result<MemberReply, NoAnswer>;
