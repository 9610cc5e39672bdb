//! The folders of `src` use each other in one direction only.

use std::fs;
use std::path::Path;

use crate::support::repository;

const LAYERS: [&str; 8] = ["placement", "workload", "telemetry", "cluster", "admission", "guard", "server", "cli"];

fn source(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn a_folder_uses_only_those_before_it_and_placement_is_pure() {
    for (depth, layer) in LAYERS.iter().enumerate() {
        let source = source(&repository("src").join(layer));
        let later = LAYERS[depth + 1..].iter().map(|later| format!("crate::{later}"));
        let impure =
            ["kube::", "k8s_openapi", "tokio", "std::time"].iter().filter(|_| depth == 0).map(ToString::to_string);
        for forbidden in later.chain(impure) {
            assert!(!source.contains(&forbidden), "{layer} uses {forbidden}");
        }
    }
}
