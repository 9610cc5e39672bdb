//! What `audit` and `plan` say of a workload. Its fields are their JSON output.

mod advice;
mod findings;
mod guard;
mod html;
mod map;
mod overview;
mod risk;
mod skipped;

use serde::Serialize;

pub use self::advice::most_moves;
pub use self::guard::{Guard, Guards};
pub use self::html::{Occasion, html};
pub use self::map::draw;
pub use self::overview::{draw_overview, summary, worst_first};
use self::risk::{Aftermath, Risk};
pub use self::risk::{FailOn, Failure, LossTotal};
pub use self::skipped::Skipped;
use super::output::some_of;
use crate::model::{Node, Text};
use crate::placement::{SlotId, WhyDomainCounts};
use crate::view::{Health, PairingTrust, PodOverrides, WorkloadView};
use crate::workload::{Enabled, Identity, MembershipSource, NoRulesReason, Stage};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub namespace: Text,
    pub name: Text,
    pub preset: Option<Text>,
    pub membership: Membership,
    pub keeps_promises: bool,
    pub health: Health,
    /// What is lost already, if it is down.
    pub lost: Vec<String>,
    /// False for a database that is one shard by nature.
    pub sharded: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_opted_in: Option<bool>,
    pub zones: Vec<Zone>,
    pub shards: Vec<Shard>,
    pub violations: Vec<Violation>,
    /// Members that have no node, and will get none as things stand.
    pub unplaced: Vec<Obstructed>,
    pub risks: Vec<Risk>,
    /// The levels at which no single failure costs a shard or a majority.
    pub survives: Vec<String>,
    pub without_rules: Vec<Text>,
    pub would_not_start: Vec<Obstructed>,
    /// To be run first, then the moves made, and then the failovers run.
    pub replications: Vec<Command>,
    pub moves: Vec<Move>,
    pub failovers: Vec<Command>,
    /// The hard rules of its pods that were not planned for.
    pub unmodelled: Vec<String>,
    pub warnings: Vec<String>,
    /// In a plan, the workload as the cluster has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Before>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_loss: Option<Aftermath>,
    /// The annotation that states the pairing given with `--redis-nodes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_by: Option<String>,
    #[serde(skip)]
    pub facts: Facts,
}

/// What a command needs of a report, and does not print.
#[derive(Default)]
pub struct Facts {
    pub is_observed: bool,
    pub has_bad_setting: bool,
    has_untold_pods: bool,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Before {
    pub health: Health,
    pub keeps_promises: bool,
    pub changes: Vec<Change>,
}

#[derive(Clone, Serialize)]
pub struct Change {
    pub pod: Text,
    #[serde(rename = "change")]
    pub fate: Fate,
    pub from: Option<Text>,
    pub to: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Fate {
    Added,
    Removed,
    Recreated,
}

/// A zone that counts.
#[derive(PartialEq, Serialize)]
pub struct Zone {
    /// None for a zone that is guessed under a NodePool whose own cannot be read.
    pub name: Option<Text>,
    pub why: String,
    #[serde(skip)]
    pub is_plain: bool,
}

impl Zone {
    /// Those that count for any of these slots.
    pub fn of(view: &WorkloadView, slots: impl Iterator<Item = SlotId>) -> Vec<Self> {
        let mut zones = Vec::new();
        for id in slots {
            let is_new = |(name, _): &(Option<&Text>, _)| zones.iter().all(|known: &Self| known.name.as_ref() != *name);
            let new: Vec<_> = view.zones(id).into_iter().filter(is_new).collect();
            zones.extend(new.into_iter().map(|(name, basis)| Self {
                name: name.cloned(),
                why: basis.to_string(),
                is_plain: *basis == WhyDomainCounts::UsableNode,
            }));
        }
        zones
    }
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Membership {
    Stated,
    Assumed,
    Outdated,
    #[default]
    Unknown,
}

#[derive(Serialize)]
pub struct Shard {
    pub name: Text,
    pub members: Vec<Member>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub guard: Option<Guard>,
}

#[derive(Serialize)]
pub struct Member {
    /// None for a slot whose pod has no name yet.
    pub pod: Option<Text>,
    pub node: Option<Text>,
    pub zone: Option<Text>,
    pub role: Option<&'static str>,
    pub ready: bool,
    /// Whether it is in a domain that holds too many of its shard.
    pub crowded: bool,
}

#[derive(Serialize)]
pub struct Violation {
    pub shard: Text,
    pub level: String,
    pub domain: Text,
    pub members: usize,
    pub cap: usize,
    pub message: String,
}

#[derive(Serialize)]
pub struct Obstructed {
    pub pod: Text,
    pub reason: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Move {
    pub pod: Text,
    pub from: Text,
    pub to: Text,
    pub needs_new_volume: bool,
}

/// For the Redis server in a pod.
#[derive(Serialize)]
pub struct Command {
    pub pod: Text,
    pub command: String,
}

impl Report {
    fn of(namespace: &Text, identity: &Identity) -> Self {
        let mut warnings: Vec<_> = identity.settings.faults.iter().map(ToString::to_string).collect();
        warnings.extend(
            (identity.settings.enabled == Enabled::Report)
                .then(|| "enabled is report, so its pods get no rules".into()),
        );
        warnings.extend(identity.not_copies.map(|why| why.to_string()));
        let preset = identity.origin.preset.as_ref().map(|preset| preset.name.text().clone());
        Self {
            namespace: namespace.clone(),
            name: identity.workload.clone(),
            preset,
            warnings,
            facts: Facts { has_bad_setting: !identity.settings.faults.is_empty(), ..Facts::default() },
            ..Self::default()
        }
    }

    pub fn refused(namespace: &Text, identity: &Identity, refusal: &NoRulesReason) -> Self {
        let mut report = Self::of(namespace, identity);
        report.warnings.push(format!("its pods get no rules: {refusal}"));
        report
    }

    /// The layout, and what it breaks and risks.
    pub fn new(namespace: &Text, view: &WorkloadView, age: PairingTrust) -> Self {
        let membership = view.membership();
        let mut report = Self::of(namespace, view.identity());
        report.membership = match &membership.source {
            MembershipSource::Outdated(why) => {
                report.warnings.push(format!("its membership cannot be read: {why}"));
                Membership::Outdated
            }
            _ if !membership.are_shards_known() => Membership::Unknown,
            MembershipSource::Stated | MembershipSource::Observed => Membership::Stated,
            MembershipSource::Assumed => Membership::Assumed,
        };
        report.sharded = view.is_sharded();
        report.zones = Zone::of(view, view.one_slot_of_each_kind().into_iter());
        let plan = view.plan();
        for (index, shard) in membership.shards.iter().enumerate() {
            let violations = if shard.stage == Stage::Formed { view.violations(index) } else { Vec::new() };
            let mut members = Vec::new();
            for (id, slot) in membership.members_of(index) {
                let (node, pod) = (view.node_of(id), view.member(id).and_then(crate::view::Member::current_pod));
                let name = slot.slot.name.clone().or_else(|| pod.map(|pod| pod.name.clone()));
                members.push(Member {
                    pod: name.clone(),
                    node: node.map(|node| node.name.clone()),
                    zone: node.and_then(Node::zone).cloned(),
                    role: slot.last_known_role().name(),
                    ready: view.is_member_serving(id),
                    crowded: node
                        .is_some_and(|node| violations.iter().any(|found| found.kind.of(node) == Some(&found.domain))),
                });
                let is_refused =
                    pod.and_then(|pod| pod.unscheduled.as_ref()).is_some_and(|found| found.refusal.is_some());
                let reason = match view.start_node(&plan, id) {
                    None => {
                        let cause = if view.is_narrowed_by_anti_affinity(id) {
                            "; the pods' anti-affinity closes some nodes"
                        } else {
                            ""
                        };
                        Some(format!("{} {}{cause}", view.title(&shard.name), view.shortage(id)))
                    }
                    Some(_) => is_refused.then(|| {
                        "the scheduler finds no node, though the plan has one; see shardspread explain".into()
                    }),
                };
                report
                    .unplaced
                    .extend(reason.map(|reason| Obstructed { pod: name.unwrap_or_else(|| "a member".into()), reason }));
            }
            report.violations.extend(violations.into_iter().map(|found| Violation {
                message: format!("{} {found}", view.title(&shard.name)),
                shard: shard.name.clone(),
                level: found.kind.to_string(),
                domain: found.domain,
                members: found.members,
                cap: found.cap,
            }));
            report.shards.push(Shard { name: shard.name.clone(), members, guard: None });
        }
        let untold: Vec<_> = view.pods_in_no_shard().map(|pod| pod.name.as_str()).collect();
        if !untold.is_empty() {
            let why = view.why_in_no_shard().map(|why| format!(": {why}")).unwrap_or_default();
            report.warnings.push(format!("the shard of {} cannot be told{why}", some_of(&untold)));
        }
        report.facts.has_untold_pods = !untold.is_empty();
        report.unmodelled = view.unmodelled().iter().map(ToString::to_string).collect();
        report.add_assessment(view, view.assess(age));
        report.keeps_promises = report.violations.is_empty() && report.unplaced.is_empty() && untold.is_empty();
        report
    }

    #[must_use]
    pub fn in_namespace(self, has_opted_in: bool) -> Self {
        Self { namespace_opted_in: Some(has_opted_in), ..self }
    }

    pub fn title(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.shards.iter().flat_map(|shard| &shard.members)
    }

    /// Where members were placed without regard to one of their rules, the layout is a guess.
    pub fn doubt_unmodelled(&mut self) {
        if !self.unmodelled.is_empty() {
            self.survives.clear();
            self.health = self.health.max(Health::Unknown);
        }
    }

    pub fn add_guards(&mut self, view: &WorkloadView, overrides: &PodOverrides, guards: &Guards<'_>) {
        for (shard, own) in self.shards.iter_mut().zip(&view.membership().shards) {
            shard.guard = Some(guards.of(view, own, overrides));
        }
    }

    pub fn suppose(&mut self, view: &WorkloadView, failures: &[Failure]) {
        self.after_loss = (!failures.is_empty()).then(|| risk::aftermath(view, failures));
    }
}
