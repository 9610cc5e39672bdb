//! What the commands and the metrics say of databases that are sick, and the advice that they give.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::manifests::*;
use crate::support::process::{run, tool};
use crate::support::trial::Trial;
use crate::support::{text, until};

fn steps(trial: &Trial, pod: &str) -> Vec<String> {
    serde_json::from_value(trial.shardspread(&format!("explain {pod} -o json")).json()["steps"].take()).unwrap()
}

#[test]
fn health_counts_ready_members_on_live_nodes_in_the_commands_and_the_metrics() {
    let trial = Trial::with_flags(&[]);
    trial.add_nodes("a1 b1 c1");
    let [ensemble, _] = zookeeper();
    trial.create(&ensemble);
    trial.create(&postgres(1));
    trial.create(&store(1, 3));
    trial.create(&stateful_set("ledger", 2, &template(&labels("app=ledger"), "1")));
    let layout = trial.expect(9, 0);
    let expect = |safe, at_risk, down, mendable| {
        let series = [
            "workloads{health=\"safe\"}",
            "workloads{health=\"at-risk\"}",
            "workloads{health=\"down\"}",
            "workloads_with_mendable_risk",
        ];
        until("the leader has counted", || {
            series.map(|name| trial.install().sum(name)) == [safe, at_risk, down, mendable]
        });
    };
    // A database of one member is always at risk, and no alert would help it.
    expect(2, 1, 0, 0);

    trial.set_ready("pzoo-0", false);
    expect(1, 2, 0, 1);
    let all = trial.shardspread("audit -A").ok();
    let lines: Vec<_> =
        all.lines().take(4).map(|line| line.split_whitespace().take(5).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        lines[1..],
        ["at-risk shop zalando-postgres.orders 1/1 yes", "at-risk shop zookeeper 2/3 yes", "safe shop store 3/3 yes"]
    );
    assert!(
        all.contains("bring back pzoo-0") && all.contains("shop/ledger") && all.contains("The webhook is installed"),
        "{all}"
    );
    assert!(!all.contains("shop/store") && trial.shardspread("audit -A --maps").ok().contains("shop/store"));
    assert_eq!(["at-risk", "down"].map(|least| trial.shardspread(&format!("audit --fail-on {least}")).code), [1, 0]);
    assert!(trial.shardspread("explain sts/pzoo").ok().contains("shop/pzoo-0  on "));

    // Its pods stay Ready, as they do for a while on a node that has stopped answering.
    let dead = layout["pzoo-1"].as_ref().unwrap();
    trial.api.patch(
        &format!("/api/v1/nodes/{dead}/status"),
        &json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    );
    let untouched = layout["pzoo-0"].as_ref().unwrap();
    let audit = trial.shardspread(&format!("audit -l app=zookeeper --lose node={untouched} -o json")).json();
    let found = &audit["workloads"][0];
    assert_eq!(
        (&found["health"], &found["lost"], &found["survives"], &audit["afterLoss"]["down"]),
        (&json!("down"), &json!(["the majority (1 of 3 left)"]), &json!([]), &json!(["shop/zookeeper"]))
    );
}

#[test]
fn a_set_with_no_pod_is_down_and_a_resource_with_none_is_listed() {
    let trial = Trial::bare(&[]);
    trial.add_nodes("a1 b1");
    let unstartable = json!({"spec": {"template": {"spec": {"priorityClassName": "missing"}}}});
    trial.create(&merged(postgres(2), &unstartable));
    trial.plane.define(&clickhouse_installation(1, 2));
    trial.create(&clickhouse_installation(1, 2));
    let audit = trial.shardspread("audit -o json").json();
    assert_eq!(
        (text(&audit["workloads"][0]["health"]), text(&audit["skipped"][0]["kind"]), &audit["webhookInstalled"]),
        ("down", "ClickHouseInstallation", &json!(false))
    );
    assert!(trial.shardspread("explain orders").ok().contains("does not exist"));
}

#[test]
fn the_advice_on_a_new_volume_deletes_nothing_and_spares_the_primary_the_only_copy_and_shared_claims() {
    let trial = Trial::with_flags(&["--repair-after=1s"]);
    trial.add_nodes("a1 a2 b1");
    for (ordinal, node) in ["a1", "a2"].iter().enumerate() {
        trial.bind_volume(&format!("data-orders-{ordinal}"), "zonal", node);
    }
    let anywhere = json!({"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"], "storageClassName": "shared", "csi": {"driver": "nfs", "volumeHandle": "backups"}});
    trial.create(&custom("v1", "PersistentVolume", "backups", &anywhere));
    trial.create(&merged(claim("backups", "shared"), &json!({"spec": {"volumeName": "backups"}})));
    let volumes: Value = json!([{"name": "backups", "persistentVolumeClaim": {"claimName": "backups"}}]);
    trial.create(&merged(
        with_volumes(postgres(2), "zonal"),
        &json!({"spec": {"template": {"spec": {"volumes": volumes}}}}),
    ));
    trial.expect(2, 0);
    for (pod, role) in [("orders-0", "replica"), ("orders-1", "master")] {
        trial.api.patch(&trial.path(&format!("pods/{pod}")), &json!({"metadata": {"labels": {"spilo-role": role}}}));
    }
    let event = trial.await_event("ManualMoveNeeded");
    assert!(
        event.contains("shardspread rebalance")
            && event.contains("orders-0") != event.contains("orders-1")
            && !event.contains("delete")
            && !event.contains("shard 0"),
        "{event}"
    );

    let needs_new_volume = |pod: &str| {
        let steps = steps(&trial, pod).join("\n");
        assert!(!steps.contains("delete") && !steps.contains("kubectl"), "{steps}");
        steps.contains("needs a new volume: the place for it is node b1, which cannot reach the volume of claim data-")
    };
    for (sick, expected) in [("orders-1", [false, false]), ("orders-0", [true, false])] {
        trial.set_ready(sick, false);
        assert_eq!(["orders-0", "orders-1"].map(needs_new_volume), expected, "while {sick} is down");
        trial.set_ready(sick, true);
    }
    assert_eq!(["orders-0", "orders-1"].map(needs_new_volume), [true, false]);
}

#[test]
fn a_running_member_is_moved_by_an_eviction_and_only_once_its_next_pod_would_get_rules() {
    let mut trial = Trial::bare(&[]);
    trial.add_nodes("a1");
    trial.create(&postgres(2));
    trial.expect(2, 0);
    trial.add_nodes("b1");
    assert!(matches!(&steps(&trial, "orders-1")[..], [only] if only.starts_with("first install the webhook")));

    trial.label_namespace(&settings("enabled=true"));
    trial.install_webhook(&[]);
    trial.catch_up();
    let command = steps(&trial, "orders-1").into_iter().find(|step| step.starts_with("echo")).unwrap();
    let command = command.replace("| kubectl ", &format!("| {} ", tool("kubectl").get_program().display()));
    let evict = || run(trial.plane.as_admin(Command::new("sh")).args(["-c", &command]), "");
    trial.set_ready("orders-0", false);
    trial.catch_up();
    let refused = evict();
    assert!(refused.code != 0 && refused.err.contains("must stay for now"), "{}", refused.err);
    trial.set_ready("orders-0", true);
    until("the eviction is allowed", || evict().code == 0);
    until("it runs in the other zone", || trial.layout().get("orders-1") == Some(&Some("b1".into())));
}

#[test]
fn a_shards_events_go_on_its_own_set() {
    let mut trial = Trial::bare(&[]);
    let shard = |name: &str| {
        let pairs = format!("app.kubernetes.io/component=clickhouse,shard={name}");
        stateful_set(&format!("ch-shard{name}"), 2, &template(&labels(&pairs), "1"))
    };
    trial.add_nodes("a1");
    trial.create(&shard("0"));
    trial.expect(2, 0);
    trial.add_nodes("b1");
    trial.install_webhook(&["--repair-after=1s"]);
    trial.label_namespace(&json!({"shardspread.io/enabled": "true"}));
    trial.create(&shard("1"));
    trial.expect(4, 0);
    trial.await_event("ShardCrowded");
    let events = trial.api.list("/api/v1/namespaces/shop/events?fieldSelector=reason=ShardCrowded");
    assert!(
        !events.is_empty() && events.iter().all(|event| event["involvedObject"]["name"] == "ch-shard0"),
        "{events:?}"
    );
}
