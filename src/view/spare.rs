//! Whether a shard can spare a member.

use std::fmt;
use std::sync::Arc;

use super::WorkloadView;
use crate::placement::{Quorum, Text};
use crate::workload::{Pod, PodState, Shard, Slot, Stage};

/// A member that is not serving.
#[derive(Clone, Debug, PartialEq)]
pub struct Down {
    /// None if its pod has no name yet.
    pub member: Option<Text>,
    pub state: &'static str,
}

impl fmt::Display for Down {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}", self.member.as_deref().unwrap_or("a member"), self.state)
    }
}

/// A rollout deletes pods without asking any budget, and a shard looks whole between two of its steps.
fn is_rolling(shard: &Shard) -> bool {
    let mut sets = shard.slots.iter().filter_map(|slot| slot.set.as_ref()?.set.as_ref());
    !shard.outgoing.is_empty() || sets.any(|set| set.is_rolling)
}

impl WorkloadView {
    /// A pod stays Ready for a while after its node has stopped answering.
    pub fn is_serving(&self, pod: &Pod) -> bool {
        let node = pod.node.as_ref().and_then(|name| self.node(self.problem.topology.nodes.find(name)?));
        pod.is_ready() && node.is_none_or(|node| node.ready) && !self.identity.is_stand_in(&pod.template)
    }

    /// The slots that have a pod, or will get one. Where one set makes all of a shard's pods, its size is the
    /// last word: an operator may have made it smaller than its resource says.
    pub fn expected_slots<'a>(&self, shard: &'a Shard) -> impl Iterator<Item = &'a Slot> + Clone + use<'a> {
        let resource = self.identity.origin.resource_key.as_ref().map(|(_, name)| name);
        let has_whole_set = shard.slots.iter().filter_map(|slot| slot.set.as_ref()).any(|owner| {
            Some(&owner.reference.name) == resource || owner.set.as_ref().is_some_and(|set| set.replicas.count() > 1)
        });
        shard.slots.iter().filter(move |slot| !has_whole_set || slot.set.is_some() || slot.pod.is_some())
    }

    /// How many members a shard has when it is whole.
    pub fn full_size(&self, shard: &Shard) -> usize {
        self.expected_slots(shard).count() + shard.lacking
    }

    /// Pods of a shard's sets that are not in this workload, as when a canary is the first to carry our annotation.
    pub fn outsiders(&self, shard: usize) -> &[Arc<Pod>] {
        self.outsiders.get(&shard).map_or(&[], Vec::as_slice)
    }

    /// None if as many of its pods serve as it has members. In a rollout, old pods make up for new ones.
    pub fn member_down(&self, index: usize) -> Option<Down> {
        let (shard, outsiders) = (self.membership.shards.get(index)?, self.outsiders(index));
        // While the database cannot be heard, it can confirm no member.
        let is_heard = self.membership.is_current();
        let is_up =
            |slot: &&Slot| !(slot.is_presumed && is_heard) && slot.pod.as_ref().is_some_and(|pod| self.is_serving(pod));
        let others = shard.outgoing.iter().chain(outsiders).filter(|pod| self.is_serving(pod));
        let lacking = if is_heard { shard.lacking } else { 0 };
        if shard.slots.iter().filter(is_up).count() + others.count() >= self.expected_slots(shard).count() + lacking {
            return None;
        }
        let state = |pod: &Pod| match pod.is_ready() {
            _ if self.identity.is_stand_in(&pod.template) => "still being set up",
            true if self.is_serving(pod) => "not yet part of the database",
            true => "on a node that is not ready",
            false => pod.state_name(),
        };
        let down = self.expected_slots(shard).filter(|slot| !is_up(slot)).filter_map(|slot| {
            match slot.pod.as_ref().or_else(|| outsiders.iter().find(|pod| Some(&pod.name) == slot.name.as_ref())) {
                Some(pod) if slot.pod.is_none() && self.is_serving(pod) => None,
                pod => Some(Down { member: slot.name.clone(), state: pod.map_or("absent", |pod| state(pod)) }),
            }
        });
        Some(down.min_by_key(|down| down.member.is_none()).unwrap_or(Down { member: None, state: "absent" }))
    }

    /// For repair, which is in no hurry: every slot has its member, none is being replaced, and no pod of
    /// the workload is leaving.
    pub fn can_spare_member(&self, shard: usize) -> bool {
        let is_settled = |(index, shard): (usize, &Shard)| {
            shard.stage == Stage::Formed
                && shard.slots.iter().all(|slot| slot.pod.is_some())
                && self.member_down(index).is_none()
                && !is_rolling(shard)
        };
        let is_member = |(_, shard): &(usize, &Shard)| !self.membership.is_live || shard.stage == Stage::Formed;
        let mut shards = self.membership.shards.iter().enumerate().filter(is_member);
        // Redis Cluster promotes a replica only while most primaries are up.
        let is_whole = if self.quorum() == Quorum::Primaries {
            shards.all(is_settled)
        } else {
            shards.nth(shard).is_some_and(is_settled)
        };
        is_whole && self.membership.without_slot.iter().all(|pod| pod.state != PodState::Terminating)
    }
}
