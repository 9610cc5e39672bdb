//! The pods that vCluster copies from several namespaces into one.

use serde_json::{Value, json};

use crate::admission::webhook::{Webhook, selects};
use crate::guard::leader::{placed, running};
use crate::support::manifests::*;

/// The copy of a StatefulSet's pod from a namespace of the virtual cluster `dev-1`.
fn copy(namespace: &str, name: &str, pairs: &str) -> Value {
    let added = format!(
        "statefulset.kubernetes.io/pod-name={name},vcluster.loft.sh/managed-by=dev-1,vcluster.loft.sh/namespace={namespace}"
    );
    let owner = owned_by(&custom("v1", "Service", "dev-1", &json!({})));
    merged(pod(&format!("{name}-x-{namespace}-x-dev-1"), &labels(&format!("{pairs},{added}"))), &owner)
}

fn annotated(pod: Value, pairs: &str) -> Value {
    merged(pod, &json!({"metadata": {"annotations": settings(pairs)}}))
}

const ORDERS: &str = "application=spilo,cluster-name=orders";

#[test]
fn databases_of_one_name_stay_apart_by_tenant_and_from_the_hosts_own() {
    let pods = [copy("blue", "orders-0", ORDERS), copy("green", "orders-0", ORDERS), member(&postgres(2), 0)];
    let mut objects = vec![running("a1", pods[0].clone()), running("b1", pods[1].clone())];
    objects.extend(placed(&postgres(2), "c1"));
    let webhook = Webhook::new(&objects);
    for (pod, workload, siblings) in [
        (copy("blue", "orders-1", ORDERS), "zalando-postgres.orders_blue_dev-1", [true, false, false]),
        (copy("green", "orders-1", ORDERS), "zalando-postgres.orders_green_dev-1", [false, true, false]),
        (member(&postgres(2), 1), "zalando-postgres.orders", [false, false, true]),
    ] {
        let admitted = webhook.admit(&pod);
        let counted = &admitted.rules()["spread"][0]["labelSelector"];
        assert_eq!(admitted.label("workload"), workload);
        assert_eq!(pods.each_ref().map(|other| selects(counted, other)), siblings, "{workload}");
        assert_eq!(pods.each_ref().map(|other| admitted.repels(other)), siblings, "{workload}");
    }
}

#[test]
fn an_annotated_copy_belongs_to_its_original_set_and_not_to_the_service_that_owns_it() {
    for (pod, workload, shard) in [
        (annotated(copy("blue", "kv-0", "app=kv"), "shard-by=none"), "kv_blue_dev-1", "0"),
        (annotated(copy("blue", "log-0", "app=log"), "shard-by=none"), "log_blue_dev-1", "0"),
        (annotated(copy("blue", "kv-5", "app=kv"), "shard-by=ordinal-mod:3"), "kv_blue_dev-1", "2"),
        (annotated(copy("green", "kv-0", "app=kv"), "group=db"), "db_green_dev-1", "0"),
    ] {
        let admitted = Webhook::new(&[]).admit(&pod);
        assert_eq!((admitted.label("workload"), admitted.label("shard")), (workload, shard));
    }
}

#[test]
fn a_copy_whose_owner_cannot_be_told_gets_no_rules() {
    let of_deployment = json!({"metadata": {"labels": {"statefulset.kubernetes.io/pod-name": null}}});
    let pod = merged(annotated(copy("blue", "kv-abcde", "app=kv"), "shard-by=none"), &of_deployment);
    let admitted = Webhook::new(&[]).admit(&pod);
    assert_eq!(admitted.rules(), json!({}));
    assert!(admitted.warnings[0].contains("inside a virtual cluster"), "{:?}", admitted.warnings);
}
