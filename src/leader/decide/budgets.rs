//! Disruption budgets that let one member of a shard go at a time.

use std::sync::Arc;

use foldhash::HashSet;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Decider, NewBudget, Write};
use crate::model::{Allowance, Operator, POD_NAME_LABEL, Pod, PodState, Selector, Text, stable_hash};
use crate::telemetry::{EventNote, Reason};
use crate::view::{Coverage, Covering, Member, Workload, WorkloadView};
use crate::workload::{Identity, Shard, Stage};

/// A budget that a workload should have.
struct Wanted<'a> {
    name: Text,
    identity: &'a Identity,
    /// None for one over the whole workload.
    shard: Option<&'a Text>,
    /// Published if it is refused.
    note: EventNote,
    selector: Selector,
    min_available: usize,
}

/// One namespace's pods, as the choice of budgets needs them.
struct Pods<'a> {
    coverage: Coverage<'a>,
    members: HashSet<&'a Text>,
}

/// Budgets outlive releases, so this can never change.
fn name(workload: &str, shard: Option<&Text>) -> Text {
    let parts = [workload, shard.map_or("", Text::as_str)];
    let readable = parts.join("-").to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let readable: String = readable.chars().take(42).collect();
    format!("shardspread-{}-{:08x}", readable.trim_matches('-'), stable_hash(&parts) >> 32).into()
}

fn named_pods(selector: &Selector) -> impl Iterator<Item = &Text> {
    let rules = selector.match_expressions.iter();
    rules.filter(|rule| rule.key == *POD_NAME_LABEL && rule.operator == Operator::In).flat_map(|rule| &rule.values)
}

/// Whether another's budget would select the next pod of a member that is absent or leaving.
fn will_be_under_theirs(shard: &Shard<Member>, coverage: &Coverage<'_>) -> bool {
    let away = shard.slots().filter(|slot| slot.pod.as_ref().is_none_or(|pod| pod.state == PodState::Terminating));
    let mut next = away.filter_map(|slot| {
        let of_set = slot.set.as_ref().and_then(|owner| Some(&owner.set.as_ref()?.template));
        Some((slot.name.as_deref().unwrap_or_default(), slot.pod.as_ref().map(|pod| &pod.template).or(of_set)?))
    });
    next.any(|(name, template)| {
        let theirs = coverage.budgets.iter().filter(|found| found.budget.ours.is_none());
        theirs.filter_map(|found| found.budget.selector.as_ref()).any(|it| it.matches(|key| template.label(name, key)))
    })
}

impl<'a> Decider<'a> {
    pub(super) fn keep_budgets(&mut self) {
        let namespace = self.namespace;
        if namespace.workloads.is_empty() && namespace.budgets.is_empty() {
            return;
        }
        self.timers.forget_budgets_seen(&namespace.budgets, self.now);
        let members = namespace.workloads.iter().flat_map(|workload| workload.overrides.iter());
        let pods = Pods {
            coverage: Coverage::new(&namespace.pods, &namespace.budgets),
            members: members.map(|(pod, _)| &pod.name).collect(),
        };
        let misspelt = namespace.labelled_non_members.iter().filter(|(_, faults)| !faults.is_empty());
        let mut in_unknown_shards: Vec<_> = misspelt.map(|(pod, _)| pod).collect();
        let mut wanted = Vec::new();
        for workload in &namespace.workloads {
            match workload.view.as_ref().map(|view| self.wanted_budgets(workload, view, &pods)) {
                Ok(Some(budgets)) => wanted.extend(budgets),
                Err(_) if !workload.has_unknown_shards() => {}
                _ => {
                    let members = workload.overrides.iter().map(|(pod, _)| pod);
                    in_unknown_shards.extend(members.filter(|pod| workload.overrides.wants_budget(pod)));
                }
            }
        }
        let mut kept: HashSet<_> = wanted.iter().map(|budget| &budget.name).collect();
        for found in pods.coverage.over(in_unknown_shards).into_iter().filter(|found| found.budget.ours.is_some()) {
            kept.extend(self.outlasts_its_shard(found, &pods.coverage).then_some(found.name));
        }
        let blocking: HashSet<_> = wanted.iter().filter_map(|budget| self.put_budget(budget, &pods.coverage)).collect();
        for (name, budget) in namespace.budgets.iter().filter(|(_, budget)| budget.ours.is_some()) {
            if !kept.contains(name) || blocking.contains(name) {
                self.write(Write::DropBudget { name: name.clone(), uid: budget.uid.clone() });
            }
        }
    }

    /// A budget goes on guarding the pods whose shard can no longer be told. Their replacements may get no
    /// shard label, so once it has been short of a pod for long it would hold every drain, and goes.
    fn outlasts_its_shard(&mut self, Covering { budget, pods, .. }: &Covering<'_>, coverage: &Coverage<'_>) -> bool {
        coverage.over(pods.iter().copied()).len() == 1
            && (budget.allowance.disruptions(pods.len()) > 0
                || !self.has_stood(("short", &budget.uid), self.options.timings.repair_after))
    }

    /// None if its shards cannot be told, and the budgets that it has are the best that is known.
    fn wanted_budgets(
        &mut self,
        workload: &'a Workload,
        view: &'a WorkloadView,
        pods: &Pods<'_>,
    ) -> Option<Vec<Wanted<'a>>> {
        (!workload.has_unknown_shards()).then_some(())?;
        let shards = view.membership().shards.iter().enumerate();
        let formed: Vec<_> = shards.filter(|(_, shard)| shard.stage == Stage::Formed).map(|(index, _)| index).collect();
        if formed.is_empty() {
            let whole = name(&view.identity().workload, None);
            let present = pods.coverage.over(view.membership().pods());
            let has_own = present.iter().any(|found| found.budget.ours.is_some() && *found.name != whole);
            return (!has_own).then(|| Vec::from_iter(self.wanted(workload, view, None, pods)));
        }
        // A budget over the whole workload is no longer wanted, and is dropped before these are written.
        Some(formed.into_iter().filter_map(|index| self.wanted(workload, view, Some(index), pods)).collect())
    }

    /// The budget for one shard or, given none, for all of the workload's pods.
    fn wanted(
        &mut self,
        workload: &Workload,
        view: &'a WorkloadView,
        index: Option<usize>,
        Pods { coverage, members }: &Pods<'_>,
    ) -> Option<Wanted<'a>> {
        let (identity, all) = (view.identity(), &view.membership().shards);
        let shard = index.and_then(|index| all.get(index));
        let shards = shard.map_or(all.as_slice(), std::slice::from_ref);
        let own = || shards.iter().flat_map(Shard::pods).filter(|pod| !identity.is_stand_in(&pod.template));
        if own().next().is_none() || !workload.overrides.all_want_budget(own()) {
            return None;
        }
        let outsiders = index.map_or(&[][..], |index| view.outsiders(index));
        if coverage.over(own().chain(outsiders)).iter().any(|found| found.budget.ours.is_none())
            || shards.iter().any(|shard| will_be_under_theirs(shard, coverage))
        {
            index.zip(shard).inspect(|(index, shard)| self.report_loose(view, *index, shard, coverage));
            return None;
        }

        // Labels that a pod has without us are there on one that is made while we are down.
        let (must, may): (HashSet<_>, HashSet<_>) = (
            own().map(|pod| &pod.name).collect(),
            outsiders.iter().map(|pod| &pod.name).filter(|name| !members.contains(name)).collect(),
        );
        let is_exact = |selector: &Selector| {
            own().all(|pod| selector.matches(|key| pod.label(key)))
                && coverage.selected_by(selector).iter().all(|pod| must.contains(&pod.name) || may.contains(&pod.name))
        };
        let slots = shards.iter().flat_map(|shard| {
            view.expected_members(shard)
                .map(|member| &member.slot)
                .filter(|slot| shard.stage != Stage::Forming || slot.pod.is_some())
        });
        let shard_name = shard.map(|shard| &shard.name);
        let selector = identity.budget_selectors(shard, &slots).into_iter().find(is_exact);
        let selector = selector.unwrap_or_else(|| identity.labels(shard_name).into());

        let unselected = outsiders.iter().filter(|pod| !selector.matches(|key| pod.label(key))).count();
        let vacant = slots.clone().filter(|slot| slot.pod.is_none()).count();
        let size = slots.count() + shard.map_or(0, |shard| shard.lacking) - unselected.min(vacant);
        let name = name(&identity.workload, shard_name);
        let min_available = self.min_available(view, &name, view.budget_minimum(index.unwrap_or(0), size));
        let scope = shard_name.map_or("its pods".into(), |shard| view.title(shard));
        let text = format!("budget {name} was refused, so {scope} may be unguarded while shardspread is down");
        let note = self.note_on_shard(view, index.unwrap_or(0), Reason::BudgetRefused, text);
        (min_available > 0).then_some(Wanted { name, identity, shard: shard_name, note, selector, min_available })
    }

    /// Where nothing states the size, an eviction looks like a scale-down, and lowering the budget at
    /// once would let a drain take every member in turn.
    fn min_available(&mut self, view: &WorkloadView, name: &Text, wanted: usize) -> usize {
        let before = match self.namespace.budgets.get(name).map(|budget| &budget.allowance) {
            Some(Allowance::MinAvailable(IntOrString::Int(count))) => usize::try_from(*count).unwrap_or(0),
            _ => 0,
        };
        let may_lower = view.membership().is_size_stated
            || wanted >= before
            || self.has_stood((name, wanted), self.options.timings.repair_after);
        if may_lower { wanted } else { before }
    }

    /// A pod under two budgets cannot be evicted at all, so a budget waits until no other of ours has its
    /// pods. Returns its name if it must go meanwhile, since it has pods that another waits for.
    fn put_budget(&mut self, wanted: &Wanted<'_>, coverage: &Coverage<'a>) -> Option<Text> {
        // An owner that cannot be read is no reason to drop a budget. If it is gone, so soon is the budget.
        let owner = self.options.owner.as_ref()?;
        let Wanted { name, identity, shard, note, selector, min_available } = wanted;
        let present = self.namespace.budgets.get(name);
        let is_right = present.is_some_and(|present| {
            present.ours.as_ref() == Some(&owner.uid)
                && !present.is_backed_up
                && present.selector.as_ref() == Some(selector)
                && i32::try_from(*min_available)
                    .is_ok_and(|count| present.allowance == Allowance::MinAvailable(IntOrString::Int(count)))
        });
        if is_right {
            return None;
        }
        // An absent member is in no coverage, and a budget that was just written may not be in the cache.
        let stored = self.namespace.budgets.iter().filter(|(_, budget)| budget.ours.is_some());
        let stored = stored.filter_map(|(name, budget)| Some((name, budget.selector.as_ref()?)));
        let shares_a_name = (stored.chain(self.timers.budgets_just_put()).filter(|(other, _)| *other != name))
            .any(|(_, other)| named_pods(other).any(|pod| named_pods(selector).any(|own| own == pod)));
        if shares_a_name || coverage.over(coverage.selected_by(selector)).iter().any(|found| found.name != name) {
            let old = present?.selector.as_ref()?;
            let has_others = named_pods(old).any(|pod| named_pods(selector).all(|own| own != pod))
                || coverage.selected_by(old).iter().any(|pod| !selector.matches(|key| pod.label(key)));
            return has_others.then(|| name.clone());
        }
        self.write(Write::PutBudget(Box::new(NewBudget {
            name: name.clone(),
            labels: identity.labels(*shard),
            selector: selector.clone(),
            min_available: *min_available,
            owner: owner.clone(),
            note: note.clone(),
        })));
        None
    }

    fn report_loose(&mut self, view: &WorkloadView, index: usize, shard: &Shard<Member>, coverage: &Coverage<'_>) {
        let members: Vec<&Arc<Pod>> = shard.slots().filter_map(|slot| slot.pod.as_ref()).collect();
        let budgets = coverage.over(members.iter().copied());
        if !budgets.is_empty()
            && members.len() >= shard.members.len().max(2)
            && coverage.lets_go(&members) >= members.len()
        {
            let names: Vec<_> = budgets.iter().map(|found| found.name.as_str()).collect();
            let text = format!(
                "budget {} lets a drain take all of {} at once, and ours cannot stand beside it. \
                 The eviction webhook guards it, but only while shardspread is up",
                names.join(" and "),
                view.title(&shard.name)
            );
            self.publish_if_lasting(self.note_on_shard(view, index, Reason::BudgetTooLoose, text));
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
}
