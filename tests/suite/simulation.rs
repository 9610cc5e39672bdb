//! The simulator on fixed seeds, and the tests of the simulator itself.

use crate::simulator::replicas::Fault;
use crate::simulator::{Promise, simulate};

#[test]
fn the_promises_hold_through_seeded_histories() {
    // In the last two, a Redis Cluster is paired anew while a member is absent.
    for seed in (0..10).chain([205, 383]) {
        if let Err(failure) = simulate(seed, None) {
            panic!("{failure}");
        }
    }
}

#[test]
fn a_seed_gives_the_same_run_each_time() {
    let [first, second] = [(); 2].map(|()| simulate(11, None).ok().unwrap());
    assert!(first.log.len() > 50 && first == second);
}

#[test]
fn it_finds_the_faults_of_an_earlier_release() {
    for (fault, seed, promise) in [
        (Fault::TwoWayAntiAffinity, 12, Promise::OlderPodsKeepNobodyOut),
        (Fault::RunningVolumesUnseen, 72, Promise::VolumesKeepTheirPlace),
    ] {
        assert_eq!(simulate(seed, Some(fault)).err().map(|failure| failure.broken.promise), Some(promise));
    }
}
