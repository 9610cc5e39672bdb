//! What is known of the cluster, as small indexed records: from watches, one listing, or files.

pub mod api;
mod files;
mod index;
mod ingest;
mod intern;
mod listing;
mod lookup;
mod manifest;
mod namespace;
mod pages;
mod quota;
mod resource;
#[cfg(test)]
mod tests;
mod views;
mod watch;
mod watch_state;

pub use api::{ApiClient, ApiServer, now, read_pod};
pub use files::{Manifests, decode};
pub use index::Index;
pub use listing::{Gaps, Installed, list_once, our_webhooks, read_decision, read_layouts};
pub use lookup::Cluster;
pub use manifest::{LayoutRecord, Object, PodManifest, Record, RuleList, Stored, waits_entry};
use namespace::Namespace;
pub use resource::Resource;
pub use views::Focus;
pub use watch::RecordName;

/// Marks the budgets, the shared records and the Secret that are ours.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "shardspread");
/// Velero would restore a budget without its owner, perhaps into a cluster where nothing keeps it true.
pub const NO_BACKUP: (&str, &str) = ("velero.io/exclude-from-backup", "true");
