//! Which members serve on which nodes, and what is lost when some of those fail.

use super::WorkloadView;
use crate::placement::{Loss, Node, Quorum, SlotId, Survivor, is_majority};
use crate::workload::{Role, Slot, Stage};

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    /// None if it is not bound, or its node is not known.
    pub node: Option<&'a Node>,
    pub serves: bool,
    pub has_vote: bool,
    pub holds_data: bool,
}

pub(super) struct ShardStanding<'a> {
    /// Its place in the membership.
    pub index: usize,
    pub members: Vec<Member<'a>>,
    /// With no role to read, the first member that serves is taken to be it.
    primary: Option<usize>,
    /// The position of its primary, if nothing would replace that member.
    fixed_primary: Option<usize>,
}

/// The formed shards of a workload.
pub(super) struct Standing<'a> {
    quorum: Quorum,
    pub shards: Vec<ShardStanding<'a>>,
    primaries: usize,
}

/// Shards are given by their place in the membership.
#[derive(Clone, Default)]
pub struct Losses {
    pub shards: Vec<(usize, Loss)>,
    /// How many primaries are left of how many, if that is no majority.
    pub primaries: Option<(usize, usize)>,
}

impl Losses {
    pub fn is_empty(&self) -> bool {
        self.shards.is_empty() && self.primaries.is_none()
    }
}

impl ShardStanding<'_> {
    fn primary(&self) -> Option<&Member<'_>> {
        self.members.get(self.primary?).filter(|member| member.serves)
    }

    pub fn loss(&self, quorum: Quorum, is_left: impl Fn(&Member<'_>) -> bool + Copy) -> Option<Loss> {
        let survivors = self.members.iter().map(move |member| Survivor {
            is_left: is_left(member),
            has_vote: member.has_vote,
            holds_data: member.holds_data,
        });
        let fixed_primary = self.fixed_primary.and_then(|position| self.members.get(position));
        match quorum.loss(survivors) {
            None if fixed_primary.is_some_and(|primary| !is_left(primary)) => Some(Loss::FixedPrimary),
            loss => loss,
        }
    }
}

impl<'a> Standing<'a> {
    pub fn new(view: &'a WorkloadView) -> Self {
        let formed = view.membership.shards.iter().enumerate().filter(|(_, shard)| shard.stage == Stage::Formed);
        let shards = formed.map(|(index, shard)| {
            let member = |(id, slot): (SlotId, &Slot)| Member {
                node: view.node_of(id),
                serves: view.is_slot_serving(id),
                has_vote: view.has_vote(id),
                holds_data: slot.holds_data(),
            };
            let members: Vec<_> = view.membership.slots_of(index).map(member).collect();
            let has_roles = shard.slots.iter().any(|slot| slot.role == Role::Primary);
            let mut slots = shard.slots.iter().zip(&members);
            let primary = slots.position(|(slot, member)| member.serves && (!has_roles || slot.role == Role::Primary));
            ShardStanding { index, members, primary, fixed_primary: shard.fixed_primary }
        });
        let shards: Vec<_> = shards.collect();
        Self { quorum: view.quorum(), primaries: shards.iter().filter(|shard| shard.primary.is_some()).count(), shards }
    }

    /// What these shards have lost once the nodes have failed. They must include every shard that has a member there.
    pub fn losses<'s>(
        &self,
        shards: impl Iterator<Item = &'s ShardStanding<'s>>,
        fails: impl Fn(&Node) -> bool,
    ) -> Losses {
        let is_left = |member: &Member<'_>| member.serves && !member.node.is_some_and(&fails);
        let (mut losses, mut left, of) = (Losses::default(), self.primaries, self.shards.len());
        for shard in shards {
            losses.shards.extend(shard.loss(self.quorum, is_left).map(|loss| (shard.index, loss)));
            left -= usize::from(shard.primary().is_some_and(|primary| !is_left(primary)));
        }
        losses.primaries = (self.quorum == Quorum::Primaries && of > 0 && !is_majority(left, of)).then_some((left, of));
        losses
    }

    pub fn has_every_primary(&self) -> bool {
        self.primaries == self.shards.len()
    }
}
