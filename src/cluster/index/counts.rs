//! Maps that count how many pods have some value.

use std::hash::Hash;

use foldhash::HashMap;

/// Forgets the key when its count reaches zero.
pub(super) fn count_one_less<K: Eq + Hash>(counts: &mut HashMap<K, u32>, key: &K) {
    if let Some((key, count)) = counts.remove_entry(key)
        && count > 1
    {
        counts.insert(key, count - 1);
    }
}
