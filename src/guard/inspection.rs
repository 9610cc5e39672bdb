//! One look at one namespace.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::Guard;
use super::memory::Memory;
use super::write::Write;
use crate::cluster::{Budget, Survey};
use crate::placement::Text;
use crate::telemetry::{Notice, Reason};
use crate::workload::{Certainty, Enabled, Identity, Membership, OwnerRef, Pod, Protection, Switch};

/// How long something must last before it is worth an Event. Rollouts and failovers pass sooner.
const WORTH_SAYING: Duration = Duration::from_secs(30);

pub struct Inspection<'a> {
    pub guard: &'a Guard,
    pub namespace: &'a Text,
    pub owner: Option<&'a OwnerRef>,
    pub memory: &'a mut Memory,
}

/// What each pod's own settings allow, where they may differ from its workload's.
pub struct Wishes(HashMap<Text, (Enabled, Switch)>);

impl Wishes {
    pub fn enabled(&self, pod: &Pod) -> Enabled {
        self.0.get(&pod.name).map_or(Enabled::False, |(enabled, _)| *enabled)
    }

    pub fn may_repair(&self, pod: &Pod) -> bool {
        self.0.get(&pod.name) == Some(&(Enabled::True, Switch::On))
    }
}

impl Inspection<'_> {
    pub fn run(mut self) {
        let (workloads, budgets) = {
            let index = self.guard.cluster.index();
            let records = index.namespace(self.namespace);
            (if records.has_opted_in() { records.workloads() } else { Vec::new() }, records.budgets.clone())
        };
        let others: Vec<(&Text, &Budget)> = budgets.iter().filter(|(_, budget)| budget.ours.is_none()).collect();
        let mut wanted = HashSet::default();
        for workload in &workloads {
            if let Some((mut survey, wishes)) = self.survey(workload) {
                self.count(&survey, &wishes);
                self.label_members(&survey, &wishes);
                wanted.extend(self.keep_budgets(&survey, &wishes, &budgets, &others));
                self.free_stale_pods(&survey);
                self.repair(&mut survey, &wishes);
            }
        }
        self.unlabel_strangers();
        for (name, budget) in budgets.iter().filter(|(name, budget)| budget.ours.is_some() && !wanted.contains(*name)) {
            self.memory.queue(Write::DropBudget { name: name.clone(), uid: budget.uid.clone() });
        }
        self.memory.last_moves.retain(|workload, _| workloads.binary_search(workload).is_ok());
        self.memory.futile.retain(|(workload, _), _| workloads.binary_search(workload).is_ok());
        self.memory.writes.reverse();
        self.memory.writes.sort_by_key(Write::urgency);
    }

    /// The lock is taken for one workload at a time, so that watches keep flowing.
    fn survey(&mut self, workload: &str) -> Option<(Survey, Wishes)> {
        let index = self.guard.cluster.index();
        let identity = index.spokesman(self.namespace, workload)?;
        let (context, members) = (index.context(self.namespace), || index.namespace(self.namespace).members(workload));
        let wish = |pod: &Arc<Pod>| match context.identify(&pod.name, &pod.template) {
            Membership::Member(own) => Some((pod.name.clone(), (own.settings.enabled, own.settings.repair))),
            Membership::Stranger(_) => None,
        };
        let wishes = Wishes(members().filter_map(wish).collect());
        let sighting = index.sight(self.namespace, identity.clone(), None);
        let bound = members().filter(|pod| pod.node.is_some() && wishes.enabled(pod) == Enabled::True).count();
        drop(index);

        for fault in &identity.settings.faults {
            self.say(&identity, Reason::BadSetting, fault.to_string());
        }
        let mut survey = match sighting {
            Ok(sighting) => sighting.survey(),
            Err(refusal) => {
                self.say(&identity, Reason::NoRules, format!("its pods get no rules: {refusal}"));
                let bound = i64::try_from(bound).unwrap_or(0);
                self.memory.findings.members += bound;
                self.memory.findings.members_without_rules += bound;
                return None;
            }
        };
        if let Some((kind, _)) =
            identity.lineage.resource_key.as_ref().filter(|(kind, _)| !self.guard.cluster.is_current(*kind))
        {
            survey.roster.certainty =
                Certainty::Outdated(format!("{} cannot be read", crate::cluster::Resource::Owner(*kind)).into());
        }
        if let Certainty::Outdated(why) = &survey.roster.certainty {
            let note = format!("keeping the last known membership, and evicting nothing: {why}");
            self.say_if_lasting(&identity, Reason::MembershipUnknown, note);
        }
        Some((survey, wishes))
    }

    fn count(&mut self, survey: &Survey, wishes: &Wishes) {
        for pod in survey.roster.pods().filter(|pod| pod.node.is_some() && wishes.enabled(pod) != Enabled::False) {
            self.memory.findings.members += 1;
            self.memory.findings.members_without_rules +=
                i64::from(pod.protection == Protection::None && wishes.enabled(pod) == Enabled::True);
        }
    }

    pub(super) fn notice(&self, identity: &Identity, reason: Reason, note: String) -> Notice {
        let namespace = || {
            Arc::new(OwnerRef {
                api_version: "v1".into(),
                kind: "Namespace".into(),
                name: self.namespace.clone(),
                ..OwnerRef::default()
            })
        };
        let (subject, note) = match identity.lineage.subject(&identity.template) {
            Some(subject) => (subject, note),
            None => (namespace(), format!("{}: {note}", identity.workload)),
        };
        Notice { namespace: self.namespace.clone(), subject, reason, note }
    }

    pub(super) fn say(&self, identity: &Identity, reason: Reason, note: String) {
        self.guard.events.publish(self.notice(identity, reason, note));
    }

    pub(super) fn say_if_lasting(&mut self, identity: &Identity, reason: Reason, note: String) {
        if self.memory.has_stood((&identity.workload, reason, &note), WORTH_SAYING.min(self.guard.repair_after)) {
            self.say(identity, reason, note);
        }
    }
}
