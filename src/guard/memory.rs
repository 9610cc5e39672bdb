//! What the leader remembers of one namespace between inspections.

use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::write::{Eviction, Write};
use crate::placement::Text;
use crate::telemetry::Findings;
use crate::workload::Uid;

/// Volumes and other namespaces' pods matter too, and do not mark a namespace as changed.
const RESYNC: Duration = Duration::from_secs(30);
const EVICTION_BACKOFF: Duration = Duration::from_secs(2);

pub struct LastMove {
    pub at: Instant,
    pub evicted: Uid,
    pub shard: Text,
    pub excess: usize,
    /// Whether its shard has been whole again, and the move judged.
    pub is_over: bool,
}

#[derive(Default)]
pub struct Memory {
    changed_at: u64,
    due_at: Option<Instant>,
    /// When each condition was first seen: by this inspection, and by the one before.
    since: HashMap<u64, Instant>,
    since_before: HashMap<u64, Instant>,
    failed: HashMap<(u8, Text), Instant>,
    /// The most urgent last.
    pub writes: Vec<Write>,
    pub findings: Findings,
    /// By workload.
    pub last_moves: HashMap<Text, LastMove>,
    /// By workload and shard: the excess that a move failed to lower.
    pub futile: HashMap<(Text, Text), usize>,
    pub inspections: usize,
}

impl Memory {
    pub fn is_due(&self, changed_at: u64) -> bool {
        changed_at != self.changed_at || self.due_at.is_none_or(|at| Instant::now() >= at)
    }

    pub fn make_due(&mut self) {
        self.due_at = None;
    }

    pub fn wake_by(&mut self, at: Instant) {
        self.due_at = self.due_at.map(|due| due.min(at));
    }

    pub fn begin(&mut self, changed_at: u64) {
        let now = Instant::now();
        (self.changed_at, self.due_at) = (changed_at, Some(now + RESYNC));
        self.since_before = self.since.drain().collect();
        self.failed.retain(|_, until| *until > now);
        self.writes.clear();
        self.findings = Findings::default();
        self.inspections += 1;
    }

    /// Whether every inspection for this long has asked about the same condition.
    pub fn has_stood(&mut self, condition: impl Hash, long: Duration) -> bool {
        let key = self.since.hasher().hash_one(condition);
        let since =
            *self.since.entry(key).or_insert_with(|| self.since_before.get(&key).copied().unwrap_or_else(Instant::now));
        let has_stood = since.elapsed() >= long;
        if !has_stood {
            self.wake_by(since + long);
        }
        has_stood
    }

    pub fn queue(&mut self, write: Write) {
        match self.failed.get(&(write.urgency(), write.name().clone())) {
            Some(until) => self.wake_by(*until),
            None => self.writes.push(write),
        }
    }

    /// Keeps a write that fails from using up the rate that others need.
    pub fn back_off(&mut self, write: &Write) {
        let is_urgent = matches!(write, Write::Evict(_) | Write::DropBudget { .. });
        let until = Instant::now() + if is_urgent { EVICTION_BACKOFF } else { RESYNC };
        self.failed.insert((write.urgency(), write.name().clone()), until);
        self.wake_by(until);
    }

    pub fn note_eviction(&mut self, Eviction { pod, attempt, .. }: Eviction) {
        if let Some((workload, shard, excess)) = attempt {
            self.last_moves
                .insert(workload, LastMove { at: Instant::now(), evicted: pod.uid, shard, excess, is_over: false });
        }
    }
}
