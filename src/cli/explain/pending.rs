//! Why a pod has no node, and what would help.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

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
                would_help.push(format!("add a node or room where one is lacking: its shard {}", problem.lack(slot)));
            }
        }
        would_help.extend(remedies(&obstacles, name));
        Some(Self { scheduler_says: waiting.refusal.clone(), ruled_out: ruled_out.collect(), would_help })
    }
}

/// For each kind of obstacle that alone keeps the pod off some node, how to clear it.
fn remedies(obstacles: &[(NodeId, Vec<Obstacle>)], name: impl Fn(NodeId) -> Option<Text>) -> Vec<String> {
    let mut nodes_by_remedy = BTreeMap::<&str, Vec<Text>>::new();
    for (node, found) in obstacles {
        let mut needed: Vec<_> = found.iter().map(remedy).collect();
        needed.dedup();
        match needed.as_slice() {
            [] => nodes_by_remedy
                .entry("see the scheduler's words: no rule known here excludes")
                .or_default()
                .extend(name(*node)),
            [only] => nodes_by_remedy.entry(only).or_default().extend(name(*node)),
            _ => {}
        }
    }
    nodes_by_remedy
        .into_iter()
        .map(|(remedy, nodes)| format!("{remedy} {}", crate::cli::output::some_of(nodes.iter().map(Text::as_str))))
        .collect()
}

fn remedy(obstacle: &Obstacle) -> &'static str {
    match obstacle {
        Obstacle::NotSelected => "widen the pod's node selector or affinity to",
        Obstacle::Taint { is_passing: true, .. } => "uncordon or bring back",
        Obstacle::Taint { .. } => "tolerate the taint on",
        Obstacle::Volume => "give the pod a new volume, so that it can use",
        Obstacle::Room => "free some room on",
        _ if obstacle.whose() == Whose::Pod => "relax the pod's own rules, which exclude",
        _ => "set that level to preferred and recreate the members, if they may share",
    }
}
