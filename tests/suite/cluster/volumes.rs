//! Volumes, on the real scheduler and volume binder.

use serde_json::json;

use crate::support::kubelet::DRIVER_ZONE;
use crate::support::manifests::*;
use crate::support::trial::{Trial, crowding, together};
use crate::support::{text, until};

#[test]
fn a_volume_holds_its_place_for_an_absent_member() {
    let mut trial = Trial::new();
    for (class, nodes, zone_cap) in [("zonal", "a1*256 a2*256 b1*2 c1*2", 1), ("local", "a1*256 a2*2 a3*2", 3)] {
        trial.reset(class, true);
        trial.add_nodes(nodes);
        trial.bind_volume("data-orders-2", class, "a1");
        trial.catch_up();
        trial.create(&with_volumes(postgres(3), class));
        assert_eq!(crowding(&trial.expect(3, 0), together), (1, zone_cap));
    }
}

#[test]
fn volumes_that_sit_together_strand_nobody_and_are_reported() {
    let mut trial = Trial::new();
    for class in ["zonal", "local"] {
        trial.reset(class, false);
        trial.add_nodes("a1 b1 c1");
        for (ordinal, node) in ["a1", "a1", "b1"].iter().enumerate() {
            trial.bind_volume(&format!("data-orders-{ordinal}"), class, node);
        }
        trial.create(&with_settings(with_volumes(postgres(3), class), "repair=on"));
        let before = trial.expect(3, 0);
        trial.label_namespace(&json!({"shardspread.io/enabled": "true"}));
        for pod in before.keys() {
            trial.restart(pod);
            assert_eq!(trial.expect(3, 0), before);
        }
        assert!(trial.await_event("PromiseWeakened").contains("its volume ties it"));
        let advice = trial.await_event("ManualMoveNeeded");
        assert!(advice.contains("orders-1 needs a new volume") && !advice.contains("orders-0"), "{advice}");
        assert!(advice.contains("shardspread rebalance zalando-postgres.orders"), "{advice}");
        assert_eq!(trial.install().sum("moves_total{cause=\"repair\"}"), 0);
    }
}

#[test]
fn a_dead_local_disk_is_replaced_without_doubling_a_zone() {
    let trial = Trial::new();
    trial.add_nodes("a1*2 b1*2 c1*2");
    trial.create(&with_volumes(store(1, 3), "local"));
    let layout = trial.expect(3, 0);
    let [lost, other] = ["store-2", "store-0"].map(|pod| layout[pod].clone().unwrap());
    trial.remove_node(&lost);
    trial.add_nodes(&format!("{}9*2 {}9*256", &lost[..1], &other[..1]));
    trial.restart("store-2");
    trial.expect(2, 1);
    trial.api.delete(&trial.path("persistentvolumeclaims/data-store-2"));
    until("the claim is made again and bound", || {
        trial.api.patch(
            &trial.path("statefulsets/store"),
            &json!({"metadata": {"annotations": {"nudge": fastrand::u32(..).to_string()}}}),
        );
        trial.layout().get("store-2").is_some_and(Option::is_some)
    });
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 1));
}

#[test]
fn a_job_binds_each_instances_volume_in_a_zone_of_its_own() {
    let trial = Trial::new();
    trial.add_nodes("a1*256 a2*256 a3*256 b1*2 c1*2");
    for serial in 1..=3 {
        let name = format!("pg-{serial}");
        let of = |pairs: &str| labels(&format!("cnpg.io/cluster=pg,cnpg.io/instanceName={name},{pairs}"));
        let mount = json!({"spec": {"restartPolicy": "Never", "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]}});
        trial.create(&claim(&name, "zonal"));
        trial.create(&custom(
            "batch/v1",
            "Job",
            &format!("{name}-join"),
            &json!({"template": merged(template(&of("cnpg.io/jobRole=join"), "1"), &mount)}),
        ));
        let job = trial.expect(serial, 0).into_keys().find(|pod| pod.contains("join")).unwrap();
        trial.api.patch(&trial.path(&format!("pods/{job}/status")), &json!({"status": {"phase": "Succeeded"}}));
        trial.create(&merged(pod(&name, &of("cnpg.io/podRole=instance")), &mount));
        assert_eq!(crowding(&trial.expect(serial, 0), together), (1, 1));
    }
}

#[test]
fn a_zone_that_the_storage_class_cannot_serve_is_not_waited_for() {
    let trial = Trial::new();
    trial.add_nodes("a1 a2 b1 b2 c1");
    let allowed = json!([{"matchLabelExpressions": [{"key": DRIVER_ZONE, "values": ["a", "b"]}]}]);
    trial.create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass",
        "metadata": {"name": "two-zones", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
        "provisioner": "test/disk", "volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": allowed,
    }));
    trial.catch_up();
    let mut set = with_volumes(postgres(3), "");
    set["spec"]["volumeClaimTemplates"][0]["spec"]["storageClassName"].take();
    trial.create(&set);
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 2));
}

#[test]
fn immediate_binding_is_warned_of_on_the_workload() {
    let trial = Trial::new();
    trial.add_nodes("a1 b1");
    let set = trial.create(&with_volumes(postgres(1), "eager"));
    assert!(trial.await_event("ImmediateBinding").contains("storage class eager"));
    let event = trial.api.list(&trial.path("events?fieldSelector=reason=ImmediateBinding")).remove(0);
    assert_eq!(text(&event["involvedObject"]["uid"]), text(&set["metadata"]["uid"]));
}
