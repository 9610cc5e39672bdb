//! One namespace's trouble stays its own. `make bench` has the times and the memory.

use serde_json::json;

use crate::support::manifests::member;
use crate::support::tenants::*;
use crate::support::until;

#[test]
fn a_budget_follows_its_set_beside_hanging_writes_huge_sizes_and_huge_objects() {
    // The leader would otherwise give up on a write so soon that waiting for it could go unnoticed.
    let mut trial = bystander(&["write_deadline=60s"]);
    let policy = hang_pod_updates(&mut trial);
    until("the leader's first write hangs", || policy.calls() > 0);
    assert!(budget_follows(&trial, 4, 20));
    assert_eq!(policy.calls(), 1, "the budget followed only after the first write had ended");
    assert!(trial.pods().iter().all(|pod| pod["metadata"]["labels"].is_null()), "the writes do hang");

    state_huge_sizes(&mut trial);
    assert!(budget_follows(&trial, 5, 20));

    // Together they are more than one page holds.
    for number in 0..12 {
        trial.create(&heavily_annotated(number));
    }
    trial.create(&huge_template(0));
    let (install, plane) = trial.install_mut();
    install.add_replicas(plane, 1);
    for old in install.replicas.drain(..2) {
        install.endpoints.lock().retain(|port| *port != old.port);
    }
    assert!(budget_follows(&trial, 6, 60));

    let mut pod = member(&huge_template(0), 0);
    pod["metadata"] = json!({"name": "huge-0", "annotations": {"shardspread.io/group": "huge"}});
    assert_eq!(trial.create(&pod)["spec"]["affinity"], pod["spec"]["affinity"]);
    until("it is told why", || {
        trial.events("NoRules").iter().any(|note| note.contains("over the limit on their size"))
    });
}
