//! Which pods of a namespace each PodDisruptionBudget selects.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Budget, LabelIndex, POD_INDEX_LABEL, POD_NAME_LABEL, Pod, PodState, Selector, Text};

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
