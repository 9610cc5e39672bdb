//! `rebalance`: what it moves, what it refuses, and that it can be killed at any step.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::engines::patroni::Patroni;
use crate::support::hosting::{Servers, host, hosted};
use crate::support::manifests::*;
use crate::support::process::{Process, Ran, run, shardspread};
use crate::support::trial::{Trial, crowding, together};
use crate::support::{text, until};

/// By claim.
fn volumes(trial: &Trial) -> BTreeMap<String, String> {
    let claims = trial.api.list(&trial.path("persistentvolumeclaims"));
    claims
        .iter()
        .map(|claim| (text(&claim["metadata"]["name"]).into(), text(&claim["spec"]["volumeName"]).into()))
        .collect()
}

fn volume_path(volume: &str) -> String {
    format!("/api/v1/persistentvolumes/{volume}")
}

fn reclaim_policy(trial: &Trial, volume: &str) -> Value {
    trial.api.get(&volume_path(volume))["spec"]["persistentVolumeReclaimPolicy"].take()
}

/// Gives each of the set's first pods a volume at that node, which would go with its claim.
fn bind_volumes(trial: &Trial, set: &str, nodes: &str) {
    for (ordinal, node) in nodes.split(' ').enumerate() {
        let claim = format!("data-{set}-{ordinal}");
        trial.bind_volume(&claim, "zonal", node);
        let policy = json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}});
        trial.api.patch(&volume_path(&volumes(trial)[&claim]), &policy);
    }
    trial.catch_up();
}

/// Two members that cannot be asked, with both volumes in zone a.
fn crowd(trial: &Trial, set: &Value) {
    trial.add_nodes("a1 a2 b1");
    bind_volumes(trial, text(&set["metadata"]["name"]), "a1 a2");
    trial.create(set);
    trial.expect(2, 0);
}

/// Runs the command, which must exit 1 with these words and leave every pod, claim and volume as it was.
#[track_caller]
fn expect_refusal(trial: &Trial, words: &str, command: impl FnOnce() -> Ran) {
    let state = || {
        let policies: Vec<_> = volumes(trial).values().map(|volume| reclaim_policy(trial, volume)).collect();
        (trial.uids(), volumes(trial), policies)
    };
    let before = state();
    let ran = command();
    assert!(ran.code == 1 && ran.out.contains(words), "{words}: {}{}", ran.out, ran.err);
    assert_eq!(state(), before, "{words}");
}

const ON_TRUST: &str = "rebalance --yes --trust-ready --timeout 60s";

/// Starts `rebalance`, waits until it says that it waits for `awaited`, and expects it to finish after `release`.
#[track_caller]
fn expect_wait_and_then_success(trial: &Trial, awaited: &str, release: impl FnOnce()) {
    let mut command = trial.plane.as_admin(shardspread());
    command.args("rebalance --yes --trust-ready -n shop".split(' '));
    let mut rebalance = Process::start(&mut command, &trial.plane.file("rebalance.log"));
    until(&format!("the command says that it waits for {awaited}"), || {
        rebalance.log().lines().any(|line| line.contains("waiting: ") && line.contains(awaited))
    });
    release();
    assert!(rebalance.exit_within(120).is_some_and(|status| status.success()), "{}", rebalance.log());
}

#[test]
fn a_run_that_is_killed_after_any_write_is_finished_by_the_next_and_each_move_can_be_undone() {
    let trial = Trial::with_timings(&["poll_interval=1s", "quick_poll_pause=1s", "shortest_default_wait=2s"]);
    trial.add_nodes("a1 a2 b1");
    bind_volumes(&trial, "orders", "a1 a2");
    let old = volumes(&trial);
    let patroni = Mutex::new(Patroni::new("patroni4", &trial, 2));
    let client = patroni.lock().client();
    trial.create(&hosted(with_volumes(postgres(1), "zonal")));
    host(&trial, &patroni, 0, || {
        trial.expect(1, 0);
        patroni.lock().query(0, "create table numbers (n int)");
        trial.scale("orders", 2);
        let harm = client.write_during(|| {
            // The writes are: retain the volume, evict the pod, and delete the claim.
            for writes in 1..=3 {
                until("there is a move to make", || {
                    trial.shardspread("rebalance").out.contains("Add --yes to make 1 move")
                });
                let killed = trial.shardspread(&format!("rebalance --yes --die-after-writes {writes}"));
                assert_eq!(killed.code, 137, "{}{}", killed.out, killed.err);
                let finished = trial.shardspread("rebalance orders --yes --timeout 2m").ok();
                assert!(
                    finished.contains(&format!("{} was claim shop/data-orders-1", old["data-orders-1"])),
                    "{finished}"
                );
                assert_eq!((crowding(&trial.layout(), together), patroni.lock().primary()), ((1, 1), Some(0)));
                assert!(patroni.lock().is_whole(), "it ended before the standby streamed");
                assert_eq!(volumes(&trial)["data-orders-0"], old["data-orders-0"]);
                assert_eq!(reclaim_policy(&trial, &old["data-orders-1"]), "Retain");

                let reserve =
                    finished.lines().find(|line| line.contains("patch pv")).and_then(|line| line.split('\'').nth(1));
                trial.api.patch(&volume_path(&old["data-orders-1"]), &serde_json::from_str(reserve.unwrap()).unwrap());
                trial.api.delete(&trial.path("persistentvolumeclaims/data-orders-1"));
                trial.catch_up();
                until("the standby is evicted", || trial.evict("orders-1") == 201);
                until("it is back on its old volume", || {
                    volumes(&trial) == old && crowding(&trial.layout(), together) == (1, 2)
                });
            }
        });
        assert_eq!(harm.lost, 0, "{harm:?}");
    });
}

#[test]
fn it_prints_its_steps_and_changes_nothing_until_every_condition_holds() {
    let trial = Trial::new();
    crowd(&trial, &with_volumes(store(1, 2), "zonal"));
    let preview = trial.shardspread("rebalance store --trust-ready -o json").json();
    let expected =
        json!([{"pod": "store-1", "from": trial.layout()["store-1"], "to": "b1", "claims": ["data-store-1"]}]);
    assert_eq!((&preview["workloads"][0]["moves"], &preview["movesWereMade"]), (&expected, &json!(false)));
    assert!(trial.shardspread("audit").out.contains("shardspread rebalance store -n shop"));
    assert!(trial.shardspread("rebalance nothing").err.contains("there is no workload \"nothing\"; there are: store"));

    let refuses = |words| expect_refusal(&trial, words, || trial.shardspread(ON_TRUST));
    expect_refusal(&trial, "add --trust-ready", || trial.shardspread("rebalance --yes"));

    let set_both_ready = |is_ready| ["store-0", "store-1"].map(|pod| trial.set_ready(pod, is_ready));
    set_both_ready(false);
    expect_refusal(&trial, "store-0 is not ready", || trial.shardspread("rebalance --yes --trust-ready --timeout 2s"));
    set_both_ready(true);

    trial.cordon("b1", true);
    refuses("no member has a better place");
    trial.cordon("b1", false);

    trial.label_namespace(&json!({"shardspread.io/enabled": null}));
    refuses("has not opted in");
    trial.label_namespace(&json!({"shardspread.io/enabled": "true"}));

    let volume = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data-store-1"}}]);
    trial.create(&merged(pod("backup", &labels("app=backup")), &json!({"spec": {"volumes": volume}})));
    trial.expect(3, 0);
    refuses("claim data-store-1 is also used by backup");
    trial.restart("backup");
    trial.expect(2, 0);

    // The account may do all but delete a claim.
    let rules = json!([
        {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "patch"]},
    ]);
    let rbac = |kind: &str, more: Value| {
        merged(
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "mover"}}),
            &more,
        )
    };
    trial.create(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "mover"}}));
    trial.api.create("", &rbac("ClusterRole", json!({"rules": rules})));
    let subject = json!({"kind": "ServiceAccount", "name": "mover", "namespace": "shop"});
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "mover"});
    trial.api.create("", &rbac("ClusterRoleBinding", json!({"subjects": [subject], "roleRef": role})));
    let kubeconfig = trial.plane.kubeconfig("mover", &trial.plane.token("shop", "mover"));
    let as_mover =
        || run(shardspread().env("KUBECONFIG", &kubeconfig).args(ON_TRUST.split(' ')).args(["-n", "shop"]), "");
    until("the role is in force", || as_mover().code != 2);
    expect_refusal(&trial, "cannot delete resource \"persistentvolumeclaims\"", as_mover);

    let evictions = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/shardspread";
    let webhooks = trial.api.get(evictions)["webhooks"].take();
    trial.api.patch(evictions, &json!({"webhooks": []}));
    trial.set_ready("store-1", false);
    until("the API server no longer asks us", || !trial.try_evicting("store-0").1.contains("admission webhook"));
    trial.set_ready("store-1", true);
    refuses("did not check the eviction of store-1");
    trial.api.patch(evictions, &json!({"webhooks": webhooks}));

    until("the move is made", || trial.shardspread(ON_TRUST).code == 0);
    assert_eq!(crowding(&trial.expect(2, 0), together), (1, 1));
    assert!(trial.shardspread("rebalance").ok().contains("No move is left"));
}

#[test]
fn it_leaves_a_member_whose_new_volume_would_be_no_better_or_not_enough() {
    let mut trial = Trial::new();
    let etcd = stateful_set(
        "etcd",
        3,
        &template(
            &labels("app.kubernetes.io/name=etcd,app.kubernetes.io/instance=x,app.kubernetes.io/component=etcd"),
            "1",
        ),
    );
    crowd(&trial, &with_volumes(store(1, 2), "eager"));
    expect_refusal(&trial, "storage class eager binds Immediate", || trial.shardspread(ON_TRUST));

    trial.reset("members", true);
    trial.add_nodes("a1 a2 b1 c1");
    bind_volumes(&trial, "etcd", "a1 a2 b1");
    trial.create(&with_volumes(etcd, "zonal"));
    trial.expect(3, 0);
    expect_refusal(&trial, "2. On a sibling, run etcdctl member remove with the ID of etcd-1", || {
        trial.shardspread(ON_TRUST)
    });

    // Nothing promotes a replica here, and the member that has lost its node is the primary.
    trial.reset("fixed", true);
    trial.add_nodes("a1 b1 c1");
    bind_volumes(&trial, "valkey", "a1 b1");
    let valkey = stateful_set(
        "valkey",
        2,
        &template(&labels("app.kubernetes.io/name=valkey,app.kubernetes.io/instance=x"), "1"),
    );
    trial.create(&with_volumes(valkey, "zonal"));
    trial.expect(2, 0);
    trial.remove_node("a1");
    trial.catch_up();
    trial.api.delete(&trial.path("pods/valkey-0?gracePeriodSeconds=0"));
    trial.expect(1, 1);
    expect_refusal(&trial, "nothing promotes a replica", || trial.shardspread(ON_TRUST));
}

#[test]
fn two_runs_at_once_evict_what_needs_no_volume_and_move_each_member_once() {
    let trial = Trial::new();
    trial.add_nodes("a1 a2 a3");
    trial.create(&store(1, 3));
    trial.expect(3, 0);
    trial.add_nodes("b1 c1");
    let mut commands = [(); 2].map(|()| trial.plane.as_admin(shardspread()));
    // If both evict one pod, Kubernetes may charge its budget twice, and gives the second charge back after two minutes.
    let arguments = "rebalance --yes --trust-ready --timeout 3m -n shop";
    let runs = std::thread::scope(|scope| {
        let runs = commands.each_mut().map(|command| scope.spawn(|| run(command.args(arguments.split(' ')), "")));
        runs.map(|running| running.join().unwrap().ok())
    });
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 1), "{runs:?}");
    assert!(runs.concat().contains("by an eviction") && trial.layout()["store-0"].as_deref() < Some("b"), "{runs:?}");
}

#[test]
fn a_stranded_member_that_has_no_pod_at_the_start_is_moved_once_it_has_one() {
    let trial = Trial::new();
    trial.add_nodes("a1 b1 c1");
    bind_volumes(&trial, "store", "a1 b1");
    trial.create(&with_volumes(store(1, 2), "zonal"));
    trial.expect(2, 0);
    let quota = trial.create(&custom("v1", "ResourceQuota", "no-pods", &json!({"hard": {"pods": "0"}})));
    let usage = json!({"status": {"hard": {"pods": "0"}, "used": {"pods": "2"}}});
    trial.api.patch(&format!("{}/status", trial.path_of(&quota)), &usage);
    let new_pod_path = trial.path("pods?dryRun=All");
    until("the quota is in force", || trial.api.try_call("POST", &new_pod_path, &pod("probe", &json!({}))).is_err());
    trial.remove_node("b1");
    trial.catch_up();
    trial.restart("store-1");
    trial.expect(1, 0);

    expect_wait_and_then_success(&trial, "store-1 is absent", || {
        trial.api.delete(&trial.path_of(&quota));
        // The StatefulSet controller has backed off by now, and a change to its set wakes it.
        let change = json!({"metadata": {"annotations": {"test/change": "1"}}});
        trial.api.patch(&trial.path("statefulsets/store"), &change);
    });
    assert_eq!(trial.expect(2, 0)["store-1"].as_deref(), Some("c1"));
}

#[test]
fn it_says_at_once_that_an_eviction_is_refused_and_goes_on_when_it_is_allowed() {
    let trial = Trial::new();
    crowd(&trial, &with_volumes(store(1, 2), "zonal"));
    let theirs = trial.create(&budget("theirs", "app=store", &json!({"minAvailable": 2})));
    until("only their budget is left", || trial.api.list(&trial.path("poddisruptionbudgets")).len() == 1);
    trial.catch_up();
    expect_wait_and_then_success(&trial, "theirs", || trial.api.delete(&trial.path_of(&theirs)));
    assert_eq!(crowding(&trial.expect(2, 0), together), (1, 1));
}

#[test]
fn it_names_an_object_that_it_cannot_read() {
    let trial = Trial::bare(&[]);
    let broken = merged(node_pool("broken", ""), &json!({"spec": {"template": "none"}}));
    trial.plane.define(&broken);
    trial.create(&broken);
    let words = "\"broken\" is skipped";
    assert!(trial.shardspread("rebalance").ok().contains(words));
    assert!(text(&trial.shardspread("rebalance -o json").json()["notes"][0]).contains(words));
}
