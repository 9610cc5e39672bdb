//! Which nodes a pod or a volume accepts, by the same rules as the scheduler's.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Labels, Node, Requirement, Resources, Taint, Text, Toleration, is_zone_key};

const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
/// The scheduler weighs taints above node affinity, so one `PreferNoSchedule` taint must outweigh any sum of
/// preferences.
const TAINT_PENALTY: i32 = 1_000_000;

/// A `NodeSelectorTerm`. A node must meet all its requirements.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_fields: Vec<Requirement>,
}

impl NodeTerm {
    /// An empty term matches no node.
    pub fn is_empty(&self) -> bool {
        self.match_expressions.is_empty() && self.match_fields.is_empty()
    }

    pub fn matches(&self, node: &Node) -> bool {
        !self.is_empty()
            && self.match_expressions.iter().all(|rule| rule.accepts(node.labels.value(&rule.key)))
            && self.match_fields.iter().all(|rule| rule.accepts(Some(&node.name)))
    }
}

impl From<Requirement> for NodeTerm {
    fn from(requirement: Requirement) -> Self {
        Self { match_expressions: vec![requirement], match_fields: Vec::new() }
    }
}

/// A term of preferred node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct WeightedNodeTerm {
    pub weight: i32,
    pub preference: NodeTerm,
}

/// Whether a pod can be scheduled on a node, leaving aside the other pods that are there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeAvailability {
    Open,
    /// The node is cordoned or not Ready. It still counts as a place, and a member waits for it.
    Paused,
    /// The pod does not select the node, is too large for the node, or does not tolerate a lasting taint.
    Unusable,
}

impl NodeAvailability {
    /// Whether the node is open, or only paused.
    pub fn is_usable(self) -> bool {
        self != Self::Unusable
    }
}

/// The nodes that a pod, or a volume, accepts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeFilter {
    /// `nodeSelector`.
    pub selector: Labels,
    /// Required node affinity, of which a node must match one term. With no terms, every node is accepted.
    pub terms: Vec<NodeTerm>,
    pub tolerations: Vec<Toleration>,
    /// Preferred node affinity.
    pub preferences: Vec<WeightedNodeTerm>,
}

impl NodeFilter {
    /// Whether the node matches the node selector and the required node affinity. Taints are not considered.
    pub fn selects(&self, node: &Node) -> bool {
        self.selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && (self.terms.is_empty() || self.terms.iter().any(|term| term.matches(node)))
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    pub fn is_kept_off_by(&self, taint: &Taint) -> bool {
        taint.effect != *PREFER_NO_SCHEDULE && !self.tolerates(taint)
    }

    /// The node's taints that keep the pod off the node.
    pub fn repelled_by<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
        node.taints.iter().filter(|taint| self.is_kept_off_by(taint))
    }

    /// How much the pod favours the node, by its preferred node affinity and the node's `PreferNoSchedule` taints.
    pub fn score(&self, node: &Node) -> i32 {
        let mut score = 0_i32;
        for term in &self.preferences {
            if term.preference.matches(node) {
                score = score.saturating_add(term.weight);
            }
        }
        for taint in &node.taints {
            if taint.effect == *PREFER_NO_SCHEDULE && !self.tolerates(taint) {
                score = score.saturating_sub(TAINT_PENALTY);
            }
        }
        score
    }

    pub fn availability(&self, node: &Node) -> NodeAvailability {
        if !self.selects(node) || self.repelled_by(node).any(|taint| !taint.is_temporary()) {
            NodeAvailability::Unusable
        } else if !node.ready || self.repelled_by(node).next().is_some() {
            NodeAvailability::Paused
        } else {
            NodeAvailability::Open
        }
    }

    /// Whether a node that has this value, for each label key that `is_key` accepts, could be selected. The node's
    /// other labels may be anything.
    fn allows(&self, is_key: impl Fn(&str) -> bool, value: &str) -> bool {
        let term_allows =
            |term: &NodeTerm| term.match_expressions.iter().all(|rule| !is_key(&rule.key) || rule.accepts(Some(value)));
        self.selector.iter().all(|(key, wanted)| !is_key(key) || wanted == value)
            && (self.terms.is_empty() || self.terms.iter().any(term_allows))
    }

    /// Whether this could be the filter of a pod that was made from `template`, given that admission plugins may add to
    /// a pod.
    pub fn extends(&self, template: &Self) -> bool {
        template.selector.iter().all(|(key, value)| self.selector.get(key) == Some(value))
            && template.tolerations.iter().all(|toleration| self.tolerations.contains(toleration))
            && (template.terms.is_empty() || template.terms == self.terms)
    }

    /// Every requirement of the required node affinity.
    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.terms.iter().flat_map(|term| term.match_expressions.iter().chain(&term.match_fields))
    }

    /// The keys that the node selector and the required node affinity name.
    pub fn keys(&self) -> impl Iterator<Item = &Text> {
        self.selector.iter().map(|(key, _)| key).chain(self.requirements().map(|rule| &rule.key))
    }

    /// About how many comparisons it may take to check one node against this filter.
    pub fn size(&self) -> usize {
        let required_values: usize = self.requirements().map(|rule| rule.values.len()).sum();
        let preferred = self.preferences.iter().flat_map(|term| &term.preference.match_expressions);
        let preferences = self.preferences.len() + preferred.map(|rule| rule.values.len() + 1).sum::<usize>();
        required_values + self.keys().count() + self.terms.len() + self.tolerations.len() + preferences
    }
}

/// All that decides whether a node could ever hold a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodNeeds {
    pub filter: Arc<NodeFilter>,
    /// The nodes for which the pod's storage classes can make a volume. A node must match every entry.
    pub storage: Vec<Arc<NodeFilter>>,
    pub requests: Resources,
}

impl PodNeeds {
    pub fn availability(&self, node: &Node) -> NodeAvailability {
        if !self.requests.fits_in(node.allocatable) || !self.storage.iter().all(|class| class.selects(node)) {
            return NodeAvailability::Unusable;
        }
        self.filter.availability(node)
    }

    /// Whether the pod and its storage classes could accept a node that has this label.
    pub fn allows_value(&self, key: &str, value: &str) -> bool {
        self.storage.iter().chain([&self.filter]).all(|filter| filter.allows(|other| other == key, value))
    }

    /// Whether the pod and its storage classes could accept a node in this zone, under any of the zone labels.
    pub fn allows_zone(&self, zone: &str) -> bool {
        self.storage.iter().chain([&self.filter]).all(|filter| filter.allows(is_zone_key, zone))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lasting_taints_rule_a_node_out_and_passing_ones_pause_it() {
        let toleration = |key: &str, operator: &str, value: &str| Toleration {
            key: key.into(),
            operator: operator.into(),
            value: value.into(),
            effect: Text::default(),
        };
        for (key, effect, tolerations, expected) in [
            ("gpu", "NoSchedule", vec![], NodeAvailability::Unusable),
            ("gpu", "PreferNoSchedule", vec![], NodeAvailability::Open),
            ("gpu", "NoExecute", vec![toleration("gpu", "", "yes")], NodeAvailability::Open),
            ("gpu", "NoExecute", vec![toleration("gpu", "Equal", "no")], NodeAvailability::Unusable),
            ("gpu", "NoSchedule", vec![toleration("", "Exists", "")], NodeAvailability::Open),
            ("node-role.kubernetes.io/control-plane", "NoSchedule", vec![], NodeAvailability::Unusable),
            ("node.kubernetes.io/unreachable", "NoExecute", vec![], NodeAvailability::Paused),
            ("ToBeDeletedByClusterAutoscaler", "NoSchedule", vec![], NodeAvailability::Paused),
            ("karpenter.sh/disrupted", "NoSchedule", vec![], NodeAvailability::Paused),
            ("node.cilium.io/agent-not-ready", "NoSchedule", vec![], NodeAvailability::Paused),
        ] {
            let taints =
                vec![Taint { key: key.into(), value: "yes".into(), effect: effect.into(), ..Taint::default() }];
            let tainted = Node { taints, ready: true, ..Node::default() };
            assert_eq!(
                NodeFilter { tolerations, ..NodeFilter::default() }.availability(&tainted),
                expected,
                "{key}:{effect}"
            );
        }
    }
}
