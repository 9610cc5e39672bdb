use serde_json::{Value, json};
use shardspread::Verb;

use super::leader::{Leader, REPAIR_AFTER, placed, running};
use crate::support::manifests::*;

const NODES: &str = "a1 a2 b1 b2 c1 c2";

#[test]
fn budget_off_on_any_set_of_a_group_counts() {
    for (first, second, budgets) in [("", "", 1), ("budget=off", "", 0), ("", "budget=off", 0)] {
        let set = |name: &str, own: &str| {
            with_settings(stateful_set(name, 2, &template(&json!({"app": name}), "1")), &format!("group=db {own}"))
        };
        let objects = [placed(&set("east", first), "a1 b1"), placed(&set("west", second), "c1 a2")].concat();
        assert_eq!(Leader::new(NODES, &objects).run(5).made(Verb::ApplyBudget).len(), budgets, "{first}, {second}");
    }
}

#[test]
fn a_typo_in_shard_by_keeps_the_budgets_until_one_would_hold_every_drain() {
    for typo in ["shard-by=ordinal-mod:two", "shard-by=label:shrad", "shard-bye=ordinal-mod:2"] {
        let set = store(2, 2);
        let mut leader = Leader::new(NODES, std::slice::from_ref(&set));
        let pods: Vec<Value> = (["a1", "b1", "c1", "a2"].iter().enumerate())
            .map(|(ordinal, node)| running(node, leader.webhook.admit(&member(&set, ordinal)).pod))
            .collect();
        pods.iter().for_each(|pod| leader.put(pod));
        assert_eq!(leader.run(5).made(Verb::ApplyBudget).len(), 2);

        leader.put(&with_settings(merged(set, &json!({"metadata": {"annotations": null}})), typo));
        assert_eq!(leader.run(300).made(Verb::DeleteBudget), [], "{typo}");
        assert_eq!(leader.made(Verb::PatchPod), [], "{typo}");

        leader.remove(&pods[0]);
        assert_eq!(leader.run(REPAIR_AFTER + 2).made(Verb::DeleteBudget).len(), 1, "{typo}");
    }
}
