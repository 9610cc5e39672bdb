//! The pool of control planes that the other tests rely on.

use serde_json::json;

use crate::support::api::collection;
use crate::support::install::{CONFIGURATION, LEASE, SECRET};
use crate::support::manifests::*;
use crate::support::trial::Trial;
use crate::support::until;

#[test]
fn a_test_finds_nothing_of_the_one_before_it() {
    let first = Trial::new();
    first.add_nodes("a1 b1");
    first.plane.define(&ibm_cluster(3, 1));
    first.create(&ibm_cluster(3, 1));
    first.create(&with_volumes(postgres(2), "zonal"));
    first.expect(2, 0);
    first.api.patch(&first.path("pods/orders-0"), &json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    first.api.patch("/api/v1/namespaces/kube-system", &json!({"metadata": {"labels": {"left": "behind"}}}));
    first.api.delete("/apis/rbac.authorization.k8s.io/v1/clusterroles/view");
    let url = first.plane.url.clone();

    let second = Trial::on(first.into_plane().reuse());
    assert_eq!(second.plane.url, url, "it is the same API server");
    for kind in ["nodes", "pods", "persistentvolumes", "persistentvolumeclaims"] {
        assert_eq!(json!(second.api.list(&format!("/api/v1/{kind}"))), json!([]), "{kind}");
    }
    // An API server may report on its own Service as it starts, which is before any test.
    let mut events = second.api.list("/api/v1/events");
    events.retain(|event| event["reportingComponent"] != "ipallocator-repair-controller");
    assert_eq!(json!(events), json!([]), "events");
    for path in [CONFIGURATION, LEASE, SECRET, &second.path("statefulsets/orders")] {
        assert_eq!(second.api.raw("GET", path, "").0, 404, "{path}");
    }
    let custom_objects = collection("shop", &ibm_cluster(3, 1));
    until("the custom kind is not served", || second.api.raw("GET", &custom_objects, "").0 == 404);
    assert!(second.api.get("/api/v1/namespaces/kube-system")["metadata"]["labels"]["left"].is_null());
    assert_eq!(second.api.raw("GET", "/apis/rbac.authorization.k8s.io/v1/clusterroles/view", "").0, 200);

    second.add_nodes("a1");
    second.create(&with_volumes(postgres(2), "zonal"));
    second.expect(2, 0);
}
