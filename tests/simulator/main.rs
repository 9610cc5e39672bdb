//! `make simulate`: plays seeded histories on every core until a number of steps is reached.
//!
//! Usage: simulate STEPS [SEED]. With a seed, it plays that one history and prints what happened.
//! Otherwise seeds count up from `FIRST_SEED` in the environment, or from 0.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::indexing_slicing, clippy::panic)]

#[path = "mod.rs"]
mod simulator;

use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use simulator::simulate;

const MOST_FAILURES: u64 = 6;

fn main() -> ExitCode {
    let mut numbers = std::env::args().skip(1).map(|text| text.parse::<u64>().expect("a number"));
    let wanted = numbers.next().expect("a number of steps");
    if let Some(seed) = numbers.next() {
        let outcome = simulate(seed, None);
        println!("{}", outcome.as_ref().map_or_else(ToString::to_string, |run| run.log.join("\n")));
        return ExitCode::from(u8::from(outcome.is_err()));
    }
    let first = std::env::var("FIRST_SEED").map_or(0, |text| text.parse().expect("a number"));
    let (started, [seeds, steps, events, failures]) = (Instant::now(), [0; 4].map(AtomicU64::new));
    let work = || {
        while steps.load(Relaxed) < wanted && failures.load(Relaxed) < MOST_FAILURES {
            match simulate(first + seeds.fetch_add(1, Relaxed), None) {
                Ok(run) => {
                    steps.fetch_add(run.steps, Relaxed);
                    events.fetch_add(run.events as u64, Relaxed);
                }
                Err(failure) => {
                    failures.fetch_add(1, Relaxed);
                    println!("{failure}\n");
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let [seeds, steps, events, failures] = [seeds, steps, events, failures].map(AtomicU64::into_inner);
    println!("{steps} steps, {events} events, {seeds} histories, {failures} failed, in {:.0?}", started.elapsed());
    ExitCode::from(u8::from(failures > 0))
}
