//! Limits on connections and on memory for replies: for each namespace, and for all of them together.
//!
//! A namespace gets only a part of the whole, so that its servers cannot hold up another's. Servers that timed out
//! last time have connections of their own. Behind a NetworkPolicy there can be thousands of those, in any number of
//! namespaces, and each holds a connection for seconds.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::Text;

/// A reply up to this size is always read. It is enough for a Redis Cluster of a hundred servers.
pub(super) const SMALL_REPLY_BYTES: usize = 16 << 10;
/// The memory that all larger replies share.
const LARGE_REPLIES_BYTES: usize = 16 << 20;
/// One namespace gets one part in this many.
const SHARES_OF_MEMORY: usize = 4;
const SHARES_OF_CONNECTIONS: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    Usual,
    /// For a server whose last question timed out.
    Slow,
}

struct Allowance {
    usual_connections: Arc<Semaphore>,
    slow_connections: Arc<Semaphore>,
    /// One permit for each byte.
    large_replies: Arc<Semaphore>,
}

impl Allowance {
    fn new(connections: usize, reply_bytes: usize) -> Arc<Self> {
        Arc::new(Self {
            usual_connections: Arc::new(Semaphore::new(connections)),
            slow_connections: Arc::new(Semaphore::new(connections.div_ceil(2))),
            large_replies: Arc::new(Semaphore::new(reply_bytes)),
        })
    }

    fn connections(&self, lane: Lane) -> &Arc<Semaphore> {
        match lane {
            Lane::Usual => &self.usual_connections,
            Lane::Slow => &self.slow_connections,
        }
    }
}

pub(super) struct Limits {
    max_connections: usize,
    all: Arc<Allowance>,
    /// An entry lives only while one of the namespace's databases is being asked.
    by_namespace: Mutex<HashMap<Text, Weak<Allowance>>>,
}

pub(super) struct NamespaceLimits {
    own: Arc<Allowance>,
    all: Arc<Allowance>,
}

/// A connection, or some memory. It is given back when this is dropped.
#[derive(Default)]
pub(super) struct Reservation(Vec<OwnedSemaphorePermit>);

impl Limits {
    /// Slow servers get half as many connections again.
    pub fn new(max_connections: usize) -> Self {
        let all = Allowance::new(max_connections, LARGE_REPLIES_BYTES);
        Self { max_connections, all, by_namespace: Mutex::default() }
    }

    pub fn of_namespace(&self, namespace: &Text) -> NamespaceLimits {
        let mut by_namespace = self.by_namespace.lock();
        by_namespace.retain(|_, allowance| allowance.strong_count() > 0);
        let entry = by_namespace.entry(namespace.clone()).or_default();
        let own = entry.upgrade().unwrap_or_else(|| {
            Allowance::new(self.max_connections.div_ceil(SHARES_OF_CONNECTIONS), LARGE_REPLIES_BYTES / SHARES_OF_MEMORY)
        });
        *entry = Arc::downgrade(&own);
        NamespaceLimits { own, all: self.all.clone() }
    }
}

impl NamespaceLimits {
    pub async fn reserve_connection(&self, lane: Lane) -> Reservation {
        Reservation::of([self.own.connections(lane), self.all.connections(lane)], 1).await
    }

    /// Waits until there is memory for a reply of this length.
    pub async fn reserve_reply(&self, length: u32) -> Reservation {
        if length as usize <= SMALL_REPLY_BYTES {
            return Reservation::default();
        }
        Reservation::of([&self.own.large_replies, &self.all.large_replies], length).await
    }
}

impl Reservation {
    /// The namespace's own permits come first, so that it never queues for more of the common ones than its share.
    async fn of(own_and_common: [&Arc<Semaphore>; 2], count: u32) -> Self {
        let mut permits = Vec::new();
        for semaphore in own_and_common {
            permits.extend(semaphore.clone().acquire_many_owned(count).await.ok());
        }
        Self(permits)
    }

    /// Gives back the memory beyond this length.
    pub fn shrink_to(&mut self, length: usize) {
        for permit in &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(length)));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    /// Takes all that can be had without waiting.
    fn take_all<Reserving: Future<Output = Reservation>>(reserve: impl Fn() -> Reserving) -> Vec<Reservation> {
        (0..100).map_while(|_| reserve().now_or_never()).collect()
    }

    #[test]
    fn neither_one_namespace_nor_all_slow_servers_can_take_every_connection() {
        let limits = Limits::new(64);
        let namespaces: Vec<_> = (0..20).map(|number| limits.of_namespace(&number.to_string().into())).collect();
        let take =
            |lane| namespaces.iter().map(move |own| take_all(|| own.reserve_connection(lane))).collect::<Vec<_>>();

        let slow = take(Lane::Slow);
        assert_eq!((slow[0].len(), slow.iter().flatten().count()), (4, 32));
        let usual = take(Lane::Usual);
        assert_eq!((usual[0].len(), usual.iter().flatten().count()), (8, 64));
        assert!(limits.of_namespace(&"0".into()).reserve_connection(Lane::Usual).now_or_never().is_none());
    }

    #[test]
    fn one_namespaces_large_replies_hold_up_no_small_one_and_no_other_namespace() {
        let limits = Limits::new(1);
        let (greedy, other) = (limits.of_namespace(&"greedy".into()), limits.of_namespace(&"other".into()));
        let mut held = take_all(|| greedy.reserve_reply(1 << 20));
        assert_eq!(held.len(), 4);
        assert!(greedy.reserve_reply(20_000).now_or_never().is_none());
        assert!(greedy.reserve_reply(1000).now_or_never().is_some());
        assert!(other.reserve_reply(1 << 20).now_or_never().is_some());
        held[0].shrink_to(1_000_000);
        assert!(greedy.reserve_reply(20_000).now_or_never().is_some());
    }
}
