//! Nodes.

use serde::Deserialize;

use super::common::{Condition, Manifest, MetaAndRecord};
use super::limited::fail_if_over;
use super::quantities::Quantities;
use crate::model::{Node, Resources, Taint};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeSpec {
    #[serde(deserialize_with = "fail_if_over::<_, _, 1000>")]
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    allocatable: Option<Quantities>,
    #[serde(deserialize_with = "fail_if_over::<_, _, 2000>")]
    conditions: Vec<Condition>,
}

pub fn read(Manifest { mut metadata, mut spec, status }: Manifest<NodeSpec, NodeStatus>) -> MetaAndRecord<Node> {
    // A cordon is always kept as its taint, so that no other code has to check for both.
    if spec.unschedulable && !spec.taints.contains(&Taint::cordon()) {
        spec.taints.push(Taint::cordon());
    }
    // A node that is written by hand seldom states its conditions or its size. It counts as Ready, and has any room.
    let mut ready_conditions = status.conditions.iter().filter(|condition| condition.r#type == *"Ready");
    let node = Node {
        name: metadata.name.clone(),
        labels: metadata.labels.take().unwrap_or_default(),
        taints: spec.taints,
        ready: ready_conditions.all(|condition| condition.status == *"True"),
        allocatable: status.allocatable.unwrap_or_default().or(Resources::UNLIMITED),
        has_false_zone: false,
    };
    MetaAndRecord::kept(metadata, node)
}
