//! The shared records that are Leases of ours: a shard's grants, and a live workload's layout. A label says
//! which, and an annotation of that name holds it.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::meta::Meta;
use super::{Read, Record};
use crate::cluster::{MANAGED_BY, NO_BACKUP};
use crate::model::{Grants, Layout, PREFIX, Text, UnixMillis};

pub const RECORD_LABEL: &str = "shardspread.io/record";
const VERSION: u32 = 1;

pub trait Shared: Default + Serialize + DeserializeOwned {
    const KIND: &str;
}

impl Shared for Grants {
    const KIND: &str = "grants";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LayoutRecord {
    pub namespace: Text,
    pub workload: Text,
    /// When the database was last asked, to within a minute.
    pub asked_at: UnixMillis,
    #[serde(flatten)]
    pub layout: Layout,
}

impl Shared for LayoutRecord {
    const KIND: &str = "layout";
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored<T> {
    /// None if there is no such Lease.
    pub resource_version: Option<Text>,
    pub record: T,
}

#[derive(Serialize, Deserialize)]
struct Entry<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

#[derive(Deserialize)]
pub struct Lease {
    metadata: LeaseMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseMeta {
    name: Text,
    resource_version: Option<Text>,
    labels: BTreeMap<Text, Text>,
    annotations: BTreeMap<String, String>,
}

impl<T: Shared> Stored<T> {
    /// The Lease that replaces this one, and only this one.
    pub fn successor(&self, name: &str, record: T) -> Value {
        let annotations =
            json!({format!("{PREFIX}{}", T::KIND): json!(Entry { version: VERSION, record }).to_string()});
        let labels = json!({RECORD_LABEL: T::KIND, MANAGED_BY.0: MANAGED_BY.1, NO_BACKUP.0: NO_BACKUP.1});
        let metadata = json!({"name": name, "resourceVersion": self.resource_version, "labels": labels, "annotations": annotations});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
    }

    /// A record that cannot be read counts as empty, and the next write replaces it.
    fn read(meta: &LeaseMeta) -> Self {
        let text = meta.annotations.get(&format!("{PREFIX}{}", T::KIND));
        let entry =
            text.and_then(|text| serde_json::from_str::<Entry<T>>(text).ok()).filter(|entry| entry.version == VERSION);
        Self {
            resource_version: meta.resource_version.clone(),
            record: entry.map(|entry| entry.record).unwrap_or_default(),
        }
    }
}

/// They are all in one namespace, which is not kept.
pub fn read(Lease { metadata }: Lease) -> Read {
    let record = match metadata.labels.get(RECORD_LABEL).map(Text::as_str) {
        Some(LayoutRecord::KIND) => Record::Layout(Stored::read(&metadata)),
        _ => Record::Grants(Stored::read(&metadata)),
    };
    (Meta::named(metadata.name), Some(record))
}
