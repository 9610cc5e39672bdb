//! The shared record of ended waits: a ConfigMap of ours, with one key for each namespace.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::meta::Meta;
use super::{Read, Record};
use crate::model::{EndedWait, Text};

/// Records outlive releases: fields may be added, but none may change its meaning.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    waits: Vec<EndedWait>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    metadata: Meta,
    data: BTreeMap<Text, String>,
}

/// The value of a namespace's key. None removes the key.
pub fn waits_entry(waits: &[EndedWait]) -> Option<String> {
    serde_json::to_string(&Entry { version: VERSION, waits: waits.to_vec() }).ok().filter(|_| !waits.is_empty())
}

/// A key that cannot be read counts as empty, which costs one more wait. The next write replaces it.
pub fn read(ConfigMap { metadata, data }: ConfigMap) -> Read {
    let entries = data.into_iter().filter_map(|(namespace, text)| {
        let entry = serde_json::from_str::<Entry>(&text).ok().filter(|entry| entry.version == VERSION)?;
        Some((namespace, entry.waits))
    });
    (metadata, Some(Record::EndedWaits(entries.collect())))
}
