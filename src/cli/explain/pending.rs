//! Why a pod has no node, and what would help.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::cli::output::some_of;
use crate::cluster::Index;
use crate::model::{Pod, Text};
use crate::placement::Shortage;
use crate::view::{Diagnosis, Obstacle, Obstacles, Recreation, RuleOwner, WorkloadView};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub scheduler_says: Option<Text>,
    pub ruled_out: Vec<RuledOut>,
    /// The zones in which one more node would do.
    pub node_needed_in: Vec<Text>,
    pub would_help: Vec<String>,
}

#[derive(Serialize)]
pub struct RuledOut {
    pub rule: String,
    pub whose: &'static str,
    pub nodes: Vec<Text>,
}

impl Pending {
    /// None for a pod that has a node.
    pub fn new(index: &Index, namespace: &Text, pod: &Arc<Pod>, view: Option<&WorkloadView>) -> Option<Self> {
        let unscheduled = pod.unscheduled.as_ref()?;
        let mut node_needed_in = Vec::new();
        let (mut would_help, obstacles) = match view.and_then(|view| Some((view, view.subject()?.0, view.diagnosis()?)))
        {
            Some((view, id, mut diagnosis)) => {
                if view.is_stranded_by_volume(id) {
                    diagnosis.shortage.get_or_insert(Shortage::NearVolume);
                }
                node_needed_in
                    .extend(view.zones_for_new_node(id).into_iter().filter(|_| diagnosis.shortage.is_some()).cloned());
                (advice(namespace, pod, view, &diagnosis, &node_needed_in), diagnosis.obstacles)
            }
            None => (Vec::new(), index.obstacles_of_lone_pod(namespace, pod)),
        };
        let mut by_rule = BTreeMap::<_, Vec<_>>::new();
        for (node, found) in obstacles.iter() {
            for obstacle in found {
                by_rule.entry((obstacle.whose(), obstacle)).or_default().push(node.clone());
            }
        }
        let ruled_out = by_rule.into_iter().map(|((whose, obstacle), nodes)| RuledOut {
            rule: obstacle.to_string(),
            whose: match whose {
                RuleOwner::Cluster => "cluster",
                RuleOwner::Pod => "pod",
                RuleOwner::Ours => "shardspread",
            },
            nodes,
        });
        would_help.extend(remedies(&obstacles, view.is_some()));
        Some(Self {
            scheduler_says: unscheduled.refusal.clone(),
            ruled_out: ruled_out.collect(),
            node_needed_in,
            would_help,
        })
    }
}

fn advice(namespace: &Text, pod: &Pod, view: &WorkloadView, diagnosis: &Diagnosis, zones: &[Text]) -> Vec<String> {
    if diagnosis.recreation == Some(Recreation::OpensNode) {
        return vec![
            "delete the pod, which is Pending: its rules are out of date, and its replacement would have a node".into(),
        ];
    }
    let place = if zones.is_empty() { String::new() } else { format!(" in zone {}", zones.join(" or ")) };
    let whose = if view.is_sharded() { "its shard" } else { "the database" };
    let advice = [
        diagnosis.advice_on_old_rules(namespace, &pod.name),
        diagnosis
            .shortage
            .as_ref()
            .map(|shortage| format!("add a node{place}, or make one usable: {whose} {shortage}")),
        (!diagnosis.awaited.is_empty()).then(|| {
            format!(
                "let it double up: kubectl -n {namespace} annotate pod {} shardspread.io/wait=0s --overwrite",
                pod.name
            )
        }),
    ];
    advice.into_iter().flatten().collect()
}

/// For each kind of obstacle that alone keeps the pod off some node, how to clear it. Whether a member can
/// spare its volume is for its steps to say.
fn remedies(obstacles: &Obstacles, is_member: bool) -> Vec<String> {
    let mut nodes_by_remedy = BTreeMap::<_, Vec<Text>>::new();
    for (node, found) in obstacles.iter() {
        let needed: BTreeSet<_> = found.iter().map(remedy).collect();
        if needed.len() <= 1 && !(is_member && found.contains(&Obstacle::Volume)) {
            let only = needed.first().copied().unwrap_or((0, "see the scheduler's words: no rule known here excludes"));
            nodes_by_remedy.entry(only).or_default().push(node.clone());
        }
    }
    let sentences = nodes_by_remedy
        .into_iter()
        .map(|((_, remedy), nodes)| format!("{remedy} {}", some_of(nodes.iter().map(Text::as_str))));
    sentences.collect()
}

/// With a rank: the least drastic is offered first.
fn remedy(obstacle: &Obstacle) -> (u8, &'static str) {
    match obstacle {
        Obstacle::Taint { is_passing: true, .. } | Obstacle::NotReady => (1, "uncordon or bring back"),
        Obstacle::Room => (2, "free some room on"),
        Obstacle::Taint { .. } => (3, "tolerate the taint on"),
        Obstacle::NotSelected => (4, "widen the pod's node selector or affinity to"),
        Obstacle::Volume => (7, "only a new volume, which would have none of its data, would let the pod use"),
        _ if obstacle.whose() == RuleOwner::Pod => (5, "relax the pod's own rules, which exclude"),
        _ => (6, "let members share (set node or zone to preferred, and recreate this Pending pod), which opens"),
    }
}
