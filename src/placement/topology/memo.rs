//! Remembers the results of a pure function.

use std::hash::Hash;

use foldhash::HashMap;
use parking_lot::Mutex;

/// The keys come from users' pods, so their number has no limit. The memo forgets everything when it holds `SIZE`.
#[derive(Debug)]
pub struct Memo<K, V, const SIZE: usize>(Mutex<HashMap<K, V>>);

impl<K, V, const SIZE: usize> Default for Memo<K, V, SIZE> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Hash + Eq, V: Clone, const SIZE: usize> Memo<K, V, SIZE> {
    /// The lock is not held while `make` runs, so one slow key delays no other key.
    pub fn get_or_make(&self, key: K, make: impl FnOnce() -> V) -> V {
        if let Some(remembered) = self.0.lock().get(&key) {
            return remembered.clone();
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
