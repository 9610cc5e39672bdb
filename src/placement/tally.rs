//! Sparse counters, so that planning a small workload costs the same on any size of cluster.

use std::hash::Hash;

use foldhash::HashMap;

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

    /// Counts one more, and returns the count without it.
    pub fn add(&mut self, key: K) -> usize {
        let count = self.0.entry(key).or_default();
        *count += 1;
        *count - 1
    }

    /// Counts one fewer, and returns the count without it.
    pub fn remove(&mut self, key: K) -> usize {
        let count = self.0.entry(key).or_default();
        *count = count.saturating_sub(1);
        *count
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, usize)> {
        self.0.iter().map(|(key, count)| (key, *count))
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
