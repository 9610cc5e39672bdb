//! Disruption budgets that let one member of a shard go at a time.

use std::sync::Arc;

use foldhash::HashSet;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Decider, Write};
use crate::placement::{Quorum, Selector, Text, stable_hash};
use crate::telemetry::Reason;
use crate::view::{Allowance, Budget, Workload, WorkloadView};
use crate::workload::{Pod, PodState, Shard, ShardBy, Stage};

type Named<'a> = (&'a Text, &'a Budget);

/// Budgets outlive releases, so this can never change.
fn name(workload: &str, shard: Option<&Text>) -> Text {
    let parts = [workload, shard.map_or("", Text::as_str)];
    let readable = parts.join("-").to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let readable: String = readable.chars().take(42).collect();
    format!("shardspread-{}-{:08x}", readable.trim_matches('-'), stable_hash(&parts) >> 32).into()
}

impl Decider<'_> {
    pub(super) fn keep_budgets(&mut self) {
        let namespace = self.namespace;
        let (ours, others): (Vec<Named<'_>>, Vec<_>) =
            namespace.budgets.iter().partition(|(_, budget)| budget.ours.is_some());
        let misspelt = namespace.labelled_non_members.iter().filter(|(_, faults)| !faults.is_empty());
        let mut in_unknown_shards: Vec<_> = misspelt.map(|(pod, _)| pod).collect();
        let mut wanted = HashSet::default();
        for workload in &namespace.workloads {
            if workload.has_unknown_shards() {
                in_unknown_shards.extend(
                    workload.overrides.iter().map(|(pod, _)| pod).filter(|pod| workload.overrides.wants_budget(pod)),
                );
            } else if let Ok(view) = &workload.view {
                wanted.extend(self.put_budgets(workload, view, &others));
            }
        }
        for (name, budget) in ours {
            if !wanted.contains(name) && !self.outlasts_typo(budget, &in_unknown_shards, &others) {
                self.write(Write::DropBudget { name: name.clone(), uid: budget.uid.clone() });
            }
        }
    }

    /// A budget goes on guarding the pods whose shard can no longer be told. Their replacements get no
    /// shard label, so once it has been short of a pod for long it would hold every drain, and goes.
    fn outlasts_typo(&mut self, budget: &Budget, pods: &[&Arc<Pod>], others: &[Named<'_>]) -> bool {
        let selected: Vec<_> =
            pods.iter().filter(|pod| budget.selects(pod) && pod.state != PodState::Terminating).collect();
        if selected.is_empty() || others.iter().any(|(_, other)| selected.iter().any(|pod| other.selects(pod))) {
            return false;
        }
        budget.allowance.disruptions(selected.len()) > 0
            || !self.has_stood(("short", &budget.uid), self.options.repair_after)
    }

    /// Returns the names of the budgets that the workload should have.
    fn put_budgets(&mut self, workload: &Workload, view: &WorkloadView, others: &[Named<'_>]) -> Vec<Text> {
        let (identity, all) = (view.identity(), &view.membership().shards);
        // Redis Cluster promotes a replica only while most primaries are up.
        let is_one_budget = view.quorum() == Quorum::Primaries || identity.settings.shard_by == ShardBy::Later;
        let scopes: Vec<(Option<&Text>, &[Shard])> = match is_one_budget {
            true => vec![(None, all)],
            false => all.iter().map(|shard| (Some(&shard.name), std::slice::from_ref(shard))).collect(),
        };
        let mut wanted = Vec::new();
        for (shard, shards) in scopes {
            let pods = || shards.iter().flat_map(Shard::pods).filter(|pod| !identity.is_stand_in(&pod.template));
            if pods().next().is_none() || !pods().all(|pod| workload.overrides.wants_budget(pod)) {
                continue;
            }
            let theirs: Vec<_> =
                others.iter().filter(|(_, budget)| pods().any(|pod| budget.selects(pod))).copied().collect();
            if !theirs.is_empty() {
                shards.iter().for_each(|shard| self.report_loose(view, shard, &theirs));
                continue;
            }
            let size = |shard: &Shard| {
                shard.slots.iter().filter(|slot| shard.stage != Stage::Forming || slot.pod.is_some()).count()
            };
            let name = name(&identity.workload, shard);
            let present = self.namespace.budgets.get(&name);
            let min_available =
                self.min_available(view, &name, shards.iter().map(size).sum::<usize>().saturating_sub(1), present);
            if min_available == 0 {
                continue;
            }
            wanted.push(name.clone());
            // An owner that cannot be read is no reason to drop a budget. If it is gone, so soon is the budget.
            let Some(owner) = &self.options.owner else { continue };
            let selector = identity.labels(shard);
            let is_right = present.is_some_and(|present| {
                present.ours.as_ref() == Some(&owner.uid)
                    && present.selector == Some(Selector::from(selector.clone()))
                    && i32::try_from(min_available)
                        .is_ok_and(|count| present.allowance == Allowance::MinAvailable(IntOrString::Int(count)))
            });
            if !is_right {
                self.write(Write::PutBudget { name, selector, min_available, owner: owner.clone() });
            }
        }
        wanted
    }

    /// Where nothing states the size, an eviction looks like a scale-down, and lowering the budget at
    /// once would let a drain take every member in turn.
    fn min_available(&mut self, view: &WorkloadView, name: &Text, wanted: usize, present: Option<&Budget>) -> usize {
        let before = match present.map(|budget| &budget.allowance) {
            Some(Allowance::MinAvailable(IntOrString::Int(count))) => usize::try_from(*count).unwrap_or(0),
            _ => 0,
        };
        let may_lower = view.membership().is_size_stated
            || wanted >= before
            || self.has_stood((name, wanted), self.options.repair_after);
        if may_lower { wanted } else { before }
    }

    fn report_loose(&mut self, view: &WorkloadView, shard: &Shard, theirs: &[Named<'_>]) {
        let members: Vec<&Pod> = shard.slots.iter().filter_map(|slot| slot.pod.as_deref()).collect();
        if shard.stage != Stage::Formed || members.len() < shard.slots.len().max(2) {
            return;
        }
        let lets_all_go = theirs.iter().all(|(_, budget)| {
            let selected = view.membership().pods().filter(|pod| budget.selects(pod)).count();
            members.iter().filter(|pod| budget.selects(pod)).count() <= budget.allowance.disruptions(selected)
        });
        if lets_all_go {
            let names: Vec<_> = theirs.iter().map(|(name, _)| name.as_str()).collect();
            let text = format!(
                "budget {} lets a drain take all of shard {} at once; ours cannot stand beside it",
                names.join(" and "),
                shard.name
            );
            self.say_if_lasting(view.identity(), Reason::BudgetTooLoose, text);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn released_names_stay() {
        assert_eq!(
            name("zalando-postgres.orders", Some(&"0".into())).as_str(),
            "shardspread-zalando-postgres-orders-0-746a3492"
        );
        assert_eq!(name("ibm-redis.cache", None).as_str(), "shardspread-ibm-redis-cache-98bc3c07");
    }

    #[test]
    fn other_budgets_are_counted_as_the_controller_counts() {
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
