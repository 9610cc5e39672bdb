//! A short history for each race and hard case, and for each fault that can be put back. Unlike a seed's history, these do
//! not change when the generator does.

use super::history::{Autoscaler, Disk, Engine, Event, History, NodeEvent, NodeSpec, OwnRule, Pace, Replicas};
use super::history::{Then, WorkloadEvent, WorkloadSpec};
use super::replicas::Fault;
use super::watches::Kind;

const LIVE_REDIS: Engine = Engine::LiveRedis { replicas: 1, lacks_last_pod: false };

/// The smallest database of an engine that has three members or more. Its own budget displaces ours, so only the
/// eviction webhook guards it.
fn database(engine: Engine) -> WorkloadSpec {
    WorkloadSpec {
        engine,
        size: 2,
        disk: Disk::None,
        own_rule: OwnRule::None,
        is_ordered: false,
        settings: Vec::new(),
        has_own_budget: true,
        pace: Pace { start: 2, catch_up: 0, failover: 10 },
    }
}

/// The database settles on this many nodes, dealt out to three zones. Each event is followed by its seconds.
fn script(nodes: usize, workload: WorkloadSpec, events: &[(Event, u64)]) -> History {
    let mut all_events = vec![(Event::Nothing, Then::Settle)];
    all_events.extend(events.iter().map(|(event, seconds)| (*event, Then::Run { seconds: *seconds })));
    History {
        autoscaler: Autoscaler::None,
        nodes: (0..nodes).map(|number| NodeSpec { zone: number % 3, cores: 16 }).collect(),
        workloads: vec![workload],
        events: all_events,
        order: 0,
    }
}

fn silence(kind: Kind) -> Event {
    Event::SilenceWatch { replicas: Replicas::Both, kind, seconds: 60 }
}

fn node(number: usize, event: NodeEvent) -> Event {
    Event::Node(number, event)
}

/// A Postgres grows from three members to five, one at a time, while no replica's watch reports it.
pub fn scale_out_unseen() -> History {
    let postgres = WorkloadSpec { is_ordered: true, ..database(Engine::Postgres) };
    let grow = Event::Workload(0, WorkloadEvent::Scale { size: 4 });
    script(6, postgres, &[(silence(Kind::StatefulSet), 0), (grow, 10)])
}

/// Races in which a careless eviction webhook lets too much go. Each is named for what the webhook must not trust.
pub fn eviction_races() -> [(&'static str, History); 13] {
    let zookeeper = || database(Engine::ZooKeeper);
    let drain_all = (Event::DrainAll, 50);
    let switch_over = Event::Workload(0, WorkloadEvent::SwitchOver);
    let unseen_restart = [(silence(Kind::Pod), 0), (Event::Restart { pod: 0 }, 0), (Event::DrainAll, 5)];
    let unseen_recovery = [
        (node(0, NodeEvent::Lose), 1),
        (node(1, NodeEvent::Lose), 1),
        (silence(Kind::Node), 0),
        (node(0, NodeEvent::Restore), 5),
        (node(0, NodeEvent::Drain), 5),
    ];
    let stall = Event::StallPolling { seconds: 180 };
    let with_lone_primary = database(Engine::LiveRedis { replicas: 1, lacks_last_pod: true });
    let with_slow_member = |engine| {
        let pace = Pace { start: 2, catch_up: 90, failover: 10 };
        let workload = WorkloadSpec { size: 1, disk: Disk::Zonal, pace, ..database(engine) };
        script(6, workload, &[(Event::Restart { pod: 1 }, 20), drain_all])
    };
    [
        ("a Ready Postgres", with_slow_member(Engine::Postgres)),
        ("a Ready ZooKeeper", with_slow_member(Engine::ZooKeeper)),
        ("a Ready Redis", with_slow_member(LIVE_REDIS)),
        ("a Ready pod that has a check of its own", with_slow_member(Engine::Sharded)),
        (
            "a cache that has not seen an eviction",
            script(3, zookeeper(), &[(silence(Kind::Pod), 0), (Event::DrainAll, 30)]),
        ),
        ("a cache that has not seen a crash", script(3, zookeeper(), &unseen_restart)),
        ("a cache that has not seen a node recover", script(3, zookeeper(), &unseen_recovery)),
        ("a cache that is known to be old", script(3, zookeeper(), &[(silence(Kind::Pod), 40), drain_all])),
        ("a Ready pod on a deleted node", script(3, zookeeper(), &[(node(0, NodeEvent::Delete), 1), drain_all])),
        (
            "a pod that another webhook holds up",
            script(3, zookeeper(), &[(Event::SlowOtherWebhook { seconds: 10 }, 0), drain_all]),
        ),
        ("roles that are minutes old", script(3, database(LIVE_REDIS), &[(stall, 0), (switch_over, 100), drain_all])),
        ("roles that are seconds old", script(3, database(LIVE_REDIS), &[(switch_over, 0), drain_all])),
        ("a primary with no replica", script(3, with_lone_primary, &[drain_all])),
    ]
}

/// Drains and rollouts that must end with no check excused, each with the number of handovers that it needs at least.
pub fn planned_disruptions() -> [(&'static str, History, u64); 5] {
    let roll_out = (Event::Workload(0, WorkloadEvent::RollOut), 600);
    let drain = (node(0, NodeEvent::Drain), 60);
    [
        ("the drain of a Redis with no disk", script(6, database(LIVE_REDIS), &[drain]), 3),
        ("the rollout of a Redis with no disk", script(6, database(LIVE_REDIS), &[roll_out]), 3),
        ("the rollout of a Postgres", script(3, database(Engine::Postgres), &[roll_out]), 1),
        ("the rollout of three ZooKeeper sets", script(3, database(Engine::ZooKeeper), &[roll_out]), 0),
        ("a rollout beside a drain", script(6, database(Engine::ZooKeeper), &[(drain.0, 0), roll_out]), 0),
    ]
}

/// Each of three nodes is drained in turn, which leaves the last one empty and most primaries on another.
pub fn drains_in_turn() -> History {
    let events =
        (0..3).flat_map(|number| [(node(number, NodeEvent::Drain), 150), (node(number, NodeEvent::Restore), 0)]);
    let settings = vec![("wait", "0s")];
    let events: Vec<_> = events.chain([(Event::Nothing, 300)]).collect();
    script(3, WorkloadSpec { settings, ..database(LIVE_REDIS) }, &events)
}

/// Three members have their volumes in the only zone. Two more zones come, and `hazard` follows the start of the moves.
pub fn rebalance_beside(engine: Engine, hazard: Event, after_seconds: u64) -> History {
    let pace = Pace { start: 2, catch_up: 20, failover: 10 };
    let rebalance = Event::Rebalance { workload: 0 };
    let events = [
        (Event::AddNode { zone: 1 }, 0),
        (Event::AddNode { zone: 2 }, 5),
        (rebalance, after_seconds),
        (hazard, 90),
        (Event::RestoreAll, 90),
        (rebalance, 300),
    ];
    let nodes = vec![NodeSpec { zone: 0, cores: 16 }; 4];
    History { nodes, ..script(0, WorkloadSpec { disk: Disk::Zonal, pace, ..database(engine) }, &events) }
}

/// The first of three members is down until the rollout reaches it, and the rollout begins with the last.
pub fn rollout_with_the_fix() -> History {
    let postgres = WorkloadSpec { disk: Disk::Zonal, ..database(Engine::Postgres) };
    let events = [(WorkloadEvent::CrashUntilFixed, 30), (WorkloadEvent::RollOut, 700)];
    script(3, postgres, &events.map(|(event, seconds)| (Event::Workload(0, event), seconds)))
}

pub fn rollout_of_a_bad_change() -> History {
    let zookeeper = WorkloadSpec { disk: Disk::Zonal, ..database(Engine::ZooKeeper) };
    script(3, zookeeper, &[(Event::Workload(0, WorkloadEvent::RollOutBadChange), 2000)])
}

/// Under Karpenter, one member is away from its local volume while the pair grows by a third.
pub fn scale_out_beside_an_absent_members_disk() -> History {
    let settings = vec![("zone", "preferred")];
    let pair = WorkloadSpec { size: 1, disk: Disk::Local, settings, ..database(Engine::Postgres) };
    let events = [
        (node(0, NodeEvent::Drain), 30),
        (Event::Workload(0, WorkloadEvent::Scale { size: 2 }), 0),
        (node(0, NodeEvent::Restore), 60),
    ];
    History { autoscaler: Autoscaler::Karpenter, ..script(2, pair, &events) }
}

/// Three members get local volumes on two nodes. The drains at the end of each history meet the two that share one.
pub fn two_disks_on_one_node(engine: Engine, has_own_budget: bool) -> History {
    let settings = vec![("node", "preferred"), ("zone", "preferred")];
    script(2, WorkloadSpec { disk: Disk::Local, settings, has_own_budget, ..database(engine) }, &[])
}

impl Fault {
    /// A history that breaks a check once this fault is put back.
    pub fn script(self) -> History {
        let pair = WorkloadSpec { size: 1, ..database(Engine::Postgres) };
        let grow = Event::Workload(0, WorkloadEvent::Scale { size: 2 });
        match self {
            // The older members' rules keep the third off their nodes, which its own rules allow.
            Self::TwoWayAntiAffinity => {
                let relax = Event::Workload(0, WorkloadEvent::Configure(("node", "preferred")));
                script(2, pair, &[(relax, 1), (grow, 10)])
            }
            // The third member is Pending, and takes the node of the first when that restarts.
            Self::RunningVolumesUnseen => {
                let pair = WorkloadSpec { disk: Disk::Local, settings: vec![("zone", "preferred")], ..pair };
                script(2, pair, &[(grow, 30), (Event::Restart { pod: 0 }, 10)])
            }
        }
    }
}
