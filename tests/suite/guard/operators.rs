//! The labels, owners, ports and budgets that real operators were seen to make. docs/presets.md has their versions.

use std::collections::BTreeMap;

use serde_json::Value;
use shardspread::Verb;

use super::leader::{Leader, running};
use crate::support::{repository, text};

#[test]
fn each_operators_pods_get_their_shard_and_its_size_and_no_budget_is_fought_over() {
    for (operator, shards, our_budgets) in [
        ("zalando", "zalando-postgres.orders/0=4", 0),
        ("altinity", "altinity-clickhouse.events_main/0=3 altinity-clickhouse.events_main/1=3", 0),
        ("cloudnative-pg", "cloudnative-pg.pg/0=4", 0),
        (
            "opstree",
            "ot-redis-cluster.cache/0=2 ot-redis-cluster.cache/1=2 ot-redis-cluster.cache/2=2 ot-redis-replication.repl/0=2",
            4,
        ),
    ] {
        let file = std::fs::read(repository(&format!("tests/suite/fixtures/operators/{operator}.json"))).unwrap();
        let (pods, others): (Vec<Value>, Vec<_>) = serde_json::from_slice::<Vec<Value>>(&file)
            .unwrap()
            .into_iter()
            .partition(|object| object["kind"] == "Pod");
        let mut leader = Leader::new("a1 a2 b1 b2 c1 c2", &others);
        let mut sizes = BTreeMap::<_, Vec<String>>::new();
        for pod in &pods {
            let mut unbound = pod.clone();
            let node = unbound["spec"].as_object_mut().unwrap().remove("nodeName").unwrap();
            let admitted = leader.webhook.admit(&unbound);
            assert_eq!(admitted.warnings, [""; 0], "{operator}");
            let decision = text(&admitted.pod["metadata"]["annotations"]["shardspread.io/decision"]).to_owned();
            sizes
                .entry(format!("{}/{}", admitted.label("workload"), admitted.label("shard")))
                .or_default()
                .push(decision);
            leader.put(&running(text(&node), admitted.pod));
        }
        let found: Vec<_> = sizes.iter().map(|(shard, members)| format!("{shard}={}", members.len())).collect();
        assert_eq!(found.join(" "), shards);
        for members in sizes.values() {
            let size = format!("at most 1 of {} per node", members.len());
            assert!(
                members.iter().all(|decision| decision.contains(&size)),
                "even the first knows the size: {members:?}"
            );
        }
        leader.run(90);
        let writes = [Verb::ApplyBudget, Verb::DeleteBudget, Verb::EvictPod].map(|verb| leader.made(verb).len());
        assert_eq!(writes, [our_budgets, 0, 0], "{operator}");
    }
}
