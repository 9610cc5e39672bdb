//! A deterministic simulator. It runs the real admission, eviction and `decide` code in process, on a virtual
//! clock, inside a model of Kubernetes and of databases, and checks the promises as a seeded history plays.
//! docs/simulator.md describes the model and the checks.
//!
//! A step is one event, one wait, or one act of a controller, a kubelet, the scheduler, a drain, a watch or the leader.
//! The tests and `make simulate` each use a part of this module.

#![allow(dead_code, unused_imports)]

mod autoscaler;
mod checks;
pub mod cluster;
mod controllers;
mod counts;
mod database;
mod disruption_checks;
mod drains;
mod events;
mod excuses;
mod generator;
pub mod history;
mod leader;
pub mod objects;
mod pending_checks;
mod placement_checks;
mod polling;
mod rebalances;
mod recovery;
mod repairs;
pub mod replicas;
mod replies;
pub mod reviews;
mod rollouts;
pub mod scheduler;
pub mod scripts;
mod watches;
mod workload;
mod world;

use std::fmt;

use proptest::strategy::ValueTree;

pub use self::checks::{Broken, Check};
use self::cluster::Cluster;
pub use self::counts::Counts;
use self::generator::histories;
use self::history::History;
use self::replicas::Fault;
use self::world::World;

/// About a quarter of a minute's work.
const SHRINKING_STEPS: u64 = 60_000;

/// How far a history is played.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    LastEvent,
    Recovery,
}

#[derive(Debug, PartialEq)]
pub struct Run {
    pub steps: u64,
    pub events: usize,
    pub counts: Counts,
    /// One line for each thing that happened.
    pub log: Vec<String>,
    /// The check that ended it early, if one did.
    pub broken: Option<Broken>,
    reached: End,
}

pub struct Failure {
    pub seed: u64,
    /// The shortest that was found to break the same check.
    pub history: History,
    pub run: Run,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, history, run } = self;
        let Broken { check, how } = run.broken.as_ref().unwrap();
        writeln!(f, "{history}\n{}\n\nseed {seed} breaks {check:?}: {how}", run.log.join("\n"))?;
        write!(f, "To see it again: make simulate SEED={seed}")
    }
}

/// The history that a seed gives.
pub fn history_of(seed: u64) -> History {
    histories(seed).current()
}

/// The cluster after each event of a seed's history.
pub fn states(seed: u64) -> impl Iterator<Item = Cluster> {
    let history = history_of(seed);
    let mut world = World::new(&history, None);
    history.events.into_iter().map(move |(event, then)| {
        world.happen(event);
        world.go_on(then).unwrap();
        world.cluster.without_past()
    })
}

pub fn play(history: &History, fault: Option<Fault>, end: End) -> Run {
    let mut world = World::new(history, fault);
    let mut reached = End::LastEvent;
    let mut outcome = history.events.iter().try_for_each(|(event, then)| {
        world.happen(*event);
        world.go_on(*then)
    });
    if outcome.is_ok() && end == End::Recovery {
        reached = End::Recovery;
        outcome = world.recover();
    }
    Run {
        steps: world.steps,
        events: history.events.len(),
        counts: world.counts,
        log: world.cluster.log,
        broken: outcome.err(),
        reached,
    }
}

/// Plays the history that a seed gives, and shrinks it if it breaks a check.
pub fn simulate(seed: u64) -> Result<Run, Box<Failure>> {
    let mut histories = histories(seed);
    let history = histories.current();
    let run = play(&history, None, End::Recovery);
    let Some(Broken { check, .. }) = run.broken else { return Ok(run) };
    let end = run.reached;
    let mut failure = Failure { seed, history, run };
    let mut steps = 0;
    let mut has_another = histories.simplify();
    while has_another && steps < SHRINKING_STEPS {
        let history = histories.current();
        let run = play(&history, None, end);
        steps += run.steps;
        if run.broken.as_ref().is_some_and(|broken| broken.check == check) {
            failure = Failure { seed, history, run };
            has_another = histories.simplify();
        } else {
            has_another = histories.complicate();
        }
    }
    Err(failure.into())
}
