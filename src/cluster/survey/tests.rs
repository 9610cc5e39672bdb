use super::*;
use crate::cluster::{Manifests, Record};
use crate::workload::Config;

const CLUSTER: &str = "
- {apiVersion: v1, kind: Node, metadata: {name: a1, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}}}
- {apiVersion: v1, kind: Node, metadata: {name: b1, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}}}
- {apiVersion: v1, kind: Node, metadata: {name: c1, labels: {kubernetes.io/hostname: c1, topology.kubernetes.io/zone: c}}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db, annotations: {shardspread.io/shard-by: 'ordinal-mod:4'}}
  spec: {replicas: 12, volumeClaimTemplates: [{metadata: {name: data}}]}
- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-9, annotations: {volume.kubernetes.io/selected-node: b1}}}
- {apiVersion: v1, kind: Pod, metadata: {name: db-0, labels: {statefulset.kubernetes.io/pod-name: db-0}}, spec: {nodeName: c1}}
- {apiVersion: v1, kind: Pod, metadata: {name: db-1, labels: {statefulset.kubernetes.io/pod-name: db-1}}, spec: {nodeName: a1}}
- {apiVersion: v1, kind: Pod, metadata: {name: db-5, labels: {statefulset.kubernetes.io/pod-name: db-5}}, spec: {}}
";

#[test]
fn a_shard_planned_alone_gets_the_same_hard_rules() {
    let mut objects = Manifests::parse(CLUSTER, |_| {}).unwrap().objects;
    let Some(Record::Pod(pod)) = objects.pop().unwrap().0.record else { panic!("the last object is the newcomer") };
    let (pod, mut index) = (Arc::new(pod), Index::new(Config::default()));
    objects.into_iter().for_each(|(object, _)| index.apply(object));
    let Membership::Member(identity) = index.context("").identify(&pod.name, &pod.template) else { panic!("a member") };
    let [(all, whole), (one, alone)] = [Scope::Workload, Scope::Shard].map(|scope| {
        let survey = index.sight_within(scope, "", *identity.clone(), Some(&pod)).unwrap().survey();
        let injection = survey.injection(&survey.problem.plan(), survey.roster.newcomer.unwrap(), &Rules::default());
        (survey.roster.shards.len(), injection.unwrap().rules.hard())
    });
    assert_eq!((all, one, &alone), (4, 1, &whole));
    assert_eq!(alone.node_requirements[0].values, ["a".into(), "b".into()] as [Text; 2]);
}
