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
    /// Finds positions in `pods` by label, so that a selector need not be tried on every pod.
    pods_by_label: LabelIndex<'a>,
    pub budgets: Vec<Covering<'a>>,
    /// For each pod's name, the positions in `budgets` of the budgets that select the pod.
    budgets_by_pod: HashMap<&'a Text, Vec<usize>>,
}

impl<'a> Coverage<'a> {
    pub fn new(pods: impl IntoIterator<Item = &'a Arc<Pod>>, budgets: &'a BTreeMap<Text, Budget>) -> Self {
        let pods: Vec<_> = pods.into_iter().filter(|pod| pod.state != PodState::Terminating).collect();
        let mut pods_by_label = LabelIndex::default();
        for (position, pod) in pods.iter().enumerate() {
            // A template leaves out the two labels that repeat a StatefulSet pod's name.
            let from_name =
                [POD_NAME_LABEL, POD_INDEX_LABEL].into_iter().filter_map(|key| Some((key, pod.label(key)?)));
            pods_by_label.add(position, pod.template.labels.pairs().chain(from_name));
        }
        let mut coverage = Self { pods, pods_by_label, budgets: Vec::new(), budgets_by_pod: HashMap::default() };
        for (position, (name, budget)) in budgets.iter().enumerate() {
            let pods = budget.selector.as_ref().map(|selector| coverage.selected_by(selector)).unwrap_or_default();
            for pod in &pods {
                coverage.budgets_by_pod.entry(&pod.name).or_default().push(position);
            }
            coverage.budgets.push(Covering { name, budget, pods });
        }
        coverage
    }

    pub fn selected_by(&self, selector: &Selector) -> Vec<&'a Arc<Pod>> {
        let mut pods = match self.pods_by_label.candidates(selector.match_labels.pairs(), &selector.match_expressions) {
            Some(positions) => positions.into_iter().filter_map(|position| self.pods.get(position).copied()).collect(),
            None => self.pods.clone(),
        };
        pods.retain(|pod| selector.matches(|key| pod.label(key)));
        pods
    }

    /// The budgets that select any of these pods, sorted by name.
    pub fn over<'p>(&self, pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> Vec<&Covering<'a>> {
        let mut positions: Vec<_> =
            pods.into_iter().filter_map(|pod| self.budgets_by_pod.get(&pod.name)).flatten().collect();
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().filter_map(|position| self.budgets.get(*position)).collect()
    }

    /// How many of these pods the budgets alone would let go at once, if every pod were ready.
    pub fn lets_go(&self, pods: &[&Arc<Pod>]) -> usize {
        let mut count = pods.iter().filter(|pod| !self.budgets_by_pod.contains_key(&pod.name)).count();
        for Covering { budget, pods: all_selected, .. } in self.over(pods.iter().copied()) {
            let selected = pods.iter().filter(|pod| budget.selects(pod)).count();
            count += selected.min(budget.allowance.disruptions(all_selected.len()));
        }
        count
    }
}
