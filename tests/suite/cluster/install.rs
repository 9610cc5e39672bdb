//! What the shipped manifest and chart allow, refuse and show.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::install::{CONFIGURATION, Replica, bundle, our_namespace};
use crate::support::manifests::*;
use crate::support::process::{run, tool};
use crate::support::trial::{Trial, crowding, together};
use crate::support::{repository, text, until};

#[test]
fn helm_installs_upgrades_and_uninstalls() {
    let trial = Trial::bare(&[]);
    let helm = |arguments| trial.helm(arguments);
    trial.add_nodes("a1*256 a2*1");
    trial.create(&our_namespace());
    helm("install shardspread deploy/chart -n shardspread --set monitoring.dashboard=true,networkPolicy.enabled=true");
    // The namespace enforces the restricted profile, so pods exist only if they meet it.
    until("both replicas have a node of their own", || {
        let pods = trial.api.list("/api/v1/namespaces/shardspread/pods?fieldSelector=status.phase=Running");
        pods.len() == 2 && pods[0]["spec"]["nodeName"] != pods[1]["spec"]["nodeName"]
    });
    let policy =
        trial.api.raw("GET", "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/shardspread", "");
    assert_eq!(policy.0 == 200, trial.plane.minor_version() >= 30);

    trial.plane.kubeconfig("shardspread", &trial.plane.token("shardspread", "shardspread"));
    Replica::start(&trial.plane, "replica", "shardspread", &["serve"]).await_ready();
    let published = bundle(&trial.api);
    helm("upgrade shardspread deploy/chart -n shardspread --set webhook.timeoutSeconds=7");
    assert!(published.contains("BEGIN") && bundle(&trial.api) == published);
    helm("uninstall shardspread -n shardspread");
    assert_eq!(trial.api.raw("GET", CONFIGURATION, "").0, 404);
}

#[test]
fn our_account_can_do_its_job_and_no_more() {
    let trial = Trial::new();
    let ours = Api::new(&trial.plane.url, &trial.plane.ca, Some(&trial.plane.token("shardspread", "shardspread")));
    for namespace in ["shop", "default"] {
        trial.api.create(namespace, &pod("web", &labels("app=web")));
    }
    trial.create(&custom("policy/v1", "PodDisruptionBudget", "theirs", &json!({})));
    let (pod, label) =
        ("/api/v1/namespaces/shop/pods/web", |pairs: &str| json!({"metadata": {"labels": labels(pairs)}}));
    let secret = json!({"metadata": {"name": "another"}});
    let mut refused = vec![
        ("GET", "/api/v1/namespaces/shardspread/secrets", Value::Null),
        ("GET", "/api/v1/namespaces/shardspread/secrets/another", Value::Null),
        ("GET", "/api/v1/namespaces/shop/secrets/shardspread-ca", Value::Null),
        ("POST", "/api/v1/namespaces/shardspread/secrets", secret),
        ("DELETE", pod, Value::Null),
        ("DELETE", "/api/v1/namespaces/shop/persistentvolumeclaims/data", Value::Null),
        ("PATCH", "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/another", json!({})),
    ];
    if trial.plane.minor_version() >= 30 {
        until("the API server has loaded the policy", || {
            ours.try_call("PATCH", &format!("{pod}?dryRun=All"), &label("app=other")).is_err()
        });
        refused.extend([
            ("PATCH", pod, label("app=other")),
            ("PATCH", pod, json!({"metadata": {"labels": {"app": null}}})),
            ("PATCH", pod, json!({"metadata": {"annotations": {"a": "b"}}})),
            ("PATCH", pod, json!({"metadata": {"finalizers": ["example.com/hold"]}})),
            ("PATCH", pod, json!({"spec": {"activeDeadlineSeconds": 1}})),
            ("PATCH", "/api/v1/namespaces/default/pods/web", label("shardspread.io/shard=0")),
            (
                "POST",
                "/api/v1/namespaces/default/pods/web/eviction",
                json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web"}}),
            ),
            ("DELETE", "/apis/policy/v1/namespaces/shop/poddisruptionbudgets/theirs", Value::Null),
            (
                "POST",
                "/apis/coordination.k8s.io/v1/namespaces/shardspread/leases",
                json!({"metadata": {"name": "theirs"}}),
            ),
        ]);
    }
    for (method, path, body) in refused {
        let (status, why) = ours.try_call(method, path, &body).expect_err(path);
        assert!(status == 403 || why.contains("shardspread may"), "{method} {path}: {why}");
    }
    ours.patch(pod, &label("shardspread.io/shard=0"));
    for replica in &trial.install().replicas {
        assert!(!replica.process.log().contains("forbidden"), "a kind that it watches is missing from its role");
    }
    until("the label is taken off a pod that is no member", || {
        trial.pod("web")["metadata"]["labels"] == labels("app=web")
    });
}

#[test]
fn with_the_webhook_down_a_namespace_fails_open_unless_it_chooses_otherwise() {
    let mut trial = Trial::new();
    trial.add_nodes("a1*256 b1*2 c1*2");
    trial.create(&postgres(3));
    let (moved, _) = trial.expect(3, 0).into_iter().find(|(_, node)| node.as_deref() != Some("a1")).unwrap();
    trial.install_mut().0.replicas.clear();
    trial.restart(&moved);
    assert_eq!(crowding(&trial.expect(3, 0), together).0, 1);
    assert!(trial.pod(&moved)["spec"]["affinity"].is_null());

    for (namespace, value, is_allowed) in [
        ("shop", "fail", false),
        ("shop", "Fail", false),
        ("shop", "Ignore", true),
        ("kube-system", "fail", true),
        ("shardspread", "fail", true),
    ] {
        trial.api.patch(&format!("/api/v1/namespaces/{namespace}"), &json!({"metadata": {"labels": merged(settings(&format!("enabled=true on-failure={value}")), &labels("pod-security.kubernetes.io/enforce=baseline"))}}));
        trial.catch_up();
        assert_eq!(
            trial
                .api
                .try_call("POST", &format!("/api/v1/namespaces/{namespace}/pods"), &pod("web", &json!({})))
                .is_ok(),
            is_allowed,
            "{namespace}"
        );
    }
}

#[test]
fn a_dry_run_writes_nothing_and_a_bad_setting_makes_no_flood() {
    let trial = Trial::new();
    trial.add_nodes("a1 b1 c1");
    let misspelt = with_settings(pod("orders-0", &labels("application=spilo,cluster-name=orders")), "zoen=required");
    assert!(!trial.api.call("POST", &trial.path("pods?dryRun=All"), &misspelt)["spec"]["affinity"].is_null());
    let queued =
        || trial.install().replicas.iter().map(|replica| replica.events_queued("BadSetting")).collect::<Vec<_>>();
    trial.outlast(Duration::ZERO);
    assert_eq!(queued(), [0, 0]);
    assert!(["events", "pods", "poddisruptionbudgets"].iter().all(|kind| trial.api.list(&trial.path(kind)).is_empty()));

    trial.create(&with_settings(store(10, 3), "zoen=required"));
    trial.expect(30, 0);
    assert_eq!(
        trial.await_event("BadSetting"),
        "shardspread.io/zoen on the StatefulSet store: no such setting; did you mean zone?"
    );
    trial.outlast(Duration::ZERO);
    assert!(queued().iter().all(|count| *count <= 1), "{:?}", queued());
    until("the cluster has those Events and no more", || {
        trial.events("BadSetting").len() == queued().iter().sum::<usize>()
    });
    assert!(trial.install().sum("admissions_total{outcome=\"placed\"}") >= 30);

    assert_eq!(text(&trial.pod("store-29")["metadata"]["labels"]["shardspread.io/shard"]), "9");
}

#[test]
fn the_alerts_and_the_dashboard_name_only_metrics_that_exist() {
    let trial = Trial::new();
    trial.add_nodes("a1 b1 c1");
    trial.create(&postgres(3));
    trial.expect(3, 0);
    // The gauges by workload and by zone have series only while something is wrong.
    trial.add_nodes("d1");
    let silent = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    trial.api.patch("/api/v1/nodes/d1/status", &silent);
    let crowded = merged(store(1, 2), &json!({"spec": {"template": {"spec": {"nodeName": "a1"}}}}));
    trial.create(&crowded);
    trial.expect(5, 0);

    let leader = &trial.install().replicas[trial.install().leader()];
    for file in ["alerts.yaml", "dashboard.json"] {
        let queries = std::fs::read_to_string(repository("deploy/chart/files").join(file)).unwrap();
        let words = queries.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in words.filter(|word| word.starts_with("shardspread_")) {
            until(&format!("{name} of {file} exists"), || leader.admin("/metrics").1.contains(&format!("\n{name}")));
        }
    }
    run(tool("promtool").args(["check", "metrics"]), &leader.admin("/metrics").1).ok();
}
