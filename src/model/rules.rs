//! Scheduling rules, with the same fields as in a pod's spec. The decision annotation stores them in this form.

use serde::{Deserialize, Serialize};

use super::{ADMITTED_LABEL, HOSTNAME, Labels, Node, Operator, Requirement, Selector, Text, WeightedNodeTerm};

/// The `minDomains` of our spreads. When a spread demands more domains than exist, the scheduler takes the emptiest
/// domain to hold no pods, and `maxSkew` becomes a plain cap. A dead or unusable zone then cannot block the healthy
/// zones.
const MORE_DOMAINS_THAN_EXIST: usize = 100_000;
const DO_NOT_SCHEDULE: &str = "DoNotSchedule";

/// The kinds of rule that we may add to a pod. A pod's own rules of those kinds are kept in this form too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    /// Required pod anti-affinity.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub anti_affinity: Vec<PodTerm>,
    /// Topology spread constraints.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spread: Vec<Spread>,
    /// Requirements to add to every term of the required node affinity.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_requirements: Vec<Requirement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preferred_anti_affinity: Vec<WeightedPodTerm>,
    /// Preferred node affinity.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preferred_nodes: Vec<WeightedNodeTerm>,
}

impl Rules {
    /// The node requirements that the node does not meet.
    pub fn excluding<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Requirement> {
        self.node_requirements.iter().filter(|rule| !rule.accepts(node.labels.value(&rule.key)))
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub fn count(&self) -> usize {
        let hard = self.anti_affinity.len() + self.spread.len() + self.node_requirements.len();
        hard + self.preferred_anti_affinity.len() + self.preferred_nodes.len()
    }

    /// Whether there is required anti-affinity or a spread on the hostname.
    pub fn has_node_rule(&self) -> bool {
        let spreads = self.spread.iter().map(|spread| &spread.topology_key);
        self.anti_affinity.iter().map(|term| &term.topology_key).chain(spreads).any(|key| key == HOSTNAME)
    }

    /// Drops repeated rules, and the rules that the pod already has. Either would make it unclear which rules are ours.
    pub fn leave_out(&mut self, of_pod: &Self) {
        keep_only_new(&mut self.anti_affinity, &of_pod.anti_affinity);
        keep_only_new(&mut self.preferred_anti_affinity, &of_pod.preferred_anti_affinity);
        keep_only_new(&mut self.preferred_nodes, &of_pod.preferred_nodes);
    }

    /// Only the rules that can leave a pod Pending.
    #[must_use]
    pub fn hard(&self) -> Self {
        Self { preferred_anti_affinity: Vec::new(), preferred_nodes: Vec::new(), ..self.clone() }
    }

    /// Whether a node requirement rules out the nodes that have this value for the label `key`.
    pub fn excludes(&self, key: &Text, domain: &str) -> bool {
        self.node_requirements.iter().any(|rule| rule.key == *key && !rule.accepts(Some(domain)))
    }

    /// Whether a node requirement names a host.
    pub fn excludes_a_host(&self) -> bool {
        self.node_requirements.iter().any(|rule| rule.key == *HOSTNAME)
    }

    /// Whether these rules keep a pod out of some zone or rack that `other` lets it into.
    pub fn is_stricter_above_nodes(&self, other: &Self) -> bool {
        let spread_keys = self.spread.iter().map(|spread| &spread.topology_key);
        let anti_affinity_keys = self.anti_affinity.iter().map(|term| &term.topology_key);
        for key in spread_keys.chain(anti_affinity_keys).filter(|key| *key != HOSTNAME) {
            if other.cap_on(key).is_none_or(|other_cap| self.cap_on(key).is_some_and(|cap| cap < other_cap)) {
                return true;
            }
        }
        let mut exclusions = self.node_requirements.iter().filter(|rule| rule.key != *HOSTNAME);
        exclusions.any(|rule| rule.values.iter().any(|domain| !other.excludes(&rule.key, domain)))
    }

    /// The tightest cap that a rule puts on the domains of this key. Anti-affinity is a cap of 1.
    fn cap_on(&self, key: &Text) -> Option<usize> {
        let spread_caps = self.spread.iter().filter(|spread| spread.topology_key == *key).map(|spread| spread.max_skew);
        let anti_affinity_caps = self.anti_affinity.iter().filter(|term| term.topology_key == *key).map(|_| 1);
        spread_caps.chain(anti_affinity_caps).min()
    }

    /// The rules in words, one line for each.
    pub fn describe(&self) -> Vec<String> {
        let selected = |selector: &Option<Selector>| selector.as_ref().map(ToString::to_string).unwrap_or_default();
        let sharing = |term: &PodTerm| format!("share a {} with {}", term.topology_key, selected(&term.label_selector));
        let mut lines = Vec::new();
        for term in &self.anti_affinity {
            lines.push(format!("never {}", sharing(term)));
        }
        for Spread { max_skew, topology_key, label_selector, .. } in &self.spread {
            lines.push(format!("at most {max_skew} per {topology_key} of {}", selected(label_selector)));
        }
        for requirement in &self.node_requirements {
            lines.push(format!("only nodes with {requirement}"));
        }
        for term in &self.preferred_anti_affinity {
            lines.push(format!("rather not {}", sharing(&term.pod_affinity_term)));
        }
        for requirement in self.preferred_nodes.iter().flat_map(|term| &term.preference.match_expressions) {
            lines.push(format!("prefer nodes with {requirement}"));
        }
        lines
    }
}

fn keep_only_new<T: PartialEq>(rules: &mut Vec<T>, existing: &[T]) {
    for rule in std::mem::take(rules) {
        if !existing.contains(&rule) && !rules.contains(&rule) {
            rules.push(rule);
        }
    }
}

/// A `PodAffinityTerm`, for affinity or anti-affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    pub topology_key: Text,
    /// None selects no pod.
    pub label_selector: Option<Selector>,
    /// We never set this field or those below. They are read so that a user's term is not mistaken for ours.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_label_keys: Vec<Text>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mismatch_label_keys: Vec<Text>,
}

impl PodTerm {
    pub fn new(key: &Text, selector: &Selector) -> Self {
        Self { topology_key: key.clone(), label_selector: Some(selector.clone()), ..Self::default() }
    }

    /// Whether the term selects the pod whose labels `label` looks up. `carrier` has the labels of the pod with the term.
    pub fn selects<'a>(&self, carrier: &Labels, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let differs = |key: &Text| carrier.value(key).is_none_or(|carried| label(key) != Some(carried));
        selects(self.label_selector.as_ref(), &self.match_label_keys, carrier, &label)
            && self.mismatch_label_keys.iter().all(differs)
    }

    /// Whether this is our term that selects only the pods which have missed the webhook.
    pub fn spares_admitted_pods(&self) -> bool {
        let mut rules = self.label_selector.iter().flat_map(|selector| &selector.match_expressions);
        rules.any(|rule| rule.key == *ADMITTED_LABEL && rule.operator == Operator::DoesNotExist)
    }
}

/// The API server merges `matchLabelKeys` into the selector only after admission, so the keys are applied here.
fn selects<'a>(
    selector: Option<&Selector>,
    match_label_keys: &[Text],
    carrier: &Labels,
    label: &impl Fn(&str) -> Option<&'a str>,
) -> bool {
    selector.is_some_and(|selector| selector.matches(label))
        && match_label_keys.iter().all(|key| carrier.value(key).is_none_or(|carried| label(key) == Some(carried)))
}

/// Whether a spread leaves out the nodes that the pod's node affinity, or a taint, rules out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum NodeInclusion {
    Honor,
    #[serde(other)]
    Ignore,
}

/// A `TopologySpreadConstraint`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    pub topology_key: Text,
    pub max_skew: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_domains: Option<usize>,
    pub when_unsatisfiable: Text,
    pub label_selector: Option<Selector>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_affinity_policy: Option<NodeInclusion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_taints_policy: Option<NodeInclusion>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_label_keys: Vec<Text>,
}

impl Spread {
    /// A hard spread that allows at most `cap` of the selected pods in each domain of `key`.
    pub fn cap(key: &Text, cap: usize, selector: &Selector) -> Self {
        Self {
            topology_key: key.clone(),
            max_skew: cap,
            min_domains: Some(MORE_DOMAINS_THAN_EXIST),
            when_unsatisfiable: DO_NOT_SCHEDULE.into(),
            label_selector: Some(selector.clone()),
            // Siblings count also on nodes that this pod cannot use, such as an old pool or an arbiter's node.
            node_affinity_policy: Some(NodeInclusion::Ignore),
            ..Self::default()
        }
    }

    /// Whether the spread counts the pod whose labels `label` looks up. `carrier` has the labels of the pod with the spread.
    pub fn selects<'a>(&self, carrier: &Labels, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        selects(self.label_selector.as_ref(), &self.match_label_keys, carrier, &label)
    }

    pub fn is_hard(&self) -> bool {
        self.when_unsatisfiable == *DO_NOT_SCHEDULE
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WeightedPodTerm {
    pub weight: i32,
    pub pod_affinity_term: PodTerm,
}
