//! First-come, first-served lines, one for each key. A line is made when the first caller joins it, and removed when
//! the last one leaves.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Clones share their lines.
#[derive(Clone)]
pub struct Lines<Key>(Arc<Mutex<HashMap<Key, WaitingLine>>>);

struct WaitingLine {
    /// Tokio's semaphore hands out its permits in the order in which they were asked for.
    turns: Arc<Semaphore>,
    /// How many callers are waiting, or having their turn.
    callers: usize,
}

/// Dropping it leaves the line, whether or not the caller's turn has come.
pub struct PlaceInLine<Key: Eq + Hash> {
    lines: Lines<Key>,
    key: Key,
    /// None while the caller waits.
    turn: Option<OwnedSemaphorePermit>,
}

impl<Key> Default for Lines<Key> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<Key: Clone + Eq + Hash> Lines<Key> {
    /// Joins the key's line, and returns when the caller's turn has come. `turns_at_once` callers can have a turn at
    /// the same time. It must be the same in every call for one key.
    pub async fn wait(&self, key: Key, turns_at_once: usize) -> PlaceInLine<Key> {
        let turns = self.join(key.clone(), turns_at_once);
        // The place is made before the wait, so that a caller who gives up also leaves the line.
        let mut place = PlaceInLine { lines: self.clone(), key, turn: None };
        // Acquiring fails only on a closed semaphore, and nothing closes this one.
        place.turn = turns.acquire_owned().await.ok();
        place
    }

    fn join(&self, key: Key, turns_at_once: usize) -> Arc<Semaphore> {
        let mut lines = self.0.lock();
        let new_line = || WaitingLine { turns: Arc::new(Semaphore::new(turns_at_once)), callers: 0 };
        let line = lines.entry(key).or_insert_with(new_line);
        line.callers += 1;
        line.turns.clone()
    }
}

impl<Key: Eq + Hash> Drop for PlaceInLine<Key> {
    fn drop(&mut self) {
        drop(self.turn.take());
        let mut lines = self.lines.0.lock();
        let Some(line) = lines.get_mut(&self.key) else { return };
        line.callers -= 1;
        if line.callers == 0 {
            lines.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_line_limits_its_turns_and_is_removed_once_all_have_left_or_given_up() {
        let lines = Lines::default();
        let first = lines.wait("key", 2).await;
        let second = lines.wait("key", 2).await;
        assert!(lines.wait("key", 2).now_or_never().is_none());
        drop(first);
        assert_eq!(lines.0.lock().len(), 1);
        drop(second);
        assert!(lines.0.lock().is_empty());
    }
}
