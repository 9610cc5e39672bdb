//! The records that shardspread pods share through Leases: the evictions that were allowed in a shard (its grants), and
//! what a database reported of its shards and members (its layout).
//!
//! A Lease's name and its label say which kind of record it has. An annotation named after that kind holds the record:
//!
//! ```text
//! name:        shardspread-grants-5f0c1d2e3a4b6978
//! labels:      {shardspread.io/record: grants}
//! annotations: {shardspread.io/grants: '{"version": 1, …}'}
//! ```

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::common::{MetaAndRecord, unix_seconds};
use super::meta::Meta;
use crate::cluster::our_labels::{MANAGED_BY, NO_BACKUP};
use crate::model::{Grants, PREFIX, ReportedShards, SyncReport, Text, Timings, UnixMillis};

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

/// What a workload's database last told the leader. It is one record, so that an idle database costs one write a minute.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DatabaseRecord {
    pub namespace: Text,
    pub workload: Text,
    /// When the database was last asked, to within a minute.
    pub asked_at: UnixMillis,
    /// Empty unless the database is asked for its shards.
    #[serde(flatten)]
    pub layout: ReportedShards,
    pub sync: Arc<SyncReport>,
}

impl StoredInLease for DatabaseRecord {
    const KIND: &str = "layout";
}

/// A record, with the resource version that a compare-and-swap of its Lease needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stored<T> {
    /// None if there is no such Lease.
    pub resource_version: Option<Text>,
    pub record: T,
    /// Set if a release with another format wrote the record, and says when. `record` is then empty.
    pub other_format_written_at: Option<UnixMillis>,
}

pub enum LeaseRecord {
    Grants(Stored<Grants>),
    Database(Stored<DatabaseRecord>),
}

/// The JSON in the annotation.
#[derive(Serialize, Deserialize)]
struct VersionedRecord<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

#[derive(Deserialize)]
struct FormatVersion {
    version: u32,
}

#[derive(Deserialize)]
pub struct Lease {
    metadata: LeaseMeta,
    #[serde(default)]
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec {
    /// The time of the last write. Every format must set it, since an older release can read nothing else.
    renew_time: Option<Text>,
}

/// Unlike `Meta`, this keeps annotations whole.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseMeta {
    name: Text,
    resource_version: Option<Text>,
    creation_timestamp: Option<Text>,
    labels: BTreeMap<Text, Text>,
    annotations: BTreeMap<String, String>,
}

impl<T: StoredInLease> Stored<T> {
    fn annotation_key() -> String {
        format!("{PREFIX}{}", T::KIND)
    }

    /// A Lease that holds `record`. It carries our resource version, so the API server refuses it if another write
    /// came first.
    pub fn replacement_lease(&self, name: &str, record: T, now: UnixMillis) -> Value {
        let text = json!(VersionedRecord { version: FORMAT_VERSION, record }).to_string();
        let metadata = json!({
            "name": name,
            "resourceVersion": self.resource_version,
            "labels": {RECORD_LABEL: T::KIND, MANAGED_BY.0: MANAGED_BY.1, NO_BACKUP.0: NO_BACKUP.1},
            "annotations": {Self::annotation_key(): text},
        });
        let renew_time = now.0.try_into().ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
        let spec = json!({"renewTime": renew_time.map(MicroTime)});
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec})
    }

    /// Whether a release with another format has written the record within `period`, and so may still rely on it.
    pub fn is_in_use_in_other_format(&self, now: UnixMillis, period: Duration) -> bool {
        self.other_format_written_at.is_some_and(|written_at| written_at.apart_from(now) < period)
    }

    /// Reads a Lease as the API server returned it, whatever its label says. None stands for no Lease.
    pub fn from_lease(lease: Option<&Value>) -> serde_json::Result<Self> {
        match lease {
            Some(lease) => Ok(Self::read(&Lease::deserialize(lease)?)),
            None => Ok(Self::default()),
        }
    }

    /// A record that is damaged counts as empty, and the next write replaces it.
    fn read(Lease { metadata, spec }: &Lease) -> Self {
        let mut stored = Self { resource_version: metadata.resource_version.clone(), ..Self::default() };
        let Some(text) = metadata.annotations.get(&Self::annotation_key()) else { return stored };
        if serde_json::from_str::<FormatVersion>(text).is_ok_and(|format| format.version != FORMAT_VERSION) {
            let time = spec.renew_time.as_deref().or(metadata.creation_timestamp.as_deref());
            stored.other_format_written_at = time.and_then(unix_seconds).map(UnixMillis::from_seconds);
        } else if let Ok(versioned) = serde_json::from_str::<VersionedRecord<T>>(text) {
            stored.record = versioned.record;
        }
        stored
    }
}

impl DatabaseRecord {
    pub fn is_outdated(&self, now: UnixMillis) -> bool {
        self.asked_at.apart_from(now) > Timings::default().record_outdated_after
    }

    /// Whether this says the same as `older`, which had not yet become outdated.
    pub fn is_renewal_of(&self, older: &Self) -> bool {
        !older.is_outdated(self.asked_at) && *self == Self { asked_at: self.asked_at, ..older.clone() }
    }

    /// The layout, marked as out of date if the leader has not renewed it lately.
    pub fn layout_at(&self, now: UnixMillis) -> Cow<'_, ReportedShards> {
        if !self.is_outdated(now) {
            return Cow::Borrowed(&self.layout);
        }
        let fault = "shardspread has not asked the database for some minutes";
        Cow::Owned(ReportedShards { shards: self.layout.shards.clone(), fault: Some(fault.into()) })
    }
}

/// Our Leases are all in one namespace, so the namespace is not kept.
pub fn read(lease: Lease) -> MetaAndRecord<LeaseRecord> {
    // The name outranks the label, which anyone may have edited. A write puts the label right.
    let kind_in_name = lease.metadata.name.rsplit('-').nth(1);
    let kind = match kind_in_name {
        Some(Grants::KIND | DatabaseRecord::KIND) => kind_in_name,
        _ => lease.metadata.labels.get(RECORD_LABEL).map(Text::as_str),
    };
    let record = match kind {
        Some(DatabaseRecord::KIND) => LeaseRecord::Database(Stored::read(&lease)),
        _ => LeaseRecord::Grants(Stored::read(&lease)),
    };
    MetaAndRecord::kept(Meta::with_only_name(lease.metadata.name), record)
}
