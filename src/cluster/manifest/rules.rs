//! A pod's scheduling rules, told apart into its own and ours by the decision that it carries.

use std::sync::LazyLock;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::PodManifest;
use crate::model::{NodeTerm, PodTerm, Requirement, Rules, Spread, WeightedNodeTerm, WeightedPodTerm};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

static NO_RULES: LazyLock<Rules> = LazyLock::new(Rules::default);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::struct_field_names, reason = "Kubernetes' own names")]
pub struct Affinity {
    node_affinity: Option<Pair<NodeSelector, Vec<WeightedNodeTerm>>>,
    pod_affinity: Option<Pair<Vec<IgnoredAny>, Vec<WeightedPodTerm>>>,
    pod_anti_affinity: Option<Pair<Vec<PodTerm>, Vec<WeightedPodTerm>>>,
}

#[derive(Deserialize)]
struct Pair<Required, Preferred> {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<Required>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Option<Preferred>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeSelector {
    pub node_selector_terms: Vec<NodeTerm>,
}

/// One list of rules in a pod, with what a patch must know to edit it.
pub struct RuleList<'a, T> {
    /// Below `/spec`.
    pub path: &'static [&'static str],
    /// How many steps of the path exist.
    pub present: usize,
    pub items: &'a [T],
}

impl<T: PartialEq + Clone> RuleList<'_, T> {
    /// Where the listed rules are, in ascending order. We append, so of two equal ones ours is the last.
    pub fn places_of(items: &[T], listed: &[T]) -> Vec<usize> {
        let mut places: Vec<_> = listed.iter().filter_map(|rule| items.iter().rposition(|item| item == rule)).collect();
        places.sort_unstable();
        places.dedup();
        places
    }

    fn without(items: &[T], listed: &[T]) -> Vec<T> {
        let ours = Self::places_of(items, listed);
        items.iter().enumerate().filter(|(place, _)| !ours.contains(place)).map(|(_, item)| item.clone()).collect()
    }
}

impl PodManifest {
    fn in_affinity<'a, Section: 'a, T>(
        &'a self,
        path: &'static [&'static str],
        section: fn(&Affinity) -> Option<&Section>,
        list: fn(&Section) -> Option<&Vec<T>>,
    ) -> RuleList<'a, T> {
        let affinity = self.spec.as_ref().and_then(|spec| spec.affinity.as_ref());
        let section = affinity.and_then(section);
        match section.and_then(list) {
            Some(items) => RuleList { path, present: path.len(), items },
            None => {
                RuleList { path, present: usize::from(affinity.is_some()) + usize::from(section.is_some()), items: &[] }
            }
        }
    }

    /// Required and preferred. We never add to either.
    pub(super) fn pod_affinity(&self) -> (&[IgnoredAny], &[WeightedPodTerm]) {
        let pair = self.spec.as_ref().and_then(|spec| spec.affinity.as_ref()?.pod_affinity.as_ref());
        let (required, preferred) =
            pair.map_or((None, None), |pair| (pair.required.as_deref(), pair.preferred.as_deref()));
        (required.unwrap_or_default(), preferred.unwrap_or_default())
    }

    pub fn anti_affinity(&self) -> RuleList<'_, PodTerm> {
        self.in_affinity(
            &["affinity", "podAntiAffinity", REQUIRED],
            |a| a.pod_anti_affinity.as_ref(),
            |s| s.required.as_ref(),
        )
    }

    pub fn preferred_anti_affinity(&self) -> RuleList<'_, WeightedPodTerm> {
        self.in_affinity(
            &["affinity", "podAntiAffinity", PREFERRED],
            |a| a.pod_anti_affinity.as_ref(),
            |s| s.preferred.as_ref(),
        )
    }

    pub fn preferred_nodes(&self) -> RuleList<'_, WeightedNodeTerm> {
        self.in_affinity(
            &["affinity", "nodeAffinity", PREFERRED],
            |a| a.node_affinity.as_ref(),
            |s| s.preferred.as_ref(),
        )
    }

    pub fn node_terms(&self) -> RuleList<'_, NodeTerm> {
        let path = &["affinity", "nodeAffinity", REQUIRED, "nodeSelectorTerms"];
        self.in_affinity(
            path,
            |a| a.node_affinity.as_ref(),
            |s| s.required.as_ref().map(|required| &required.node_selector_terms),
        )
    }

    pub fn spread(&self) -> RuleList<'_, Spread> {
        let items = self.spec.as_ref().and_then(|spec| spec.topology_spread_constraints.as_deref());
        RuleList {
            path: &["topologySpreadConstraints"],
            present: items.is_some().into(),
            items: items.unwrap_or_default(),
        }
    }

    /// The rules that its decision lists.
    pub fn our_rules(&self) -> &Rules {
        let decision = self.metadata.annotations.as_ref().and_then(|annotations| annotations.decision.as_ref());
        decision.map_or(&NO_RULES, |(_, decision)| &decision.rules)
    }

    /// Those of them that its spec really has. Anyone who can edit the pod can write a decision.
    pub(super) fn rules_in_force(&self) -> Rules {
        fn present<T: PartialEq + Clone>(items: &[T], listed: &[T]) -> Vec<T> {
            items.iter().filter(|item| listed.contains(item)).cloned().collect()
        }
        let (ours, first_term) = (self.our_rules(), self.node_terms().items.iter().find(|term| !term.is_empty()));
        Rules {
            anti_affinity: present(self.anti_affinity().items, &ours.anti_affinity),
            spread: present(self.spread().items, &ours.spread),
            node_requirements: present(first_term.map_or(&[], |term| &term.match_expressions), &ours.node_requirements),
            preferred_anti_affinity: present(self.preferred_anti_affinity().items, &ours.preferred_anti_affinity),
            preferred_nodes: present(self.preferred_nodes().items, &ours.preferred_nodes),
        }
    }

    /// Its other rules, apart from node terms, which are in its filter.
    pub(super) fn own_rules(&self) -> Rules {
        let ours = self.our_rules();
        Rules {
            anti_affinity: RuleList::without(self.anti_affinity().items, &ours.anti_affinity),
            spread: RuleList::without(self.spread().items, &ours.spread),
            node_requirements: Vec::new(),
            preferred_anti_affinity: RuleList::without(
                self.preferred_anti_affinity().items,
                &ours.preferred_anti_affinity,
            ),
            preferred_nodes: RuleList::without(self.preferred_nodes().items, &ours.preferred_nodes),
        }
    }

    /// A term without our requirements, or None if we made the whole of it.
    pub fn own_part(&self, term: &NodeTerm) -> Option<NodeTerm> {
        let match_expressions: Vec<Requirement> =
            RuleList::without(&term.match_expressions, &self.our_rules().node_requirements);
        Some(NodeTerm { match_expressions, match_fields: term.match_fields.clone() })
            .filter(|own| term.is_empty() || !own.is_empty())
    }

    pub(super) fn own_terms(&self) -> Vec<NodeTerm> {
        self.node_terms().items.iter().filter_map(|term| self.own_part(term)).collect()
    }
}
