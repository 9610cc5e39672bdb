//! The slots of a workload whose database reports its own shards.
//!
//! A report names the pods of each shard, with the primary first. All of the workload's members start out unlisted,
//! and each reported shard takes those that it names. What becomes of the rest depends on the `ReportKind`.
//!
//! Say a StatefulSet has five pods, and the leader has heard of the shards {0,2} and {1,3}. Those become two shards,
//! with pods 0 and 1 as primaries. Pod 4 has not joined, and goes into a third `Shard` named `unassigned`.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::by_formula;
use super::objects::{MembershipScope, WorkloadObjects};
use super::shards::{Membership, MembershipSource, NoRulesReason, Shard, ShardStage, Slot, UNASSIGNED_SHARD};
use crate::model::{ObservedShard, Pod, PodState, Role, Text};
use crate::workload::identity::Identity;
use crate::workload::settings::ShardBy;

#[derive(Clone, Copy)]
pub enum ReportKind {
    /// A person gave the report to `audit`. A pod that it does not list gets no slot.
    GivenByUser,
    /// The report is the operator's status or the leader's poll, and the operator's custom resource states the size.
    /// The operator makes its pods directly, so a member that has no pod has no name either.
    UnderOperator(OperatorTarget),
    /// The leader polled the database, and the workload's sets state its size. A member keeps its slot, and its place
    /// in its shard, while its pod is away.
    Polled,
}

/// The shape that an operator is working towards.
#[derive(Clone, Copy)]
pub struct OperatorTarget {
    pub shards: usize,
    /// In each shard.
    pub members: usize,
}

pub fn build(
    identity: &Identity,
    objects: &mut WorkloadObjects<'_>,
    report: &[ObservedShard],
    kind: ReportKind,
) -> Result<Membership, NoRulesReason> {
    let (mut membership, mut unlisted) = match kind {
        ReportKind::GivenByUser | ReportKind::UnderOperator(_) => start_from_pods(objects),
        ReportKind::Polled => start_from_sets(identity, objects)?,
    };
    membership.source = MembershipSource::Observed;

    // While an operator creates a cluster, the first pod holds all the data until all are up. That is no shard yet.
    let is_one_pod = report.iter().map(|shard| shard.pods.len()).sum::<usize>() <= 1;
    let is_being_created =
        is_one_pod && matches!(kind, ReportKind::UnderOperator(target) if report.len() < target.shards);
    if !is_being_created {
        for reported in report {
            membership.shards.push(unlisted.take_shard(identity, reported));
        }
    }

    let unlisted = unlisted.into_slots(identity);
    match kind {
        ReportKind::GivenByUser => membership.without_slot.extend(unlisted.into_iter().filter_map(|slot| slot.pod)),
        ReportKind::UnderOperator(target) => {
            fill_up_to_target(&mut membership, unlisted, target);
            membership.exceeds_owners &= objects.subject.is_some();
        }
        ReportKind::Polled => add_unjoined(&mut membership, unlisted, report),
    }
    Ok(membership)
}

/// The members that no reported shard has taken yet.
enum UnlistedMembers<'a> {
    /// Sorted by name. A new pod that has no name yet is kept apart, since no report can name it.
    Pods { by_name: BTreeMap<&'a Text, &'a Arc<Pod>>, unnamed: Option<&'a Arc<Pod>> },
    /// In the order of their sets. A slot that has been taken is None.
    Slots { slots: Vec<Option<Slot>>, index_by_name: HashMap<Text, usize> },
}

impl UnlistedMembers<'_> {
    fn take(&mut self, identity: &Identity, name: &Text) -> Option<Slot> {
        match self {
            Self::Pods { by_name, .. } => by_name.remove(name).map(|pod| Slot::of_pod(identity, pod)),
            Self::Slots { slots, index_by_name } => slots.get_mut(*index_by_name.get(name)?)?.take(),
        }
    }

    /// A name that is not among the workload's members is skipped.
    fn take_shard(&mut self, identity: &Identity, reported: &ObservedShard) -> Shard {
        let mut members = Vec::new();
        for (rank, name) in reported.pods.iter().enumerate() {
            if let Some(slot) = self.take(identity, name) {
                let reported_role = if rank == 0 { Role::Primary } else { Role::Replica };
                members.push(Slot { reported_role, is_reported_failed: reported.failed.contains(name), ..slot });
            }
        }
        Shard { name: reported.name.clone(), members, primary_id: reported.ids.first().cloned(), ..Shard::default() }
    }

    fn into_slots(self, identity: &Identity) -> Vec<Slot> {
        match self {
            Self::Pods { by_name, unnamed } => {
                // The oldest come first, since those are the ones that the operator has attached by now.
                let named = by_name.into_values().sorted_by_key(|pod| pod.created_at);
                named.chain(unnamed).map(|pod| Slot::of_pod(identity, pod)).collect()
            }
            Self::Slots { slots, .. } => slots.into_iter().flatten().collect(),
        }
    }
}

/// A membership with no shards yet. The members are the pods that exist and are not leaving.
fn start_from_pods<'a>(objects: &WorkloadObjects<'a>) -> (Membership, UnlistedMembers<'a>) {
    let mut membership = Membership { is_size_stated: true, ..Membership::default() };
    let mut by_name = BTreeMap::new();
    let mut unnamed = None;
    for &pod in &objects.pods {
        if pod.state == PodState::Terminating && !objects.is_subject(pod) {
            membership.without_slot.push(pod.clone());
        } else if pod.name.is_empty() {
            unnamed = Some(pod);
        } else {
            by_name.insert(&pod.name, pod);
        }
    }
    (membership, UnlistedMembers::Pods { by_name, unnamed })
}

/// A membership with no shards yet. The members are the slots that the workload would have if it were one shard.
fn start_from_sets<'a>(
    identity: &Identity,
    objects: &mut WorkloadObjects<'a>,
) -> Result<(Membership, UnlistedMembers<'a>), NoRulesReason> {
    let mut as_one_shard = identity.clone();
    as_one_shard.settings.shard_by = ShardBy::None;
    as_one_shard.settings.members = None;
    as_one_shard.origin.resource = None;
    objects.scope = MembershipScope::Workload;
    let mut membership = by_formula::build(&as_one_shard, objects)?;

    let Shard { members, outgoing, .. } = membership.shards.pop().unwrap_or_default();
    let members = members.into_iter().filter(|slot| slot.set.is_some() || slot.name.is_some() || slot.pod.is_some());
    let outgoing = outgoing.iter().map(|pod| Slot::of_pod(identity, pod));
    let mut slots = Vec::new();
    let mut index_by_name = HashMap::default();
    for slot in members.chain(outgoing) {
        if let Some(name) = &slot.name {
            index_by_name.insert(name.clone(), slots.len());
        }
        slots.push(Some(slot));
    }
    Ok((membership, UnlistedMembers::Slots { slots, index_by_name }))
}

fn unassigned_shard(members: Vec<Slot>, stage: ShardStage) -> Shard {
    Shard { name: UNASSIGNED_SHARD.into(), members, stage, ..Shard::default() }
}

/// Gathers the members that have not joined the database, and counts how many each reported shard waits for.
fn add_unjoined(membership: &mut Membership, mut unjoined: Vec<Slot>, report: &[ObservedShard]) {
    for (shard, reported) in membership.shards.iter_mut().zip(report) {
        let named_members = reported.pods.iter().filter(|name| !name.is_empty()).count();
        let lost_members = reported.lacking + named_members - shard.members.len();
        // A shard waits for a member only while there is a pod to become that member.
        shard.lacking = lost_members.min(unjoined.len());
    }
    for slot in &mut unjoined {
        slot.reported_role = Role::Unknown;
    }
    if !unjoined.is_empty() {
        membership.shards.push(unassigned_shard(unjoined, ShardStage::Undivided));
    }
}

/// Gives slots to the pods that the operator has yet to put in a shard, and to the pods that are still to come.
fn fill_up_to_target(membership: &mut Membership, mut unlisted: Vec<Slot>, target: OperatorTarget) {
    let has_all_shards = membership.shards.len() == target.shards;
    let mut short_shards: Vec<_> =
        membership.shards.iter_mut().filter(|shard| shard.members.len() < target.members).collect();
    // The operator attaches a new pod to whichever shard is short. If several are, its choice cannot be foreseen.
    if has_all_shards && let [shard] = short_shards.as_mut_slice() {
        let joining = unlisted.len().min(target.members - shard.members.len());
        shard.members.extend(unlisted.drain(..joining).map(|slot| Slot { is_presumed: true, ..slot }));
        shard.members.resize(target.members, Slot::default());
    }
    for shard in short_shards {
        shard.lacking = target.members - shard.members.len();
    }

    let missing = (target.shards * target.members).saturating_sub(membership.members().count());
    membership.exceeds_owners = unlisted.len() > missing;
    // A rolling update adds one whole shard before it removes another, so pods beyond a whole cluster are that shard.
    let is_extra_shard = missing == 0 && (1..=target.members).contains(&unlisted.len());
    // After a shard was lost whole, or in a scale-out by one, the pods that are to come are that shard.
    let is_last_shard = !membership.shards.is_empty()
        && membership.shards.len() + 1 == target.shards
        && missing == target.members
        && unlisted.len() <= missing;
    if is_extra_shard || is_last_shard {
        unlisted.resize(target.members, Slot::default());
        membership.shards.push(unassigned_shard(unlisted, ShardStage::Forming));
    } else if missing > 0 || !unlisted.is_empty() {
        unlisted.resize(unlisted.len().max(missing), Slot::default());
        membership.shards.push(unassigned_shard(unlisted, ShardStage::Undivided));
    }
}
