//! Disruption budgets, and which pods of a namespace each of them selects.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::placement::{LabelIndex, Selector, Text};
use crate::workload::{POD_INDEX_LABEL, POD_NAME_LABEL, Pod, PodState};

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub uid: Text,
    /// None selects no pod.
    pub selector: Option<Selector>,
    pub allowance: Allowance,
    /// `unhealthyPodEvictionPolicy: AlwaysAllow`.
    pub lets_unready_go: bool,
    /// None until its controller has counted.
    pub status: Option<BudgetStatus>,
    /// For one of ours, the uid of its owner.
    pub ours: Option<Text>,
    pub is_backed_up: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BudgetStatus {
    pub disruptions_allowed: usize,
    /// Whether as many pods are healthy as it asks for.
    pub is_met: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Allowance {
    MinAvailable(IntOrString),
    MaxUnavailable(IntOrString),
    Unlimited,
}

impl Budget {
    pub fn selects(&self, pod: &Pod) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(|key| pod.label(key)))
    }

    /// Whether it refuses every ready pod. Its status trails the pods, so both must say so.
    pub fn is_spent<'a>(&self, pods: impl Iterator<Item = &'a Arc<Pod>>) -> bool {
        self.status.is_some_and(|status| status.disruptions_allowed == 0) && {
            let selected: Vec<_> = pods.filter(|pod| self.selects(pod)).collect();
            self.allowance.disruptions(selected.len()) <= selected.iter().filter(|pod| !pod.is_ready()).count()
        }
    }
}

impl Allowance {
    /// The API server accepts a percentage with any number of zeros in front.
    pub fn text_len(&self) -> usize {
        match self {
            Self::MinAvailable(IntOrString::String(text)) | Self::MaxUnavailable(IntOrString::String(text)) => {
                text.len()
            }
            _ => 0,
        }
    }

    /// How many of `selected` healthy pods it lets go at once. Percentages round up.
    pub fn disruptions(&self, selected: usize) -> usize {
        let count = |amount: &IntOrString| match amount {
            IntOrString::Int(count) => usize::try_from(*count).unwrap_or(0),
            IntOrString::String(percent) => {
                (percent.trim_end_matches('%').parse::<u8>().map_or(0, usize::from) * selected).div_ceil(100)
            }
        };
        match self {
            Self::MinAvailable(amount) => selected.saturating_sub(count(amount)),
            Self::MaxUnavailable(amount) => count(amount),
            Self::Unlimited => selected,
        }
    }
}

/// A budget, and the pods that it selects.
pub struct Covering<'a> {
    pub name: &'a Text,
    pub budget: &'a Budget,
    pub pods: Vec<&'a Arc<Pod>>,
}

/// One namespace's budgets and pods. Terminating pods are left out, as budgets neither count nor hold them.
pub struct Coverage<'a> {
    pods: Vec<&'a Arc<Pod>>,
    labels: LabelIndex<'a>,
    pub budgets: Vec<Covering<'a>>,
    /// By the pod's name, places in `budgets`.
    by_pod: HashMap<&'a Text, Vec<usize>>,
}

impl<'a> Coverage<'a> {
    pub fn new(pods: impl IntoIterator<Item = &'a Arc<Pod>>, budgets: &'a BTreeMap<Text, Budget>) -> Self {
        let pods: Vec<_> = pods.into_iter().filter(|pod| pod.state != PodState::Terminating).collect();
        let mut labels = LabelIndex::default();
        for (place, pod) in pods.iter().enumerate() {
            let of_name = [POD_NAME_LABEL, POD_INDEX_LABEL].into_iter().filter_map(|key| Some((key, pod.label(key)?)));
            labels.add(place, pod.template.labels.pairs().chain(of_name));
        }
        let mut coverage = Self { pods, labels, budgets: Vec::new(), by_pod: HashMap::default() };
        for (place, (name, budget)) in budgets.iter().enumerate() {
            let pods = budget.selector.as_ref().map(|selector| coverage.selected_by(selector)).unwrap_or_default();
            pods.iter().for_each(|pod| coverage.by_pod.entry(&pod.name).or_default().push(place));
            coverage.budgets.push(Covering { name, budget, pods });
        }
        coverage
    }

    pub fn selected_by(&self, selector: &Selector) -> Vec<&'a Arc<Pod>> {
        let mut pods = match self.labels.candidates(selector.match_labels.pairs(), &selector.match_expressions) {
            Some(places) => places.into_iter().filter_map(|place| self.pods.get(place).copied()).collect(),
            None => self.pods.clone(),
        };
        pods.retain(|pod| selector.matches(|key| pod.label(key)));
        pods
    }

    /// The budgets that select any of these pods, by name.
    pub fn over<'p>(&self, pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> Vec<&Covering<'a>> {
        let mut places: Vec<_> = pods.into_iter().filter_map(|pod| self.by_pod.get(&pod.name)).flatten().collect();
        places.sort_unstable();
        places.dedup();
        places.into_iter().filter_map(|place| self.budgets.get(*place)).collect()
    }

    /// How many of these pods the budgets alone would let go at once, were every pod ready.
    pub fn lets_go(&self, pods: &[&Arc<Pod>]) -> usize {
        let under = self.over(pods.iter().copied()).into_iter().map(|Covering { budget, pods: all, .. }| {
            pods.iter().filter(|pod| budget.selects(pod)).count().min(budget.allowance.disruptions(all.len()))
        });
        under.sum::<usize>() + pods.iter().filter(|pod| !self.by_pod.contains_key(&pod.name)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn budgets_are_counted_as_the_controller_counts() {
        let percent = |text: &str| IntOrString::String(text.into());
        for (allowance, selected, expected) in [
            (Allowance::MinAvailable(IntOrString::Int(2)), 3, 1),
            (Allowance::MinAvailable(IntOrString::Int(5)), 3, 0),
            (Allowance::MinAvailable(percent("50%")), 5, 2),
            (Allowance::MaxUnavailable(percent("50%")), 5, 3),
            (Allowance::MaxUnavailable(IntOrString::Int(1)), 6, 1),
            (Allowance::Unlimited, 4, 4),
        ] {
            assert_eq!(allowance.disruptions(selected), expected, "{allowance:?} of {selected}");
        }
    }
}
