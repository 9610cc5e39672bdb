//! Replaces a workload's one budget with a budget for each shard.
//!
//! Two budgets cannot be changed in one write, and a pod must always be under exactly one. So the old budget
//! is made to select the pods that lack a label, and the new ones those that have it. Each pod then crosses
//! in one write. Every step is read from the cluster, so any leader can take up the next.

use super::budgets::Wanted;
use super::{Decider, Write};
use crate::placement::{Operator, Requirement};
use crate::view::Coverage;
use crate::workload::HANDED_OVER_LABEL;

impl Decider<'_> {
    /// Returns the budgets that should stand at this step.
    pub(super) fn hand_over<'w>(
        &mut self,
        mut whole: Wanted<'w>,
        mut by_shard: Vec<Wanted<'w>>,
        coverage: &Coverage<'_>,
    ) -> Vec<Wanted<'w>> {
        let pods = by_shard.iter().flat_map(|budget| coverage.selected_by(&budget.selector));
        let waiting: Vec<_> = pods.filter(|pod| pod.label(HANDED_OVER_LABEL).is_none()).collect();
        let with = |operator| Requirement::new(HANDED_OVER_LABEL, operator, []);
        by_shard.iter_mut().for_each(|budget| budget.selector.match_expressions.push(with(Operator::Exists)));
        if waiting.is_empty() {
            return by_shard;
        }
        whole.selector.match_expressions.push(with(Operator::DoesNotExist));
        by_shard.push(whole);
        let stands = |wanted: &Wanted<'_>| {
            self.namespace
                .budgets
                .get(&wanted.name)
                .is_some_and(|found| found.selector.as_ref() == Some(&wanted.selector))
        };
        if by_shard.iter().all(stands) {
            for pod in waiting {
                self.write(Write::Label { pod: pod.clone(), changes: vec![(HANDED_OVER_LABEL, Some("true".into()))] });
            }
        }
        by_shard
    }

    /// Takes the label off once no budget asks about it.
    pub(super) fn finish_hand_overs(&mut self) {
        let namespace = self.namespace;
        let selectors = namespace.budgets.values().filter_map(|budget| budget.selector.as_ref());
        if selectors.flat_map(|selector| &selector.match_expressions).any(|rule| rule.key == *HANDED_OVER_LABEL) {
            return;
        }
        for pod in namespace.pods.iter().filter(|pod| pod.label(HANDED_OVER_LABEL).is_some()) {
            self.write(Write::Label { pod: pod.clone(), changes: vec![(HANDED_OVER_LABEL, None)] });
        }
    }
}
