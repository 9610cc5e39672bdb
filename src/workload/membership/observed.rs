//! The slots of a database that reports its own shards.

use std::collections::BTreeMap;

use super::{Membership, MembershipSource, Shard, Slot, Stage, UNASSIGNED, WorkloadObjects};
use crate::model::{ObservedShard, PodState, Role};
use crate::workload::Identity;

/// The shape that an operator is working towards.
#[derive(Clone, Copy)]
pub struct Target {
    pub shards: usize,
    pub members: usize,
}

pub fn build(
    identity: &Identity,
    objects: &WorkloadObjects<'_>,
    observed: &[ObservedShard],
    target: Option<Target>,
) -> Membership {
    let mut membership =
        Membership { source: MembershipSource::Observed, is_size_stated: true, ..Membership::default() };
    let mut unlisted = BTreeMap::new();
    for &pod in &objects.pods {
        if pod.state == PodState::Terminating && !objects.is_subject(pod) {
            membership.without_slot.push(pod.clone());
        } else {
            unlisted.insert((pod.name.is_empty(), &pod.name), pod);
        }
    }
    // The first pod holds every hash slot until all are up, which does not make it a shard.
    if target.is_none_or(|target| observed.len() >= target.shards) {
        for shard in observed {
            let slots = shard.pods.iter().enumerate().filter_map(|(rank, name)| {
                let role = if rank == 0 { Role::Primary } else { Role::Replica };
                Some(Slot {
                    reported_role: role,
                    ..Slot::of(identity, unlisted.remove(&(false, name)).filter(|_| !name.is_empty())?)
                })
            });
            membership.shards.push(Shard {
                name: shard.name.clone(),
                members: slots.collect(),
                primary_id: shard.ids.first().cloned(),
                ..Shard::default()
            });
        }
    }
    match target {
        Some(target) => {
            let unlisted = unlisted.into_values().map(|pod| Slot::of(identity, pod)).collect();
            add_unlisted(&mut membership, unlisted, target);
            membership.exceeds_owners &= objects.subject.is_some();
        }
        None => membership.without_slot.extend(unlisted.into_values().cloned()),
    }
    membership
}

/// Gives slots to the pods that the operator has yet to put in a shard, and to those still to come.
fn add_unlisted(membership: &mut Membership, mut unlisted: Vec<Slot>, Target { shards, members }: Target) {
    let has_all_shards = membership.shards.len() == shards;
    let mut short: Vec<_> = membership.shards.iter_mut().filter(|shard| shard.members.len() < members).collect();
    // The operator attaches a new pod to whichever shard is short. With several, that cannot be foreseen.
    if let [shard] = short.as_mut_slice()
        && has_all_shards
    {
        let joining = unlisted.drain(..unlisted.len().min(members - shard.members.len()));
        shard.members.extend(joining.map(|slot| Slot { is_presumed: true, ..slot }));
        shard.members.resize(members, Slot::default());
    }
    short.iter_mut().for_each(|shard| shard.lacking = members - shard.members.len());
    let missing = (shards * members).saturating_sub(membership.members().count());
    membership.exceeds_owners = unlisted.len() > missing;
    // Pods beyond a whole cluster are a rolling update's extra shard.
    let is_extra = missing == 0 && !unlisted.is_empty() && unlisted.len() <= members;
    unlisted.resize(unlisted.len().max(if is_extra { members } else { missing }), Slot::default());
    if !unlisted.is_empty() {
        let stage = if is_extra { Stage::Forming } else { Stage::Undivided };
        membership.shards.push(Shard { name: UNASSIGNED.into(), members: unlisted, stage, ..Shard::default() });
    }
}
