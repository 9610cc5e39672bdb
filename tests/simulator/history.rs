//! What a seed gives: a cluster, its workloads, and what happens to them.
//!
//! An event picks its subject by a number, modulo how many there are, so any event can be left out.

use std::fmt;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

pub const ZONES: [&str; 5] = ["a", "b", "c", "d", "e"];
/// The zones in which an autoscaler can add nodes.
pub const SUPPLIED_ZONES: usize = 3;

const SETTINGS: [(&str, &str); 15] = [
    ("repair", "on"),
    ("repair", "off"),
    ("shard-by", "ordinal-mod:2"),
    ("shard-by", "ordinal-mod:3"),
    ("node", "required"),
    ("node", "balanced"),
    ("node", "preferred"),
    ("zone", "balanced"),
    ("zone", "required"),
    ("zone", "preferred"),
    ("wait", "auto"),
    ("wait", "45s"),
    ("wait", "forever"),
    ("max-per-node", "2"),
    ("max-per-node", "3"),
];

pub type Setting = (&'static str, &'static str);

#[derive(Clone, Debug)]
pub struct History {
    pub autoscaler: Autoscaler,
    /// The zone and cores of each.
    pub nodes: Vec<(usize, i64)>,
    pub workloads: Vec<Workload>,
    pub events: Vec<(Event, Then)>,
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
pub struct Workload {
    pub database: Database,
    /// From 0 to 4. Each database makes its own number of pods of it.
    pub size: usize,
    pub disk: Disk,
    pub own_rule: OwnRule,
    pub is_ordered: bool,
    pub settings: Vec<Setting>,
    /// An operator's, which displaces ours and holds nobody.
    pub has_own_budget: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Database {
    Postgres,
    /// Known only by its `shard-by`.
    Sharded,
    /// Bitnami's Redis Cluster, which is scaled and paired anew only if it is followed live.
    Redis {
        replicas: usize,
        is_live: bool,
    },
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

#[derive(Clone, Debug)]
pub enum Event {
    Nothing,
    Restart {
        pod: usize,
    },
    Scale {
        set: usize,
        size: usize,
    },
    RollOut {
        set: usize,
    },
    /// Each replica of a Redis Cluster goes to the next primary.
    PairAnew {
        set: usize,
    },
    Configure {
        set: usize,
        setting: Setting,
    },
    Cordon {
        node: usize,
    },
    Drain {
        node: usize,
    },
    /// Drains every node at once.
    DrainAll,
    /// Drains a node, and removes it once it is empty.
    Consolidate {
        node: usize,
    },
    LoseNode {
        node: usize,
    },
    LoseZone {
        node: usize,
    },
    RemoveNode {
        node: usize,
    },
    /// Uncordons a node, and ends the outage of its zone.
    Restore {
        node: usize,
    },
    AddNode {
        zone: usize,
    },
    StopWebhook,
    StartWebhook,
    ChangeLeader,
    LoseRecord,
}

/// What follows an event.
#[derive(Clone, Debug)]
pub enum Then {
    /// Everything runs until the cluster is quiet, and every wait that can end has ended.
    Settle,
    /// This many acts, in an order that the seed picks, so that the next event finds work half done.
    Race { steps: u16, seed: u8 },
}

fn event() -> impl Strategy<Value = Event> {
    let (set, node) = (0..3_usize, 0..12_usize);
    prop_oneof![
        1 => Just(Event::Nothing),
        8 => (0..24_usize).prop_map(|pod| Event::Restart { pod }),
        6 => (set.clone(), 0..5_usize).prop_map(|(set, size)| Event::Scale { set, size }),
        2 => set.clone().prop_map(|set| Event::RollOut { set }),
        3 => set.clone().prop_map(|set| Event::PairAnew { set }),
        4 => (set, select(&SETTINGS[..])).prop_map(|(set, setting)| Event::Configure { set, setting }),
        1 => node.clone().prop_map(|node| Event::Cordon { node }),
        3 => node.clone().prop_map(|node| Event::Drain { node }),
        1 => Just(Event::DrainAll),
        1 => node.clone().prop_map(|node| Event::Consolidate { node }),
        1 => node.clone().prop_map(|node| Event::LoseNode { node }),
        1 => node.clone().prop_map(|node| Event::LoseZone { node }),
        1 => node.clone().prop_map(|node| Event::RemoveNode { node }),
        6 => node.prop_map(|node| Event::Restore { node }),
        3 => (0..4_usize).prop_map(|zone| Event::AddNode { zone }),
        1 => Just(Event::StopWebhook),
        4 => Just(Event::StartWebhook),
        1 => Just(Event::ChangeLeader),
        1 => Just(Event::LoseRecord),
    ]
}

fn workload() -> impl Strategy<Value = Workload> {
    let database = prop_oneof![
        2 => Just(Database::Postgres),
        2 => Just(Database::Sharded),
        2 => (1..3_usize, proptest::bool::weighted(0.7)).prop_map(|(replicas, is_live)| Database::Redis { replicas, is_live }),
    ];
    let own_rule =
        prop_oneof![6 => Just(OwnRule::None), 1 => Just(OwnRule::ZoneSpread), 1 => Just(OwnRule::NodeAntiAffinity)];
    let disk = select(&[Disk::None, Disk::Zonal, Disk::Local][..]);
    (
        database,
        0..5_usize,
        disk,
        own_rule,
        proptest::bool::ANY,
        vec(select(&SETTINGS[..]), 0..3),
        proptest::bool::weighted(0.4),
    )
        .prop_map(|(database, size, disk, own_rule, is_ordered, settings, has_own_budget)| Workload {
            database,
            size,
            disk,
            own_rule,
            is_ordered,
            settings,
            has_own_budget,
        })
}

pub fn any() -> impl Strategy<Value = History> {
    let autoscaler =
        prop_oneof![4 => Just(Autoscaler::None), 1 => Just(Autoscaler::Karpenter), 1 => Just(Autoscaler::NodeGroups)];
    let then = prop_oneof![
        1 => Just(Then::Settle),
        2 => (0..120_u16, 0..=u8::MAX).prop_map(|(steps, seed)| Then::Race { steps, seed }),
    ];
    let nodes = vec((0..SUPPLIED_ZONES, select(&[16, 6, 3][..])), 1..9);
    (vec((event(), then), 1..40), vec(workload(), 1..4), nodes, autoscaler)
        .prop_map(|(events, workloads, nodes, autoscaler)| History { autoscaler, nodes, workloads, events })
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "autoscaler: {:?}, nodes: {:?}", self.autoscaler, self.nodes)?;
        self.workloads.iter().try_for_each(|workload| writeln!(f, "{workload:?}"))?;
        self.events.iter().try_for_each(|(event, then)| writeln!(f, "{event:?}, then {then:?}"))
    }
}
