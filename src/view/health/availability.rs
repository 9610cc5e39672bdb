//! Which members serve on which nodes, and what is lost when some of those nodes fail.
//!
//! A ZooKeeper ensemble has members on a1, a2 and b1. If a1 and a2 fail, one voter of three is left, so the shard
//! loses its majority. A Postgres cluster on the same nodes needs no majority, and loses nothing.

use crate::model::Node;
use crate::placement::{Loss, MemberAfterFailure, Quorum, is_majority};
use crate::view::{Member, WorkloadView};
use crate::workload::ShardStage;

#[derive(Clone, Copy)]
pub(super) struct MemberAvailability<'a> {
    /// None if the member's pod is not bound, or its node is not known.
    pub node: Option<&'a Node>,
    /// False for a member that is Ready and behind.
    pub is_serving: bool,
    pub has_vote: bool,
    pub holds_data: bool,
}

pub(super) struct ShardAvailability<'a> {
    /// The shard's index in the membership.
    pub index: usize,
    pub members: Vec<MemberAvailability<'a>>,
    /// The position of the primary. Where no role can be read, the first member that serves is taken for the primary.
    primary: Option<usize>,
    /// The position of the primary, if nothing would replace that member.
    fixed_primary: Option<usize>,
}

/// The formed shards of a workload.
pub(super) struct WorkloadAvailability<'a> {
    quorum: Quorum,
    pub shards: Vec<ShardAvailability<'a>>,
    serving_primaries: usize,
}

/// What a workload has lost, or would lose.
#[derive(Clone, Default)]
pub struct Losses {
    /// In the order of the shards.
    pub shards: Vec<ShardLoss>,
    /// Set if the database needs a majority of its primaries, and too few are left.
    pub primaries: Option<PrimariesLeft>,
}

#[derive(Clone, Copy)]
pub struct ShardLoss {
    /// The shard's index in the membership.
    pub shard: usize,
    pub loss: Loss,
}

#[derive(Clone, Copy)]
pub struct PrimariesLeft {
    pub left: usize,
    pub of: usize,
}

impl Losses {
    pub fn is_empty(&self) -> bool {
        self.shards.is_empty() && self.primaries.is_none()
    }

    pub(super) fn includes_shard(&self, shard: usize) -> bool {
        self.shards.binary_search_by_key(&shard, |lost| lost.shard).is_ok()
    }

    /// Leaves out the shards, and the majority of primaries, that are lost already.
    pub(super) fn beyond(mut self, already_lost: &Self) -> Self {
        self.shards.retain(|lost| !already_lost.includes_shard(lost.shard));
        if already_lost.primaries.is_some() {
            self.primaries = None;
        }
        self
    }
}

impl MemberAvailability<'_> {
    pub fn is_on_failed_node(&self, has_failed: impl Fn(&Node) -> bool) -> bool {
        self.node.is_some_and(has_failed)
    }

    pub fn still_serves(&self, has_failed: impl Fn(&Node) -> bool) -> bool {
        self.is_serving && !self.is_on_failed_node(has_failed)
    }
}

impl ShardAvailability<'_> {
    fn serving_primary(&self) -> Option<&MemberAvailability<'_>> {
        self.members.get(self.primary?).filter(|member| member.is_serving)
    }

    /// What the shard loses if only the members that pass `is_left` remain.
    pub fn loss(&self, quorum: Quorum, is_left: impl Fn(&MemberAvailability<'_>) -> bool + Copy) -> Option<Loss> {
        let survivors = self.members.iter().map(move |member| MemberAfterFailure {
            has_survived: is_left(member),
            has_vote: member.has_vote,
            holds_data: member.holds_data,
        });
        if let Some(loss) = quorum.loss(survivors) {
            return Some(loss);
        }
        let fixed_primary = self.members.get(self.fixed_primary?)?;
        if is_left(fixed_primary) { None } else { Some(Loss::FixedPrimary) }
    }
}

impl<'a> WorkloadAvailability<'a> {
    pub fn new(view: &'a WorkloadView) -> Self {
        let mut shards = Vec::new();
        for (index, shard) in view.membership.shards.iter().enumerate() {
            if shard.stage != ShardStage::Formed {
                continue;
            }
            // Replicas that each lack some of the other's data are up, but together they are only one copy.
            let has_current_copy = shard.members.iter().any(Member::has_current_copy);
            let only_copy = shard.members.iter().position(|member| !has_current_copy && member.serves_while_behind());
            let members = shard.members.iter().enumerate().map(|(position, member)| MemberAvailability {
                node: member.node.and_then(|node| view.node(node)),
                is_serving: member.has_current_copy() || only_copy == Some(position),
                has_vote: member.has_vote(),
                holds_data: member.slot.holds_data(),
            });
            shards.push(ShardAvailability {
                index,
                members: members.collect(),
                primary: shard.likely_primary(),
                fixed_primary: shard.fixed_primary,
            });
        }
        let serving_primaries = shards.iter().filter(|shard| shard.primary.is_some()).count();
        Self { quorum: view.quorum(), shards, serving_primaries }
    }

    /// All that is lost once these nodes have failed, whether or not it was lost before.
    pub fn losses(&self, has_failed: impl Fn(&Node) -> bool) -> Losses {
        self.losses_among(self.shards.iter(), has_failed)
    }

    /// Like `losses`, but looks only at `shards`, which must include every shard that has a member on a failed node.
    pub fn losses_among<'s>(
        &self,
        shards: impl Iterator<Item = &'s ShardAvailability<'s>>,
        has_failed: impl Fn(&Node) -> bool,
    ) -> Losses {
        let is_left = |member: &MemberAvailability<'_>| member.still_serves(&has_failed);
        let mut losses = Losses::default();
        let mut primaries = PrimariesLeft { left: self.serving_primaries, of: self.shards.len() };
        for shard in shards {
            if let Some(loss) = shard.loss(self.quorum, is_left) {
                losses.shards.push(ShardLoss { shard: shard.index, loss });
            }
            if shard.serving_primary().is_some_and(|primary| !is_left(primary)) {
                primaries.left -= 1;
            }
        }
        if self.quorum == Quorum::Primaries && primaries.of > 0 && !is_majority(primaries.left, primaries.of) {
            losses.primaries = Some(primaries);
        }
        losses
    }

    pub fn has_every_primary(&self) -> bool {
        self.serving_primaries == self.shards.len()
    }
}
