//! `helm upgrade` over all that 0.1 stored. Its replicas do not run, so its budgets alone guard until ours start.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fs, thread};

use k8s_openapi::ByteString;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, KeyUsagePurpose};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use crate::support::api::Api;
use crate::support::install::{CONFIGURATION, Install, SECRET, arguments_of, bundle, our_namespace};
use crate::support::manifests::*;
use crate::support::trial::{REPAIR_AFTER, Trial, crowding};
use crate::support::{SetOnDrop, pause, text, until};

const FIXTURES: &str = "tests/suite/fixtures/v1";
const REDIS_SIBLING: &str = "cache-redis-cluster-4";

/// No key is kept in the repository, so one is made as 0.1 made it.
fn first_secret() -> Value {
    let (key, mut ca, now) = (KeyPair::generate().unwrap(), CertificateParams::default(), OffsetDateTime::now_utc());
    (ca.not_before, ca.not_after) = (now - Duration::days(30), now + Duration::days(335));
    ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    ca.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    let [ca, key] = [ca.self_signed(&key).unwrap().pem(), key.serialize_pem()].map(|pem| ByteString(pem.into()));
    let metadata = json!({"name": "shardspread-ca", "labels": {"app.kubernetes.io/managed-by": "shardspread"}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"ca.crt": ca, "ca.key": key}})
}

fn expect_refused(api: &Api, pod: &str) {
    let path = format!("/api/v1/namespaces/shop/pods/{pod}/eviction");
    let (status, why) = api.raw("POST", &path, eviction(pod).to_string());
    assert_eq!(status, 429, "{pod}: {why}");
}

/// What the test and the thread that loads the cluster tell each other.
#[derive(Default)]
struct Load {
    /// Set once the API server has reached one of today's replicas.
    is_served: AtomicBool,
    served_rounds: AtomicUsize,
    must_stop: AtomicBool,
}

/// Until told to stop, creates a member and tries to evict the last ready member of three shards. With no replica, the
/// create must fail open. With one, the member must get its rules.
fn create_and_drain(api: &Api, load: &Load) {
    for _ in 0..3000 {
        if load.must_stop.load(Ordering::Relaxed) {
            return;
        }
        let is_served = load.is_served.load(Ordering::Relaxed);
        let created =
            api.call("POST", "/api/v1/namespaces/shop/pods?dryRun=All", &pod("zk-0", &labels("app=zookeeper")));
        if is_served {
            assert!(!created["spec"]["topologySpreadConstraints"].is_null(), "it got no rules: {created}");
            load.served_rounds.fetch_add(1, Ordering::Relaxed);
        }
        expect_refused(api, "orders-1");
        expect_refused(api, "store-2");
        // Redis's one budget is removed before those for its shards are made, and only the webhook guards that moment.
        if is_served {
            expect_refused(api, REDIS_SIBLING);
        }
        pause(0.1);
    }
}

#[test]
fn an_upgrade_from_the_first_release_restarts_nothing_adds_rules_and_guards_before_and_after() {
    let mut trial = Trial::bare(&[]);
    trial.add_nodes("a1 a2 b1 b2 c1 c2");
    trial.create(&our_namespace());
    trial.helm(&format!("install shardspread {FIXTURES}/chart -n shardspread -f {FIXTURES}/values.yaml"));
    let secret = trial.api.create("shardspread", &first_secret());
    let mut owner = owned_by(&trial.api.get(CONFIGURATION));
    owner["metadata"]["ownerReferences"][0]["controller"] = Value::Null;
    for object in serde_json::from_str::<Vec<Value>>(include_str!("../fixtures/v1/stored.json")).unwrap() {
        trial.create(&if object["kind"] == "PodDisruptionBudget" { merged(object, &owner) } else { object });
    }
    trial.label_namespace(&settings("enabled=true"));
    trial.expect(13, 0);
    let sick = ["orders-0", "store-0", "cache-redis-cluster-0"];
    for pod in &sick {
        trial.set_ready(pod, false);
    }
    let (api, budgets_path) = (trial.api.clone(), trial.path("poddisruptionbudgets"));
    let budgets = || api.list(&budgets_path);
    until("three budgets are spent", || {
        budgets().iter().map(|it| it["status"]["currentHealthy"].as_u64().unwrap()).sum::<u64>() == 10
    });
    let (pods, old_budgets, load) = (trial.uids(), budgets(), Load::default());

    let install = thread::scope(|scope| {
        let stopper = SetOnDrop(&load.must_stop);
        let loading = scope.spawn(|| create_and_drain(&trial.api, &load));
        trial.helm("upgrade shardspread deploy/chart -n shardspread --reset-then-reuse-values");
        let deployment = trial.api.get("/apis/apps/v1/namespaces/shardspread/deployments/shardspread");
        let spec = &deployment["spec"]["template"]["spec"];
        assert_eq!(
            json!([spec["containers"][0]["ports"][0]["containerPort"], spec["securityContext"]["runAsNonRoot"]]),
            json!([10250, true])
        );
        let config = trial.api.get("/api/v1/namespaces/shardspread/configmaps/shardspread-config");
        fs::write(trial.plane.file("config.yaml"), text(&config["data"]["config.yaml"])).unwrap();
        let mounted =
            |argument: String| argument.replace("/etc/shardspread/config/", trial.plane.file("").to_str().unwrap());
        expect_refused(&trial.api, REDIS_SIBLING);
        let install = Install::start(&trial.plane, arguments_of(&deployment).into_iter().map(mounted).collect());
        load.is_served.store(true, Ordering::Relaxed);
        until("Redis has a budget for each shard", || budgets().len() == 6);
        let is_enough = || load.served_rounds.load(Ordering::Relaxed) > 10;
        until("the replicas have served the load", || is_enough() || loading.is_finished());
        drop(stopper);
        loading.join().unwrap();
        assert!(is_enough());
        install
    });

    for pod in &sick {
        trial.set_ready(pod, true);
    }
    trial.adopt(install);
    trial.outlast(REPAIR_AFTER);
    let install = trial.install();
    assert_eq!((trial.uids(), install.sum("members_without_rules"), install.sum("members")), (pods, 0, 13));
    let is_kept = |old: &&Value| budgets().iter().any(|now| now["metadata"]["uid"] == old["metadata"]["uid"]);
    assert_eq!(old_budgets.iter().filter(is_kept).count(), 3);
    assert_eq!(trial.api.get(SECRET)["data"], secret["data"]);
    assert_eq!(json!(ByteString(bundle(&trial.api).into())), secret["data"]["ca.crt"]);
    let queue = trial.api.call("POST", &trial.path("pods?dryRun=All"), &pod("queue-0", &labels("app=queue")));
    assert_eq!(queue["metadata"]["labels"]["shardspread.io/workload"], "our-queue.queue");

    // A pod with today's rules returns beside siblings that have the first release's.
    assert_eq!(trial.evict("orders-1"), 201);
    until("it is replaced", || {
        trial.pods().iter().any(|pod| pod["metadata"]["labels"]["shardspread.io/admitted"].is_string())
    });
    let orders_together = |pod: &str| if pod.starts_with("orders") { String::new() } else { pod.into() };
    assert_eq!(crowding(&trial.expect(13, 0), orders_together), (1, 1));
    trial.shardspread("audit").ok();
}
