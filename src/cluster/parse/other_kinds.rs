//! Tells which objects of the kinds that we do not read may be databases, so that `plan` can say that it skipped them.

use serde_json::Value;

use crate::cluster::resource::Resource;
use crate::workload::is_database_kind;

/// A kind that is at most this many typing mistakes from one that we read is taken for that kind.
const MAX_TYPOS: usize = 2;
/// How deep in a `spec` replicas and volumes are looked for. `pools[0].volumeClaimTemplate` is at depth 3.
const MAX_DEPTH: usize = 5;

pub enum OtherKind {
    /// A known database's resource, or any other that has replicas or volumes.
    Stateful,
    Missing,
    /// Its `kind` or its `apiVersion` is nearly that of this kind.
    Misspelt {
        api_version: String,
        kind: String,
    },
}

impl OtherKind {
    /// None for an object that is plainly no database, and for a document that is no object, such as a chart's values.
    pub(super) fn of(manifest: &Value) -> Option<Self> {
        let text_at = |key: &str| manifest.get(key).and_then(Value::as_str).unwrap_or_default();
        let (api_version, kind) = (text_at("apiVersion"), text_at("kind"));
        if kind.is_empty() {
            return (manifest.get("metadata").is_some() || manifest.get("spec").is_some()).then_some(Self::Missing);
        }
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        if let Some(misspelt) = Self::misspelt(group, kind) {
            return Some(misspelt);
        }
        // Jobs and DaemonSets have volumes too, and Kubernetes' storage API is full of them.
        let is_stateful = if is_built_in(group) {
            manifest.pointer("/spec/replicas").is_some()
        } else {
            manifest.get("spec").is_some_and(|spec| has_replicas_or_volumes(spec, MAX_DEPTH))
        };
        (is_stateful || is_database_kind(api_version, kind)).then_some(Self::Stateful)
    }

    fn misspelt(group: &str, kind: &str) -> Option<Self> {
        let is_near = |a: &str, b: &str| {
            strsim::damerau_levenshtein(&a.trim().to_ascii_lowercase(), &b.to_ascii_lowercase()) <= MAX_TYPOS
        };
        let owners = Resource::all().filter(|resource| matches!(resource, Resource::Owner(_)));
        let meant = owners.filter_map(|resource| resource.apis().next()).find(|api| {
            let is_group_meant = is_near(group, &api.group) || (is_built_in(group) && is_built_in(&api.group));
            is_group_meant && kind.len().abs_diff(api.kind.len()) <= MAX_TYPOS && is_near(kind, &api.kind)
        })?;
        Some(Self::Misspelt { api_version: meant.api_version, kind: meant.kind })
    }
}

fn is_built_in(group: &str) -> bool {
    !group.contains('.') || group.ends_with(".k8s.io")
}

fn has_replicas_or_volumes(value: &Value, depth_left: usize) -> bool {
    let Some(depth_left) = depth_left.checked_sub(1) else { return false };
    match value {
        Value::Array(items) => items.iter().any(|item| has_replicas_or_volumes(item, depth_left)),
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            let key = key.to_ascii_lowercase();
            let is_count = ["replicas", "replicacount", "instances", "members", "servers"].contains(&key.as_str());
            (is_count && value.is_number())
                || ["volume", "storage", "persist"].iter().any(|word| key.contains(word))
                || has_replicas_or_volumes(value, depth_left)
        }),
        _ => false,
    }
}
