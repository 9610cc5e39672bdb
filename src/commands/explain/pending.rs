//! Why a pod has no node, and what would help.
//!
//! Node a1 is cordoned, and b1 is both full and tainted. Both nodes are listed under what rules them out. Only a1
//! gets a fix, "uncordon", since no single change would open b1.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::Index;
use crate::model::{Pod, Text};
use crate::placement::Shortage;
use crate::view::{Diagnosis, Obstacle, Obstacles, Recreation, RuleOwner, WorkloadView};

pub struct WhyPending {
    pub scheduler_says: Option<Text>,
    /// The cluster's obstacles first, then the pod's own, then ours.
    pub ruled_out: Vec<RuledOutNodes>,
    /// The zones in which one more node would do.
    pub node_needed_in: Vec<Text>,
    pub fixes: Vec<PendingFix>,
}

pub struct RuledOutNodes {
    pub obstacle: Obstacle,
    pub nodes: Vec<Text>,
}

pub enum PendingFix {
    /// The pod's rules are out of date, and its replacement would have a node.
    DeletePod,
    /// Running pods keep the pod out by rules from an earlier release. The words are those of the leader's Event.
    EvictPodsWithOldRules(String),
    /// Karpenter launches no node for the pod while a sibling is away from its local volume.
    BringSiblingBack(String),
    /// Add a node, in one of `node_needed_in` if that names any zone.
    AddNode(Shortage),
    /// End the pod's wait for a domain of its own, so that it shares one with a sibling.
    EndWait,
    ClearObstacle {
        fix: ObstacleFix,
        nodes: Vec<Text>,
    },
}

/// Ordered so that the least drastic is offered first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ObstacleFix {
    /// No rule that we know excludes the node, so only the scheduler can say.
    AskScheduler,
    BringNodeBack,
    FreeRoom,
    TolerateTaint,
    WidenNodeSelector,
    RelaxPodsOwnRules,
    RelaxOurRules,
    NewVolume,
}

/// The part of `WhyPending` that differs between a member and any other pod.
struct PendingCauses {
    obstacles: Obstacles,
    node_needed_in: Vec<Text>,
    fixes: Vec<PendingFix>,
}

impl WhyPending {
    /// None for a pod that has a node. `view` is the view around the pod, if the pod is a member that gets rules.
    pub(super) fn new(index: &Index, namespace: &Text, pod: &Pod, view: Option<&WorkloadView>) -> Option<Self> {
        let unscheduled = pod.unscheduled.as_ref()?;
        let causes = view.and_then(|view| causes_for_member(view, namespace, pod));
        let PendingCauses { obstacles, node_needed_in, mut fixes } = causes.unwrap_or_else(|| PendingCauses {
            obstacles: index.obstacles_of_lone_pod(namespace, pod),
            node_needed_in: Vec::new(),
            fixes: Vec::new(),
        });
        let is_member = view.is_some();
        fixes.extend(fixes_for_obstacles(&obstacles, is_member));
        Some(Self {
            scheduler_says: unscheduled.scheduler_message.clone(),
            ruled_out: nodes_by_obstacle(&obstacles),
            node_needed_in,
            fixes,
        })
    }
}

fn causes_for_member(view: &WorkloadView, namespace: &Text, pod: &Pod) -> Option<PendingCauses> {
    let (id, _) = view.subject()?;
    let mut diagnosis = view.diagnosis()?;
    if diagnosis.shortage.is_none() && view.is_stranded_by_volume(id) {
        diagnosis.shortage = Some(Shortage::NearVolume);
    }
    let mut node_needed_in = Vec::new();
    if diagnosis.shortage.is_some() {
        node_needed_in.extend(view.zones_for_new_node(id).into_iter().cloned());
    }
    let fixes = fixes_for_member(&diagnosis, namespace, pod);
    Some(PendingCauses { obstacles: diagnosis.obstacles, node_needed_in, fixes })
}

fn fixes_for_member(diagnosis: &Diagnosis, namespace: &Text, pod: &Pod) -> Vec<PendingFix> {
    if matches!(diagnosis.recreation, Some(Recreation::OpensNode | Recreation::FollowsVolume)) {
        return vec![PendingFix::DeletePod];
    }
    let mut fixes = Vec::new();
    if let Some(advice) = diagnosis.advice_on_old_rules(namespace, &pod.name) {
        fixes.push(PendingFix::EvictPodsWithOldRules(advice));
    }
    fixes.extend(diagnosis.advice_on_karpenter(&pod.name).map(PendingFix::BringSiblingBack));
    if let Some(shortage) = &diagnosis.shortage {
        fixes.push(PendingFix::AddNode(shortage.clone()));
    }
    if !diagnosis.awaited.is_empty() {
        fixes.push(PendingFix::EndWait);
    }
    fixes
}

fn nodes_by_obstacle(obstacles: &Obstacles) -> Vec<RuledOutNodes> {
    let mut by_obstacle = BTreeMap::<_, Vec<_>>::new();
    for (node, obstacles_of_node) in obstacles.iter() {
        for obstacle in obstacles_of_node {
            by_obstacle.entry((obstacle.whose(), obstacle)).or_default().push(node.clone());
        }
    }
    by_obstacle.into_iter().map(|((_, obstacle), nodes)| RuledOutNodes { obstacle: obstacle.clone(), nodes }).collect()
}

/// Each fix that would open some node by itself, with the nodes that it would open.
fn fixes_for_obstacles(obstacles: &Obstacles, is_member: bool) -> Vec<PendingFix> {
    let mut nodes_by_fix = BTreeMap::<_, Vec<Text>>::new();
    for (node, obstacles_of_node) in obstacles.iter() {
        // Whether a member can spare its volume is for the advice on moving it to say.
        if is_member && obstacles_of_node.contains(&Obstacle::Volume) {
            continue;
        }
        let needed: BTreeSet<_> = obstacles_of_node.iter().map(fix_for).collect();
        if needed.len() <= 1 {
            let fix = needed.first().copied().unwrap_or(ObstacleFix::AskScheduler);
            nodes_by_fix.entry(fix).or_default().push(node.clone());
        }
    }
    nodes_by_fix.into_iter().map(|(fix, nodes)| PendingFix::ClearObstacle { fix, nodes }).collect()
}

fn fix_for(obstacle: &Obstacle) -> ObstacleFix {
    match obstacle {
        Obstacle::Taint { is_temporary: true, .. } | Obstacle::NotReady => ObstacleFix::BringNodeBack,
        Obstacle::Room => ObstacleFix::FreeRoom,
        Obstacle::Taint { .. } => ObstacleFix::TolerateTaint,
        Obstacle::NotSelected => ObstacleFix::WidenNodeSelector,
        Obstacle::Volume => ObstacleFix::NewVolume,
        _ if obstacle.whose() == RuleOwner::Pod => ObstacleFix::RelaxPodsOwnRules,
        _ => ObstacleFix::RelaxOurRules,
    }
}
