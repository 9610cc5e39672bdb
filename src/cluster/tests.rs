//! Views of small clusters, built from manifests.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Focus, Index, Manifests};
use crate::model::Pod;
use crate::view::{Health, PairingTrust, WorkloadView};
use crate::workload::{Config, MembershipScope};

fn add_objects(index: &mut Index, objects: Vec<Value>) {
    for in_file in Manifests::parse(&Value::from(objects).to_string()).unwrap().objects {
        index.apply(in_file.object);
    }
}

/// A cluster with one Postgres shard. Both arguments are lists with spaces between their items.
///
/// The node `a1` is in zone `a`. `a1!` is cordoned, and `a1*` is full.
///
/// The first member is the primary. The member `a1` runs on that node, `a1@a` also has a volume in zone `a`, and `a1?`
/// is not Ready. A member that names no node is Pending.
fn index(nodes: &str, members: &str) -> Index {
    let mut objects = Vec::new();
    for text in nodes.split(' ') {
        let labels = json!({"kubernetes.io/hostname": &text[..2], "topology.kubernetes.io/zone": &text[..1]});
        objects.push(json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": &text[..2], "labels": labels},
            "spec": {"unschedulable": text.ends_with('!')}, "status": {"allocatable": {"pods": if text.ends_with('*') { 0 } else { 9 }}},
        }));
    }
    for (ordinal, text) in members.split(' ').enumerate() {
        let (text, is_ready) = text.strip_suffix('?').map_or((text, true), |text| (text, false));
        let (node, zone) = text.split_once('@').unwrap_or((text, ""));
        let name = format!("db-{ordinal}");
        let labels = json!({"application": "spilo", "cluster-name": "db", "spilo-role": if ordinal == 0 { "master" } else { "replica" }});
        let volumes = (!zone.is_empty()).then(|| json!([{"persistentVolumeClaim": {"claimName": name}}]));
        let term =
            json!({"matchExpressions": [{"key": "topology.kubernetes.io/zone", "operator": "In", "values": [zone]}]});
        objects.extend([
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": {"nodeName": node, "volumes": volumes}, "status": {"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]}}),
            json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": {"volumeName": name}}),
            json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}}),
        ]);
    }
    let mut index = Index::new(Config::parse("").unwrap());
    add_objects(&mut index, objects);
    index
}

fn view(index: &Index, focus: Focus<'_>) -> WorkloadView {
    let identity = index.overrides("", "zalando-postgres.db").representative_pod().unwrap().as_ref().clone();
    index.view_inputs("", identity, focus).unwrap().into_view()
}

#[test]
fn the_fewest_members_move_and_replicas_before_primaries() {
    for (nodes, members, expected) in [
        ("a1 b1 c1", "a1 b1 c1", ""),
        ("a1 a2 b1 c1", "a1 a2 b1", "1:c1"),
        ("a1 a2 b1 c1", "a1 a1 b1", "1:c1"),
        ("a1 a2 a3 b1 c1", "a1 a1 a2 b1 c1", "1:a3"),
        ("a1 a2 b1 c1", "a1 a2@a b1", "0:c1"),
        ("a1 a2 b1 c1", "a1@a a2@a b1", "1:c1 with a new volume"),
        ("a1 a2 b1 c1", "a1@a a1@a b1", "1:c1 with a new volume"),
        ("a1 a2 b1", "a1@a a2@a?", "1:b1 with a new volume"),
        ("a1 a2 b1", "a1@a? a2@a", ""),
        ("a1 a2 b1", "a1@a? a2@a?", ""),
        ("a1 a2 b1", "a1? a2", "0:b1"),
        ("a1 a2 b1 c1", "a1@a a2@a b1?", ""),
        ("a1 a2 b1 c1*", "a1 a2 b1", ""),
        ("a1 a2 b1 c1!", "a1 a2 b1", ""),
    ] {
        let view = view(&index(nodes, members), Focus::default());
        let mut moves = view.layout_changes(9).moves.into_iter().map(|next| {
            let cost = if next.needs_new_volume { " with a new volume" } else { "" };
            format!("{}:{}{cost}", next.slot.position, view.node(next.to).unwrap().name)
        });
        assert_eq!(moves.join(", "), expected, "{members} on {nodes}");
    }
}

#[test]
fn a_replica_moves_only_where_failovers_alone_cannot_spread_the_primaries() {
    let resource = json!({"apiVersion": "db.ibm.com/v1alpha1", "kind": "RedisCluster", "name": "db", "uid": "1", "controller": true});
    // Each shard's primary, then its replica; the moves, and the number of failovers.
    for (members, moves, failovers) in
        [("a1 b1 b2 c1 c2 a2", "", 0), ("a1 b1 a2 c1 b2 a3", "", 1), ("a1 b1 a2 b2 b3 a3", "replica to c", 1)]
    {
        let mut objects = Vec::new();
        let mut servers = Vec::new();
        for (ordinal, node) in members.split(' ').enumerate() {
            let name = format!("redis-{ordinal}");
            servers.push(match ordinal % 2 {
                0 => json!({"id": name, "podName": name, "role": "Primary", "slots": [ordinal.to_string()]}),
                _ => json!({"id": name, "podName": name, "role": "Replica", "primaryRef": format!("redis-{}", ordinal - 1)}),
            });
            objects.push(json!({
                "apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": node}, "status": {"conditions": [{"type": "Ready", "status": "True"}]},
                "metadata": {"name": name, "labels": {"redis-operator.k8s.io/cluster-name": "db"}, "ownerReferences": [resource]},
            }));
        }
        objects.push(json!({
            "apiVersion": resource["apiVersion"], "kind": resource["kind"], "metadata": {"name": "db", "uid": "1"},
            "spec": {"numberOfPrimaries": 3, "replicationFactor": 1}, "status": {"cluster": {"nodes": servers}},
        }));
        let mut index = index("a1 a2 a3 b1 b2 b3 c1 c2", "a1");
        add_objects(&mut index, objects);
        let identity = index.overrides("", "ibm-redis.db").representative_pod().unwrap().as_ref().clone();
        let view = index.view_inputs("", identity, Focus::default()).unwrap().into_view();
        let remedy = view.layout_changes(9);
        let mut suggested = remedy.moves.iter().map(|next| {
            let role = ["primary", "replica"][next.slot.position];
            format!("{role} to {}", &view.node(next.to).unwrap().name[..1])
        });
        assert_eq!((suggested.join(", ").as_str(), remedy.failovers.len()), (moves, failovers), "{members}");
    }
}

#[test]
fn the_webhook_and_the_leader_give_a_slot_the_same_rules() {
    for members in ["a1 b1 @c", "a1@a @b ", "a1@a a2@a ", "  "] {
        let index = index("a1 a2 b1 c1", members);
        let pod: &Arc<Pod> = index.namespace("").pod("db-2").unwrap();
        let slot = view(&index, Focus::on(pod, MembershipScope::Workload)).subject().unwrap().0;
        let [whole, around_pod] = [Focus::default(), Focus::on(pod, MembershipScope::Workload)].map(|focus| {
            let view = view(&index, focus);
            view.rules(slot, Some(&view.plan())).unwrap().injection.rules
        });
        assert!(!whole.hard().is_empty() && whole == around_pod, "{members}: {whole:?} and {around_pod:?}");
    }
}

#[test]
fn each_risk_has_its_fix() {
    for (nodes, members, health, fixes, is_fixable) in [
        ("a1 b1", "a1 b1", Health::Safe, "", false),
        ("a1 b1", "a1 b1?", Health::AtRisk, "zone a [Recovery], node a1 [Recovery]", true),
        ("a1 b1", "a1? b1?", Health::Down, "", false),
        ("a1 a2 b1", "a1 a2", Health::AtRisk, "zone a [BetterSpread]", true),
        ("a1 a2", "a1 a2", Health::AtRisk, "zone a [ShardLacks(Domains(2), 1)]", false),
        (
            "a1 b1",
            "a1",
            Health::AtRisk,
            "zone a [ShardLacks(Members(2), 2)], node a1 [ShardLacks(Members(2), 2)]",
            false,
        ),
    ] {
        let assessment = view(&index(nodes, members), Focus::default()).assess(PairingTrust::MayHaveChanged);
        let mut risks = assessment
            .risks
            .iter()
            .map(|risk| format!("{} {} {:?}", risk.kind, risk.domain.as_ref().unwrap(), Vec::from_iter(&risk.fixes)));
        assert_eq!(
            (assessment.health, risks.join(", ").as_str(), assessment.has_fixable_risk()),
            (health, fixes, is_fixable),
            "{members} on {nodes}"
        );
    }
}
