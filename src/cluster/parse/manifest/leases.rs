//! The records that shardspread pods share through Leases: the evictions that were allowed in a shard (its grants), and
//! the shards that a database reported (its layout).
//!
//! A label says which kind of record a Lease has, and an annotation named after that kind holds the record:
//!
//! ```text
//! labels:      {shardspread.io/record: grants}
//! annotations: {shardspread.io/grants: '{"version": 1, …}'}
//! ```

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::common::MetaAndRecord;
use super::meta::Meta;
use crate::cluster::our_labels::{MANAGED_BY, NO_BACKUP};
use crate::model::{Grants, PREFIX, ReportedShards, Text, UnixMillis};

pub const RECORD_LABEL: &str = "shardspread.io/record";
/// Records outlive releases, so each states the version of its format.
const FORMAT_VERSION: u32 = 1;

pub trait StoredInLease: Default + Serialize + DeserializeOwned {
    /// The value of `RECORD_LABEL`, and the annotation's name after our prefix.
    const KIND: &str;
}

impl StoredInLease for Grants {
    const KIND: &str = "grants";
}

/// A workload's shards, as its database last reported them to the leader.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LayoutRecord {
    pub namespace: Text,
    pub workload: Text,
    /// When the database was last asked, to within a minute.
    pub asked_at: UnixMillis,
    #[serde(flatten)]
    pub layout: ReportedShards,
}

impl StoredInLease for LayoutRecord {
    const KIND: &str = "layout";
}

/// A record, with the resource version that a compare-and-swap of its Lease needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored<T> {
    /// None if there is no such Lease.
    pub resource_version: Option<Text>,
    pub record: T,
}

pub enum LeaseRecord {
    Grants(Stored<Grants>),
    ReportedShards(Stored<LayoutRecord>),
}

/// The JSON in the annotation.
#[derive(Serialize, Deserialize)]
struct VersionedRecord<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

#[derive(Deserialize)]
pub struct Lease {
    metadata: LeaseMeta,
}

/// Unlike `Meta`, this keeps annotations whole.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseMeta {
    name: Text,
    resource_version: Option<Text>,
    labels: BTreeMap<Text, Text>,
    annotations: BTreeMap<String, String>,
}

impl<T: StoredInLease> Stored<T> {
    fn annotation_key() -> String {
        format!("{PREFIX}{}", T::KIND)
    }

    /// A Lease that holds `record`. It carries our resource version, so the API server refuses it if another write
    /// came first.
    pub fn replacement_lease(&self, name: &str, record: T) -> Value {
        let text = json!(VersionedRecord { version: FORMAT_VERSION, record }).to_string();
        let metadata = json!({
            "name": name,
            "resourceVersion": self.resource_version,
            "labels": {RECORD_LABEL: T::KIND, MANAGED_BY.0: MANAGED_BY.1, NO_BACKUP.0: NO_BACKUP.1},
            "annotations": {Self::annotation_key(): text},
        });
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
    }

    /// A record that cannot be read, or has another version, counts as empty. The next write replaces it.
    fn read(metadata: &LeaseMeta) -> Self {
        let text = metadata.annotations.get(&Self::annotation_key());
        let record = match text.map(|text| serde_json::from_str::<VersionedRecord<T>>(text)) {
            Some(Ok(versioned)) if versioned.version == FORMAT_VERSION => versioned.record,
            _ => T::default(),
        };
        Self { resource_version: metadata.resource_version.clone(), record }
    }
}

/// Our Leases are all in one namespace, so the namespace is not kept.
pub fn read(Lease { metadata }: Lease) -> MetaAndRecord<LeaseRecord> {
    let record = match metadata.labels.get(RECORD_LABEL).map(Text::as_str) {
        Some(LayoutRecord::KIND) => LeaseRecord::ReportedShards(Stored::read(&metadata)),
        _ => LeaseRecord::Grants(Stored::read(&metadata)),
    };
    MetaAndRecord::kept(Meta::with_only_name(metadata.name), record)
}
