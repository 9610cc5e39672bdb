//! Disruption budgets that let one member of a shard go at a time.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::inspection::{Inspection, Wishes};
use super::write::Write;
use crate::cluster::{Allowance, Budget, Survey};
use crate::placement::{Neighbour, Quorum, Selector, Text, stable_hash};
use crate::telemetry::Reason;
use crate::workload::{Enabled, Pod, ShardBy, ShardRoll, Stage, Switch};

fn selects(budget: &Budget, pod: &Pod) -> bool {
    budget.selector.as_ref().is_some_and(|selector| selector.matches(|key| pod.label(key)))
}

/// How many of `selected` healthy pods a budget lets go at once. Percentages round up.
fn disruptions(allowance: &Allowance, selected: usize) -> usize {
    let count = |amount: &IntOrString| match amount {
        IntOrString::Int(count) => usize::try_from(*count).unwrap_or(0),
        IntOrString::String(percent) => {
            (percent.trim_end_matches('%').parse::<u8>().map_or(0, usize::from) * selected).div_ceil(100)
        }
    };
    match allowance {
        Allowance::MinAvailable(amount) => selected.saturating_sub(count(amount)),
        Allowance::MaxUnavailable(amount) => count(amount),
        Allowance::Unlimited => selected,
    }
}

/// Budgets outlive releases, so this can never change.
fn name(workload: &str, shard: Option<&Text>) -> Text {
    let parts = [workload, shard.map_or("", Text::as_str)];
    let readable = parts.join("-").to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let readable: String = readable.chars().take(42).collect();
    format!("shardspread-{}-{:08x}", readable.trim_matches('-'), stable_hash(&parts) >> 32).into()
}

impl Inspection<'_> {
    /// Returns the names of the budgets that the workload should have.
    pub(super) fn keep_budgets(
        &mut self,
        survey: &Survey,
        wishes: &Wishes,
        all: &BTreeMap<Text, Budget>,
        others: &[(&Text, &Budget)],
    ) -> Vec<Text> {
        let Survey { identity, roster, .. } = survey;
        if identity.settings.budget == Switch::Off || identity.settings.enabled != Enabled::True {
            return Vec::new();
        }
        // Redis Cluster promotes a replica only while most primaries are up.
        let is_one_budget = identity.quorum() == Quorum::Primaries || identity.settings.shard_by == ShardBy::Later;
        let scopes: Vec<(Option<&Text>, &[ShardRoll])> = match is_one_budget {
            true => vec![(None, &roster.shards)],
            false => roster.shards.iter().map(|shard| (Some(&shard.name), std::slice::from_ref(shard))).collect(),
        };
        let mut wanted = Vec::new();
        for (shard, rolls) in scopes {
            let seats = || {
                rolls.iter().flat_map(|roll| {
                    roll.seats.iter().filter(|seat| roll.stage != Stage::Forming || seat.pod.is_some())
                })
            };
            let pods =
                || seats().filter_map(|seat| seat.pod.as_deref()).filter(|pod| !identity.is_stand_in(&pod.template));
            let theirs: Vec<_> =
                others.iter().filter(|(_, budget)| pods().any(|pod| selects(budget, pod))).copied().collect();
            if !theirs.is_empty() {
                rolls.iter().for_each(|roll| self.report_loose(survey, roll, &theirs));
                continue;
            }
            if pods().next().is_none() || pods().any(|pod| wishes.enabled(pod) != Enabled::True) {
                continue;
            }
            let name = name(&identity.workload, shard);
            let present = all.get(&name);
            let min_available = self.min_available(survey, &name, seats().count() - 1, present);
            if min_available == 0 {
                continue;
            }
            wanted.push(name.clone());
            // An owner that cannot be read is no reason to drop a budget. If it is gone, so soon is the budget.
            let Some(owner) = self.owner else { continue };
            let selector = identity.labels(shard);
            let is_right = present.is_some_and(|present| {
                present.ours.as_ref() == Some(&owner.uid)
                    && present.selector == Some(Selector::from(selector.clone()))
                    && i32::try_from(min_available)
                        .is_ok_and(|count| present.allowance == Allowance::MinAvailable(IntOrString::Int(count)))
            });
            if !is_right {
                self.memory.queue(Write::PutBudget { name, selector, min_available, owner: owner.clone() });
            }
        }
        wanted
    }

    /// Where nothing states the size, an eviction looks like a scale-down, and lowering the budget at
    /// once would let a drain take every member in turn.
    fn min_available(&mut self, survey: &Survey, name: &Text, wanted: usize, present: Option<&Budget>) -> usize {
        let before = match present.map(|budget| &budget.allowance) {
            Some(Allowance::MinAvailable(IntOrString::Int(count))) => usize::try_from(*count).unwrap_or(0),
            _ => 0,
        };
        let may_lower = survey.roster.is_size_stated
            || wanted >= before
            || self.memory.has_stood((name, wanted), self.guard.repair_after);
        if may_lower { wanted } else { before }
    }

    fn report_loose(&mut self, survey: &Survey, shard: &ShardRoll, theirs: &[(&Text, &Budget)]) {
        let members: Vec<&Pod> = shard.seats.iter().filter_map(|seat| seat.pod.as_deref()).collect();
        if shard.stage != Stage::Formed || members.len() < shard.seats.len().max(2) {
            return;
        }
        let lets_all_go = theirs.iter().all(|(_, budget)| {
            let selected = survey.roster.pods().filter(|pod| selects(budget, pod)).count();
            members.iter().filter(|pod| selects(budget, pod)).count() <= disruptions(&budget.allowance, selected)
        });
        if lets_all_go {
            let names: Vec<_> = theirs.iter().map(|(name, _)| name.as_str()).collect();
            let note = format!(
                "budget {} lets a drain take all of shard {} at once; ours cannot stand beside it",
                names.join(" and "),
                shard.name
            );
            self.say_if_lasting(&survey.identity, Reason::BudgetTooLoose, note);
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
            assert_eq!(disruptions(&allowance, selected), expected, "{allowance:?} of {selected}");
        }
    }
}
