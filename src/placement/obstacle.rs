//! Why the scheduler refuses a node to a pod that is already admitted, and whose rule it is.

use std::fmt;

use foldhash::{HashMap, HashSet};

use super::{Node, NodeFilter, NodeId, Problem, Rules, Selector, SlotId, Text};

/// A bound pod in the candidate's namespace.
pub trait Neighbour {
    fn label(&self, key: &str) -> Option<&str>;
    fn node(&self) -> Option<&str>;
    fn is_terminating(&self) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Whose {
    Cluster,
    Pod,
    Ours,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    NotSelected,
    Taint {
        key: Text,
        is_passing: bool,
    },
    Volume,
    Room,
    Excluded(String),
    AntiAffinity(Whose, Text),
    Spread(Whose, Text, usize),
    /// A sibling's anti-affinity, which binds this pod too.
    Repelled,
}

impl Obstacle {
    pub fn whose(&self) -> Whose {
        match self {
            Self::Taint { .. } | Self::Room => Whose::Cluster,
            Self::NotSelected | Self::Volume => Whose::Pod,
            Self::Excluded(_) | Self::Repelled => Whose::Ours,
            Self::AntiAffinity(whose, _) | Self::Spread(whose, ..) => *whose,
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotSelected => f.write_str("node selector or node affinity"),
            Self::Taint { key, .. } => write!(f, "taint {key}"),
            Self::Volume => f.write_str("volume is elsewhere"),
            Self::Room => f.write_str("not enough CPU, memory or pod slots"),
            Self::Excluded(requirement) => write!(f, "node affinity {requirement}"),
            Self::AntiAffinity(_, key) => write!(f, "anti-affinity on {key}"),
            Self::Spread(_, key, skew) => write!(f, "spread on {key} with maxSkew {skew}"),
            Self::Repelled => f.write_str("a sibling's anti-affinity"),
        }
    }
}

pub struct Candidate<'a, N> {
    pub pod: &'a N,
    pub slot: SlotId,
    pub filter: &'a NodeFilter,
    pub own: &'a Rules,
    pub ours: &'a Rules,
    pub neighbours: Vec<&'a N>,
}

type Check<'a> = Box<dyn Fn(&Node) -> Option<Obstacle> + 'a>;

impl Problem {
    /// Every node with all that stands in the way there. Pod affinity, ports and other namespaces
    /// are not modelled, so a node with no obstacle may still be refused.
    pub fn obstacles<N: Neighbour>(&self, candidate: &Candidate<'_, N>) -> Vec<(NodeId, Vec<Obstacle>)> {
        let mut checks = self.pod_checks(candidate, candidate.own, Whose::Pod);
        checks.extend(self.pod_checks(candidate, candidate.ours, Whose::Ours));
        let slot = self.slot(candidate.slot);
        let judge = |(id, node): (NodeId, &Node)| {
            let mut found = Vec::new();
            let mut note = |applies: bool, obstacle: Obstacle| found.extend(applies.then_some(obstacle));
            note(!candidate.filter.selects(node), Obstacle::NotSelected);
            for taint in candidate.filter.repelled_by(node) {
                note(true, Obstacle::Taint { key: taint.key.clone(), is_passing: taint.is_passing() });
            }
            note(
                slot.and_then(|slot| slot.volume.as_ref()).is_some_and(|volume| !volume.contains(id)),
                Obstacle::Volume,
            );
            note(slot.is_some_and(|slot| !slot.requests.fits_in(self.free(id))), Obstacle::Room);
            let is_kept = self.siblings(candidate.slot).any(|slot| slot.repels && slot.node == Some(id));
            note(is_kept && !candidate.ours.keeps_node(), Obstacle::Repelled);
            let refusing =
                candidate.ours.node_requirements.iter().filter(|rule| !rule.accepts(node.labels.value(&rule.key)));
            found.extend(refusing.map(|rule| Obstacle::Excluded(rule.to_string())));
            found.extend(checks.iter().filter_map(|check| check(node)));
            found.dedup();
            (id, found)
        };
        self.topology.nodes.iter().map(judge).collect()
    }

    fn pod_checks<'a, N: Neighbour>(
        &'a self,
        candidate: &'a Candidate<'_, N>,
        rules: &'a Rules,
        whose: Whose,
    ) -> Vec<Check<'a>> {
        let nodes = &self.topology.nodes;
        let selects =
            |selector: &Option<Selector>, pod: &N| selector.as_ref().is_some_and(|s| s.matches(|key| pod.label(key)));
        let selected = |selector: &'a Option<Selector>| {
            let pods = candidate.neighbours.iter().filter(move |pod| selects(selector, pod));
            pods.filter_map(|pod| Some((*pod, nodes.get(nodes.find(pod.node()?)?)?)))
        };
        let mut checks = Vec::<Check<'a>>::new();
        for term in &rules.anti_affinity {
            let key = &term.topology_key;
            let taken: HashSet<_> =
                selected(&term.label_selector).filter_map(|(_, node)| node.labels.get(key)).collect();
            checks.push(Box::new(move |node| {
                taken.contains(node.labels.get(key)?).then(|| Obstacle::AntiAffinity(whose, key.clone()))
            }));
        }
        for spread in rules.spread.iter().filter(|spread| spread.is_hard()) {
            let key = &spread.topology_key;
            // The default node policies: only the pod's node affinity narrows what a spread sees.
            let ours = &candidate.ours.node_requirements;
            let is_seen = |node: &Node| {
                candidate.filter.selects(node) && ours.iter().all(|rule| rule.accepts(node.labels.value(&rule.key)))
            };
            let seen = nodes.iter().filter(|(_, node)| is_seen(node));
            let mut counts: HashMap<_, usize> = seen.filter_map(|(_, node)| Some((node.labels.get(key)?, 0))).collect();
            let counted = selected(&spread.label_selector).filter(|(pod, node)| !pod.is_terminating() && is_seen(node));
            for domain in counted.filter_map(|(_, node)| node.labels.get(key)) {
                *counts.entry(domain).or_default() += 1;
            }
            let least =
                counts.values().copied().min().filter(|_| counts.len() >= spread.min_domains.unwrap_or(1)).unwrap_or(0);
            let own = usize::from(selects(&spread.label_selector, candidate.pod));
            checks.push(Box::new(move |node| {
                let fits = |domain| counts.get(domain).copied().unwrap_or(0) + own <= least + spread.max_skew;
                (!node.labels.get(key).is_some_and(fits)).then(|| Obstacle::Spread(whose, key.clone(), spread.max_skew))
            }));
        }
        checks
    }
}
