//! The slots of a Redis Cluster that is followed live: its sets' slots, in the shards that it reports.

use foldhash::HashMap;

use super::{
    Membership, MembershipSource, NoRulesReason, Scope, Shard, Slot, Stage, UNASSIGNED, WorkloadObjects, formula,
};
use crate::model::{ObservedShard, Role};
use crate::workload::{Identity, ShardBy};

pub fn build(
    identity: &Identity,
    objects: &mut WorkloadObjects<'_>,
    observed: &[ObservedShard],
) -> Result<Membership, NoRulesReason> {
    let mut undivided = identity.clone();
    (undivided.settings.shard_by, undivided.settings.members, undivided.origin.resource) = (ShardBy::None, None, None);
    objects.scope = Scope::Workload;
    let mut membership = formula::build(&undivided, objects)?;
    let Shard { members: slots, outgoing, .. } = membership.shards.pop().unwrap_or_default();
    let slots = slots.into_iter().filter(|slot| slot.set.is_some() || slot.name.is_some() || slot.pod.is_some());
    let mut slots: Vec<_> = slots.chain(outgoing.iter().map(|pod| Slot::of(identity, pod))).map(Some).collect();
    let places: HashMap<_, _> =
        slots.iter().enumerate().filter_map(|(at, slot)| Some((slot.as_ref()?.name.clone()?, at))).collect();

    for shard in observed {
        let joined = shard.pods.iter().enumerate().filter_map(|(rank, name)| {
            let role = if rank == 0 { Role::Primary } else { Role::Replica };
            Some(Slot { reported_role: role, ..slots.get_mut(*places.get(name)?)?.take()? })
        });
        let joined: Vec<_> = joined.collect();
        let lacking = shard.lacking + shard.pods.iter().filter(|name| !name.is_empty()).count() - joined.len();
        let primary_id = shard.ids.first().cloned();
        membership.shards.push(Shard {
            name: shard.name.clone(),
            members: joined,
            lacking,
            primary_id,
            ..Shard::default()
        });
    }
    let unjoined: Vec<_> =
        slots.into_iter().flatten().map(|slot| Slot { reported_role: Role::Unknown, ..slot }).collect();
    // A shard waits for a member only while there is a pod to become it.
    membership.shards.iter_mut().for_each(|shard| shard.lacking = shard.lacking.min(unjoined.len()));
    if !unjoined.is_empty() {
        membership.shards.push(Shard {
            name: UNASSIGNED.into(),
            members: unjoined,
            stage: Stage::Undivided,
            ..Shard::default()
        });
    }
    Ok(Membership { source: MembershipSource::Observed, ..membership })
}
