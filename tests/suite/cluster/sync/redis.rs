//! Redis and Valkey, with and without a cluster.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{await_audit, await_held, await_let_go, await_words, start};
use crate::support::manifests::*;
use crate::support::process::{run, scratch_folder};
use crate::support::redis::Redis;
use crate::support::trial::Trial;
use crate::support::until;

/// Two servers with a sentinel beside each, as Bitnami's chart labels them.
fn replicated_set(redis: &Redis) -> Value {
    let mut pods = template(&labels("app.kubernetes.io/name=redis,app.kubernetes.io/component=node"), "1");
    pods["spec"]["containers"][0]["ports"] = json!([{"name": "redis", "containerPort": redis.port}]);
    stateful_set("cache", 2, &pods)
}

fn start_replicating(redis: &Redis) {
    assert_eq!(redis.ask(1, &format!("replicaof {} {}", redis.addresses[0], redis.port)), "OK");
}

#[test]
fn a_primary_stays_while_its_replica_has_started_empty() {
    for program in ["redis-server", "valkey-server"] {
        let mut redis = Redis::start(program, 2, "--cluster-enabled no", "");
        let trial = start(&replicated_set(&redis), &redis.addresses, &[]);
        await_audit(&trial, "unknown: unknown unknown");
        await_words(&trial, "every member runs alone");

        start_replicating(&redis);
        await_audit(&trial, "safe: *in-sync in-sync");
        await_let_go(&trial, "cache-0");

        redis.kill(1);
        assert_eq!(trial.try_evicting("cache-0").0, 429);
        // With its dump it starts as a second primary, and nothing says which of the two is the real one.
        redis.revive(1);
        await_held(&trial, "cache-0", "its shard has several primaries");
        redis.kill(1);
        redis.delete_dump(1);
        redis.revive(1);
        await_held(&trial, "cache-0", "cache-1 is running alone, and not as a replica");
        await_let_go(&trial, "cache-1");
    }
}

#[test]
fn a_cluster_keeps_its_hard_rules_and_is_followed_with_no_setting() {
    let mut redis = Redis::start("redis-server", 6, "", "");
    redis.create(6, 1);
    // The real pairs are {0,5} {1,4} {2,3}, and the assumed ones {0,4} {1,5} {2,3}.
    redis.replicate(4, 1);
    redis.replicate(5, 0);
    let trial = start(&redis.set(6, 1), &redis.addresses, &[]);
    assert!(trial.pods().iter().all(|pod| pod["spec"].to_string().contains("DoNotSchedule")));
    let shard_of = |pod| trial.pod(pod)["metadata"]["labels"]["shardspread.io/shard"].take();
    until("the real pairs are labelled", || shard_of("cache-5") == shard_of("cache-0"));
    await_let_go(&trial, "cache-0");

    redis.ask(5, "config set masterauth wrong");
    redis.ask(5, "client kill type master");
    await_held(&trial, "cache-0", "cache-5 is not receiving changes from its primary");
    await_let_go(&trial, "cache-1");

    // Every pod still runs and answers, and one hash slot has no primary.
    redis.kill(5);
    redis.revive(5);
    redis.await_agreement(6);
    for server in 0..6 {
        assert_eq!(redis.ask(server, "cluster delslots 0"), "OK");
    }
    await_words(&trial, "its servers report cluster_state:fail");
    await_audit(&trial, "down: *in-sync *in-sync *in-sync in-sync in-sync in-sync");
}

fn openssl(folder: &Path, arguments: &str) {
    run(Command::new("openssl").current_dir(folder).args(arguments.split(' ')), "").ok();
}

fn grant_secret(trial: &Trial, name: &str, data: &Value) -> Value {
    let rbac = "rbac.authorization.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": [name], "verbs": ["get"]});
    trial.create(&json!({"apiVersion": rbac, "kind": "Role", "metadata": {"name": name}, "rules": [rule]}));
    trial.create(&json!({
        "apiVersion": rbac, "kind": "RoleBinding", "metadata": {"name": name},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": "shardspread", "namespace": "shardspread"}],
    }));
    trial.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}))
}

/// One self-signed certificate is the CA, the servers' own and the clients'.
#[test]
fn the_tls_keys_may_be_self_signed_and_in_a_second_secret() {
    let folder = scratch_folder();
    let at = folder.path().display();
    openssl(folder.path(), "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=cache");
    let flags = format!(
        "--cluster-enabled no --port 0 --tls-port PORT --tls-replication yes --tls-ca-cert-file {at}/cert \
         --tls-cert-file {at}/cert --tls-key-file {at}/key --requirepass hunter2 --masterauth hunter2"
    );
    let login = format!("--tls --cacert {at}/cert --cert {at}/cert --key {at}/key -a hunter2");
    let redis = Redis::start("redis-server", 2, &flags, &login);
    start_replicating(&redis);

    let set = with_settings(replicated_set(&redis), "redis-tls-secret=keys");
    let trial = start(&set, &redis.addresses, &[]);
    await_words(&trial, "Secret keys may not be read. Grant it");
    await_let_go(&trial, "cache-0");
    let [cert, key] = ["cert", "key"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    grant_secret(&trial, "keys", &json!({"ca.crt": cert, "tls.crt": cert, "tls.key": key}));
    await_words(&trial, "it wants a password; set shardspread.io/redis-secret");
    until("an Event says so", || trial.events("SyncUnknown").concat().contains("cache-0 wants a password"));

    grant_secret(&trial, "login", &json!({"password": "hunter2"}));
    trial
        .api
        .patch(&trial.path_of(&set), &json!({"metadata": {"annotations": settings("redis-secret=login/password")}}));
    await_audit(&trial, "safe: *in-sync in-sync");
}
