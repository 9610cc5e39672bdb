//! The fewest restarts that bring a shard back under its caps.

mod claims;
mod remedy;

use std::cmp::Reverse;

pub use self::remedy::{NewPairs, Remedy};
use super::WorkloadView;
use super::{Cause, Member};
use crate::model::Role;
use crate::placement::{NodeId, Problem, Shortage, SlotId};

/// Members tried for one move. Each costs a plan.
const CANDIDATES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Move {
    pub slot: SlotId,
    pub from: NodeId,
    pub to: NodeId,
    /// Its volume would bring it back, so the move is for a person to make.
    pub needs_new_volume: bool,
}

/// How readily a member is restarted, most readily first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RestartPriority {
    Replica,
    Unknown,
    Primary,
    Fixed,
}

/// The shell command that restarts a running member. It evicts, since deleting a pod skips both the
/// PodDisruptionBudgets and the eviction webhook, and kubectl has no command of its own for one pod's eviction.
pub fn eviction_command(namespace: &str, pod: &str) -> String {
    let eviction = format!(r#"{{"apiVersion":"policy/v1","kind":"Eviction","metadata":{{"name":"{pod}"}}}}"#);
    format!("echo '{eviction}' | kubectl create --raw /api/v1/namespaces/{namespace}/pods/{pod}/eviction -f -")
}

impl WorkloadView {
    /// For a person who weighs moves, only the role matters.
    fn role_mobility(&self, id: SlotId) -> RestartPriority {
        match self.member(id).map(Member::last_known_role) {
            // A restart stops all writes. If the primary comes back empty, its replicas copy that.
            _ if self.is_fixed_primary(id) => RestartPriority::Fixed,
            Some(Role::Replica) => RestartPriority::Replica,
            Some(Role::Unknown) => RestartPriority::Unknown,
            Some(Role::Primary) => RestartPriority::Primary,
            None => RestartPriority::Fixed,
        }
    }

    /// For repair. A member stays if it is a live primary, if nothing would recreate it, if a move would
    /// lose its data, or if we cannot tell that its next pod would start.
    pub fn mobility(&self, id: SlotId) -> RestartPriority {
        let Some(pod) = self.pod(id) else { return RestartPriority::Fixed };
        let is_recreated = pod.template.owner.is_some() && !pod.template.is_owned_by("Job");
        let constraints = &pod.template.constraints;
        let are_volumes_known = self.volumes(id).is_none_or(|found| !found.is_partial && !found.has_host_path);
        // A set whose template has changed would make another pod than the one that we have judged.
        let is_current = std::sync::Arc::ptr_eq(self.template(id), &pod.template);
        if is_recreated
            && self.live_role(id) != Some(Role::Primary)
            && is_current
            && are_volumes_known
            && !constraints.has_host_path
            && constraints.unmodelled.is_empty()
        {
            self.role_mobility(id)
        } else {
            RestartPriority::Fixed
        }
    }

    /// The restart that helps a shard most.
    pub fn next_move(&self, shard: usize, mobility: &impl Fn(SlotId) -> RestartPriority) -> Option<Move> {
        self.next_move_in(&self.problem, shard, mobility)
    }

    /// Moves that mend every shard that can be mended, in order, and at most `limit` of them.
    /// Also returns the layout that they leave.
    pub(in crate::view) fn moves(&self, limit: usize) -> (Vec<Move>, Problem) {
        let spares_primaries = self.has_known_primaries();
        // Restarting a primary only makes another member the primary, wherever that one is.
        let mobility = |id| {
            if spares_primaries && self.role_mobility(id) == RestartPriority::Primary {
                RestartPriority::Fixed
            } else {
                self.role_mobility(id)
            }
        };
        let mut after = self.problem.clone();
        let mut moves = Vec::<Move>::new();
        for shard in 0..after.shards.len() {
            while moves.len() < limit
                && let Some(mut next) = self.next_move_in(&after, shard, &mobility)
            {
                after.rebind(next.slot, Some(next.to));
                if let Some(slot) = after.slot_mut(next.slot).filter(|_| next.needs_new_volume) {
                    slot.volume = None;
                }
                // Moving within its volume's zone first and out of it later is one move, not two.
                if let Some(earlier) = moves.iter().position(|earlier| earlier.slot == next.slot) {
                    let earlier = moves.remove(earlier);
                    next.from = earlier.from;
                    next.needs_new_volume |= earlier.needs_new_volume;
                }
                moves.push(next);
            }
        }
        (moves, after)
    }

    /// Where a member that is down could start with a new volume, if its own keeps it from starting.
    pub fn move_off_volume(&self, id: SlotId) -> Option<NodeId> {
        let slot = self.problem.slot(id).filter(|slot| slot.node.is_none())?;
        // A volume whose node is gone confines nothing in the plan, and still holds its pod.
        (slot.volume.is_none() || self.start_node(&self.plan(), id).is_none()).then_some(())?;
        let mut after = self.problem.clone();
        after.slot_mut(id)?.volume = None;
        let to = after.plan().node(id)?;
        (!self.blocking_claims(id, to).is_empty() && self.blocking_claims_are_unshared(id, to)).then_some(to)
    }

    /// Why a running member would stay Pending if it were recreated with our rules, if it would.
    pub fn would_not_return(&self, id: SlotId) -> Option<Shortage> {
        let after = self.without_pod(&self.problem, id);
        let injection = self.rules_in(&after, id, Some(&after.plan()))?.injection;
        let obstacles = self.obstacles(&after, id, &self.as_admitted(id, &injection)?, &injection.rules);
        (!obstacles.leave_a_node()).then(|| after.shortage(id))
    }

    fn next_move_in(
        &self,
        problem: &Problem,
        shard: usize,
        mobility: &impl Fn(SlotId) -> RestartPriority,
    ) -> Option<Move> {
        let violations = problem.violations(shard);
        let breaks = |node: NodeId| {
            let node = problem.node(node);
            violations.iter().filter(|found| node.and_then(|node| found.kind.of(node)) == Some(&found.domain)).count()
        };
        let mut candidates: Vec<_> = (problem.slots_of(shard))
            .filter_map(|(id, slot)| Some((id, slot.node?, slot.volume.is_some())))
            .filter(|(id, node, _)| breaks(*node) > 0 && mobility(*id) != RestartPriority::Fixed)
            .filter(|(id, ..)| self.may_take_down(*id, Cause::Move).is_allowed())
            .collect();
        candidates.sort_by_key(|(id, node, _)| (Reverse(breaks(*node)), mobility(*id), Reverse(id.position)));
        candidates.truncate(CANDIDATES);

        let excess = problem.excess(shard);
        let best = |needs_new_volume: bool| {
            let eligible = candidates.iter().filter(|(id, _, has_volume)| {
                !needs_new_volume || (*has_volume && self.may_take_down(*id, Cause::NewVolume).is_allowed())
            });
            let tried = eligible.filter_map(|&(slot, from, _)| {
                let mut after = self.without_pod(problem, slot);
                if needs_new_volume {
                    after.slot_mut(slot)?.volume = None;
                }
                let to = self.destination(&after, slot).filter(|to| self.blocking_claims_are_unshared(slot, *to))?;
                after.rebind(slot, Some(to));
                Some((after.excess(shard), Move { slot, from, to, needs_new_volume }))
            });
            tried.filter(|(left, _)| *left < excess).min_by_key(|(left, _)| *left).map(|(_, found)| found)
        };
        best(false).or_else(|| best(true))
    }

    /// The node that admission would plan for a slot's next pod, if that pod could run there.
    pub(in crate::view) fn destination(&self, after: &Problem, id: SlotId) -> Option<NodeId> {
        let plan = after.plan();
        let (planned, injection) = (plan.node(id)?, self.rules_in(after, id, Some(&plan))?.injection);
        let obstacles = self.obstacles(after, id, &self.as_admitted(id, &injection)?, &injection.rules);
        obstacles.open_nodes().find(|node| *node == planned)
    }
}
