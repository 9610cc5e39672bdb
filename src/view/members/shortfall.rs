//! What each shard is short of. `drain-plan` asks once for each member, so each answer is worked out only once.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::{Member, WhyDown};
use crate::model::{Pod, Text};
use crate::view::WorkloadView;
use crate::workload::{Shard, ShardStage};

/// A member that its siblings cannot count on.
#[derive(Clone, Debug, PartialEq)]
pub struct DownMember {
    /// None if its pod has no name yet.
    pub name: Option<Text>,
    pub why: WhyDown,
    /// Its place in its shard. None for a member that the shard will get, and that has no slot yet.
    pub(in crate::view) position: Option<usize>,
}

impl DownMember {
    pub(in crate::view) const UNNAMED: Self = Self { name: None, why: WhyDown::Absent, position: None };
}

impl fmt::Display for DownMember {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", self.name.as_deref().unwrap_or("a member"), self.why)
    }
}

/// How far a shard is from whole.
#[derive(Default)]
pub(in crate::view) struct Shortfall {
    /// How many of its pods can be counted on.
    pub serving: usize,
    /// How many more a whole shard has. This can be less than `down` lists: in a rollout, old pods make up for new ones.
    pub missing: usize,
    /// Those that have a name come first, since they are more use in a message. Empty if the shard is whole.
    pub down: Vec<DownMember>,
}

static NO_SHORTFALL: Shortfall = Shortfall { serving: 0, missing: 0, down: Vec::new() };

#[derive(Default)]
pub(in crate::view) struct Outages {
    /// By shard.
    shortfalls: OnceLock<Box<[Shortfall]>>,
    shards_without_primary: OnceLock<Box<[Text]>>,
}

impl WorkloadView {
    pub(in crate::view) fn shortfall(&self, shard: usize) -> &Shortfall {
        let by_shard = self.outages.shortfalls.get_or_init(|| {
            let shards = self.membership.shards.iter().enumerate();
            shards.map(|(index, shard)| self.find_shortfall(shard, self.outsiders(index))).collect()
        });
        by_shard.get(shard).unwrap_or(&NO_SHORTFALL)
    }

    /// One member that the shard is short of. None if the shard is whole.
    pub(in crate::view) fn down_member(&self, shard: usize) -> Option<&DownMember> {
        self.shortfall(shard).down.first()
    }

    /// One member that the workload is short of. None if every member is Ready, and none is behind.
    pub fn first_down_member(&self) -> Option<&DownMember> {
        (0..self.membership.shards.len()).find_map(|shard| self.down_member(shard))
    }

    /// A shard is whole if as many of its pods can be counted on as it has members.
    fn find_shortfall(&self, shard: &Shard<Member>, outsiders: &[Arc<Pod>]) -> Shortfall {
        let in_slots = shard.members.iter().filter(|member| self.check_member_counts(member).is_ok()).count();
        let others = shard
            .outgoing
            .iter()
            .chain(outsiders)
            .filter(|pod| self.check_pod_without_slot_counts(pod).is_ok())
            .count();
        let serving = in_slots + others;
        // While the database cannot be asked it can confirm no new member, so we do not wait for one.
        let lacking = if self.is_membership_current() { shard.lacking } else { 0 };
        let missing = (self.expected_members(shard).count() + lacking).saturating_sub(serving);
        if missing == 0 {
            return Shortfall { serving, ..Shortfall::default() };
        }

        let mut down = Vec::new();
        for member in self.expected_members(shard) {
            let outsider = outsiders.iter().find(|pod| Some(&pod.name) == member.slot.name.as_ref());
            let checked = match outsider {
                Some(pod) if member.slot.pod.is_none() => self.check_pod_without_slot_counts(pod),
                _ => self.check_member_counts(member),
            };
            if let Err(why) = checked {
                let position = shard.members.element_offset(member);
                down.push(DownMember { name: member.slot.name.clone(), why, position });
            }
        }
        down.sort_by_key(|member| member.name.is_none());
        down.resize(down.len().max(missing), DownMember::UNNAMED);
        Shortfall { serving, missing, down }
    }

    /// The names of the shards whose primary is down. Where no role can be relied on, those with no pod that serves.
    pub(in crate::view) fn shards_without_primary(&self) -> &[Text] {
        self.outages.shards_without_primary.get_or_init(|| {
            let lacks_primary = |shard: &Shard<Member>| {
                if shard.has_known_primary() && self.is_membership_current() {
                    shard.serving_primary().is_none()
                } else {
                    !shard.pods().any(|pod| self.is_pod_serving(pod))
                }
            };
            let formed = self.membership.shards.iter().filter(|shard| shard.stage == ShardStage::Formed);
            formed.filter(|shard| lacks_primary(shard)).map(|shard| shard.name.clone()).collect()
        })
    }
}
