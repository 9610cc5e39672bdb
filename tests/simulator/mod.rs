//! A deterministic simulator. It runs the real admission and `decide` code in process, on a virtual
//! clock, inside a model of Kubernetes, and checks the promises after each step of a seeded history.
//!
//! A step is one event, or one act of a controller, a kubelet, the scheduler, a watch or the leader.
//! The tests and `make simulate` each use a part of this module.

#![allow(dead_code, unused_imports)]

mod autoscaler;
pub mod cluster;
mod controllers;
pub mod drains;
pub mod history;
pub mod objects;
mod promises;
mod recovery;
pub mod replicas;
pub mod scheduler;
mod world;

use std::fmt;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use self::cluster::Cluster;
use self::history::History;
pub use self::promises::{Broken, Promise};
use self::replicas::Fault;
use self::world::World;

/// About a quarter of a minute's work.
const SHRINKING_STEPS: u64 = 30_000;

/// How far a history is played.
#[derive(Clone, Copy, PartialEq)]
enum End {
    LastEvent,
    Recovery,
}

#[derive(Debug, PartialEq)]
pub struct Run {
    pub steps: u64,
    pub events: usize,
    /// One line for each thing that happened.
    pub log: Vec<String>,
}

pub struct Failure {
    pub seed: u64,
    pub broken: Broken,
    /// The shortest that was found to break the same promise.
    pub history: History,
    pub log: Vec<String>,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, broken: Broken { promise, how }, history, log } = self;
        writeln!(f, "{history}\n{}\n\nseed {seed} breaks {promise:?}: {how}", log.join("\n"))?;
        write!(f, "To see it again: make simulate SEED={seed}")
    }
}

fn histories(seed: u64) -> impl ValueTree<Value = History> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(seed), ..Config::default() });
    history::any().new_tree(&mut runner).unwrap()
}

/// The cluster after each event of a seed's history.
pub fn states(seed: u64) -> impl Iterator<Item = Cluster> {
    let history = histories(seed).current();
    let mut world = World::new(&history, None);
    history.events.into_iter().map(move |(event, then)| {
        world.happen(&event).and_then(|()| world.go_on(&then)).unwrap();
        world.cluster.without_past()
    })
}

fn play(history: &History, fault: Option<Fault>, end: End) -> (Run, Result<(), Broken>, End) {
    let mut world = World::new(history, fault);
    let played =
        history.events.iter().try_for_each(|(event, then)| world.happen(event).and_then(|()| world.go_on(then)));
    let (outcome, reached) = match played {
        Ok(()) if end == End::Recovery => (world.recover(), End::Recovery),
        played => (played, End::LastEvent),
    };
    (Run { steps: world.steps, events: history.events.len(), log: world.cluster.log }, outcome, reached)
}

/// Plays the history that a seed gives, and shrinks it if it breaks a promise.
pub fn simulate(seed: u64, fault: Option<Fault>) -> Result<Run, Box<Failure>> {
    let mut histories = histories(seed);
    let history = histories.current();
    let (run, outcome, end) = play(&history, fault, End::Recovery);
    let Err(broken) = outcome else { return Ok(run) };
    let mut failure = Failure { seed, broken, history, log: run.log };
    let (mut steps, mut has_another) = (0, fault.is_none() && histories.simplify());
    while has_another && steps < SHRINKING_STEPS {
        let history = histories.current();
        let (run, outcome, _) = play(&history, fault, end);
        steps += run.steps;
        has_another = match outcome {
            Err(broken) if broken.promise == failure.broken.promise => {
                failure = Failure { seed, broken, history, log: run.log };
                histories.simplify()
            }
            _ => histories.complicate(),
        };
    }
    Err(failure.into())
}
