//! What `audit` and `plan` say of a workload. Its fields are their JSON output.

mod findings;
mod html;
mod map;
mod risk;

use serde::Serialize;

pub use self::html::html;
pub use self::map::{draw, summary};
pub use self::risk::Failure;
use self::risk::{Aftermath, Risk};
use crate::cluster::Survey;
use crate::placement::{Node, SlotId, Text};
use crate::workload::{Certainty, Enabled, Identity, Life, Protection, Refusal, Role, Seat, Stage};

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
    pub shards: Vec<Shard>,
    pub violations: Vec<Violation>,
    /// Members that have no node, and will get none as things stand.
    pub unplaced: Vec<Obstructed>,
    pub risks: Vec<Risk>,
    /// The levels at which no single failure costs a shard or a majority.
    pub survives: Vec<String>,
    pub without_rules: Vec<Text>,
    pub would_not_start: Vec<Obstructed>,
    pub moves: Vec<Move>,
    pub warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_loss: Option<Aftermath>,
    /// The annotation that states the pairing given with `--redis-nodes`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_by: Option<String>,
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
}

#[derive(Serialize)]
pub struct Member {
    /// None for a slot whose pod has no name yet.
    pub pod: Option<Text>,
    pub node: Option<Text>,
    pub zone: Option<Text>,
    pub role: Option<&'static str>,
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

fn node_of(survey: &Survey, id: SlotId) -> Option<&Node> {
    survey.problem.node(survey.problem.slot(id)?.node?)
}

impl Report {
    fn of(namespace: &Text, identity: &Identity) -> Self {
        let mut warnings: Vec<_> = identity.settings.faults.iter().map(ToString::to_string).collect();
        warnings.extend(
            (identity.settings.enabled == Enabled::Report)
                .then(|| "enabled is report, so its pods get no rules".into()),
        );
        let preset = identity.lineage.preset.as_ref().map(|preset| preset.name.text().clone());
        Self { namespace: namespace.clone(), name: identity.workload.clone(), preset, warnings, ..Self::default() }
    }

    pub fn refused(namespace: &Text, identity: &Identity, refusal: &Refusal) -> Self {
        let mut report = Self::of(namespace, identity);
        report.warnings.push(format!("its pods get no rules: {refusal}"));
        report
    }

    /// The layout, and what it breaks and risks.
    pub fn new(namespace: &Text, survey: &Survey) -> Self {
        let Survey { roster, problem, .. } = survey;
        let mut report = Self::of(namespace, &survey.identity);
        report.membership = match &roster.certainty {
            Certainty::Outdated(why) => {
                report.warnings.push(format!("its membership cannot be read: {why}"));
                Membership::Outdated
            }
            _ if roster.shards.iter().any(|shard| shard.stage == Stage::Undivided) => Membership::Unknown,
            Certainty::Stated => Membership::Stated,
            Certainty::Assumed => Membership::Assumed,
        };
        let plan = problem.plan();
        for (index, roll) in roster.shards.iter().enumerate() {
            let violations = if roll.stage == Stage::Formed { problem.violations(index) } else { Vec::new() };
            let mut members = Vec::new();
            for ((id, _), seat) in problem.slots_of(index).zip(&roll.seats) {
                let node = node_of(survey, id);
                members.push(Member {
                    pod: seat.name.clone(),
                    node: node.map(|node| node.name.clone()),
                    zone: node.and_then(Node::zone).cloned(),
                    role: [(Role::Primary, "primary"), (Role::Replica, "replica")]
                        .into_iter()
                        .find_map(|(role, name)| (role == seat.role).then_some(name)),
                    crowded: node
                        .is_some_and(|node| violations.iter().any(|found| found.tier.of(node) == Some(&found.domain))),
                });
                let is_refused = seat
                    .pod
                    .as_ref()
                    .and_then(|pod| pod.waiting.as_ref())
                    .is_some_and(|waiting| waiting.refusal.is_some());
                let reason = match plan.node(id) {
                    None => Some(format!("shard {} {}", roll.name, problem.lack(id))),
                    Some(_) => is_refused.then(|| {
                        "the scheduler finds no node, though the plan has one; see shardspread explain".into()
                    }),
                };
                report.unplaced.extend(
                    reason.map(|reason| Obstructed {
                        pod: seat.name.clone().unwrap_or_else(|| "a member".into()),
                        reason,
                    }),
                );
            }
            report.violations.extend(violations.into_iter().map(|found| Violation {
                message: format!("shard {} {found}", roll.name),
                shard: roll.name.clone(),
                level: found.tier.to_string(),
                domain: found.domain,
                members: found.members,
                cap: found.cap,
            }));
            report.shards.push(Shard { name: roll.name.clone(), members });
        }
        let untold: Vec<_> =
            roster.unseated.iter().filter(|pod| pod.life != Life::Terminating).map(|pod| pod.name.as_str()).collect();
        if !untold.is_empty() {
            report.warnings.push(format!("the shard of {} cannot be told", super::output::some_of(untold)));
        }
        (report.risks, report.survives) = risk::assess(survey);
        report.keeps_promises = report.violations.is_empty() && report.unplaced.is_empty();
        report
    }

    /// Adds what only a running workload has: members without rules, and the way to a better layout.
    pub fn add_advice(&mut self, survey: &Survey) {
        let Survey { roster, problem, identity, .. } = survey;
        let lacks_rules = |seat: &&Seat| {
            seat.pod.as_ref().is_some_and(|pod| pod.node.is_some() && pod.protection == Protection::None)
        };
        let is_enabled = identity.settings.enabled == Enabled::True;
        self.without_rules = roster
            .seats()
            .map(|(_, seat)| seat)
            .filter(lacks_rules)
            .filter_map(|seat| seat.name.clone().filter(|_| is_enabled))
            .collect();

        self.without_rules.sort_by(|a, b| a.natural_order().cmp(&b.natural_order()));

        let most = (EFFORT / problem.slots().count().max(1)).max(1);
        let name = |id: SlotId| roster.seat(id)?.name.clone();
        let members = self.shards.iter().flat_map(|shard| &shard.members);
        let crowded: Vec<_> =
            roster.seats().zip(members).filter(|(_, member)| member.crowded).map(|((id, _), _)| id).collect();
        let stranded = crowded.iter().filter(|_| is_enabled).take(most).filter_map(|id| {
            let reason = format!("shard {} {}", roster.shards.get(id.shard)?.name, problem.would_not_return(*id)?);
            Some(Obstructed { pod: name(*id)?, reason })
        });
        self.would_not_start = stranded.collect();

        let moves = problem.moves(&|id| survey.role_mobility(id), most).into_iter().filter_map(|next| {
            let (from, to) = (problem.node(next.from)?.name.clone(), problem.node(next.to)?.name.clone());
            Some(Move { pod: name(next.slot)?, from, to, needs_new_volume: next.needs_new_volume })
        });
        self.moves = moves.collect();
        if crowded.len() > most {
            self.warnings.push(format!("only the first {most} crowded members were looked into"));
        }
    }

    pub fn suppose(&mut self, survey: &Survey, failures: &[Failure]) {
        self.after_loss = (!failures.is_empty()).then(|| risk::aftermath(survey, failures));
    }
}
