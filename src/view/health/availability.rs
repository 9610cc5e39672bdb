//! Which members serve on which nodes, and what is lost when some of those fail.

use crate::model::Node;
use crate::placement::{Loss, Quorum, Survivor, is_majority};
use crate::view::WorkloadView;
use crate::workload::Stage;

#[derive(Clone, Copy)]
pub(in crate::view) struct MemberAvailability<'a> {
    /// None if it is not bound, or its node is not known.
    pub node: Option<&'a Node>,
    pub serves: bool,
    pub has_vote: bool,
    pub holds_data: bool,
}

pub(in crate::view) struct ShardAvailability<'a> {
    /// Its place in the membership.
    pub index: usize,
    pub members: Vec<MemberAvailability<'a>>,
    /// With no role to read, the first member that serves is taken to be it.
    primary: Option<usize>,
    /// The position of its primary, if nothing would replace that member.
    fixed_primary: Option<usize>,
}

/// The formed shards of a workload.
pub(in crate::view) struct WorkloadAvailability<'a> {
    quorum: Quorum,
    pub shards: Vec<ShardAvailability<'a>>,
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

impl ShardAvailability<'_> {
    fn primary(&self) -> Option<&MemberAvailability<'_>> {
        self.members.get(self.primary?).filter(|member| member.serves)
    }

    pub fn loss(&self, quorum: Quorum, is_left: impl Fn(&MemberAvailability<'_>) -> bool + Copy) -> Option<Loss> {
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

impl<'a> WorkloadAvailability<'a> {
    pub fn new(view: &'a WorkloadView) -> Self {
        let formed = view.membership.shards.iter().enumerate().filter(|(_, shard)| shard.stage == Stage::Formed);
        let shards = formed.map(|(index, shard)| {
            let members = shard.members.iter().map(|member| MemberAvailability {
                node: member.node.and_then(|node| view.node(node)),
                serves: member.is_serving(),
                has_vote: member.has_vote,
                holds_data: member.slot.holds_data(),
            });
            let (members, primary) = (members.collect(), shard.likely_primary());
            ShardAvailability { index, members, primary, fixed_primary: shard.fixed_primary }
        });
        let shards: Vec<_> = shards.collect();
        Self { quorum: view.quorum(), primaries: shards.iter().filter(|shard| shard.primary.is_some()).count(), shards }
    }

    /// What these shards have lost once the nodes have failed. They must include every shard that has a member there.
    pub fn losses<'s>(
        &self,
        shards: impl Iterator<Item = &'s ShardAvailability<'s>>,
        fails: impl Fn(&Node) -> bool,
    ) -> Losses {
        let is_left = |member: &MemberAvailability<'_>| member.serves && !member.node.is_some_and(&fails);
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
