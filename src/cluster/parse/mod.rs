//! Turns the text of Kubernetes objects into small records, and limits how large a record can be.
//!
//! In goes JSON from the API server, or a user's YAML or JSON file. Out comes an `Object`: a kind, a name and a
//! `Record`.
//!
//! - `manifest/` reads one object of a known kind.
//! - `raw` holds an object from the API server as text, until it is read.
//! - `files` finds the objects in a file.
//! - `quota` cuts records down once a namespace has too many large ones.

mod files;
mod manifest;
mod quota;
mod raw;

pub use files::{Manifests, decode};
pub use manifest::{
    DatabaseRecord, NODE_POOL_LABEL, NamespaceRecord, NodePoolRecord, Object, OnFailure, PodManifest, RECORD_LABEL,
    Record, RuleList, Stored, waits_entry,
};
pub use quota::MemoryQuota;
pub use raw::RawObject;
