//! The four databases, on the real scheduler.

use serde_json::json;

use crate::support::manifests::*;
use crate::support::trial::{Trial, crowding, ordinal_mod, together};

#[test]
fn clickhouse_fills_three_tight_nodes_in_any_order() {
    let mut trial = Trial::new();
    // The kind is installed after the webhook has found it absent.
    trial.plane.define(&clickhouse_installation(3, 2));
    let by_replica = [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1)];
    let by_shard = [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (2, 1)];
    for (round, (hosts, one_by_one)) in
        [(by_replica, true), (by_shard, true), (by_replica, false), (by_shard, false)].into_iter().enumerate()
    {
        trial.reset(&format!("round-{round}"), true);
        trial.add_nodes("x1*8 x2*8 x3*8");
        let installation = trial.create(&clickhouse_installation(3, 2));
        for (count, (shard, replica)) in (1..).zip(hosts) {
            trial.create(&clickhouse_host(&installation, shard, replica));
            if one_by_one {
                trial.settle(count);
            }
        }
        let layout = trial.expect(6, 0);
        let part = |at: usize| move |pod: &str| pod.split('-').nth(at).unwrap().to_owned();
        assert_eq!((crowding(&layout, part(3)).0, crowding(&layout, part(4)).0), (1, 1), "{layout:?}");
    }
}

#[test]
fn redis_fills_nodes_evenly_before_it_has_roles() {
    let mut trial = Trial::new();
    trial.plane.define(&ibm_cluster(3, 1));
    trial.add_nodes("a1*256 a2*4 a3*4");
    let cluster = trial.create(&ibm_cluster(3, 1));
    for count in 1..=6 {
        trial.create(&ibm_pod(&cluster));
        trial.settle(count);
        trial.catch_up();
    }
    assert_eq!(crowding(&trial.expect(6, 0), together).0, 2);

    trial.reset("bitnami", true);
    trial.add_nodes("a1*256 b1*4 c1*4");
    trial.create(&bitnami_redis(6, 1));
    let layout = trial.expect(6, 0);
    assert_eq!(
        crowding(&layout, |pod| ["0", "1", "2", "2", "0", "1"][pod[6..].parse::<usize>().unwrap()].into()),
        (1, 1),
        "{layout:?}"
    );
}

#[test]
fn five_zookeepers_stay_apart_through_a_node_upgrade() {
    let trial = Trial::new();
    let old = ["a1", "a2", "b1", "b2", "c1", "c2"];
    trial.add_nodes(&old.join(" "));
    for set in zookeeper() {
        trial.create(&set);
    }
    for node in old {
        trial.cordon(node, true);
        trial.add_nodes(&format!("{node}-new*256"));
        for (pod, _) in trial.layout().iter().filter(|(_, on)| on.as_deref() == Some(node)) {
            trial.restart(pod);
        }
        assert_eq!(crowding(&trial.expect(5, 0), together), (1, 2));
        trial.remove_node(node);
    }
}

#[test]
fn postgres_grows_restarts_and_fits_small_clusters() {
    let mut trial = Trial::new();
    trial.add_nodes("a1*256 a2*256 a3*256 b1*4 b2*4 c1*4 c2*4");
    trial.create(&postgres(3));
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 1));
    trial.scale("orders", 5);
    assert_eq!(crowding(&trial.expect(5, 0), together), (1, 2));

    trial.reset("one-zone", true);
    trial.add_nodes("a1*256 a2*4 a3*4");
    trial.create(&postgres(3));
    for pod in trial.expect(3, 0).keys() {
        trial.restart(pod);
        assert_eq!(crowding(&trial.expect(3, 0), together), (1, 3));
    }

    trial.reset("laptop", true);
    trial.api.patch("/api/v1/namespaces/laptop", &json!({"metadata": {"annotations": settings("node=preferred")}}));
    trial.add_nodes("x1");
    trial.create(&postgres(3));
    trial.expect(3, 0);
}

#[test]
fn an_owner_made_a_moment_ago_is_read_for_its_settings() {
    let mut trial = Trial::new();
    for round in 0..3 {
        trial.reset(&format!("round-{round}"), true);
        trial.add_nodes("a1*256 a2*8 b1*8 b2*8 c1*8 c2*8");
        trial.create(&store(4, 3));
        let layout = trial.expect(12, 0);
        assert_eq!((crowding(&layout, ordinal_mod(4)), crowding(&layout, together).0), ((1, 1), 2), "{layout:?}");
    }
}

#[test]
fn a_deployment_rolls_with_no_node_to_spare() {
    let trial = Trial::new();
    trial.add_nodes("a1*256 b1*4 c1*4");
    let sentinels = trial
        .create(&with_settings(deployment("sentinel", 3, &template(&labels("app=sentinel"), "1")), "enabled=true"));
    trial.expect(3, 0);
    trial.api.patch(&trial.path_of(&sentinels), &json!({"spec": {"template": {"metadata": {"labels": {"v": "2"}}}}}));
    crate::support::until("the rollout ends", || trial.pods().iter().all(|pod| pod["metadata"]["labels"]["v"] == "2"));
    assert_eq!(crowding(&trial.expect(3, 0), together), (1, 1));
}
