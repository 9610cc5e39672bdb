//! Where each member of a workload runs, and which zones count for it.

use serde::{Serialize, Serializer};

use crate::model::{NoAnswer, Node, Role, SyncState, SyncSummary, Text, WhyUnknown};
use crate::placement::{SlotId, WhyDomainCounts};
use crate::view::{Judgement, Member, WorkloadView};

pub struct ReportedShard {
    pub name: Text,
    /// The shard's name in a sentence: "shard 2", or "the database" if it is the only one by nature.
    pub title: String,
    pub members: Vec<ReportedMember>,
}

#[derive(Serialize)]
pub struct ReportedMember {
    /// None for a slot whose pod has no name yet.
    pub pod: Option<Text>,
    pub node: Option<Text>,
    pub zone: Option<Text>,
    #[serde(serialize_with = "serialize_role_or_null")]
    pub role: Role,
    #[serde(rename = "ready")]
    pub is_serving: bool,
    /// Whether the member is in a domain that holds too many of its shard.
    #[serde(rename = "crowded")]
    pub is_crowded: bool,
    #[serde(flatten)]
    pub sync: ReportedSync,
}

/// Whether a member is in sync, as `audit` and `explain` show it.
#[derive(Serialize)]
pub struct ReportedSync {
    #[serde(rename = "sync")]
    pub summary: SyncSummary,
    /// Why it is behind or unknown, as a sentence about "it". None if it is in sync.
    #[serde(rename = "syncReason")]
    pub reason: Option<String>,
    /// False where there is nothing to be in sync with, or the member's state is plain from its being down.
    #[serde(skip)]
    pub is_worth_showing: bool,
}

impl ReportedSync {
    pub fn of(view: &WorkloadView, member: &Member) -> Self {
        let state = view.sync_state(member);
        let secret_fault = view.sync_report().and_then(|report| report.secret_fault.as_ref());
        let reason = match (&state, secret_fault) {
            (SyncState::InSync, _) => None,
            (SyncState::Unknown(WhyUnknown::NoAnswer(NoAnswer::SecretUnusable)), Some(fault)) => {
                Some(fault.to_string())
            }
            (SyncState::Unknown(why), _) => Some(why.to_string()),
            (SyncState::Behind(lag), _) => Some(format!("it is {lag}")),
        };
        let is_plain = matches!(
            state,
            SyncState::Unknown(WhyUnknown::NoSibling | WhyUnknown::HoldsNoData | WhyUnknown::NotServing)
        );
        Self { summary: state.summary(), reason, is_worth_showing: !is_plain }
    }
}

/// A zone that members are spread over, whether or not it has a node now.
pub struct CountedZone {
    /// None for a zone that is guessed, under a NodePool whose zones cannot be read.
    pub name: Option<Text>,
    pub why: WhyDomainCounts,
}

#[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
fn serialize_role_or_null<S: Serializer>(role: &Role, serializer: S) -> Result<S::Ok, S::Error> {
    role.name().serialize(serializer)
}

pub(super) fn reported_shards(view: &WorkloadView, judgement: &Judgement) -> Vec<ReportedShard> {
    let mut shards = Vec::new();
    for (index, shard) in view.membership().shards.iter().enumerate() {
        let members = view.membership().members_of(index).map(|(id, member)| {
            let node = view.node_of(id);
            ReportedMember {
                pod: member.name_in_reports().cloned(),
                node: node.map(|node| node.name.clone()),
                zone: node.and_then(Node::zone).cloned(),
                role: member.last_known_role(),
                is_serving: member.is_serving(),
                is_crowded: is_crowded(view, judgement, id),
                sync: ReportedSync::of(view, member),
            }
        });
        let title = view.title(&shard.name);
        shards.push(ReportedShard { name: shard.name.clone(), title, members: members.collect() });
    }
    shards
}

pub(super) fn is_crowded(view: &WorkloadView, judgement: &Judgement, id: SlotId) -> bool {
    let Some(node) = view.node_of(id) else { return false };
    judgement.violations_of(id.shard).any(|violation| violation.kind.of(node) == Some(&violation.domain))
}

/// The zones that count for any of these slots, each with the reason of the first slot that it counts for.
pub fn counted_zones(view: &WorkloadView, slots: &[SlotId]) -> Vec<CountedZone> {
    let mut zones = Vec::<CountedZone>::new();
    for &id in slots {
        // Only the zones of earlier slots are left out: one slot may count several guessed zones, none with a name.
        let mut zones_of_slot = view.zones(id);
        zones_of_slot.retain(|(name, _)| zones.iter().all(|known| known.name.as_ref() != *name));
        for (name, why) in zones_of_slot {
            let is_down = name.is_some_and(|name| view.nodes().is_zone_down(name));
            zones.push(CountedZone {
                name: name.cloned(),
                why: if is_down { WhyDomainCounts::Down } else { why.clone() },
            });
        }
    }
    zones
}
