//! Reads the few fields that we use from one API object, and skips the rest unparsed.
//!
//! In go a kind and the object's JSON. Out comes an `Object`. Start at `object`, which hands each kind to its file:
//! `node`, `namespace`, `storage`, `budget`, `node_pool`, `pod/`, `owner`, and `waits` and `leases` for our own
//! records.
//!
//! Those files share `limited` (limits on the size of a part), `meta` (metadata), `quantities` (CPU and memory),
//! `affinity` (a pod's or a volume's affinity) and `common` (the outline of any object).
//!
//! A struct here that derives `Deserialize` mirrors Kubernetes' JSON. Serde names the struct in its errors, which users
//! see, so `#[serde(expecting)]` fixes the wording where that should not follow the struct's name.

mod affinity;
mod budget;
mod common;
mod leases;
mod limited;
mod meta;
mod namespace;
mod node;
mod node_pool;
mod object;
mod owner;
mod pod;
mod quantities;
mod storage;
mod waits;

pub use common::without_nulls;
pub use leases::{DatabaseRecord, RECORD_LABEL, Stored};
pub use namespace::{NamespaceRecord, OnFailure};
pub use node_pool::{NODE_POOL_LABEL, NodePoolRecord};
pub use object::{Object, Record};
pub use pod::{PodManifest, RuleList};
pub use storage::VolumeRecord;
pub use waits::waits_entry;
