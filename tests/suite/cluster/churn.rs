//! Promises 1 to 3 through a seeded run of restarts, scaling, cordons and node changes.
//!
//! Every zone keeps enough open nodes, outside the outage step, so a layout always exists.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::manifests::*;
use crate::support::sample;
use crate::support::trial::{Layout, Trial, crowding, ordinal_mod};

const SHARDS: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    /// Says of each pod, in order, whether it is restarted.
    Restart(Vec<bool>),
    Scale(usize),
    Drain,
    ReplaceNode,
    CordonZone,
}

/// Each with the node that it befalls.
fn steps() -> impl Strategy<Value = Vec<(Step, Index)>> {
    let step = prop_oneof![
        vec(proptest::bool::weighted(0.33), 12).prop_map(Step::Restart),
        (2..=6_usize).prop_map(Step::Scale),
        Just(Step::Drain),
        Just(Step::ReplaceNode),
        Just(Step::CordonZone),
    ];
    vec((step, any::<Index>()), 36)
}

fn shard(pod: &str) -> String {
    if pod.starts_with("store") { ordinal_mod(SHARDS)(pod) } else { "orders".into() }
}

/// Whether a pod's zone holds no more of its shard than three zones force.
fn is_within_cap(layout: &Layout, pod: &str) -> bool {
    let zone = |node: &Option<String>| node.as_ref().and_then(|node| node.chars().next());
    let siblings = || layout.iter().filter(|(other, _)| shard(other) == shard(pod));
    siblings().filter(|(_, node)| zone(node) == zone(&layout[pod])).count() <= siblings().count().div_ceil(3)
}

#[test]
fn the_promises_hold_after_every_step() {
    let trial = Trial::new();
    let mut nodes: Vec<String> =
        ["a", "b", "c"].iter().flat_map(|zone| (0..3).map(move |index| format!("{zone}{index}"))).collect();
    trial.add_nodes(
        &nodes
            .iter()
            .map(|node| format!("{node}*{}", if node.starts_with('a') { 256 } else { 16 }))
            .collect::<Vec<_>>()
            .join(" "),
    );
    trial.create(&with_volumes(store(SHARDS, 2), "zonal"));
    trial.create(&postgres(3));
    let (mut total, mut cordoned) = (9, None::<String>);
    let mut before = trial.expect(total, 0);
    for (step, (what, victim)) in sample(7, steps()).into_iter().enumerate() {
        let on = |wanted: &dyn Fn(&str) -> bool| {
            before
                .iter()
                .filter(|(_, node)| wanted(node.as_ref().unwrap()))
                .map(|(pod, _)| pod.clone())
                .collect::<Vec<_>>()
        };
        let (victim, mut restarted) = (victim.get(&nodes).clone(), Vec::new());
        match what {
            Step::Restart(chosen) => {
                restarted =
                    before.keys().zip(chosen).filter(|(_, is_chosen)| *is_chosen).map(|(pod, _)| pod.clone()).collect();
            }
            Step::Scale(size) => {
                trial.scale("orders", size);
                total = 2 * SHARDS + size;
            }
            Step::Drain => {
                cordoned.replace(victim.clone()).inspect(|old| trial.cordon(old, false));
                trial.cordon(&victim, true);
                restarted = on(&|node| node == victim);
            }
            Step::ReplaceNode => {
                let successor = format!("{}{}", &victim[..1], step + 10);
                trial.add_nodes(&format!("{successor}*256"));
                trial.remove_node(&victim);
                cordoned.take_if(|node| *node == victim);
                nodes.retain(|node| *node != victim);
                nodes.push(successor);
                restarted = on(&|node| node == victim);
            }
            Step::CordonZone => {
                let zone: Vec<_> = nodes.iter().filter(|node| node[..1] == victim[..1]).collect();
                for node in &zone {
                    trial.cordon(node, true);
                }
                trial.catch_up();
                // A member returns to the place that it left, whatever has happened to another zone.
                let elsewhere = on(&|node| node[..1] != victim[..1]);
                for pod in elsewhere.iter().filter(|pod| is_within_cap(&before, pod)).step_by(2) {
                    trial.restart(pod);
                }
                trial.expect(total, 0);
                for node in zone.iter().filter(|node| Some(**node) != cordoned.as_ref()) {
                    trial.cordon(node, false);
                }
            }
        }
        trial.catch_up();
        for pod in &restarted {
            trial.restart(pod);
        }
        let after = trial.expect(total, 0);
        assert_eq!(crowding(&after, shard).0, 1, "step {step}: {after:?}");
        // A scale-down can leave a zone over its new cap, but no member may be put there since.
        let is_fine =
            |pod: &String| before.get(pod) == after.get(pod) && !pod.starts_with("store") || is_within_cap(&after, pod);
        assert!(after.keys().all(is_fine), "step {step}: {before:?} became {after:?}");
        before = after;
    }
}
