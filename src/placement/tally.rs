//! A counter for each key. Only the keys that were counted take room, so planning a small workload costs the same on
//! any size of cluster.

use std::hash::Hash;

use foldhash::HashMap;

/// The value of a cap or other count that has no limit.
pub const UNLIMITED: usize = usize::MAX;

#[derive(Clone, Debug)]
pub struct Tally<K>(HashMap<K, usize>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq> Tally<K> {
    pub fn get(&self, key: &K) -> usize {
        self.0.get(key).copied().unwrap_or(0)
    }

    /// Adds one to the key's count, and returns the count from *before* the change.
    pub fn add(&mut self, key: K) -> usize {
        let count = self.0.entry(key).or_default();
        *count += 1;
        *count - 1
    }

    /// Takes one from the key's count, and returns the count from *after* the change. That is the number which the
    /// matching `add` returned.
    pub fn remove(&mut self, key: K) -> usize {
        let count = self.0.entry(key).or_default();
        *count = count.saturating_sub(1);
        *count
    }

    /// Each key with its count, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, usize)> {
        self.0.iter().map(|(key, count)| (key, *count))
    }

    /// The highest count of any key, or 0 if nothing was counted.
    pub(super) fn highest_count(&self) -> usize {
        self.0.values().copied().max().unwrap_or(0)
    }
}

impl<K: Hash + Eq> FromIterator<K> for Tally<K> {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let mut tally = Self::default();
        for key in keys {
            tally.add(key);
        }
        tally
    }
}
