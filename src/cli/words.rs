//! Counts and lists in sentences.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;

/// So many names fit on a line.
const MAX_NAMES_SHOWN: usize = 6;

/// "1 node", "2 nodes".
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few names, and how many more there are: "a, b, c, d, e, f and 2 more".
pub fn short_list(names: &[impl Display]) -> String {
    let shown = names.iter().take(MAX_NAMES_SHOWN).join(", ");
    if names.len() > MAX_NAMES_SHOWN { format!("{shown} and {} more", names.len() - MAX_NAMES_SHOWN) } else { shown }
}

/// Gathers the names that have the same key, so that one sentence can cover them. The groups are in the order of
/// their keys, and each keeps the order of its names.
pub fn group_by_key<K: Ord, T>(keys_and_names: impl IntoIterator<Item = (K, T)>) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    for (key, name) in keys_and_names {
        groups.entry(key).or_default().push(name);
    }
    groups
}
