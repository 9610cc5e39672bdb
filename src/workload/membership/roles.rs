//! Marks the members that are not interchangeable with their siblings: witnesses, and fixed primaries.

use super::shards::{MemberKind, Membership, Shard, ShardStage, Slot};
use crate::model::{Labels, Role};
use crate::placement::Quorum;
use crate::workload::identity::Identity;

/// The shard label of a witness that no majority needs.
const WITNESS_SHARD: &str = "witness";

/// The labels of the slot's pod or, while it has none, those that its set would give one.
fn labels_of(slot: &Slot) -> Option<&Labels> {
    let of_set = slot.set.as_ref().and_then(|owner| owner.set.as_ref()).map(|set| &set.template);
    slot.pod.as_ref().map(|pod| &pod.template).or(of_set).map(|template| &template.labels)
}

impl Membership {
    /// A member that holds no data stays in its shard where the database needs its vote, as MongoDB does an
    /// arbiter's, and comes after the copies. Otherwise it is set apart, so that it takes no copy's place.
    pub(super) fn mark_witnesses(&mut self, identity: &Identity) {
        let Some(preset) = identity.preset() else { return };
        if preset.no_data.is_empty() {
            return;
        }
        let needs_votes = identity.quorum() == Quorum::Members;
        let mut set_apart = Vec::new();
        for shard in self.shards.iter_mut().filter(|shard| shard.stage == ShardStage::Formed) {
            for slot in &mut shard.members {
                if labels_of(slot).is_some_and(|labels| !preset.holds_data(labels)) {
                    slot.kind = MemberKind::Witness;
                }
            }
            shard.members.sort_by_key(|slot| slot.kind);
            let copies = shard.members.partition_point(Slot::holds_data);
            if !needs_votes && copies > 0 {
                set_apart.extend(shard.members.split_off(copies));
            }
        }
        if !set_apart.is_empty() {
            self.shards.push(Shard {
                name: WITNESS_SHARD.into(),
                members: set_apart,
                stage: ShardStage::Witnesses,
                ..Shard::default()
            });
        }
    }

    /// For a database in which nothing promotes a replica. The primary is the member that is labelled as one. Where no
    /// label says so, the primary is the first ordinal, as in Valkey's and CloudPirates' charts.
    pub(super) fn mark_fixed_primaries(&mut self, identity: &Identity) {
        let Some(preset) = identity.preset() else { return };
        for shard in self.shards.iter_mut().filter(|shard| shard.stage == ShardStage::Formed && shard.members.len() > 1)
        {
            let role_of = |slot: &Slot| labels_of(slot).map_or(Role::Unknown, |labels| preset.role(labels));
            let roles: Vec<_> = shard.members.iter().map(role_of).collect();
            let first_with = |wanted: Role| roles.iter().position(|role| *role == wanted);
            // Where every member is labelled as a replica, the primary is outside this workload.
            let Some(primary) = first_with(Role::Primary).or(first_with(Role::Unknown)) else { continue };
            for (position, (slot, labelled_role)) in shard.members.iter_mut().zip(roles).enumerate() {
                slot.reported_role = if position == primary {
                    Role::Primary
                } else if labelled_role == Role::Unknown {
                    Role::Replica
                } else {
                    labelled_role
                };
            }
            shard.fixed_primary = Some(primary);
        }
    }
}
