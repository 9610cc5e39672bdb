//! An install that looks healthy and adds no rule is found out.

use std::time::Duration;

use serde_json::json;

use crate::support::manifests::{postgres, settings};
use crate::support::process::{run, shardspread};
use crate::support::trial::Trial;
use crate::support::{text, until};

#[track_caller]
fn expect_cause(trial: &Trial, cause: &str) {
    trial.catch_up();
    let ran = trial.shardspread("status -o json");
    assert!(ran.code == 1 && text(&ran.json()["cause"]).contains(cause), "{cause}: {}{}", ran.out, ran.err);
}

#[test]
fn status_names_each_cause_and_the_leader_counts_the_members_that_missed_us() {
    let mut trial = Trial::bare(&[]);
    trial.add_nodes("a1 b1");
    expect_cause(&trial, "not installed");
    trial.install_webhook(&["--repair-after=1s"]);
    expect_cause(&trial, "kubectl label namespace shop");
    let restricted = json!({"shardspread.io/enabled": "true", "pod-security.kubernetes.io/enforce": "restricted"});
    trial.label_namespace(&restricted);
    assert!(trial.shardspread("status").ok().starts_with("Database pods in namespace shop get rules."));
    assert!(run(trial.plane.as_admin(shardspread()).arg("status"), "").ok().contains("namespace probe"));
    assert!(["pods", "events"].iter().all(|kind| trial.api.list(&trial.path(kind)).is_empty()));

    let annotate =
        |annotations| trial.api.patch("/api/v1/namespaces/shop", &json!({"metadata": {"annotations": annotations}}));
    annotate(settings("enabled=report"));
    expect_cause(&trial, "false or report");
    annotate(json!(null));
    trial.label_namespace(&json!({"pod-security.kubernetes.io/enforce": null}));
    // The leader finds within two seconds that it is ready, and expects reviews from `--repair-after` later.
    trial.outlast(Duration::from_secs(2));
    trial.outlast(Duration::from_secs(1));
    trial.create(&postgres(1));
    trial.expect(1, 0);
    trial.outlast(Duration::ZERO);
    assert_eq!(trial.install().sum("members_missed_total"), 0);

    // The replicas stay ready, and the Service's port now leads nowhere.
    trial.install_mut().0.cut_off();
    expect_cause(&trial, "no replica is ready");
    // This control plane has no controller for these, and refuses loopback addresses in them. None is dialled.
    trial.api.create(
        "shardspread",
        &json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "FQDN",
            "metadata": {"name": "shardspread", "labels": {"kubernetes.io/service-name": "shardspread"}},
            "ports": [{"name": "https", "port": 10250}], "endpoints": [{"addresses": ["replica.localhost"]}],
        }),
    );
    expect_cause(&trial, "replicas are ready on port 10250");
    trial.scale("orders", 2);
    assert!(trial.await_event("WebhookMissed").contains("network path"));
    until("it is counted", || trial.install().sum("members_missed_total") == 1);

    trial.label_namespace(&settings("on-failure=fail"));
    expect_cause(&trial, "network path");
    assert!(trial.shardspread("status").out.contains("connection refused"));
}
