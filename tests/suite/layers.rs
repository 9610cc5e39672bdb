//! The folders of `src` use each other in one direction only.

use std::fs;
use std::path::Path;

use crate::support::repository;

const LAYERS: [&str; 9] =
    ["placement", "workload", "view", "telemetry", "cluster", "admission", "guard", "server", "cli"];
const IMPURE: [&str; 4] = ["kube::", "tokio", "Instant", "SystemTime"];

fn source(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn a_folder_uses_only_those_before_it_and_the_first_three_are_pure() {
    for (depth, layer) in LAYERS.iter().enumerate() {
        let source = source(&repository("src").join(layer));
        let later = LAYERS[depth + 1..].iter().map(|later| format!("crate::{later}"));
        let impure = IMPURE.iter().filter(|_| depth < 3).map(ToString::to_string);
        for forbidden in later.chain(impure) {
            assert!(!source.contains(&forbidden), "{layer} uses {forbidden}");
        }
    }
}

#[test]
fn the_guard_decides_with_no_client_and_no_clock() {
    let source = source(&repository("src/guard/decide"));
    for forbidden in ["kube::", "tokio", "crate::cluster", "Instant::now", ".elapsed()"] {
        assert!(!source.contains(forbidden), "decide uses {forbidden}");
    }
}
