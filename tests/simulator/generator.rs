//! The random history that a seed gives.

use proptest::bool::weighted;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::history::{Autoscaler, Disk, Engine, Event, History, NodeEvent, NodeSpec, OwnRule, Pace, Replicas};
use super::history::{SUPPLIED_ZONES, Setting, Then, WorkloadEvent, WorkloadSpec};
use super::watches::Kind;

const SETTINGS: [Setting; 16] = [
    ("repair", "auto"),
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

fn on_workload(event: impl Strategy<Value = WorkloadEvent>) -> impl Strategy<Value = Event> {
    (0..3_usize, event).prop_map(|(workload, event)| Event::Workload(workload, event))
}

fn on_node(event: NodeEvent) -> impl Strategy<Value = Event> {
    (0..12_usize).prop_map(move |node| Event::Node(node, event))
}

/// Events that follow each other.
type Episode = Vec<(Event, Then)>;

fn watch_trouble(kind: impl Strategy<Value = Kind>) -> impl Strategy<Value = Event> {
    let replicas = select(&[Replicas::One(0), Replicas::One(1), Replicas::Both][..]);
    (weighted(0.5), replicas, kind, 1..=60_u64).prop_map(|(is_silent, replicas, kind, seconds)| {
        if is_silent {
            Event::SilenceWatch { replicas, kind, seconds }
        } else {
            Event::DelayWatch { replicas, kind, seconds }
        }
    })
}

fn restart() -> impl Strategy<Value = Event> {
    (0..24_usize).prop_map(|pod| Event::Restart { pod })
}

/// An event that makes an eviction hard to judge.
fn trouble() -> impl Strategy<Value = Event> {
    prop_oneof![
        3 => watch_trouble(Just(Kind::Pod)),
        4 => watch_trouble(select(&Kind::CHANGING[..])),
        3 => (1..=10_u64).prop_map(|seconds| Event::SlowOtherWebhook { seconds }),
        1 => (30..=180_u64).prop_map(|seconds| Event::StallPolling { seconds }),
        2 => on_workload(Just(WorkloadEvent::SwitchOver)),
        1 => on_node(NodeEvent::Delete),
        1 => restart(),
    ]
}

/// A source of facts falls behind, and then those facts change.
fn unseen_change() -> impl Strategy<Value = Episode> {
    let at_once = Then::Run { seconds: 0 };
    let pod_stops = (watch_trouble(Just(Kind::Pod)), restart())
        .prop_map(move |(trouble, restart)| vec![(trouble, at_once), (restart, at_once)]);
    let node_returns = (0..12_usize, watch_trouble(Just(Kind::Node))).prop_map(move |(node, trouble)| {
        vec![
            (Event::Node(node, NodeEvent::Lose), Then::Run { seconds: 1 }),
            (trouble, at_once),
            (Event::Node(node, NodeEvent::Restore), Then::Run { seconds: 3 }),
        ]
    });
    let roles_change = (30..=180_u64, 0..3_usize, 0..40_u64).prop_map(move |(stall, workload, seconds)| {
        vec![
            (Event::StallPolling { seconds: stall }, at_once),
            (Event::Workload(workload, WorkloadEvent::SwitchOver), Then::Run { seconds }),
        ]
    });
    prop_oneof![1 => pod_stops, 1 => node_returns, 2 => roles_change]
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        1 => Just(Event::Nothing),
        7 => restart(),
        6 => on_workload((0..5_usize).prop_map(|size| WorkloadEvent::Scale { size })),
        2 => on_workload(Just(WorkloadEvent::RollOut)),
        3 => on_workload(Just(WorkloadEvent::PairAnew)),
        4 => on_workload(select(&SETTINGS[..]).prop_map(WorkloadEvent::Configure)),
        1 => on_node(NodeEvent::Cordon),
        3 => on_node(NodeEvent::Drain),
        1 => Just(Event::DrainAll),
        1 => on_node(NodeEvent::Consolidate),
        1 => on_node(NodeEvent::Lose),
        1 => on_node(NodeEvent::LoseZone),
        6 => on_node(NodeEvent::Restore),
        4 => (0..4_usize).prop_map(|zone| Event::AddNode { zone }),
        1 => Just(Event::StopWebhook),
        4 => Just(Event::StartWebhook),
        1 => Just(Event::ChangeLeader),
        1 => Just(Event::LoseRecord),
        6 => trouble(),
    ]
}

fn then() -> impl Strategy<Value = Then> {
    prop_oneof![
        2 => Just(Then::Settle),
        3 => (0..120_u16).prop_map(|steps| Then::Race { steps }),
        1 => (0..60_u64).prop_map(|seconds| Then::Run { seconds }),
    ]
}

/// Up to three troubles, and then drains while they last. Events that are drawn one by one rarely meet like this.
fn troubled_drains() -> impl Strategy<Value = Episode> {
    let pause = select(&[0, 1, 20][..]).prop_map(|seconds| Then::Run { seconds });
    let troubles = prop_oneof![3 => vec((trouble(), pause.clone()), 1..4), 2 => unseen_change()];
    let drain = prop_oneof![3 => on_node(NodeEvent::Drain), 1 => Just(Event::DrainAll)];
    (troubles, vec((drain, pause), 1..4), 30..90_u64).prop_map(|(troubles, drains, seconds)| {
        let mut events = vec![(Event::Nothing, Then::Settle)];
        events.extend(troubles);
        events.extend(drains);
        events.push((Event::Nothing, Then::Run { seconds }));
        events.push((Event::RestoreAll, Then::Race { steps: 0 }));
        events
    })
}

/// A workload asks for repair and a node joins, which often gives the leader a member to move.
fn chance_to_repair() -> impl Strategy<Value = Episode> {
    (0..3_usize, 0..4_usize, then()).prop_map(|(workload, zone, then)| {
        vec![
            (Event::Workload(workload, WorkloadEvent::Configure(("repair", "on"))), Then::Race { steps: 0 }),
            (Event::AddNode { zone }, then),
        ]
    })
}

/// A zone gets a node, which often gives a crowded member a better place. Drains and an outage meet the moves.
fn rebalance_among_troubles() -> impl Strategy<Value = Episode> {
    let hazard = prop_oneof![trouble(), on_node(NodeEvent::Drain), Just(Event::DrainAll), on_node(NodeEvent::LoseZone)];
    (0..4_usize, 0..12_u64, hazard, then()).prop_map(|(zone, seconds, hazard, then)| {
        let mut events = vec![(Event::AddNode { zone }, Then::Settle)];
        events.extend((0..3).map(|workload| (Event::Rebalance { workload }, Then::Run { seconds: seconds / 3 })));
        events.extend([(hazard, then), (Event::RestoreAll, Then::Race { steps: 0 })]);
        events
    })
}

fn workload() -> impl Strategy<Value = WorkloadSpec> {
    let engine = prop_oneof![
        3 => Just(Engine::Postgres),
        3 => Just(Engine::Sharded),
        1 => Just(Engine::Mirrored),
        2 => Just(Engine::ZooKeeper),
        1 => (1..3_usize).prop_map(|replicas| Engine::AssumedRedis { replicas }),
        3 => (select(&[1, 1, 2][..]), weighted(0.3))
            .prop_map(|(replicas, lacks_last_pod)| Engine::LiveRedis { replicas, lacks_last_pod }),
    ];
    let own_rule =
        prop_oneof![6 => Just(OwnRule::None), 1 => Just(OwnRule::ZoneSpread), 1 => Just(OwnRule::NodeAntiAffinity)];
    let disk = select(&[Disk::None, Disk::None, Disk::Zonal, Disk::Local][..]);
    let pace = (select(&[0, 2, 10, 40][..]), select(&[0, 5, 30, 90][..]), 3..=20_u64)
        .prop_map(|(start, catch_up, failover)| Pace { start, catch_up, failover });
    let settings = vec(select(&SETTINGS[..]), 0..3);
    (engine, 0..5_usize, disk, own_rule, weighted(0.5), settings, weighted(0.5), pace).prop_map(
        |(engine, size, disk, own_rule, is_ordered, settings, has_own_budget, pace)| WorkloadSpec {
            engine,
            size,
            disk,
            own_rule,
            is_ordered,
            settings,
            has_own_budget,
            pace,
        },
    )
}

fn history() -> impl Strategy<Value = History> {
    let autoscaler =
        prop_oneof![4 => Just(Autoscaler::None), 1 => Just(Autoscaler::Karpenter), 1 => Just(Autoscaler::NodeGroups)];
    let node = (0..SUPPLIED_ZONES, select(&[16, 6, 3][..])).prop_map(|(zone, cores)| NodeSpec { zone, cores });
    let episode = prop_oneof![13 => (event(), then()).prop_map(|event| vec![event]), 2 => troubled_drains(), 1 => chance_to_repair(), 1 => rebalance_among_troubles()];
    let order = any::<u8>().no_shrink();
    let from_one_zone = proptest::option::weighted(0.25, (0..32_usize, rebalance_among_troubles()));
    (vec(episode, 1..32), vec(workload(), 1..4), vec(node, 1..9), autoscaler, order, from_one_zone).prop_map(
        |(mut episodes, mut workloads, mut nodes, autoscaler, order, from_one_zone)| {
            // `rebalance` has work only where volumes were made before there was a better place for them.
            if let Some((position, rebalance)) = from_one_zone {
                nodes.fill(NodeSpec { zone: 0, cores: 16 });
                workloads[0].disk = Disk::Zonal;
                episodes.insert(position % episodes.len(), rebalance);
            }
            History { autoscaler, nodes, workloads, events: episodes.concat(), order }
        },
    )
}

/// The seed's history, and the simpler ones that it can be shrunk to.
pub fn histories(seed: u64) -> impl ValueTree<Value = History> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    history().new_tree(&mut runner).unwrap()
}
