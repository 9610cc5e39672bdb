//! Waits until a change has reached the caches that decide a pod's fate: the API server's, the scheduler's and ours.
//!
//! Each kind has a watch of its own. Without these waits a pod could overtake the node or label that was made before it.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use super::api::Api;
use super::install::{Replica, value_of};
use super::manifests::{merged, pod};
use super::{text, until, within};

/// The kinds that tests change and then rely on, as the metrics name them, each with the list that a replica watches.
const WATCHED: [(&str, &str); 8] = [
    ("nodes", "/api/v1/nodes"),
    ("namespaces", "/api/v1/namespaces"),
    ("storageclasses.storage.k8s.io", "/apis/storage.k8s.io/v1/storageclasses"),
    ("persistentvolumes", "/api/v1/persistentvolumes"),
    ("persistentvolumeclaims", "/api/v1/persistentvolumeclaims"),
    ("poddisruptionbudgets.policy", "/apis/policy/v1/poddisruptionbudgets"),
    ("statefulsets.apps", "/apis/apps/v1/statefulsets"),
    ("pods", "/api/v1/pods?fieldSelector=status.phase!=Succeeded,status.phase!=Failed"),
];

static PROBES: AtomicU32 = AtomicU32::new(100);

/// A watch that has reached the newest listed object's version has seen every listed object as it is. If it also counts
/// no more objects than the list has, it has seen every deletion.
pub fn await_replicas(api: &Api, replicas: &[Replica]) {
    if replicas.is_empty() {
        return;
    }
    let read_metrics = || replicas.iter().map(|replica| replica.admin("/metrics").1).collect::<Vec<_>>();
    for (resource, path) in WATCHED {
        until(&format!("every replica has seen the {resource}"), || {
            let listed = api.resource_versions(path);
            let newest = listed.iter().copied().max().unwrap_or(0);
            read_metrics().iter().all(|metrics| {
                let read = |name: &str| format!("{name}{{resource=\"{resource}\"}}");
                value_of::<u64>(metrics, &read("cache_resource_version")) >= newest
                    && value_of::<usize>(metrics, &read("cache_objects")) == listed.len()
            })
        });
    }
}

/// The API server matches webhooks' namespace selectors against a cache, which Pod Security admission shares. So a
/// new number goes into a Pod Security label of `kube-public`. Once a refusal quotes that number, the cache has also
/// seen every earlier change to a namespace.
pub fn await_namespace_labels(api: &Api) {
    let version = format!("v1.{}", PROBES.fetch_add(1, Ordering::Relaxed));
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted", "pod-security.kubernetes.io/enforce-version": version});
    api.patch("/api/v1/namespaces/kube-public", &json!({"metadata": {"labels": labels}}));
    until("the API server has seen the namespaces' labels", || {
        let answer = api.try_call("POST", "/api/v1/namespaces/kube-public/pods?dryRun=All", &pod("probe", &json!({})));
        answer.is_err_and(|(_, refusal)| refusal.contains(&format!("restricted:{version}")))
    });
}

/// The scheduler is given a pod that fits nowhere, until its refusal counts the nodes and the cordons that there are.
pub fn await_scheduler(api: &Api) {
    let nodes = api.list("/api/v1/nodes");
    if nodes.is_empty() {
        return;
    }
    let cordoned = nodes.iter().filter(|node| node["spec"]["unschedulable"] == true).count();
    until("the scheduler has seen the nodes", || {
        let Some(refusal) = refusal_of_a_probe(api) else { return false };
        let counts_cordons = match cordoned {
            0 => !refusal.contains("unschedulable"),
            _ => refusal.contains(&format!(" {cordoned} node(s) were unschedulable")),
        };
        refusal.starts_with(&format!("0/{} nodes are available", nodes.len())) && counts_cordons
    });
}

/// None while the namespace `default` has no account yet.
fn refusal_of_a_probe(api: &Api) -> Option<String> {
    let name = format!("probe-{}", PROBES.fetch_add(1, Ordering::Relaxed));
    let probe = merged(pod(&name, &json!({})), &json!({"spec": {"nodeSelector": {"test/no-such-label": "x"}}}));
    api.try_call("POST", "/api/v1/namespaces/default/pods", &probe).ok()?;
    let path = format!("/api/v1/namespaces/default/pods/{name}");
    let refusal = within(90, || {
        let condition: Value = api.get(&path)["status"]["conditions"][0].clone();
        (condition["reason"] == "Unschedulable").then(|| text(&condition["message"]).to_owned())
    });
    api.delete(&path);
    refusal
}
