//! Scheduling rules, spelt as in a pod's spec. Decisions store them in this form.

use serde::{Deserialize, Serialize};

use super::{HOSTNAME, NodeTerm, Requirement, Selector, Text};

/// With more domains demanded than exist, the scheduler takes the emptiest to hold none, and
/// `maxSkew` becomes a plain cap. A dead or unusable zone then cannot block the healthy ones.
const MORE_THAN_EXIST: usize = 100_000;
const HARD: &str = "DoNotSchedule";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub fn count(&self) -> usize {
        let hard = self.anti_affinity.len() + self.spread.len() + self.node_requirements.len();
        hard + self.preferred_anti_affinity.len() + self.preferred_nodes.len()
    }

    pub fn keeps_node(&self) -> bool {
        self.anti_affinity.iter().any(|term| term.topology_key == *HOSTNAME)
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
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
}

impl PodTerm {
    pub fn new(key: &Text, selector: &Selector) -> Self {
        Self { topology_key: key.clone(), label_selector: Some(selector.clone()), ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spread {
    pub topology_key: Text,
    pub max_skew: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_domains: Option<usize>,
    pub when_unsatisfiable: Text,
    pub label_selector: Option<Selector>,
}

impl Spread {
    pub fn cap(key: &Text, cap: usize, selector: &Selector) -> Self {
        Self {
            topology_key: key.clone(),
            max_skew: cap,
            min_domains: Some(MORE_THAN_EXIST),
            when_unsatisfiable: HARD.into(),
            label_selector: Some(selector.clone()),
        }
    }

    pub fn is_hard(&self) -> bool {
        self.when_unsatisfiable == *HARD
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WeightedPodTerm {
    pub weight: i32,
    pub pod_affinity_term: PodTerm,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct WeightedNodeTerm {
    pub weight: i32,
    pub preference: NodeTerm,
}
