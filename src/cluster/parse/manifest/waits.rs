//! The shared record of ended waits, which says where a Pending pod has waited long enough for a node. It is a
//! ConfigMap of ours, with one key for each namespace.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::common::MetaAndRecord;
use super::meta::Meta;
use crate::model::{EndedWait, Text};

/// Records outlive releases: fields may be added, but none may change its meaning.
const FORMAT_VERSION: u32 = 1;

pub type WaitsByNamespace = HashMap<Text, Vec<EndedWait>>;

/// The JSON under one namespace's key.
#[derive(Serialize, Deserialize)]
struct VersionedWaits {
    version: u32,
    waits: Vec<EndedWait>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ConfigMap {
    metadata: Meta,
    data: BTreeMap<Text, String>,
}

/// The value to write under a namespace's key. None removes the key.
pub fn waits_entry(waits: &[EndedWait]) -> Option<String> {
    if waits.is_empty() {
        return None;
    }
    serde_json::to_string(&VersionedWaits { version: FORMAT_VERSION, waits: waits.to_vec() }).ok()
}

/// A key that cannot be read counts as empty, which costs one more wait. The next write replaces the key.
pub fn read(ConfigMap { metadata, data }: ConfigMap) -> MetaAndRecord<WaitsByNamespace> {
    let mut by_namespace = WaitsByNamespace::default();
    for (namespace, text) in data {
        if let Ok(VersionedWaits { version: FORMAT_VERSION, waits }) = serde_json::from_str(&text) {
            by_namespace.insert(namespace, waits);
        }
    }
    MetaAndRecord::kept(metadata, by_namespace)
}
