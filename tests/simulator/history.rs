//! A history: a cluster, its workloads, and what happens to them.
//!
//! An event picks its subject by a number, modulo how many there are, so any event can be left out.

use std::fmt;

use super::watches::Kind;

pub const ZONES: [&str; 5] = ["a", "b", "c", "d", "e"];
/// The zones in which an autoscaler can add nodes.
pub const SUPPLIED_ZONES: usize = 3;

/// The name and value of a `shardspread.io/` annotation.
pub type Setting = (&'static str, &'static str);

#[derive(Clone, Debug)]
pub struct History {
    pub autoscaler: Autoscaler,
    pub nodes: Vec<NodeSpec>,
    pub workloads: Vec<WorkloadSpec>,
    pub events: Vec<(Event, Then)>,
    /// Picks the order of acts, the replica that answers, and the node that the scheduler takes.
    pub order: u8,
}

#[derive(Clone, Copy, Debug)]
pub struct NodeSpec {
    /// An index into `ZONES`.
    pub zone: usize,
    pub cores: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Autoscaler {
    None,
    /// With a NodePool that names its zones.
    Karpenter,
    /// With node groups, which the cluster does not show.
    NodeGroups,
}

#[derive(Clone, Debug)]
pub struct WorkloadSpec {
    pub engine: Engine,
    /// From 0 to 4. Each engine makes its own number of pods of it.
    pub size: usize,
    pub disk: Disk,
    pub own_rule: OwnRule,
    /// Whether its StatefulSets have the policy `OrderedReady`.
    pub is_ordered: bool,
    pub settings: Vec<Setting>,
    /// An operator's, which displaces ours and holds nobody.
    pub has_own_budget: bool,
    pub pace: Pace,
}

/// How many seconds a database takes over things.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    /// From a pod's binding until it is Ready.
    pub start: u64,
    /// From Ready until the member has its primary's position.
    pub catch_up: u64,
    /// From a primary's stop until another member is promoted.
    pub failover: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Engine {
    /// One shard in one StatefulSet.
    Postgres,
    /// One StatefulSet, known only by its `shard-by`.
    Sharded,
    /// Two StatefulSets in one `group`. The pods with the same ordinal are a shard.
    Mirrored,
    /// Three or five members that need a majority, over three StatefulSets.
    ZooKeeper,
    /// Bitnami's Redis Cluster, under `membership: assumed`. It is never asked, scaled or paired anew.
    AssumedRedis { replicas: usize },
    /// The same under `membership: live`. It may lack its last pod, which can leave a primary with no replica.
    LiveRedis { replicas: usize, lacks_last_pod: bool },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disk {
    None,
    Zonal,
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OwnRule {
    None,
    ZoneSpread,
    NodeAntiAffinity,
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Nothing,
    /// A person deletes a pod.
    Restart {
        pod: usize,
    },
    Workload(usize, WorkloadEvent),
    Node(usize, NodeEvent),
    /// A person runs `shardspread rebalance --yes`.
    Rebalance {
        workload: usize,
    },
    /// Drains every node at once.
    DrainAll,
    /// Uncordons every node, and ends every outage.
    RestoreAll,
    AddNode {
        zone: usize,
    },
    /// For two minutes, each change of this kind arrives this late. The replica cannot tell.
    DelayWatch {
        replicas: Replicas,
        kind: Kind,
        seconds: u64,
    },
    /// No change of this kind arrives for this long. The replica notices after 35 seconds.
    SilenceWatch {
        replicas: Replicas,
        kind: Kind,
        seconds: u64,
    },
    /// For two minutes, another validating webhook takes up to this long over each eviction.
    SlowOtherWebhook {
        seconds: u64,
    },
    /// For this long, the leader cannot store what it hears from a Redis Cluster.
    StallPolling {
        seconds: u64,
    },
    StopWebhook,
    StartWebhook,
    ChangeLeader,
    /// The ConfigMap of ended waits is deleted.
    LoseRecord,
}

#[derive(Clone, Copy, Debug)]
pub enum WorkloadEvent {
    Scale {
        size: usize,
    },
    /// Each of its StatefulSets gets a new template.
    RollOut,
    /// Its first pod crashes until it has a new template. The generator does not draw this, or the next.
    CrashUntilFixed,
    /// As `RollOut`, to a template with which no pod becomes Ready.
    RollOutBadChange,
    Configure(Setting),
    /// Each replica of a live Redis Cluster goes to the next primary.
    PairAnew,
    /// In each shard, a member that is in sync becomes the primary.
    SwitchOver,
}

#[derive(Clone, Copy, Debug)]
pub enum NodeEvent {
    Cordon,
    Drain,
    /// Drains the node, and deletes it once it is empty.
    Consolidate,
    Lose,
    LoseZone,
    /// The machine and its Node are gone. Its pods read as they did until they are collected, a minute later.
    Delete,
    /// Uncordons the node, and ends the outage of its zone.
    Restore,
}

/// Which of the two shardspread pods an event hits.
#[derive(Clone, Copy, Debug)]
pub enum Replicas {
    One(usize),
    Both,
}

/// What follows an event.
#[derive(Clone, Copy, Debug)]
pub enum Then {
    /// Everything runs until the cluster is quiet, and every wait that can end has ended.
    Settle,
    /// This many acts in any order, so that the next event finds work half done.
    Race { steps: u16 },
    /// Everything runs for this long.
    Run { seconds: u64 },
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "order: {}, autoscaler: {:?}, nodes: {:?}", self.order, self.autoscaler, self.nodes)?;
        for workload in &self.workloads {
            writeln!(f, "{workload:?}")?;
        }
        for (event, then) in &self.events {
            writeln!(f, "{event:?}, then {then:?}")?;
        }
        Ok(())
    }
}
