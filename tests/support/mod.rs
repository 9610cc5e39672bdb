//! A real control plane on loopback, and the workloads to put on it. Shared by the tests, the demo
//! and the benchmarks, each of which uses a part.

#![allow(dead_code)]

pub mod api;
pub mod caches;
pub mod engines;
pub mod hosting;
pub mod install;
pub mod kubelet;
pub mod manifests;
pub mod plane;
mod post_mortem;
pub mod process;
pub mod redis;
pub mod server;
mod store;
pub mod tenants;
pub mod trial;

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::{Config, RngSeed, TestRunner};

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

pub fn repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn pause(seconds: f64) {
    std::thread::sleep(Duration::from_secs_f64(seconds));
}

/// The first answer within the time, if any.
pub fn within<T>(seconds: u64, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    // Most conditions hold almost at once. The others are asked less often, to leave the cores to what is awaited.
    let mut gap = 0.01_f64;
    loop {
        let answer = attempt();
        if answer.is_some() || Instant::now() > deadline {
            return answer;
        }
        pause(gap);
        gap = (gap * 1.5).min(0.25);
    }
}

/// Generous, since it only bounds how long a failure takes to show.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(within(90, || holds().then_some(())).is_some(), "gave up waiting until {what}");
}

/// Sets a flag when it is dropped. A scope waits for its threads, so a test that fails has to stop them too.
pub struct SetOnDrop<'a>(pub &'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub fn text(value: &serde_json::Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The same cases on every run.
pub fn seeded(seed: u64, cases: u32) -> TestRunner {
    let (rng_seed, default) = (RngSeed::Fixed(seed), Config::default());
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, max_shrink_iters: 200, ..default })
}

/// One value, for a case that costs too much to shrink.
pub fn sample<S: Strategy>(seed: u64, strategy: S) -> S::Value {
    strategy.new_tree(&mut seeded(seed, 1)).unwrap().current()
}
