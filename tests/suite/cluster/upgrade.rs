//! `helm upgrade` over all that 0.1 or 0.2 stored. Their replicas do not run, so their budgets alone guard until
//! today's replicas start.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::{fs, thread};

use k8s_openapi::ByteString;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, KeyUsagePurpose};
use serde_json::{Value, json};
use time::{Duration, OffsetDateTime};

use crate::support::api::Api;
use crate::support::install::{CONFIGURATION, EVICTIONS, Install, SECRET, arguments_of, bundle, our_namespace};
use crate::support::manifests::*;
use crate::support::trial::{REPAIR_AFTER, Trial, crowding};
use crate::support::{SetOnDrop, pause, repository, text, until};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/shardspread/leases";

/// An earlier release, and what the upgrade must make of its objects.
struct Release {
    fixtures: &'static str,
    members: usize,
    /// A Redis pod that is made unready, and its sibling.
    redis_pair: [&'static str; 2],
    /// How many of its budgets stay, and how many there are afterwards.
    budgets_kept: usize,
    budgets_afterwards: usize,
}

const FIRST: Release = Release {
    fixtures: "tests/suite/fixtures/v1",
    members: 13,
    redis_pair: ["cache-redis-cluster-0", "cache-redis-cluster-4"],
    budgets_kept: 3,
    budgets_afterwards: 6,
};

/// Its Redis servers had other pairs than are assumed, which only its Lease and its labels tell.
const SECOND: Release = Release {
    fixtures: "tests/suite/fixtures/v2",
    members: 16,
    redis_pair: ["cache-0", "cache-3"],
    budgets_kept: 7,
    budgets_afterwards: 7,
};

impl Release {
    fn stored(&self) -> Vec<Value> {
        serde_json::from_str(&fs::read_to_string(repository(self.fixtures).join("stored.json")).unwrap()).unwrap()
    }

    fn stored_lease(&self, record: &str) -> Value {
        let has_record = |object: &Value| object["metadata"]["labels"]["shardspread.io/record"] == record;
        self.stored().into_iter().find(has_record).unwrap()
    }

    /// Returns the Secret.
    fn install(&self, trial: &Trial) -> Value {
        trial.add_nodes("a1 a2 b1 b2 c1 c2");
        trial.create(&our_namespace());
        trial.helm(&format!("install shardspread {0}/chart -n shardspread -f {0}/values.yaml", self.fixtures));
        let mut owner = owned_by(&trial.api.get(CONFIGURATION));
        owner["metadata"]["ownerReferences"][0]["controller"] = Value::Null;
        for object in self.stored() {
            let namespace = object["metadata"]["namespace"].as_str().unwrap_or("shop").to_owned();
            let is_owned = object["kind"] == "PodDisruptionBudget" || object["metadata"]["ownerReferences"].is_array();
            trial.api.create(&namespace, &if is_owned { merged(object, &owner) } else { object });
        }
        trial.label_namespace(&settings("enabled=true"));
        trial.expect(self.members, 0);
        trial.api.create("shardspread", &earlier_secret())
    }
}

/// The JSON that a Lease of ours has in its annotation.
fn record_in(lease: &Value, record: &str) -> Value {
    serde_json::from_str(text(&lease["metadata"]["annotations"][format!("shardspread.io/{record}")])).unwrap()
}

/// No key is kept in the repository, so one is made as both releases made it.
fn earlier_secret() -> Value {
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
fn create_and_drain(api: &Api, load: &Load, redis_sibling: &str) {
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
        // 0.1's one budget for Redis is removed before those for its shards are made, and only the webhook guards that moment.
        if is_served {
            expect_refused(api, redis_sibling);
        }
        pause(0.1);
    }
}

/// Checks that the upgrade restarts no pod, keeps the CA and the config, and that drains are guarded throughout.
fn upgrade_from(release: &Release) -> Trial {
    let mut trial = Trial::bare(&[]);
    let secret = release.install(&trial);
    let [redis_pod, redis_sibling] = release.redis_pair;
    let sick = ["orders-0", "store-0", redis_pod];
    for pod in &sick {
        trial.set_ready(pod, false);
    }
    let (api, budgets_path) = (trial.api.clone(), trial.path("poddisruptionbudgets"));
    let budgets = || api.list(&budgets_path);
    until("three budgets are spent", || {
        budgets().iter().map(|it| it["status"]["currentHealthy"].as_u64().unwrap()).sum::<u64>()
            == (release.members - sick.len()) as u64
    });
    let (pods, old_budgets, load) = (trial.uids(), budgets(), Load::default());

    let install = thread::scope(|scope| {
        let stopper = SetOnDrop(&load.must_stop);
        let loading = scope.spawn(|| create_and_drain(&trial.api, &load, redis_sibling));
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
        expect_refused(&trial.api, redis_sibling);
        let install = Install::start(&trial.plane, arguments_of(&deployment).into_iter().map(mounted).collect());
        load.is_served.store(true, Ordering::Relaxed);
        until("Redis has a budget for each shard", || budgets().len() == release.budgets_afterwards);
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
    let counts = ["members_without_rules", "members"].map(|series| usize::try_from(install.sum(series)).unwrap());
    assert_eq!((trial.uids(), counts), (pods, [0, release.members]));
    assert_eq!(trial.api.get(EVICTIONS)["webhooks"][1]["name"], "rollouts.shardspread.io");
    let is_kept = |old: &&Value| budgets().iter().any(|now| now["metadata"]["uid"] == old["metadata"]["uid"]);
    assert_eq!(old_budgets.iter().filter(is_kept).count(), release.budgets_kept);
    assert_eq!(trial.api.get(SECRET)["data"], secret["data"]);
    assert_eq!(json!(ByteString(bundle(&trial.api).into())), secret["data"]["ca.crt"]);
    let queue = trial.api.call("POST", &trial.path("pods?dryRun=All"), &pod("queue-0", &labels("app=queue")));
    assert_eq!(queue["metadata"]["labels"]["shardspread.io/workload"], "our-queue.queue");

    // A pod with today's rules returns beside siblings that have the earlier release's.
    assert_eq!(trial.evict("orders-1"), 201);
    let orders_together = |pod: &str| if pod.starts_with("orders") { String::new() } else { pod.into() };
    assert_eq!(crowding(&trial.expect(release.members, 0), orders_together), (1, 1));
    assert!(trial.pod("orders-1")["metadata"]["labels"]["shardspread.io/admitted"].is_string());
    trial
}

#[test]
fn an_upgrade_from_the_first_release_restarts_nothing_adds_rules_and_guards_before_and_after() {
    upgrade_from(&FIRST).shardspread("audit").ok();
}

#[test]
fn an_upgrade_from_the_second_release_does_the_same_and_reads_its_leases_and_its_ended_waits() {
    let trial = upgrade_from(&SECOND);
    let path_of = |lease: &Value| format!("{LEASES}/{}", text(&lease["metadata"]["name"]));

    // No Redis server runs here, so the record that the leader writes can only have its shards from the old one.
    let layout = SECOND.stored_lease("layout");
    let (old, today) = (record_in(&layout, "layout"), || record_in(&trial.api.get(&path_of(&layout)), "layout"));
    until("the leader has written the layout", || today()["askedAt"] != old["askedAt"]);
    let servers = |record: &Value| {
        let shards = record["shards"].as_array().unwrap().iter();
        shards.map(|shard| json!([shard["name"], shard["pods"], shard["ids"]])).collect::<Vec<_>>()
    };
    assert_eq!(servers(&today()), servers(&old));

    // The stored grant is long expired. The same grant, made a moment ago, holds the sibling.
    let mut lease = SECOND.stored_lease("grants");
    until("the expired grant is deleted", || trial.api.raw("GET", &path_of(&lease), "").0 == 404);
    let (mut grants, now) = (record_in(&lease, "grants"), OffsetDateTime::now_utc().unix_timestamp() * 1000);
    let renewal = json!({"uid": trial.pod("store-1")["metadata"]["uid"], "first": now, "last": now});
    json_patch::merge(&mut grants["granted"][0], &renewal);
    lease["metadata"]["annotations"]["shardspread.io/grants"] = grants.to_string().into();
    trial.api.create("shardspread", &lease);
    until("the grant holds store-3", || trial.try_evicting("store-3").1.contains("store-1 is being evicted"));

    // ledger had stopped waiting for a zone that has no node, so its next pod does not wait for that zone again.
    trial.restart("ledger-2");
    trial.expect(SECOND.members, 0);
    assert!(trial.install().replicas.iter().all(|replica| replica.events_queued("WaitEnded") == 0));
}
