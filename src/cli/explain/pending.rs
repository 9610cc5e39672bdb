//! Why a pod has no node, and what would help.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use crate::cli::output::some_of;
use crate::cluster::{Index, Survey};
use crate::placement::{NodeId, Obstacle, Text, Whose};
use crate::workload::{Enabled, Pod};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub scheduler_says: Option<Text>,
    pub ruled_out: Vec<RuledOut>,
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
    pub fn new(index: &Index, namespace: &Text, pod: &Arc<Pod>, survey: Option<&Survey>) -> Option<Self> {
        let waiting = pod.waiting.as_ref()?;
        let neighbours: Vec<_> = index.namespace(namespace).pods().cloned().collect();
        let seated = survey.and_then(|survey| Some((&survey.problem, survey.roster.newcomer?)));
        let alone = index.lone_problem(namespace, pod);
        let (problem, slot) = seated.unwrap_or((&alone.0, alone.1));
        let judge = |ours| pod.obstacles(problem, slot, ours, &neighbours).unwrap_or_default();
        let obstacles = judge(&waiting.ours);
        let name = |node: NodeId| problem.node(node).map(|node| node.name.clone());

        let mut by_rule = BTreeMap::<_, Vec<_>>::new();
        for (node, obstacle) in
            obstacles.iter().flat_map(|(node, found)| found.iter().map(move |obstacle| (*node, obstacle)))
        {
            by_rule.entry((obstacle.whose(), obstacle)).or_default().extend(name(node));
        }
        let ruled_out = by_rule.into_iter().map(|((whose, obstacle), nodes)| RuledOut {
            rule: obstacle.to_string(),
            whose: match whose {
                Whose::Cluster => "cluster",
                Whose::Pod => "pod",
                Whose::Ours => "shardspread",
            },
            nodes,
        });

        let mut would_help = Vec::new();
        if let Some(survey) =
            survey.filter(|survey| seated.is_some() && survey.identity.settings.enabled == Enabled::True)
        {
            let plan = problem.plan();
            let fresh =
                survey.injection(&plan, slot, &waiting.own).map(|injection| injection.rules).unwrap_or_default();
            let is_open = |obstacles: &[(NodeId, Vec<Obstacle>)]| obstacles.iter().any(|(_, found)| found.is_empty());
            if !is_open(&obstacles) && is_open(&pod.obstacles(problem, slot, &fresh, &neighbours).unwrap_or_default()) {
                would_help
                    .push("delete the pod: its rules are out of date, and its replacement would have a node".into());
            } else if plan.node(slot).is_none() {
                would_help.push(format!("add a node, or make one usable: its shard {}", problem.lack(slot)));
            }
        }
        would_help.extend(remedies(&obstacles, name));
        Some(Self { scheduler_says: waiting.refusal.clone(), ruled_out: ruled_out.collect(), would_help })
    }
}

/// For each kind of obstacle that alone keeps the pod off some node, how to clear it.
fn remedies(obstacles: &[(NodeId, Vec<Obstacle>)], name: impl Fn(NodeId) -> Option<Text>) -> Vec<String> {
    let mut nodes_by_remedy = BTreeMap::<_, Vec<Text>>::new();
    for (node, found) in obstacles {
        let needed: BTreeSet<_> = found.iter().map(remedy).collect();
        if needed.len() <= 1 {
            let only = needed.first().copied().unwrap_or((0, "see the scheduler's words: no rule known here excludes"));
            nodes_by_remedy.entry(only).or_default().extend(name(*node));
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
        Obstacle::Taint { is_passing: true, .. } => (1, "uncordon or bring back"),
        Obstacle::Room => (2, "free some room on"),
        Obstacle::Taint { .. } => (3, "tolerate the taint on"),
        Obstacle::NotSelected => (4, "widen the pod's node selector or affinity to"),
        Obstacle::Volume => (7, "give the pod a new volume, so that it can use"),
        _ if obstacle.whose() == Whose::Pod => (5, "relax the pod's own rules, which exclude"),
        _ => (6, "let members share (set node or zone to preferred, and recreate them), which opens"),
    }
}
