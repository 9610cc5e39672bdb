//! What `audit` and `plan` say of a workload. Its fields are their JSON output.

mod findings;
mod guard;
mod html;
mod map;
mod risk;

use serde::Serialize;

pub use self::guard::{Guard, Guards};
pub use self::html::html;
pub use self::map::{draw, summary};
use self::risk::{Aftermath, Risk};
pub use self::risk::{FailOn, Failure};
use crate::placement::{Basis, Node, SlotId, Text};
use crate::view::{Health, NewPairs, PodOverrides, Remedy, WorkloadView};
use crate::workload::{Enabled, Identity, MembershipSource, ObservedShard, PodState, Refusal, Stage};

/// Slots planned, at most, to find moves and members that would not return.
const EFFORT: usize = 200_000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub namespace: Text,
    pub name: Text,
    pub preset: Option<Text>,
    pub membership: Membership,
    pub keeps_promises: bool,
    pub health: Health,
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
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_loss: Option<Aftermath>,
    /// The annotation that states the pairing given with `--redis-nodes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_by: Option<String>,
    #[serde(skip)]
    pub is_observed: bool,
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
                is_plain: *basis == Basis::UsableNode,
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
        let preset = identity.origin.preset.as_ref().map(|preset| preset.name.text().clone());
        Self { namespace: namespace.clone(), name: identity.workload.clone(), preset, warnings, ..Self::default() }
    }

    pub fn refused(namespace: &Text, identity: &Identity, refusal: &Refusal) -> Self {
        let mut report = Self::of(namespace, identity);
        report.warnings.push(format!("its pods get no rules: {refusal}"));
        report
    }

    /// The layout, and what it breaks and risks.
    pub fn new(namespace: &Text, view: &WorkloadView) -> Self {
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
        report.zones = Zone::of(view, membership.slots().map(|(id, _)| id));
        let plan = view.plan();
        for (index, shard) in membership.shards.iter().enumerate() {
            let violations = if shard.stage == Stage::Formed { view.violations(index) } else { Vec::new() };
            let mut members = Vec::new();
            for (id, slot) in membership.slots_of(index) {
                let (node, pod) = (view.node_of(id), view.serving_pod(id));
                let name = slot.name.clone().or_else(|| pod.map(|pod| pod.name.clone()));
                members.push(Member {
                    pod: name.clone(),
                    node: node.map(|node| node.name.clone()),
                    zone: node.and_then(Node::zone).cloned(),
                    role: slot.role.name(),
                    ready: view.is_slot_serving(id),
                    crowded: node
                        .is_some_and(|node| violations.iter().any(|found| found.kind.of(node) == Some(&found.domain))),
                });
                let is_refused =
                    pod.and_then(|pod| pod.unscheduled.as_ref()).is_some_and(|found| found.refusal.is_some());
                let reason = match plan.node(id) {
                    None => Some(format!("shard {} {}", shard.name, view.shortage(id))),
                    Some(_) => is_refused.then(|| {
                        "the scheduler finds no node, though the plan has one; see shardspread explain".into()
                    }),
                };
                report
                    .unplaced
                    .extend(reason.map(|reason| Obstructed { pod: name.unwrap_or_else(|| "a member".into()), reason }));
            }
            report.violations.extend(violations.into_iter().map(|found| Violation {
                message: format!("shard {} {found}", shard.name),
                shard: shard.name.clone(),
                level: found.kind.to_string(),
                domain: found.domain,
                members: found.members,
                cap: found.cap,
            }));
            report.shards.push(Shard { name: shard.name.clone(), members, guard: None });
        }
        let staying = membership.without_slot.iter().filter(|pod| pod.state != PodState::Terminating);
        let untold: Vec<_> = staying.map(|pod| pod.name.as_str()).collect();
        if !untold.is_empty() {
            report.warnings.push(format!("the shard of {} cannot be told", super::output::some_of(untold)));
        }
        (report.risks, report.survives) = risk::assess(view);
        report.health = view.health();
        report.keeps_promises = report.violations.is_empty() && report.unplaced.is_empty();
        report
    }

    /// Adds what only a running workload has: members without rules, and the way to a better layout.
    /// `paired_as` gives the view of the workload under another pairing.
    pub fn add_advice(&mut self, view: &WorkloadView, paired_as: impl Fn(&[ObservedShard]) -> Option<WorkloadView>) {
        let membership = view.membership();
        // The pairing at creation is right in a plan. In a running cluster it is a guess.
        if self.membership == Membership::Assumed && self.health == Health::Safe {
            self.health = Health::Unknown;
        }
        let is_enabled = view.identity().settings.enabled == Enabled::True;
        let pods = membership.shards.iter().flat_map(crate::workload::Shard::pods);
        self.without_rules = pods
            .filter(|pod| is_enabled && pod.node.is_some() && !pod.has_our_rules())
            .map(|pod| pod.name.clone())
            .collect();
        self.without_rules.sort_by(|a, b| a.natural_order().cmp(&b.natural_order()));

        let most = (EFFORT / view.slot_count().max(1)).max(1);
        let name = |id: SlotId| membership.slot(id)?.name.clone();
        let members = self.shards.iter().flat_map(|shard| &shard.members);
        let crowded: Vec<_> =
            membership.slots().zip(members).filter(|(_, member)| member.crowded).map(|((id, _), _)| id).collect();
        let stranded = crowded.iter().filter(|_| is_enabled).take(most).filter_map(|id| {
            let reason = format!("shard {} {}", membership.shards.get(id.shard)?.name, view.would_not_return(*id)?);
            Some(Obstructed { pod: name(*id)?, reason })
        });
        self.would_not_start = stranded.collect();

        let new_pairs = view.new_pairs(most);
        let paired_anew = new_pairs.as_ref().and_then(|pairs| paired_as(&pairs.after));
        let view = paired_anew.as_ref().unwrap_or(view);
        let name = |id: SlotId| view.membership().slot(id)?.name.clone();
        let Remedy { moves, failovers } = view.remedy(most);
        let moves = moves.into_iter().filter_map(|next| {
            let (from, to) = (view.node(next.from)?.name.clone(), view.node(next.to)?.name.clone());
            Some(Move { pod: name(next.slot)?, from, to, needs_new_volume: next.needs_new_volume })
        });
        self.moves = moves.collect();
        let replications = new_pairs.into_iter().flat_map(|NewPairs { replications, .. }| replications);
        self.replications =
            replications.map(|(pod, id)| Command { pod, command: format!("CLUSTER REPLICATE {id}") }).collect();
        let failover = |pod| Command { pod, command: "CLUSTER FAILOVER".into() };
        self.failovers = failovers.into_iter().filter_map(name).map(failover).collect();
        if crowded.len() > most {
            self.warnings.push(format!("only the first {most} crowded members were looked into"));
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
