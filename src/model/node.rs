//! Nodes, and whether a pod may use one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{HOSTNAME, LEGACY_ZONE, Labels, Requirement, Resources, Text, ZONE, is_zone_key};

/// Taints that mark a cordon, an outage or a node that is starting or leaving.
const PASSING_TAINTS: [&str; 11] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/disrupt",
    "karpenter.sh/unregistered",
    "aws-node-termination-handler/",
    "cloud.google.com/impending-node-termination",
    "readiness.k8s.io/",
];
const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
/// The scheduler weighs taints above node affinity, so one such taint outweighs any sum of preferences.
const TAINT_PENALTY: i32 = 1_000_000;
const CORDON: &str = "node.kubernetes.io/unschedulable";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: Text,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub ready: bool,
    pub allocatable: Resources,
    /// Whether its zone label is a bare number beside named zones. Only the whole list of nodes can tell.
    pub has_false_zone: bool,
}

impl Node {
    pub fn hostname(&self) -> Option<&Text> {
        self.labels.get(HOSTNAME)
    }

    pub fn zone(&self) -> Option<&Text> {
        let label = self.labels.get(ZONE).or_else(|| self.labels.get(LEGACY_ZONE))?;
        (!label.is_empty() && !self.has_false_zone).then_some(label)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Text,
}

impl Taint {
    /// What the scheduler takes `spec.unschedulable` to mean.
    pub fn cordon() -> Self {
        Self { key: CORDON.into(), value: Text::default(), effect: "NoSchedule".into() }
    }

    pub fn is_passing(&self) -> bool {
        PASSING_TAINTS.iter().any(|prefix| self.key.starts_with(prefix)) || self.key.ends_with("/agent-not-ready")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Text,
    pub operator: Text,
    pub value: Text,
    pub effect: Text,
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        let numbers = || Some((taint.value.parse::<i64>().ok()?, self.value.parse::<i64>().ok()?));
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
                "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
                _ => self.value == taint.value,
            }
    }
}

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

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct WeightedNodeTerm {
    pub weight: i32,
    pub preference: NodeTerm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeAvailability {
    Open,
    /// Cordoned or not ready. It still counts as a place, and its member waits for it.
    Paused,
    Unusable,
}

/// The nodes that a pod, or a volume, accepts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeFilter {
    pub selector: Labels,
    /// Alternatives. None at all accepts every node.
    pub terms: Vec<NodeTerm>,
    pub tolerations: Vec<Toleration>,
    pub preferences: Vec<WeightedNodeTerm>,
}

impl NodeFilter {
    pub fn selects(&self, node: &Node) -> bool {
        self.selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && (self.terms.is_empty() || self.terms.iter().any(|term| term.matches(node)))
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    pub fn is_kept_off_by(&self, taint: &Taint) -> bool {
        taint.effect != *PREFER_NO_SCHEDULE && !self.tolerates(taint)
    }

    /// The taints on the node that keep the pod off it.
    pub fn repelled_by<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Taint> {
        node.taints.iter().filter(|taint| self.is_kept_off_by(taint))
    }

    /// How much the pod likes the node, by its preferred node affinity and `PreferNoSchedule` taints.
    pub fn score(&self, node: &Node) -> i32 {
        let liked = self.preferences.iter().filter(|term| term.preference.matches(node)).map(|term| term.weight);
        let disliked = node.taints.iter().filter(|taint| taint.effect == *PREFER_NO_SCHEDULE && !self.tolerates(taint));
        liked.chain(disliked.map(|_| -TAINT_PENALTY)).fold(0, i32::saturating_add)
    }

    pub fn availability(&self, node: &Node) -> NodeAvailability {
        if !self.selects(node) || self.repelled_by(node).any(|taint| !taint.is_passing()) {
            NodeAvailability::Unusable
        } else if !node.ready || self.repelled_by(node).next().is_some() {
            NodeAvailability::Paused
        } else {
            NodeAvailability::Open
        }
    }

    /// Whether some node with this value for these keys could be selected, whatever its other labels.
    fn allows(&self, is_key: impl Fn(&str) -> bool, value: &str) -> bool {
        let allows =
            |term: &NodeTerm| term.match_expressions.iter().all(|rule| !is_key(&rule.key) || rule.accepts(Some(value)));
        self.selector.iter().all(|(key, wanted)| !is_key(key) || wanted == value)
            && (self.terms.is_empty() || self.terms.iter().any(allows))
    }

    /// Whether this may be what admission made of `template`, by adding to it.
    pub fn extends(&self, template: &Self) -> bool {
        template.selector.iter().all(|(key, value)| self.selector.get(key) == Some(value))
            && template.tolerations.iter().all(|toleration| self.tolerations.contains(toleration))
            && (template.terms.is_empty() || template.terms == self.terms)
    }

    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.terms.iter().flat_map(|term| term.match_expressions.iter().chain(&term.match_fields))
    }

    pub fn keys(&self) -> impl Iterator<Item = &Text> {
        self.selector.iter().map(|(key, _)| key).chain(self.requirements().map(|rule| &rule.key))
    }

    /// How many comparisons one node may cost.
    pub fn size(&self) -> usize {
        let values: usize = self.requirements().map(|rule| rule.values.len()).sum();
        let preferred = self.preferences.iter().flat_map(|term| &term.preference.match_expressions);
        let preferences = self.preferences.len() + preferred.map(|rule| rule.values.len() + 1).sum::<usize>();
        values + self.keys().count() + self.terms.len() + self.tolerations.len() + preferences
    }
}

/// All that decides whether a node could ever hold a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodNeeds {
    pub filter: Arc<NodeFilter>,
    /// Where its storage classes can make a volume.
    pub storage: Vec<Arc<NodeFilter>>,
    pub requests: Resources,
}

impl PodNeeds {
    pub fn availability(&self, node: &Node) -> NodeAvailability {
        let is_fit = self.requests.fits_in(node.allocatable) && self.storage.iter().all(|class| class.selects(node));
        if is_fit { self.filter.availability(node) } else { NodeAvailability::Unusable }
    }

    pub fn allows_value(&self, key: &str, value: &str) -> bool {
        self.storage.iter().chain([&self.filter]).all(|filter| filter.allows(|other| other == key, value))
    }

    pub fn allows_zone(&self, zone: &str) -> bool {
        self.storage.iter().chain([&self.filter]).all(|filter| filter.allows(is_zone_key, zone))
    }
}
