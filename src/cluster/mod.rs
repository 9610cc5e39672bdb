//! What is known of the cluster, as small indexed records: from watches, one listing, or files.

mod feeds;
mod files;
mod index;
mod intern;
mod listing;
mod lookup;
mod manifest;
mod namespace;
mod resource;
mod survey;
mod watch;

pub use files::{Manifests, decode};
pub use index::Index;
pub use listing::{list_once, read_decision};
pub use lookup::Cluster;
pub use manifest::{Allowance, Budget, Object, PodManifest, Record, RuleList};
pub use namespace::Namespace;
pub use resource::Resource;
pub use survey::{Sighting, Survey};

/// Marks the budgets and the Secret that are ours.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "shardspread");
