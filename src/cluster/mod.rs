//! What is known of the cluster, as small indexed records.
//!
//! In come Kubernetes objects: from watches in the server, and from one listing or from files in a command. Out go
//! the inputs of a `view`. Each part uses only those before it here:
//!
//! - `resource` names the kinds of object that are read, and `our_labels` the labels that mark what we create.
//! - `parse/` turns an object's JSON or YAML into a small record.
//! - `index/` files the records by namespace and workload. It does no I/O and takes no lock.
//! - `watch/` fills an index from the API server. Its `Cluster` is the cache: an index behind a lock, with its age.
//! - `view_limits` and `namespace_views` build the views of a whole namespace, for the leader and `drain-plan`.
//!
//! `api` has the calls that go to the API server itself and not to the cache. `volume_moves` has those that only
//! `rebalance` makes.

pub mod api;
mod index;
mod namespace_views;
mod our_labels;
mod parse;
mod resource;
#[cfg(test)]
mod tests;
mod view_limits;
pub mod volume_moves;
mod watch;

pub use api::{ApiClient, ApiServer, now, parse_pod};
pub use index::{Focus, FreshFacts, Index, PodSurroundings};
pub use our_labels::{MANAGED_BY, NO_BACKUP};
pub use parse::{
    DatabaseRecord, Manifests, Object, ObjectInFile, OtherKind, OtherObject, PlaceInFile, PodManifest, Record,
    RuleList, Stored, decode, waits_entry,
};
pub use resource::Resource;
pub use watch::{
    Cluster, EndedWaitsLocation, InstalledWebhooks, ListError, ListingGaps, list_once, list_owner_manifests,
    our_webhooks, read_database_records, read_decision, read_webhook_config,
};
