//! The simulator on fixed seeds, and the tests of the simulator itself.

use std::io::Write;

use crate::simulator::history::{Engine, Event, History, NodeEvent};
use crate::simulator::replicas::Fault;
use crate::simulator::{Check, Counts, End, Run, history_of, play, scripts, simulate};

const SEEDS: u64 = 30;
/// A script shows its fault only in some orders of acts.
const ORDERS: u8 = 40;

fn in_each_order(history: History, fault: Option<Fault>) -> impl Iterator<Item = Run> {
    (0..ORDERS).map(move |order| play(&History { order, ..history.clone() }, fault, End::Recovery))
}

#[test]
fn the_promises_hold_through_seeded_histories() {
    let mut counts = Counts::default();
    for seed in 0..SEEDS {
        match simulate(seed) {
            Ok(run) => counts.add(&run.counts),
            Err(failure) => panic!("{failure}"),
        }
    }
    // The test harness hides what `eprintln!` writes in a test that passes.
    std::io::stderr().write_all(format!("\nThe simulator's checks over {SEEDS} seeds:\n{counts}").as_bytes()).unwrap();
    assert_eq!(counts.neglected_checks(SEEDS), [], "these checks were almost never evaluated, or mostly excused");
}

#[test]
fn under_karpenter_a_new_member_leaves_an_absent_sibling_its_node_and_gets_another() {
    for order in 0..ORDERS {
        let history = History { order, ..scripts::scale_out_beside_an_absent_members_disk() };
        let Run { broken, counts, log, .. } = play(&history, None, End::LastEvent);
        let has_launched = log.iter().any(|line| line.contains("joins, with 6 cores"));
        let excused = counts.excused(Check::VolumesKeepTheirPlace);
        assert_eq!((broken, excused, has_launched), (None, 0, true), "{}", log.join("\n"));
    }
}

#[test]
fn a_node_with_two_members_disks_drains_unless_the_database_needs_one_of_them() {
    for (engine, has_own_budget) in itertools::iproduct!([Engine::Postgres, Engine::ZooKeeper], [true, false]) {
        let history = scripts::two_disks_on_one_node(engine, has_own_budget);
        for Run { broken, counts, log, .. } in in_each_order(history, None).take(4) {
            let is_held = counts.excused(Check::EveryNodeDrains) > 0;
            assert_eq!((broken, is_held), (None, engine == Engine::ZooKeeper), "{}", log.join("\n"));
        }
    }
}

#[test]
fn no_race_lets_an_eviction_take_too_much() {
    for (race, history) in scripts::eviction_races() {
        for run in in_each_order(history, None).take(8) {
            assert_eq!(run.broken, None, "{race}:\n{}", run.log.join("\n"));
        }
    }
}

#[test]
fn planned_disruptions_lose_no_write_and_need_no_excuse() {
    for (name, history, handovers) in scripts::planned_disruptions() {
        for Run { broken, counts, log, .. } in in_each_order(history, None).take(4) {
            let excused: u64 = Check::ALL.map(|check| counts.excused(check)).iter().sum();
            let has_handed_over = counts.evaluated(Check::HandoverIsCalledFor) >= handovers;
            assert_eq!((broken, excused, has_handed_over), (None, 0, true), "{name}:\n{}", log.join("\n"));
        }
    }
}

#[test]
fn a_rollout_reaches_the_member_that_needs_it_and_a_bad_change_stops_at_the_first() {
    for (history, deletes) in [(scripts::rollout_with_the_fix(), 3), (scripts::rollout_of_a_bad_change(), 1)] {
        for order in 0..4 {
            let Run { broken, counts, log, .. } = play(&History { order, ..history.clone() }, None, End::LastEvent);
            let deleted = log.iter().filter(|line| line.contains("a rollout deletes")).count();
            assert_eq!(
                (broken, deleted, counts.excused(Check::NoWriteIsLost)),
                (None, deletes, 0),
                "{}",
                log.join("\n")
            );
        }
    }
}

#[test]
fn after_drains_repair_spreads_the_primaries_by_a_move_and_failovers_and_loses_no_write() {
    for order in 0..4 {
        let Run { broken, counts, log, .. } =
            play(&History { order, ..scripts::drains_in_turn() }, None, End::LastEvent);
        let has_moved = log.iter().any(|line| line.contains("to make room for a primary"));
        let has_failed_over = counts.evaluated(Check::FailoverIsCalledFor) > 0;
        let excused = counts.excused(Check::NoWriteIsLost);
        assert_eq!((broken, has_moved, has_failed_over, excused), (None, true, true, 0), "{}", log.join("\n"));
    }
}

#[test]
fn rebalance_finishes_beside_drains_and_outages_and_never_gives_up_the_last_copy() {
    let hazards = [Event::Nothing, Event::DrainAll, Event::Node(0, NodeEvent::LoseZone), Event::StopWebhook];
    for (engine, hazard, order) in itertools::iproduct!([Engine::Postgres, Engine::ZooKeeper], hazards, 0..4) {
        let history = History { order, ..scripts::rebalance_beside(engine, hazard, u64::from(order) * 4) };
        let Run { broken, counts, log, .. } = play(&history, None, End::Recovery);
        let claims_gone = log.iter().filter(|line| line.contains("the claim of") && line.ends_with("has gone")).count();
        let has_finished = claims_gone >= 2 || matches!(hazard, Event::StopWebhook);
        assert_eq!(
            (broken, counts.excused(Check::LastCopyIsKept), has_finished),
            (None, 0, true),
            "{}",
            log.join("\n")
        );
    }
}

#[test]
fn an_admission_reads_a_statefulset_that_its_watch_has_not_delivered() {
    let run = play(&scripts::scale_out_unseen(), None, End::LastEvent);
    assert_eq!(run.broken, None);
    // From the cache alone, the fourth pod would be taken for one of four.
    let created = run.log.iter().find(|line| line.contains("red-3 is created")).unwrap();
    assert!(created.contains("at most 2 of 5 per zone"), "{created}");
}

#[test]
fn a_seed_gives_the_same_run_each_time() {
    let [first, second] = [(); 2].map(|()| play(&history_of(11), None, End::Recovery));
    assert!(first.log.len() > 50 && first == second);
}

#[test]
fn it_finds_the_faults_of_an_earlier_release() {
    for (fault, check) in [
        (Fault::TwoWayAntiAffinity, Check::OlderPodsKeepNobodyOut),
        (Fault::RunningVolumesUnseen, Check::VolumesKeepTheirPlace),
    ] {
        let broken = in_each_order(fault.script(), Some(fault)).find_map(|run| run.broken);
        assert_eq!(broken.map(|broken| broken.check), Some(check), "{fault:?}");
        assert!(in_each_order(fault.script(), None).take(3).all(|run| run.broken.is_none()), "{fault:?}");
    }
}
