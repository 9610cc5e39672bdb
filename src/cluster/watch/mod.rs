//! Fills an index from the API server.
//!
//! In come lists, watch events and single reads. Out comes a `Cluster`: the server's cache, which is an index behind a
//! lock and knows how far it can be trusted.
//!
//! - `cache` is the `Cluster`, and `state` says how each of its watches is doing.
//! - `follow` lists and then watches one kind, `pages` fetches a list, and `ingest` puts what arrives into the index.
//! - `lookup` reads a new pod's owners or namespace when the watch has not brought them yet. `direct_reads` keeps such
//!   a read from undoing what the watch has said since.
//! - `upkeep` probes the API server and frees memory.
//!
//! A command does not watch. `listing` fills its index once, and `installed` finds our webhook configurations.

mod cache;
mod direct_reads;
mod follow;
mod ingest;
mod installed;
mod listing;
mod lookup;
mod pages;
mod state;
mod upkeep;

pub use cache::Cluster;
pub use follow::EndedWaitsLocation;
pub use installed::{InstalledWebhooks, our_webhooks, read_webhook_config};
pub use listing::{ListError, ListingGaps, list_once, list_owner_manifests, read_database_records, read_decision};
pub(super) use pages::Pages;
