//! `audit -A` on a cluster in which every database is crowded. A real API server cannot be filled to 5,000 nodes in
//! reasonable time, so a stand-in serves the lists.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use serde_json::{Value, json};

use crate::support::ZONE;
use crate::support::api::RUNTIME;
use crate::support::manifests::{
    claim, custom, labels, member, merged, node, settings, stateful_set, template, with_volumes,
};
use crate::support::process::{run, shardspread};
use crate::{Samples, judge};

/// By the last part of a list's path, each object's JSON.
type Lists = HashMap<&'static str, Vec<String>>;

/// As many Postgres clusters as nodes. Each has its three members and their volumes in one zone.
fn crowded_cluster(nodes: usize) -> Lists {
    let node_name = |index: usize| format!("{}{index:05}", ["a", "b", "c"][index % 3]);
    let mut lists: Lists =
        ["storageclasses", "poddisruptionbudgets", "deployments", "replicasets"].map(|kind| (kind, Vec::new())).into();
    let mut add = |kind, object: Value| lists.entry(kind).or_default().push(object.to_string());
    for index in 0..nodes {
        let namespace = format!("team-{}", index / 10);
        let in_namespace = |object| merged(object, &json!({"metadata": {"namespace": namespace}}));
        if index % 10 == 0 {
            add("namespaces", json!({"metadata": {"name": namespace, "labels": settings("enabled=true")}}));
        }
        add("nodes", node(&node_name(index), 64));
        let name = format!("database-{index}");
        let pod_labels = labels(&format!("application=spilo,cluster-name={name}"));
        let set = with_volumes(stateful_set(&name, 3, &template(&pod_labels, "250m")), "zonal");
        for ordinal in 0..3 {
            let host = node_name((index + 3 * ordinal) % (nodes / 3 * 3));
            let volume = format!("pv-{index}-{ordinal}");
            let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [&host[..1]]}]});
            let affinity = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
            add("persistentvolumes", custom("v1", "PersistentVolume", &volume, &affinity));
            let claim =
                merged(claim(&format!("data-{name}-{ordinal}"), "zonal"), &json!({"spec": {"volumeName": volume}}));
            add("persistentvolumeclaims", in_namespace(claim));
            let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            add(
                "pods",
                in_namespace(merged(member(&set, ordinal), &json!({"spec": {"nodeName": host}, "status": status}))),
            );
        }
        add("statefulsets", in_namespace(set));
    }
    lists
}

async fn serve_page(State(lists): State<Arc<Lists>>, uri: Uri) -> (StatusCode, String) {
    let Some(objects) = lists.get(uri.path().rsplit('/').next().unwrap()) else {
        return (StatusCode::NOT_FOUND, json!({"kind": "Status", "status": "Failure", "code": 404}).to_string());
    };
    let number = |key: &str| uri.query()?.split('&').find_map(|pair| pair.strip_prefix(key)?.parse::<usize>().ok());
    let start = number("continue=").unwrap_or(0);
    let end = objects.len().min(start + number("limit=").unwrap());
    let metadata = json!({"continue": (end < objects.len()).then(|| end.to_string())});
    (StatusCode::OK, format!(r#"{{"metadata":{metadata},"items":[{}]}}"#, objects[start..end].join(",")))
}

fn time_audit(nodes: usize) -> f64 {
    let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let config = json!({
        "current-context": "bench",
        "clusters": [{"name": "bench", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
        "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
    });
    std::fs::write(&kubeconfig, config.to_string()).unwrap();
    let routes = axum::Router::new().fallback(serve_page).with_state(Arc::new(crowded_cluster(nodes)));
    RUNTIME.spawn(axum::serve(listener, routes).into_future());

    let mut samples = Samples::default();
    for _ in 0..3 {
        let ran = samples.time(|| run(shardspread().env("KUBECONFIG", kubeconfig.path()).args(["audit", "-A"]), ""));
        assert_eq!(ran.out.matches("(needs a new volume)").count(), 2 * nodes, "{}", ran.err);
    }
    samples.print(&format!("{nodes} crowded databases on {nodes} nodes"));
    samples.median()
}

pub fn audit() {
    let [small, large] = [500, 5000].map(time_audit);
    judge("ten times both", large / small, 15.0);
}
