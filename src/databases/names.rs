//! What the names that charts choose say about the database in a pod.

use crate::model::{Template, Text};

/// These labels say which engine a pod runs, or which part of it, and not which installation the pod belongs to.
pub const KIND_LABELS: [&str; 2] = ["app.kubernetes.io/name", "app.kubernetes.io/component"];
const KUBEBLOCKS_COMPONENT_LABEL: &str = "apps.kubeblocks.io/component-name";

/// Charts add these to a database's name to name one of its sets, as in `cache-master` and `cache-replicas`.
const ROLE_SUFFIXES: [&str; 13] = [
    "master",
    "primary",
    "replica",
    "replicas",
    "slave",
    "slaves",
    "read",
    "secondary",
    "node",
    "sentinel",
    "arbiter",
    "hidden",
    "witness",
];

/// The database that a set is part of, as far as the set's name tells: `cache` for `cache-replicas`.
pub fn database_name(set_name: &str) -> &str {
    match set_name.rsplit_once('-') {
        Some((database, suffix)) if ROLE_SUFFIXES.contains(&suffix) => database,
        _ => set_name,
    }
}

impl Template {
    /// The label values and container names that may say which engine the pod runs.
    pub(crate) fn engine_names(&self) -> impl Iterator<Item = &Text> {
        let keys = KIND_LABELS.into_iter().chain([KUBEBLOCKS_COMPONENT_LABEL]);
        let label_values = keys.filter_map(|key| self.labels.get(key));
        label_values.chain(self.containers.iter().map(|container| &container.name))
    }
}
