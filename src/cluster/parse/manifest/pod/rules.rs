//! Tells a pod's own scheduling rules from those that we added.
//!
//! Nothing in a pod's spec says who wrote a rule, so our decision annotation lists the rules that we added. If the spec
//! has the anti-affinity terms A and B, and the decision lists B and C, then A is the pod's own and B is ours. C is
//! ignored, since anyone who can edit the pod can write a decision.

use std::sync::LazyLock;

use super::fields::PodManifest;
use crate::cluster::parse::manifest::affinity::Affinity;
use crate::model::{NodeTerm, PodTerm, Rules, Spread, WeightedNodeTerm, WeightedPodTerm};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

static NO_RULES: LazyLock<Rules> = LazyLock::new(Rules::default);

/// One list of rules in a pod, with what a JSON patch must know to edit the list.
pub struct RuleList<'a, T> {
    /// The keys that lead from `/spec` to the list.
    pub path: &'static [&'static str],
    /// How many keys of the path the pod has. A patch must create the rest before it can add a rule.
    pub present: usize,
    pub items: &'a [T],
}

impl<T: PartialEq + Clone> RuleList<'_, T> {
    /// The positions in `items` of the rules in `ours`, in ascending order. We append our rules, so of two equal items
    /// the last is ours.
    pub fn positions_of(items: &[T], ours: &[T]) -> Vec<usize> {
        let mut positions: Vec<_> =
            ours.iter().filter_map(|rule| items.iter().rposition(|item| item == rule)).collect();
        positions.sort_unstable();
        positions.dedup();
        positions
    }
}

fn without_ours<T: PartialEq + Clone>(items: &[T], ours: &[T]) -> Vec<T> {
    let our_positions = RuleList::positions_of(items, ours);
    let others = items.iter().enumerate().filter(|(position, _)| !our_positions.contains(position));
    others.map(|(_, item)| item.clone()).collect()
}

fn only_ours<T: PartialEq + Clone>(items: &[T], ours: &[T]) -> Vec<T> {
    items.iter().filter(|item| ours.contains(item)).cloned().collect()
}

impl PodManifest {
    fn affinity(&self) -> Option<&Affinity> {
        self.spec.as_ref()?.affinity.as_ref()
    }

    /// The list at `path`, which leads through `affinity` and then through one of its sections.
    fn list_in_affinity<'a, Section: 'a, T>(
        &'a self,
        path: &'static [&'static str],
        section_of: fn(&Affinity) -> Option<&Section>,
        list_of: fn(&Section) -> Option<&Vec<T>>,
    ) -> RuleList<'a, T> {
        let Some(affinity) = self.affinity() else { return RuleList { path, present: 0, items: &[] } };
        let Some(section) = section_of(affinity) else { return RuleList { path, present: 1, items: &[] } };
        let Some(items) = list_of(section) else { return RuleList { path, present: 2, items: &[] } };
        RuleList { path, present: path.len(), items }
    }

    pub(super) fn has_required_pod_affinity(&self) -> bool {
        let section = self.affinity().and_then(|affinity| affinity.pod_affinity.as_ref());
        section.and_then(|section| section.required.as_ref()).is_some_and(|terms| !terms.is_empty())
    }

    /// We never add pod affinity, so all of these terms are the pod's own.
    pub(super) fn preferred_pod_affinity(&self) -> &[WeightedPodTerm] {
        let section = self.affinity().and_then(|affinity| affinity.pod_affinity.as_ref());
        section.and_then(|section| section.preferred.as_deref()).unwrap_or_default()
    }

    pub fn anti_affinity(&self) -> RuleList<'_, PodTerm> {
        self.list_in_affinity(
            &["affinity", "podAntiAffinity", REQUIRED],
            |affinity| affinity.pod_anti_affinity.as_ref(),
            |section| section.required.as_ref(),
        )
    }

    pub fn preferred_anti_affinity(&self) -> RuleList<'_, WeightedPodTerm> {
        self.list_in_affinity(
            &["affinity", "podAntiAffinity", PREFERRED],
            |affinity| affinity.pod_anti_affinity.as_ref(),
            |section| section.preferred.as_ref(),
        )
    }

    pub fn preferred_nodes(&self) -> RuleList<'_, WeightedNodeTerm> {
        self.list_in_affinity(
            &["affinity", "nodeAffinity", PREFERRED],
            |affinity| affinity.node_affinity.as_ref(),
            |section| section.preferred.as_ref(),
        )
    }

    /// The terms of the pod's required node affinity.
    pub fn node_terms(&self) -> RuleList<'_, NodeTerm> {
        self.list_in_affinity(
            &["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"],
            |affinity| affinity.node_affinity.as_ref(),
            |section| section.required.as_ref().map(|required| &required.node_selector_terms),
        )
    }

    pub fn spread(&self) -> RuleList<'_, Spread> {
        let path = &["topologySpreadConstraints"];
        match self.spec.as_ref().and_then(|spec| spec.topology_spread_constraints.as_deref()) {
            Some(items) => RuleList { path, present: 1, items },
            None => RuleList { path, present: 0, items: &[] },
        }
    }

    /// The rules that the pod's decision lists, whether or not its spec has them.
    pub fn our_rules(&self) -> &Rules {
        self.decision_annotation().map_or(&NO_RULES, |annotation| &annotation.decision.rules)
    }

    /// The rules that the pod's decision lists and its spec really has.
    pub(super) fn our_rules_in_spec(&self) -> Rules {
        let listed = self.our_rules();
        // We add the same node requirements to every term that is not empty, so the first such term shows them.
        let first_term = self.node_terms().items.iter().find(|term| !term.is_empty());
        Rules {
            anti_affinity: only_ours(self.anti_affinity().items, &listed.anti_affinity),
            spread: only_ours(self.spread().items, &listed.spread),
            node_requirements: only_ours(
                first_term.map_or(&[], |term| &term.match_expressions),
                &listed.node_requirements,
            ),
            preferred_anti_affinity: only_ours(self.preferred_anti_affinity().items, &listed.preferred_anti_affinity),
            preferred_nodes: only_ours(self.preferred_nodes().items, &listed.preferred_nodes),
        }
    }

    /// The rules that the pod had before we added ours, apart from its node terms: see `own_node_terms`.
    pub(super) fn own_rules(&self) -> Rules {
        let ours = self.our_rules();
        Rules {
            anti_affinity: without_ours(self.anti_affinity().items, &ours.anti_affinity),
            spread: without_ours(self.spread().items, &ours.spread),
            node_requirements: Vec::new(),
            preferred_anti_affinity: without_ours(self.preferred_anti_affinity().items, &ours.preferred_anti_affinity),
            preferred_nodes: without_ours(self.preferred_nodes().items, &ours.preferred_nodes),
        }
    }

    /// A node term without our requirements. None if we made the whole term.
    pub fn without_our_requirements(&self, term: &NodeTerm) -> Option<NodeTerm> {
        let remainder = NodeTerm {
            match_expressions: without_ours(&term.match_expressions, &self.our_rules().node_requirements),
            match_fields: term.match_fields.clone(),
        };
        let is_all_ours = remainder.is_empty() && !term.is_empty();
        if is_all_ours { None } else { Some(remainder) }
    }

    pub(super) fn own_node_terms(&self) -> Vec<NodeTerm> {
        self.node_terms().items.iter().filter_map(|term| self.without_our_requirements(term)).collect()
    }
}
