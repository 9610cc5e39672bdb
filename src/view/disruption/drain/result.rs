//! What a plan for draining nodes says.

use std::fmt;
use std::sync::Arc;

use crate::model::{OwnerRef, Text};
use crate::view::disruption::ruling::MAY_BE_SIBLING;
use crate::view::{DownMember, Outage, Until};

/// Why a pod's eviction would be refused for as long as a drain waits.
#[derive(Clone, Debug, PartialEq)]
pub enum Blocker {
    SiblingDown(DownMember),
    /// The pairing is only assumed, and this member of what we take for another shard is down.
    PossibleSiblingDown(DownMember),
    /// The pod may be a primary, and these shards have lost their primary.
    Primaries(Vec<Text>),
    Budget(Text),
    TwoBudgets(Vec<Text>),
    /// The named pod is on the same node and in the same group. It goes first, and cannot start anywhere else.
    Beside(Text, Group),
}

/// Pods of which only so many may be away at once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    Shard,
    /// A workload whose shards cannot be told.
    Workload(Text),
    /// One pod on each node of a workload whose pairing is only assumed, so that its nodes go one at a time.
    AssumedPairing(Text),
    /// A workload that needs most of its primaries, and has no replica to promote.
    LonePrimaries(Text),
    Budget(Text),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::SiblingDown(down) => write!(f, "{down}, and is in the same shard"),
            Self::PossibleSiblingDown(down) => write!(f, "{down}, {MAY_BE_SIBLING}"),
            Self::Primaries(shards) => {
                write!(f, "the primary of shard {} is down, and the cluster needs most of them", shards.join(", "))
            }
            Self::Budget(name) => write!(f, "budget {name} allows no eviction"),
            Self::TwoBudgets(names) => write!(f, "it is under budgets {}, so its eviction fails", names.join(" and ")),
            Self::Beside(pod, group) => {
                write!(f, "{pod} cannot start again off this node, and both are ")?;
                match group {
                    Group::Shard => f.write_str("in one shard"),
                    Group::Workload(name) | Group::AssumedPairing(name) => {
                        write!(f, "in {name}, whose shards cannot be told")
                    }
                    Group::LonePrimaries(name) => write!(f, "primaries of {name}"),
                    Group::Budget(name) => write!(f, "under budget {name}"),
                }
            }
        }
    }
}

/// A finding about one pod, with the node that it is on.
#[derive(Debug)]
pub struct OnNode<T> {
    pub node: Text,
    pub namespace: Text,
    pub pod: Text,
    pub finding: T,
}

/// How a primary's role will move when its node is drained.
#[derive(Clone, Debug, PartialEq)]
pub enum Switchover {
    ByShardspread,
    ByOperator,
    /// Nobody hands it over, so the database fails over once the pod has gone.
    Unplanned,
    /// Nobody hands it over, and this budget holds the pod until a person does. With the command, if one is known.
    ByHand {
        budget: Text,
        command: Option<String>,
    },
}

/// A set with state that is no workload of ours, and all of whose pods one wave would evict.
#[derive(Debug)]
pub struct UnknownWorkload {
    pub namespace: Text,
    pub owner: Arc<OwnerRef>,
    pub pods: usize,
    /// Counted from 1.
    pub wave: usize,
}

#[derive(Debug)]
pub struct DrainPlan {
    /// The names of the nodes that can be drained together, in order.
    pub waves: Vec<Vec<Text>>,
    /// False if the search gave up before it had proved that no fewer waves would do.
    pub is_fewest: bool,
    pub blocked: Vec<OnNode<Blocker>>,
    pub pending: Vec<OnNode<Until>>,
    /// The primaries on the nodes that are in a wave.
    pub primaries: Vec<OnNode<Switchover>>,
    /// The pods whose eviction takes their database down, although nothing else is wrong with it.
    pub outages: Vec<OnNode<Outage>>,
    pub unknown_workloads: Vec<UnknownWorkload>,
    /// Each group other than a shard that needs as many waves as there are, with its namespace.
    pub bottlenecks: Vec<(Text, Group)>,
}
