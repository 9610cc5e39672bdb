//! `make simulate`: plays seeded histories on every core until a number of steps is reached.
//!
//! Usage: simulate STEPS [SEED]. With a seed, it plays that one history and prints what happened.
//! Otherwise seeds count up from `FIRST_SEED` in the environment, or from 0.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "mod.rs"]
mod simulator;

use std::process::ExitCode;
use std::time::Instant;

use parking_lot::Mutex;
use simulator::{Counts, Run, history_of, simulate};

const MOST_FAILURES: u64 = 6;
/// A shorter run may well meet some check too rarely by chance.
const HISTORIES_TO_JUDGE_COUNTS: u64 = 100;

#[derive(Default)]
struct Totals {
    histories: u64,
    steps: u64,
    events: usize,
    failures: u64,
    counts: Counts,
}

impl Totals {
    fn add(&mut self, run: &Run) {
        self.steps += run.steps;
        self.events += run.events;
        self.counts.add(&run.counts);
    }
}

fn show_one(seed: u64) -> ExitCode {
    match simulate(seed) {
        Ok(run) => {
            println!("{}\n{}\n\n{}", history_of(seed), run.log.join("\n"), run.counts);
            ExitCode::SUCCESS
        }
        Err(failure) => {
            println!("{failure}");
            ExitCode::FAILURE
        }
    }
}

/// Takes the next seed until there have been enough steps, or too many failures.
fn work(totals: &Mutex<Totals>, first_seed: u64, wanted_steps: u64) {
    loop {
        let seed = {
            let mut totals = totals.lock();
            if totals.steps >= wanted_steps || totals.failures >= MOST_FAILURES {
                return;
            }
            totals.histories += 1;
            first_seed + totals.histories - 1
        };
        match simulate(seed) {
            Ok(run) => totals.lock().add(&run),
            Err(failure) => {
                totals.lock().failures += 1;
                println!("{failure}\n");
            }
        }
    }
}

fn main() -> ExitCode {
    let mut numbers = std::env::args().skip(1).map(|text| text.parse::<u64>().expect("a number"));
    let wanted_steps = numbers.next().expect("a number of steps");
    if let Some(seed) = numbers.next() {
        return show_one(seed);
    }
    let first_seed = std::env::var("FIRST_SEED").map_or(0, |text| text.parse().expect("a number"));
    let started = Instant::now();
    let totals = Mutex::new(Totals::default());
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| work(&totals, first_seed, wanted_steps));
        }
    });
    let totals = totals.into_inner();
    println!("{}", totals.counts);
    let Totals { histories, steps, events, failures, counts } = totals;
    println!(
        "\n{steps} steps, {events} events, {histories} histories, {failures} failed, in {:.0?}",
        started.elapsed()
    );
    let neglected = counts.neglected_checks(histories);
    if histories >= HISTORIES_TO_JUDGE_COUNTS && !neglected.is_empty() {
        println!("These checks were almost never evaluated, or mostly excused: {neglected:?}");
        return ExitCode::FAILURE;
    }
    ExitCode::from(u8::from(failures > 0))
}
