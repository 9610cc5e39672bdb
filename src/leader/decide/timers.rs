//! What the leader remembers of one namespace between two decisions.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::action::{Write, WriteKind};
use super::backoff::Backoffs;
use super::repair::RepairMemory;
use crate::model::{Budget, EndedWait, OwnerRef, Selector, Text, Uid};
use crate::telemetry::EventReason;

/// Every namespace is decided at least this often. Volumes and other namespaces' pods bear on a decision too, and a
/// change to them does not mark the namespace as changed.
const RESYNC_INTERVAL: Duration = Duration::from_secs(30);
/// The pause after a decision that could look at only a part of the Pending pods.
const PAUSE_BETWEEN_PARTS: Duration = Duration::from_secs(1);

/// Everything that the leader acts on only once it has lasted. Each distinct value has its own timer, so a change in
/// any field starts the time again.
#[derive(Hash)]
pub(super) enum TimedCondition<'a> {
    /// There is cause to publish this Event.
    EventApplies { subject: &'a OwnerRef, reason: EventReason, text: &'a str },
    /// The pod has our labels, and is no member.
    NotAMember { pod: Uid },
    /// The shard has more members in some zone or on some node than it should.
    ShardCrowded { workload: &'a Text, shard: &'a Text },
    /// A shard could spare a member, and consists of these pods in these roles.
    ShardStable { pods: Vec<Uid>, roles: Vec<Option<&'static str>> },
    /// A workload has something to repair, is whole and confirmed in sync, and consists of these pods in these roles.
    WorkloadStable { pods: Vec<(Uid, Option<&'static str>)> },
    /// The Pending pod would be better off with today's rules, which have these topology keys and `maxSkew`s.
    RulesOutdated { pod: Uid, max_skews: Vec<(&'a Text, usize)> },
    /// The Pending pod waits for a zone or a node.
    MemberWaiting { pod: Uid, is_unexplained: bool },
    /// The cache shows this ended wait.
    WaitEnded(&'a EndedWait),
    /// This shardspread pod is ready and the namespace has opted in, so each new member should reach our webhook.
    ReviewsExpected,
    /// A budget whose shard can no longer be told allows no eviction.
    OrphanedBudgetBlocks { uid: &'a Text },
    /// The budget should have this `minAvailable`, which is lower than its present one.
    BudgetShouldShrink { name: &'a Text, min_available: usize },
}

/// The newest pods that a decision saw. A creation time counts whole seconds, so several pods may share the newest.
pub(super) struct NewestPods {
    /// By the API server's clock.
    pub created_at: u32,
    pub uids: HashSet<Uid>,
}

/// A PodDisruptionBudget that was written, and that the cache does not show yet.
struct UncachedBudget {
    selector: Selector,
    written_at: Instant,
}

/// What the last decision that looked at a Pending pod found.
struct PendingPodMemory {
    /// The keys of its timers in `held_since`.
    timer_keys: Vec<u64>,
    is_waiting: bool,
}

#[derive(Default)]
pub struct Timers {
    /// None before the first decision.
    next_decision_at: Option<Instant>,
    /// Since when each condition that this decision has observed has held. The key is the hash of a
    /// [`TimedCondition`], so that a timer takes 24 bytes however much text or how many pods its condition names.
    held_since: HashMap<u64, Instant>,
    /// The same for the decision before this one.
    previously_held_since: HashMap<u64, Instant>,
    /// A decision may pass over some Pending pods, and their timers must run on.
    pending_pods: HashMap<Uid, PendingPodMemory>,
    previous_pending_pods: HashMap<Uid, PendingPodMemory>,
    /// The keys that have been observed since `begin_pod`. None outside such a stretch.
    keys_of_current_pod: Option<Vec<u64>>,
    pod_to_resume_at: Option<Text>,
    /// By name.
    uncached_budgets: HashMap<Text, UncachedBudget>,
    pub(super) backoffs: Backoffs,
    /// By workload.
    pub(super) repairs: HashMap<Text, RepairMemory>,
    pub(super) decision_count: usize,
    /// None unless the last decision expected every new member to reach our webhook.
    pub(super) newest_pods: Option<NewestPods>,
}

impl Timers {
    /// Whether a timer has run out, so that the same view could give other actions.
    pub fn is_due(&self, now: Instant) -> bool {
        self.next_decision_at.is_none_or(|time| now >= time)
    }

    /// The kind of write that must not be sent now, because the last one got no answer.
    pub fn paused_write_kind(&self, now: Instant) -> Option<WriteKind> {
        self.backoffs.paused_kind(now)
    }

    pub(super) fn begin_decision(&mut self, now: Instant) {
        self.next_decision_at = Some(now + RESYNC_INTERVAL);
        // The map is drained and not replaced, since its hasher makes the keys and a new map has a new seed.
        self.previously_held_since = self.held_since.drain().collect();
        self.previous_pending_pods = std::mem::take(&mut self.pending_pods);
        self.backoffs.forget_old(now);
        self.decision_count += 1;
    }

    pub(super) fn retain_workloads(&mut self, exists: impl Fn(&Text) -> bool) {
        self.repairs.retain(|workload, _| exists(workload));
    }

    pub(super) fn decide_again_by(&mut self, time: Instant) {
        self.next_decision_at = self.next_decision_at.map(|planned| planned.min(time));
    }

    /// Notes that the condition holds, and returns since when every decision has observed it.
    ///
    /// If decisions at 0 s and 10 s observe it, the second gets 0 s. If one at 20 s does not, one at 30 s gets 30 s.
    pub(super) fn observe(&mut self, condition: &TimedCondition<'_>, now: Instant) -> Instant {
        let key = self.held_since.hasher().hash_one(condition);
        if let Some(keys) = &mut self.keys_of_current_pod {
            keys.push(key);
        }
        *self.held_since.entry(key).or_insert_with(|| self.previously_held_since.get(&key).copied().unwrap_or(now))
    }

    /// The conditions that are observed from now until `end_pod` are those of one Pending pod.
    pub(super) fn begin_pod(&mut self) {
        self.keys_of_current_pod = Some(Vec::new());
    }

    pub(super) fn end_pod(&mut self, pod: Uid, is_waiting: bool) {
        let timer_keys = self.keys_of_current_pod.take().unwrap_or_default();
        self.pending_pods.insert(pod, PendingPodMemory { timer_keys, is_waiting });
    }

    /// For a Pending pod that this decision passes over. Returns whether it was waiting when it was last looked at.
    pub(super) fn keep_timers_of(&mut self, pod: Uid) -> bool {
        let Some(memory) = self.previous_pending_pods.remove(&pod) else { return false };
        for key in &memory.timer_keys {
            if let Some(since) = self.previously_held_since.get(key) {
                self.held_since.entry(*key).or_insert(*since);
            }
        }
        let is_waiting = memory.is_waiting;
        self.pending_pods.insert(pod, memory);
        is_waiting
    }

    /// The Pending pod with which the next decision should begin. None if the last one looked at them all.
    pub fn pod_to_resume_at(&self) -> Option<&Text> {
        self.pod_to_resume_at.as_ref()
    }

    pub(super) fn resume_at_pod(&mut self, pod: Option<Text>, now: Instant) {
        if pod.is_some() {
            self.decide_again_by(now + PAUSE_BETWEEN_PARTS);
        }
        self.pod_to_resume_at = pod;
    }

    /// Whether `time` has come. If it has not, the namespace is decided again then.
    pub(super) fn has_reached(&mut self, time: Instant, now: Instant) -> bool {
        if now < time {
            self.decide_again_by(time);
            return false;
        }
        true
    }

    pub(super) fn may_write(&mut self, write: &Write, now: Instant) -> bool {
        self.backoffs.not_before(write).is_none_or(|time| self.has_reached(time, now))
    }

    pub(super) fn remember_written_budget(&mut self, name: Text, selector: Selector, now: Instant) {
        self.uncached_budgets.insert(name, UncachedBudget { selector, written_at: now });
    }

    /// The name and selector of each budget that was written, and that the cache does not show yet.
    pub(super) fn uncached_budgets(&self) -> impl Iterator<Item = (&Text, &Selector)> {
        self.uncached_budgets.iter().map(|(name, budget)| (name, &budget.selector))
    }

    /// A budget that someone else changed at once never shows in the cache as we wrote it, so age ends the memory too.
    pub(super) fn forget_cached_budgets(&mut self, cached: &BTreeMap<Text, Budget>, now: Instant) {
        self.uncached_budgets.retain(|name, written| {
            let is_cached = cached.get(name).is_some_and(|budget| budget.selector.as_ref() == Some(&written.selector));
            !is_cached && now < written.written_at + RESYNC_INTERVAL
        });
    }
}
