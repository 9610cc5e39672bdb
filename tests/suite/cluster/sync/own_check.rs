//! Silence, records and TLS, against pages that the test controls.

use std::time::Duration;

use serde_json::{Value, json};

use super::{await_audit, await_held, await_let_go, await_words, start};
use crate::support::engines::new_addresses;
use crate::support::engines::status_pages::{Page, Scheme, StatusPages};
use crate::support::manifests::*;
use crate::support::until;

const RECORDS: &str =
    "/apis/coordination.k8s.io/v1/namespaces/shardspread/leases?labelSelector=shardspread.io/record=layout";

fn checked_store() -> Value {
    with_settings(store(1, 3), "sync-check=http:7070/synced")
}

fn status(code: u16) -> Page {
    Page::Reply(code, String::new())
}

#[test]
fn members_that_are_behind_hold_the_others_and_go_one_at_a_time() {
    let addresses = new_addresses(3);
    let pages = StatusPages::start(Scheme::Http, &addresses, 7070, "/synced");
    let trial = start(&checked_store(), &addresses, &[]);
    await_audit(&trial, "safe: in-sync in-sync in-sync");

    // A round that finds nothing new writes nothing.
    let (records, asked) = (trial.api.list(RECORDS), pages.requests(0));
    until("two more rounds have been", || pages.requests(0) >= asked + 3);
    assert!(records.len() == 1 && trial.api.list(RECORDS) == records);

    pages.set(1, status(503));
    pages.set(2, status(503));
    assert_eq!(trial.try_evicting("store-0").0, 429);
    await_audit(&trial, "at-risk: in-sync behind behind");
    until("the metric counts them", || trial.install().sum("ready_members{sync=\"behind\"}") == 2);
    let explained = trial.shardspread("explain store-0 -o json").json();
    assert_eq!(explained["members"][1]["syncReason"], "it is failing its sync check with status 503");

    for node in trial.layout().values().flatten() {
        trial.cordon(node, true);
    }
    until("one goes", || trial.evict("store-1") == 201);
    assert_eq!(trial.evict("store-2"), 429);
}

#[test]
fn silence_holds_a_drain_only_after_an_answer_and_only_for_a_while() {
    let addresses = new_addresses(3);
    let pages = StatusPages::start(Scheme::Http, &addresses, 7070, "/synced");
    pages.set(2, Page::Hang);
    let mut trial = start(&checked_store(), &addresses, &["silence_limit=6s"]);
    await_words(&trial, "not known for store-2: it did not answer in time; check for a NetworkPolicy");
    await_audit(&trial, "safe: in-sync in-sync unknown");
    await_let_go(&trial, "store-0");

    pages.set(1, Page::Hang);
    await_held(&trial, "store-0", "store-1 is silent, although it answered before");
    await_let_go(&trial, "store-0");
    await_audit(&trial, "safe: in-sync unknown unknown");

    // With its rounds ten minutes apart, the leader asks once. Reviews then dial only the member that answers.
    let (install, plane) = trial.install_mut();
    install.replicas.clear();
    install.endpoints.lock().clear();
    install.arguments.extend(["--timing=poll_interval=10m".into(), "--timing=record_outdated_after=1h".into()]);
    let asked = pages.requests(2);
    install.add_replicas(plane, 1);
    until("the new leader has asked", || pages.requests(2) > asked);
    trial.outlast(Duration::from_secs(3));
    let asked = [0, 2].map(|server| pages.requests(server));
    await_let_go(&trial, "store-0");
    assert!(pages.requests(0) > asked[0] && pages.requests(2) == asked[1]);
}

#[test]
fn a_pod_whose_address_another_pod_has_is_not_dialled() {
    let addresses = new_addresses(3);
    let _pages = StatusPages::start(Scheme::Http, &addresses, 7070, "/synced");
    let shared = [&addresses[0], &addresses[1], &addresses[1]].map(String::clone);
    let trial = start(&checked_store(), &shared, &["silence_limit=0s"]);
    await_words(&trial, "not known for store-1, store-2: it shares its IP address with another pod");
}

/// The replies are written from CloudNativePG's source, as it does not run here.
#[test]
fn cloudnative_pg_is_asked_over_tls_when_its_pods_say_so() {
    let addresses = new_addresses(2);
    let pages = StatusPages::start(Scheme::Https, &addresses, 8000, "/pg/status");
    let standby = |lsn| json!({"isPrimary": false, "isWalReceiverActive": true, "receivedLsn": lsn}).to_string();
    pages.set(0, Page::Reply(200, json!({"isPrimary": true, "currentLsn": "0/4000000"}).to_string()));
    pages.set(1, Page::Reply(200, standby("0/1000000")));
    let mut set = with_settings(store(1, 2), "sync-check=cloudnative-pg");
    set["spec"]["template"]["spec"]["containers"][0]["command"] = json!(["manager", "run", "--status-port-tls"]);
    let trial = start(&set, &addresses, &[]);
    await_held(&trial, "store-0", "store-1 is 50 MB behind");
    pages.set(1, Page::Reply(200, standby("0/4000000")));
    await_audit(&trial, "safe: *in-sync in-sync");
}
