//! `membership: live`, against real Redis and Valkey servers.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, IsCa, Issuer, KeyPair};
use serde_json::{Value, json};

use crate::support::manifests::*;
use crate::support::process::{run, tool};
use crate::support::redis::Redis;
use crate::support::trial::{REPAIR_AFTER, Trial, crowding};
use crate::support::{text, until, within};

const LAYOUTS: &str =
    "/apis/coordination.k8s.io/v1/namespaces/shardspread/leases?labelSelector=shardspread.io/record=layout";
const AS_CREATED: &str = "0:*0,4 1:*1,5 2:*2,3";

/// The cluster must have been created. If we saw it while it formed, its shards could get their numbers in any order.
fn follow(redis: &Redis, set: Value, settings: &str) -> Trial {
    // One test kills the leader, and waits for the next.
    let trial = Trial::with_timings(&["lease_renew_deadline=7s", "lease_duration=8s"]);
    trial.default_to_no_repair();
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    trial.create(&with_settings(set, &format!("membership=live {settings}")));
    trial.expect(6, 0);
    assert!(!json!(trial.pods()).to_string().contains("DoNotSchedule"), "a pod that has not joined has a hard rule");
    redis.stand_behind(&trial);
    trial
}

/// Each shard label with its pods' ordinals. A star marks the label of a primary.
fn labelled(trial: &Trial) -> String {
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for pod in trial.pods() {
        let [shard, role] =
            ["shard", "role"].map(|name| text(&pod["metadata"]["labels"][format!("shardspread.io/{name}")]));
        let mark =
            [("primary", "*"), ("replica", ""), ("", "?")].into_iter().find(|(name, _)| *name == role).unwrap().1;
        shards.entry(shard.to_owned()).or_default().push(text(&pod["metadata"]["name"]).replace("cache-", mark));
    }
    shards.iter().map(|(shard, pods)| format!("{shard}:{}", pods.join(","))).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn await_labels(trial: &Trial, expected: &str) {
    within(90, || (labelled(trial) == expected).then_some(()));
    assert_eq!(labelled(trial), expected, "{:?}", trial.api.list(LAYOUTS));
}

#[track_caller]
fn await_fault(trial: &Trial, part: &str) -> String {
    let found = within(90, || trial.events("MembershipUnknown").into_iter().find(|event| event.contains(part)));
    found.unwrap_or_else(|| panic!("no Event says {part:?}: {:?}", trial.events("MembershipUnknown")))
}

fn workload(trial: &Trial) -> Value {
    trial.shardspread("audit -o json").json()["workloads"][0].take()
}

fn the_layout_is_followed_through_its_changes(program: &'static str) {
    let mut redis = Redis::start(program, 7, "", "");
    redis.create(6, 1);
    let mut trial = follow(&redis, redis.set(6, 1), "");
    await_labels(&trial, AS_CREATED);

    redis.promote(4);
    await_labels(&trial, "0:0,*4 1:*1,5 2:*2,3");
    redis.await_agreement(6);
    redis.kill(1);
    await_labels(&trial, "0:0,*4 1:1,*5 2:*2,3");
    redis.revive(1);
    redis.await_agreement(6);
    redis.promote(1);
    redis.await_agreement(6);
    // A migrated replica, and with it a reshard that takes the first hash slot from its shard, and stops halfway.
    redis.replicate(3, 1);
    redis.replicate(5, 2);
    for slot in [0, 1] {
        assert_eq!(redis.ask(2, &format!("cluster setslot {slot} importing {}", redis.id(4))), "OK");
        assert_eq!(redis.ask(4, &format!("cluster setslot {slot} migrating {}", redis.id(2))), "OK");
    }
    for server in &[2, 4] {
        assert_eq!(redis.ask(*server, &format!("cluster setslot 0 node {}", redis.id(2))), "OK");
    }
    let migrated = "0:0,*4 1:*1,3 2:*2,5";
    await_labels(&trial, migrated);
    until("the budgets follow", || {
        json!(trial.api.list(&trial.path("poddisruptionbudgets"))).to_string().contains(r#"["cache-1","cache-3"]"#)
    });

    // The pod returns at a new address to replicas that have all been restarted, and no server is heard meanwhile.
    for server in 0..6 {
        redis.freeze(server, true);
    }
    let (install, plane) = trial.install_mut();
    install.replicas.clear();
    install.endpoints.lock().clear();
    install.add_replicas(plane, 2);
    await_fault(&trial, "did not answer in time");
    assert_eq!(workload(&trial)["membership"], "outdated");
    trial.restart("cache-3");
    let layout = trial.expect(6, 0);
    assert!(
        labelled(&trial) == migrated && trial.pod("cache-3")["spec"].to_string().contains(r#"["cache-1","cache-3"]"#)
    );
    assert_ne!(layout["cache-3"].as_ref().unwrap()[..1], layout["cache-1"].as_ref().unwrap()[..1]);
    redis.kill(3);
    for server in &[0, 1, 2, 4, 5] {
        redis.freeze(*server, false);
    }
    redis.addresses[3].push('0');
    redis.revive(3);
    trial.scale("cache", 7);
    trial.expect(7, 0);
    redis.stand_behind(&trial);
    await_labels(&trial, &format!("{migrated} unassigned:?6"));
    until("it is heard again", || workload(&trial)["membership"] == "stated");

    let forgotten = redis.id(5);
    assert_eq!(redis.ask(5, "cluster reset"), "OK");
    for server in &[0, 1, 2, 3, 4] {
        redis.ask(*server, &format!("cluster forget {forgotten}"));
    }
    await_labels(&trial, "0:0,*4 1:*1,3 2:*2 unassigned:?5,?6");
}

#[test]
fn a_redis_cluster_is_followed() {
    the_layout_is_followed_through_its_changes("redis-server");
}

#[test]
fn a_valkey_cluster_is_followed() {
    the_layout_is_followed_through_its_changes("valkey-server");
}

#[test]
fn repair_moves_only_replicas_and_none_while_most_primaries_are_cut_off() {
    let redis = Redis::start("redis-server", 6, "", "");
    redis.create(6, 1);
    let trial = follow(&redis, redis.set(6, 1), "");
    let layout = trial.layout();
    let zone = |server: usize| layout[&format!("cache-{server}")].as_ref().unwrap()[..1].to_owned();
    for replica in 3..6 {
        redis.replicate(replica, (0..3).find(|primary| zone(*primary) == zone(replica)).unwrap());
    }
    until("every shard is seen to be crowded", || workload(&trial)["violations"].as_array().unwrap().len() == 3);

    let before = trial.uids();
    for server in &[0, 1] {
        redis.freeze(*server, true);
    }
    await_fault(&trial, "no majority of its primaries agrees on a layout; cache-0 did not answer");
    trial.api.patch(&trial.path("statefulsets/cache"), &json!({"metadata": {"annotations": settings("repair=on")}}));
    trial.outlast(REPAIR_AFTER);
    assert_eq!((&trial.uids(), trial.install().sum("moves_total{cause=\"repair\"}")), (&before, 0));
    for server in &[0, 1] {
        redis.freeze(*server, false);
    }
    let shard_of = |pod: &str| redis.primary_of(pod["cache-".len()..].parse().unwrap()).to_string();
    until("the shards are apart", || {
        redis.stand_behind(&trial);
        Some(trial.layout())
            .is_some_and(|now| now.values().flatten().count() == 6 && crowding(&now, shard_of) == (1, 1))
    });
    // Repair may still be evening out the nodes, so a pod can be missing from this list.
    let after = trial.uids();
    let moved: Vec<_> = (0..6).filter(|server| !after.contains(&before[*server])).collect();
    assert!(moved.len() == 3 && moved.iter().all(|server| redis.primary_of(*server) != *server), "{moved:?}");
}

#[test]
fn a_takeover_in_every_shard_at_once_is_followed() {
    let mut redis = Redis::start("redis-server", 6, "", "");
    redis.create(6, 1);
    let trial = follow(&redis, redis.set(6, 1), "");
    await_labels(&trial, AS_CREATED);
    for primary in 0..3 {
        redis.kill(primary);
    }
    for replica in 3..6 {
        assert_eq!(redis.ask(replica, "cluster failover takeover"), "OK");
    }
    await_labels(&trial, "0:0,*4 1:1,*5 2:2,*3");
    // The dead primaries' pods still read Ready.
    let path = trial.path("pods/cache-4/eviction?dryRun=All");
    until("the old primary counts as failed", || {
        trial.api.raw("POST", &path, eviction("cache-4").to_string()).1.contains("cache-0 is marked as failed")
    });
}

#[test]
fn replicas_that_were_promoted_since_the_last_round_do_not_go_together() {
    let redis = Redis::start("redis-server", 6, Redis::SLOW_TO_FAIL_OVER, "");
    redis.create(6, 1);
    let trial = Trial::with_flags(&["--timing=quick_poll_pause=10m", "--timing=record_outdated_after=1h"]);
    trial.default_to_no_repair();
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    trial.create(&with_settings(redis.set(6, 1), "membership=assumed"));
    trial.expect(6, 0);
    redis.stand_behind(&trial);
    // The leader asks again only when its question changes, as it does with each label that the first answer brings.
    // A round in the middle of the failovers would store two primaries for ten minutes, so the last change is one
    // whose round can be seen: the first to ask who is in sync. With no handover, a pod that goes is still a primary.
    let configure = |pairs: &str| {
        trial.api.patch(&trial.path("statefulsets/cache"), &json!({"metadata": {"annotations": settings(pairs)}}));
    };
    configure("membership=live handover=off sync-check=off");
    await_labels(&trial, AS_CREATED);
    trial.outlast(Duration::ZERO);
    configure("sync-check=auto");
    until("the last round is stored", || workload(&trial)["shards"].to_string().matches("in-sync").count() == 6);
    for replica in 3..6 {
        redis.promote(replica);
    }
    redis.await_agreement(6);
    for node in trial.layout().values().flatten() {
        trial.cordon(node, true);
    }

    let has_gone = within(90, || (trial.evict("cache-3") == 201).then_some(())).is_some();
    assert!(has_gone, "{:?}\n{}", trial.try_evicting("cache-3"), redis.ask(3, "cluster nodes"));
    for pod in ["cache-4", "cache-5"] {
        // While the servers settle, the refusal can have another reason. No attempt may be allowed.
        until(&format!("{pod} is held for the majority"), || {
            let (status, why) =
                trial.api.raw("POST", &trial.path(&format!("pods/{pod}/eviction")), eviction(pod).to_string());
            assert_eq!(status, 429, "{pod}: {why}");
            why.contains("most of its primaries")
        });
    }
}

#[test]
fn what_audit_prints_lets_the_cluster_lose_any_zone() {
    let mut redis = Redis::start("redis-server", 6, "", "");
    redis.create(6, 1);
    let trial = Trial::new();
    trial.default_to_no_repair();
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    // Two primaries are in zone a, and the third shard is all in zone c.
    let nodes = ["a1", "a2", "c1", "c2", "b1", "b2"];
    for (server, node) in nodes.iter().enumerate() {
        trial.bind_volume(&format!("data-cache-{server}"), "zonal", node);
    }
    trial.create(&with_settings(with_volumes(redis.set(6, 1), "zonal"), "membership=live"));
    trial.expect(6, 0);
    redis.stand_behind(&trial);
    await_labels(&trial, AS_CREATED);

    let (said, report) = (trial.shardspread("audit --fail-on at-risk"), workload(&trial));
    let counts = ["replications", "moves", "failovers"].map(|list| report[list].as_array().unwrap().len());
    assert_eq!((said.code, text(&report["health"]), counts), (1, "at-risk", [2, 0, 1]), "{}", said.out);
    for (pod, command) in said
        .out
        .lines()
        .filter_map(|line| line.split_once("kubectl -n shop exec cache-")?.1.split_once(" -- redis-cli "))
    {
        assert_eq!(redis.ask(pod.parse().unwrap(), command), "OK");
        until("a failover has ended", || {
            !command.ends_with("FAILOVER") || redis.ask(pod.parse().unwrap(), "role").starts_with("master")
        });
        redis.await_agreement(6);
    }
    until("audit is content", || trial.shardspread("audit --fail-on at-risk").code == 0);
    assert_eq!(workload(&trial)["health"], "safe");

    let keys = ["a", "b", "c"];
    for key in &keys {
        assert_eq!(redis.ask(0, &format!("-c set {key} kept")), "OK");
    }
    let primaries: BTreeSet<_> = (0..6).map(|server| redis.primary_of(server)).collect();
    for zone in ["a", "b", "c"] {
        let (lost, left): (Vec<_>, Vec<_>) = (0..6).partition(|server| nodes[*server].starts_with(zone));
        for server in &lost {
            redis.kill(*server);
        }
        until("every shard serves", || keys.iter().all(|key| redis.ask(left[0], &format!("-c get {key}")) == "kept"));
        for server in &lost {
            redis.revive(*server);
        }
        // The outage has moved a primary, and the next zone is lost from the layout that was advised.
        for primary in &primaries {
            redis.await_agreement(6);
            if redis.primary_of(*primary) != *primary {
                redis.promote(*primary);
            }
        }
        redis.await_agreement(6);
    }
}

/// A CA, and a certificate and its key that the CA has signed.
fn certificates() -> [String; 3] {
    let (mut authority, ca_key, key) =
        (CertificateParams::default(), KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "test CA");
    let ca = authority.self_signed(&ca_key).unwrap().pem();
    let leaf =
        CertificateParams::new(["cache.shop.svc".to_owned()]).unwrap().signed_by(&key, &Issuer::new(authority, ca_key));
    [ca, leaf.unwrap().pem(), key.serialize_pem()]
}

#[test]
fn a_password_and_tls_come_from_a_secret_that_the_namespace_grants() {
    let (folder, [ca, cert, key]) = (tempfile::tempdir().unwrap(), certificates());
    for (name, pem) in &[("ca", &ca), ("cert", &cert), ("key", &key)] {
        std::fs::write(folder.path().join(name), pem).unwrap();
    }
    let at = folder.path().display();
    let flags = format!(
        "--port 0 --tls-port PORT --tls-cluster yes --tls-replication yes --tls-ca-cert-file {at}/ca --tls-cert-file {at}/cert \
         --tls-key-file {at}/key --requirepass admin --masterauth admin --user watcher on >hunter2 +info +cluster|info +cluster|myid +cluster|nodes"
    );
    let redis = Redis::start(
        "redis-server",
        6,
        &flags,
        &format!("--tls --cacert {at}/ca --cert {at}/cert --key {at}/key -a admin"),
    );
    redis.create(6, 1);
    let trial = follow(&redis, redis.set(6, 1), "redis-secret=login/password");
    let data = json!({"username": "watcher", "password": "hunter1", "ca.crt": certificates()[0], "tls.crt": cert, "tls.key": key});
    let secret =
        trial.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": data}));

    for arguments in await_fault(&trial, "Role and RoleBinding").split("kubectl ").skip(1) {
        run(trial.plane.as_admin(tool("kubectl")).args(arguments.trim_end_matches([' ', '&']).split(' ')), "").ok();
    }
    await_fault(&trial, "cache-0 failed the TLS handshake");
    trial.api.patch(&trial.path_of(&secret), &json!({"stringData": {"ca.crt": ca}}));
    await_fault(&trial, "cache-0 refused the password");
    trial.api.patch(&trial.path_of(&secret), &json!({"stringData": {"password": "hunter2\n"}}));
    await_labels(&trial, AS_CREATED);

    let logs: Vec<_> = trial.install().replicas.iter().map(|replica| replica.process.log()).collect();
    assert!(
        !json!([logs, trial.api.list(&trial.path("events")), trial.api.list(LAYOUTS)]).to_string().contains("hunter")
    );
    assert!(!redis.ask(0, "acl log").contains("\ncommand\n"), "the user needed another command");
}

#[test]
fn a_reply_that_never_ends_is_cut_short() {
    let (trial, listener) = (Trial::new(), TcpListener::bind("127.98.0.1:0").unwrap());
    let ports = json!({"spec": {"containers": [{"name": "db", "image": "db", "ports": [{"containerPort": listener.local_addr().unwrap().port()}]}]}});
    trial.add_nodes("a1");
    trial.create(&with_settings(
        stateful_set("cache", 1, &merged(template(&labels("app=cache"), "1"), &ports)),
        "membership=live",
    ));
    trial.expect(1, 0);
    trial.api.patch(&trial.path("pods/cache-0/status"), &json!({"status": {"podIP": "127.98.0.1"}}));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(30) {
            let _ = (
                stream.read(&mut [0; 64]),
                stream.write_all(&[&b"$999999999999\r\n"[..], &vec![b'x'; 4 << 20]].concat()),
            );
        }
    });
    await_fault(&trial, "sent a reply of another kind or size");
}
