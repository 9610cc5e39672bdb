//! Staying up through renewals, restarts and outages.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::install::{CONFIGURATION, Install, LEASE, SECRET, bundle};
use crate::support::manifests::*;
use crate::support::plane::certificates;
use crate::support::trial::{Trial, crowding, together};
use crate::support::{SetOnDrop, pause, until};

const EXPIRY: &str = "certificate_expiry_timestamp_seconds";

/// Creates members until told to stop, and returns how many, and the failures.
fn create_steadily(api: &Api, stream: usize, stop: &AtomicBool) -> (usize, Vec<String>) {
    let results = (0..3000).take_while(|_| !stop.load(Ordering::Relaxed)).map(|number| {
        pause(0.05);
        let member = pod(&format!("p-{stream}-{number}"), &labels("application=spilo,cluster-name=orders"));
        let created = api.try_call("POST", "/api/v1/namespaces/shop/pods", &member).map_err(|(_, why)| why)?;
        api.delete(&format!("/api/v1/namespaces/shop/pods/p-{stream}-{number}"));
        if created["spec"]["topologySpreadConstraints"].is_null() { Err("no rules".to_owned()) } else { Ok(()) }
    });
    let results: Vec<_> = results.collect();
    (results.len(), results.into_iter().filter_map(Result::err).collect())
}

#[test]
fn no_create_fails_through_a_leaf_renewal_a_ca_rotation_and_a_rolling_restart() {
    let mut trial = Trial::with_flags(&[
        "--ca-lifetime=54s",
        "--leaf-lifetime=21s",
        "--drain=5s",
        // As shipped.
        "--timing=ca_overlap=5m",
        "--timing=ca_propagation=2s",
        "--timing=ca_poll_pause=2s",
    ]);
    trial.label_namespace(&json!({"shardspread.io/on-failure": "fail"}));
    let (api, stop) = (trial.api.clone(), AtomicBool::new(false));
    let first_ca = bundle(&api);
    thread::scope(|scope| {
        let stopper = SetOnDrop(&stop);
        let streams = [0, 1].map(|stream| {
            let (api, stop) = (&api, &stop);
            scope.spawn(move || create_steadily(api, stream, stop))
        });
        let mut leaves = BTreeSet::new();
        until("the first CA has been replaced and has expired", || {
            for replica in &trial.install().replicas {
                // The API server keeps its connections, so each new leaf is also tried on a fresh one.
                let (status, why) = Api::webhook(replica.port, &bundle(&api)).raw("POST", "/mutate", "");
                assert_eq!(status, 400, "{why}");
                leaves.insert((replica.port, replica.metric(EXPIRY)));
            }
            !bundle(&api).contains(&first_ca)
        });
        assert!(
            leaves.len() >= 6,
            "each replica has had a first leaf, a renewed one and one from the new CA: {leaves:?}"
        );

        let (install, plane) = trial.install_mut();
        for _ in 0..2 {
            install.add_replicas(plane, 1);
            let mut old = install.replicas.remove(0);
            old.process.terminate();
            until("it is no longer ready", || old.admin("/readyz").0 != 200);
            // Endpoints lag behind the signal.
            pause(1.0);
            install.endpoints.lock().retain(|port| *port != old.port);
            assert!(old.process.wait().success());
        }
        let reviews = || install.sum("admission_duration_seconds_count");
        let before = reviews();
        until("the new replicas have answered alone", || reviews() > before + 20);
        drop(stopper);
        for (count, failures) in streams.map(|stream| stream.join().unwrap()) {
            assert!(count > 100 && failures.is_empty(), "of {count} creates: {failures:?}");
        }
    });
}

#[test]
fn a_wiped_bundle_a_lost_or_unusable_secret_and_a_killed_leader_are_recovered_from() {
    let mut trial = Trial::new();
    let is_trusted = |trial: &Trial, ca: &str| {
        trial
            .install()
            .replicas
            .iter()
            .all(|replica| Api::webhook(replica.port, ca).raw("POST", "/mutate", "").0 == 400)
    };
    let first = bundle(&trial.api);
    assert!(
        first.matches("BEGIN").count() == 1 && is_trusted(&trial, &first),
        "replicas that start at once share one CA"
    );

    let mut configuration = trial.api.get(CONFIGURATION);
    for hook in configuration["webhooks"].as_array_mut().unwrap().iter_mut() {
        hook["clientConfig"]["caBundle"] = Value::Null;
    }
    trial.api.call("PUT", CONFIGURATION, &configuration);
    until("the bundle is back", || bundle(&trial.api) == first);

    trial.api.delete(SECRET);
    until("there is a new CA beside the old", || bundle(&trial.api).matches("BEGIN").count() == 2);
    let second = bundle(&trial.api).strip_suffix(&first).unwrap().to_owned();
    until("the replicas use it", || is_trusted(&trial, &second));

    let [_, leaf, key] = certificates().map(|pem| ByteString(pem.into()));
    let no_ca = trial.api.patch(SECRET, &json!({"data": {"ca.crt": leaf, "ca.key": key}}));
    until("a certificate that is no CA is replaced", || {
        trial.api.get(SECRET)["data"]["ca.key"] != no_ca["data"]["ca.key"]
    });
    let third = serde_json::from_value::<ByteString>(trial.api.get(SECRET)["data"]["ca.crt"].take()).unwrap();
    let third = pem::encode(&pem::parse(third.0).unwrap());
    until("the replicas use the third CA", || is_trusted(&trial, &third));
    assert!(is_trusted(&trial, &bundle(&trial.api)));

    let leader = trial.install().leader();
    assert_eq!(trial.install().sum("leader"), 1);
    let (install, _) = trial.install_mut();
    let killed = install.replicas.remove(leader).port;
    install.endpoints.lock().retain(|port| *port != killed);
    trial.add_nodes("a1 b1");
    trial.create(&store(1, 2));
    until("the other replica makes the budget", || !trial.api.list(&trial.path("poddisruptionbudgets")).is_empty());
    assert_eq!(trial.api.get(LEASE)["spec"]["holderIdentity"], trial.install().replicas[0].name);

    trial.install().replicas[0].process.terminate();
    until("it has handed the Lease back", || trial.api.get(LEASE)["spec"]["holderIdentity"].is_null());
}

#[test]
fn replicas_answer_through_an_api_outage_and_catch_up_after_it() {
    let mut trial = Trial::new();
    trial.add_nodes("a1 b1");
    let ca = bundle(&trial.api);
    trial.plane.kill_api_server();
    let replica = &trial.install().replicas[0];
    until("it shows how stale it is, and none leads", || {
        replica.metric("cache_age_seconds") >= 8 && trial.install().sum("leader") == 0
    });
    let (status, answer) =
        Api::webhook(replica.port, &ca).raw("POST", "/mutate", review("shop", &member(&postgres(2), 0)).to_string());
    assert!(status == 200 && answer.contains("JSONPatch") && !answer.contains("warnings"), "{answer}");
    assert_eq!(replica.admin("/readyz").0, 200);

    trial.plane.start_api_server();
    trial.remove_node("b1");
    trial.add_nodes("a2*256 c1 d1");
    until("the caches are current, and one leads", || {
        trial.install().sum("cache_age_seconds") <= 4 && trial.install().sum("leader") == 1
    });
    Install::await_calls(&trial.plane);
    trial.create(&store(1, 3));
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 1));
    assert!(trial.pod("store-0")["metadata"]["annotations"].to_string().contains("per zone (of 3)"));
}
