//! Remembers the results of a pure function.

use std::hash::Hash;

use foldhash::HashMap;
use parking_lot::Mutex;

/// Tenants choose the keys, so it is emptied when it reaches its size.
#[derive(Debug)]
pub struct Cache<K, V, const SIZE: usize>(Mutex<HashMap<K, V>>);

impl<K, V, const SIZE: usize> Default for Cache<K, V, SIZE> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone, const SIZE: usize> Cache<K, V, SIZE> {
    /// The lock is not held while a value is made, so one slow key delays no other.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> V) -> V {
        if let Some(known) = self.0.lock().get(&key) {
            return known.clone();
        }
        let value = make();
        let mut entries = self.0.lock();
        if entries.len() >= SIZE {
            entries.clear();
        }
        entries.insert(key, value.clone());
        value
    }
}
