//! Scheduling rules, spelt as in a pod's spec. Decisions store them in this form.

use serde::{Deserialize, Serialize};

use super::{ADMITTED_LABEL, HOSTNAME, Labels, Node, Operator, Requirement, Selector, Text, WeightedNodeTerm};

/// With more domains demanded than exist, the scheduler takes the emptiest to hold none, and
/// `maxSkew` becomes a plain cap. A dead or unusable zone then cannot block the healthy ones.
const MORE_THAN_EXIST: usize = 100_000;
const HARD: &str = "DoNotSchedule";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rules {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub anti_affinity: Vec<PodTerm>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub spread: Vec<Spread>,
    /// Added to every required node term.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_requirements: Vec<Requirement>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preferred_anti_affinity: Vec<WeightedPodTerm>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub preferred_nodes: Vec<WeightedNodeTerm>,
}

impl Rules {
    /// Those of our node requirements that the node does not meet.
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

    pub fn has_node_rule(&self) -> bool {
        let spreads = self.spread.iter().map(|spread| &spread.topology_key);
        self.anti_affinity.iter().map(|term| &term.topology_key).chain(spreads).any(|key| key == HOSTNAME)
    }

    /// Drops repeats, and those that a pod already has. Either would make it unclear which are ours.
    pub fn leave_out(&mut self, own: &Self) {
        fn keep_new<T: PartialEq>(rules: &mut Vec<T>, own: &[T]) {
            for rule in std::mem::take(rules) {
                if !own.contains(&rule) && !rules.contains(&rule) {
                    rules.push(rule);
                }
            }
        }
        keep_new(&mut self.anti_affinity, &own.anti_affinity);
        keep_new(&mut self.preferred_anti_affinity, &own.preferred_anti_affinity);
        keep_new(&mut self.preferred_nodes, &own.preferred_nodes);
    }

    /// Only the rules that can leave a pod Pending.
    #[must_use]
    pub fn hard(&self) -> Self {
        Self { preferred_anti_affinity: Vec::new(), preferred_nodes: Vec::new(), ..self.clone() }
    }

    pub fn excludes(&self, key: &Text, domain: &str) -> bool {
        self.node_requirements.iter().any(|rule| rule.key == *key && !rule.accepts(Some(domain)))
    }

    /// Whether these rules keep a pod out of some zone or rack that `other` lets it into.
    pub fn is_stricter_above_nodes(&self, other: &Self) -> bool {
        let cap = |rules: &Self, key: &Text| {
            let spreads =
                rules.spread.iter().filter(|spread| spread.topology_key == *key).map(|spread| spread.max_skew);
            spreads.chain(rules.anti_affinity.iter().filter(|term| term.topology_key == *key).map(|_| 1)).min()
        };
        let keys = self.spread.iter().map(|spread| &spread.topology_key);
        let mut keys =
            keys.chain(self.anti_affinity.iter().map(|term| &term.topology_key)).filter(|key| *key != HOSTNAME);
        let mut exclusions = self.node_requirements.iter().filter(|rule| rule.key != *HOSTNAME);
        keys.any(|key| cap(other, key).is_none_or(|looser| cap(self, key) < Some(looser)))
            || exclusions.any(|rule| rule.values.iter().any(|domain| !other.excludes(&rule.key, domain)))
    }

    pub fn describe(&self) -> Vec<String> {
        let selected = |selector: &Option<Selector>| selector.as_ref().map(ToString::to_string).unwrap_or_default();
        let apart = |term: &PodTerm| format!("share a {} with {}", term.topology_key, selected(&term.label_selector));
        let mut lines: Vec<_> = self.anti_affinity.iter().map(|term| format!("never {}", apart(term))).collect();
        lines.extend(
            self.spread
                .iter()
                .map(|s| format!("at most {} per {} of {}", s.max_skew, s.topology_key, selected(&s.label_selector))),
        );
        lines.extend(self.node_requirements.iter().map(|requirement| format!("only nodes with {requirement}")));
        lines.extend(
            self.preferred_anti_affinity.iter().map(|soft| format!("rather not {}", apart(&soft.pod_affinity_term))),
        );
        let preferences = self.preferred_nodes.iter().flat_map(|soft| &soft.preference.match_expressions);
        lines.extend(preferences.map(|requirement| format!("prefer nodes with {requirement}")));
        lines
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    pub topology_key: Text,
    /// None selects no pod.
    pub label_selector: Option<Selector>,
    /// Never set by us. Read so that a user's term is not taken for ours.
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

    /// Whether the term, on a pod with the labels `carrier`, selects a pod with the labels `label`.
    pub fn selects<'a>(&self, carrier: &Labels, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        let differs = |key: &Text| carrier.value(key).is_none_or(|own| label(key) != Some(own));
        selects(self.label_selector.as_ref(), &self.match_label_keys, carrier, &label)
            && self.mismatch_label_keys.iter().all(differs)
    }

    /// Whether it is the term of ours that repels only pods which have missed the webhook.
    pub fn spares_admitted_pods(&self) -> bool {
        let mut rules = self.label_selector.iter().flat_map(|selector| &selector.match_expressions);
        rules.any(|rule| rule.key == *ADMITTED_LABEL && rule.operator == Operator::DoesNotExist)
    }
}

/// The API server merges `matchLabelKeys` into the selector only after admission.
fn selects<'a>(
    selector: Option<&Selector>,
    keys: &[Text],
    carrier: &Labels,
    label: &impl Fn(&str) -> Option<&'a str>,
) -> bool {
    selector.is_some_and(|selector| selector.matches(label))
        && keys.iter().all(|key| carrier.value(key).is_none_or(|own| label(key) == Some(own)))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum NodeInclusion {
    Honor,
    #[serde(other)]
    Ignore,
}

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
    pub fn cap(key: &Text, cap: usize, selector: &Selector) -> Self {
        Self {
            topology_key: key.clone(),
            max_skew: cap,
            min_domains: Some(MORE_THAN_EXIST),
            when_unsatisfiable: HARD.into(),
            label_selector: Some(selector.clone()),
            // Siblings count also on nodes that this pod cannot use, such as an old pool or an arbiter's.
            node_affinity_policy: Some(NodeInclusion::Ignore),
            ..Self::default()
        }
    }

    /// Whether the spread, on a pod with the labels `carrier`, counts a pod with the labels `label`.
    pub fn selects<'a>(&self, carrier: &Labels, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        selects(self.label_selector.as_ref(), &self.match_label_keys, carrier, &label)
    }

    pub fn is_hard(&self) -> bool {
        self.when_unsatisfiable == *HARD
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WeightedPodTerm {
    pub weight: i32,
    pub pod_affinity_term: PodTerm,
}
