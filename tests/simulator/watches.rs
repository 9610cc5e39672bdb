//! What one replica has been told. Each kind of object has a watch of its own, which can lag or go silent.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::cluster::Cluster;

/// The product takes a watch for dead once it has heard nothing on it for this many seconds.
const SILENCE_NOTICED_AFTER: u64 = 35;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Namespace,
    NodePool,
    Node,
    StatefulSet,
    Pod,
    Claim,
    Volume,
    Budget,
    /// The ConfigMap of ended waits.
    Waits,
    /// Grants, and the layouts of Redis Clusters.
    Lease,
}

impl Kind {
    /// The kinds that change during a history.
    pub const CHANGING: [Self; 8] =
        [Self::Node, Self::StatefulSet, Self::Pod, Self::Claim, Self::Volume, Self::Budget, Self::Waits, Self::Lease];

    pub fn api_version(self) -> &'static str {
        match self {
            Self::NodePool => "karpenter.sh/v1",
            Self::StatefulSet => "apps/v1",
            Self::Budget => "policy/v1",
            Self::Lease => "coordination.k8s.io/v1",
            Self::Namespace | Self::Node | Self::Pod | Self::Claim | Self::Volume | Self::Waits => "v1",
        }
    }

    pub fn api_name(self) -> &'static str {
        match self {
            Self::Namespace => "Namespace",
            Self::NodePool => "NodePool",
            Self::Node => "Node",
            Self::StatefulSet => "StatefulSet",
            Self::Pod => "Pod",
            Self::Claim => "PersistentVolumeClaim",
            Self::Volume => "PersistentVolume",
            Self::Budget => "PodDisruptionBudget",
            Self::Waits => "ConfigMap",
            Self::Lease => "Lease",
        }
    }
}

/// One write that the API server has taken.
#[derive(Clone)]
pub struct Change {
    pub name: String,
    pub version: u64,
    pub second: u64,
    pub json: Rc<str>,
    pub is_deleted: bool,
}

#[derive(Clone, Copy)]
pub enum Trouble {
    /// Each change that is made before `until` arrives `seconds` late.
    Delay {
        seconds: u64,
        until: u64,
    },
    Silence {
        since: u64,
        until: u64,
    },
}

impl Trouble {
    fn holds_back(self, change: &Change, now: u64) -> bool {
        match self {
            Self::Delay { seconds, until } => change.second < until && now < change.second + seconds,
            Self::Silence { until, .. } => now < until,
        }
    }

    fn is_over(self, now: u64) -> bool {
        match self {
            Self::Delay { seconds, until } => now >= until + seconds,
            Self::Silence { until, .. } => now >= until,
        }
    }
}

#[derive(Default)]
pub struct Watches {
    /// How many of each kind's changes have been delivered.
    delivered: BTreeMap<Kind, usize>,
    troubles: BTreeMap<Kind, Trouble>,
}

/// How far a replica's watches had got at one moment. The checks use it to tell what the replica could have known.
#[derive(Clone)]
pub struct Seen {
    /// The cluster's version at that moment.
    pub version: u64,
    /// For each kind whose watch was behind, the version of the first change that it had not delivered.
    first_missing: BTreeMap<Kind, u64>,
}

impl Seen {
    /// Whether every change of this kind, up to this version, had been delivered.
    pub fn includes(&self, kind: Kind, version: u64) -> bool {
        version <= self.version && self.first_missing.get(&kind).is_none_or(|missing| version < *missing)
    }

    pub fn is_behind_on(&self, kind: Kind) -> bool {
        self.first_missing.contains_key(&kind)
    }

    /// The changes of this kind that had been delivered.
    pub fn changes<'a>(&self, cluster: &'a Cluster, kind: Kind) -> &'a [Change] {
        let all = cluster.changes.get(&kind).map_or(&[][..], Vec::as_slice);
        &all[..all.partition_point(|change| self.includes(kind, change.version))]
    }

    /// The names of the nodes in the replica's cache.
    pub fn nodes<'a>(&self, cluster: &'a Cluster) -> BTreeSet<&'a str> {
        let mut nodes = BTreeSet::new();
        for change in self.changes(cluster, Kind::Node) {
            if change.is_deleted {
                nodes.remove(change.name.as_str());
            } else {
                nodes.insert(change.name.as_str());
            }
        }
        nodes
    }
}

impl Watches {
    pub fn begin_trouble(&mut self, kind: Kind, trouble: Trouble) {
        self.troubles.insert(kind, trouble);
    }

    pub fn end_troubles(&mut self) {
        self.troubles.clear();
    }

    pub fn has_trouble(&self, now: u64) -> bool {
        self.troubles.values().any(|trouble| !trouble.is_over(now))
    }

    fn next_change<'a>(&self, cluster: &'a Cluster, kind: Kind) -> Option<&'a Change> {
        cluster.changes.get(&kind)?.get(self.delivered.get(&kind).copied().unwrap_or(0))
    }

    fn has_due_change(&self, cluster: &Cluster, kind: Kind) -> bool {
        let Some(change) = self.next_change(cluster, kind) else { return false };
        self.troubles.get(&kind).is_none_or(|trouble| !trouble.holds_back(change, cluster.second))
    }

    /// The kinds that have a change which may be delivered now.
    pub fn due_kinds(&self, cluster: &Cluster) -> Vec<Kind> {
        cluster.changes.keys().copied().filter(|kind| self.has_due_change(cluster, *kind)).collect()
    }

    /// The next change of a kind, if it is due. It then counts as delivered.
    pub fn take<'a>(&mut self, cluster: &'a Cluster, kind: Kind) -> Option<&'a Change> {
        if !self.has_due_change(cluster, kind) {
            return None;
        }
        let change = self.next_change(cluster, kind);
        *self.delivered.entry(kind).or_default() += 1;
        change
    }

    /// How many changes have been delivered in all.
    pub fn deliveries(&self) -> usize {
        self.delivered.values().sum()
    }

    pub fn seen(&self, cluster: &Cluster) -> Seen {
        let missing =
            cluster.changes.keys().filter_map(|kind| Some((*kind, self.next_change(cluster, *kind)?.version)));
        Seen { version: cluster.version, first_missing: missing.collect() }
    }

    /// The age that the product gives its cache, in seconds. A watch that only lags looks healthy to it, and so does
    /// a silent one at first. Our own records, and volumes, do not count towards the age.
    pub fn believed_age(&self, now: u64) -> u64 {
        let mut age = 0;
        for (kind, trouble) in &self.troubles {
            if let Trouble::Silence { since, until } = *trouble
                && (since + SILENCE_NOTICED_AFTER..until).contains(&now)
                && !matches!(kind, Kind::Waits | Kind::Lease | Kind::Volume)
            {
                age = age.max(now - since);
            }
        }
        age
    }
}
