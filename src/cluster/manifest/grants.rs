//! The shared records of grants: a Lease of ours for each shard that has had an eviction lately.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::meta::Meta;
use super::{Read, Record};
use crate::cluster::{MANAGED_BY, NO_BACKUP};
use crate::placement::Text;
use crate::view::Grants;

const KIND: (&str, &str) = ("shardspread.io/record", "grants");
pub const GRANTS_SELECTOR: &str = "shardspread.io/record=grants";
const ANNOTATION: &str = "shardspread.io/grants";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredGrants {
    /// None if there is no such Lease.
    pub resource_version: Option<Text>,
    pub grants: Grants,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    #[serde(flatten)]
    grants: Grants,
}

#[derive(Deserialize)]
pub struct Lease {
    metadata: LeaseMeta,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseMeta {
    name: Text,
    namespace: Text,
    resource_version: Option<Text>,
    annotations: BTreeMap<Text, String>,
}

impl StoredGrants {
    /// The Lease that replaces this one, and only this one.
    pub fn successor(&self, name: &str, grants: Grants) -> Value {
        let entry = json!(Entry { version: VERSION, grants }).to_string();
        let labels = json!({KIND.0: KIND.1, MANAGED_BY.0: MANAGED_BY.1, NO_BACKUP.0: NO_BACKUP.1});
        let metadata = json!({
            "name": name, "resourceVersion": self.resource_version, "labels": labels, "annotations": {ANNOTATION: entry},
        });
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
    }
}

/// Grants that cannot be read count as none, and the next write replaces them.
pub fn read(Lease { metadata: LeaseMeta { name, namespace, resource_version, annotations } }: Lease) -> Read {
    let entry = annotations.get(ANNOTATION).and_then(|text| serde_json::from_str::<Entry>(text).ok());
    let grants = entry.filter(|entry| entry.version == VERSION).map(|entry| entry.grants).unwrap_or_default();
    (Meta::named(namespace, name), Some(Record::Grants(StoredGrants { resource_version, grants })))
}
