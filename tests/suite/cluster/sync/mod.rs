//! Whether members are in sync, asked of real servers through a real control plane.

mod own_check;
mod real_engines;
mod redis;

use serde_json::Value;

use crate::support::trial::Trial;
use crate::support::{text, within};

/// With the set's pods running, and the pod of each ordinal at that address.
fn start(set: &Value, addresses: &[String], timings: &[&str]) -> Trial {
    let trial = Trial::with_timings(&[&["poll_interval=1s"], timings].concat());
    run_set(&trial, set, addresses);
    trial
}

fn run_set(trial: &Trial, set: &Value, addresses: &[String]) {
    trial.default_to_no_repair();
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    trial.create(set);
    trial.expect(addresses.len(), 0);
    for (ordinal, address) in addresses.iter().enumerate() {
        trial.set_address(&format!("{}-{ordinal}", text(&set["metadata"]["name"])), address);
    }
}

/// Waits until `audit` gives this health, and then these states in the order of the pods' names, as in
/// `at-risk: *in-sync behind`. A star marks a primary. Returns the report.
#[track_caller]
fn await_audit(trial: &Trial, expected: &str) -> Value {
    let read = || {
        let report = trial.shardspread("audit -o json").json()["workloads"][0].take();
        let shards = report["shards"].as_array().unwrap();
        let mut members: Vec<_> = shards.iter().flat_map(|shard| shard["members"].as_array().unwrap()).collect();
        members.sort_by_key(|member| text(&member["pod"]));
        let state = |member: &&Value| {
            format!("{}{}", if member["role"] == "primary" { "*" } else { "" }, text(&member["sync"]))
        };
        let states: Vec<_> = members.iter().map(state).collect();
        (format!("{}: {}", text(&report["health"]), states.join(" ")), report)
    };
    let (found, report) = within(90, || Some(read()).filter(|(found, _)| found == expected)).unwrap_or_else(read);
    assert_eq!(found, expected, "{report:#}");
    report
}

/// Waits until `audit` prints this.
#[track_caller]
fn await_words(trial: &Trial, words: &str) {
    let found = within(90, || trial.shardspread("audit").out.contains(words).then_some(()));
    assert!(found.is_some(), "audit does not say {words:?}:\n{}", trial.shardspread("audit").out);
}

/// Waits until the pod's eviction is refused with these words.
#[track_caller]
fn await_held(trial: &Trial, pod: &str, why: &str) {
    let is_held = |(status, answer): &(u16, String)| *status == 429 && answer.contains(why);
    assert!(within(90, || Some(trial.try_evicting(pod)).filter(is_held)).is_some(), "{:?}", trial.try_evicting(pod));
}

#[track_caller]
fn await_let_go(trial: &Trial, pod: &str) {
    assert!(within(90, || (trial.try_evicting(pod).0 == 201).then_some(())).is_some(), "{:?}", trial.try_evicting(pod));
}
