//! Turns the text of Kubernetes objects into small records, and limits how large a record can be.
//!
//! In goes JSON from the API server, or a user's YAML or JSON file. Out comes an `Object`: a kind, a name and a
//! `Record`.
//!
//! - `manifest/` reads one object of a known kind.
//! - `raw` holds an object from the API server as text, until it is read.
//! - `files` reads a user's file, and `finder` finds the objects in it.
//! - `other_kinds` tells which of the objects that we do not read may be databases.
//! - `quota` cuts records down once a namespace has too many large ones.

mod files;
mod finder;
mod manifest;
mod other_kinds;
mod quota;
mod raw;

pub use files::{Manifests, ObjectInFile, OtherObject, PlaceInFile, decode};
pub use manifest::{
    DatabaseRecord, NODE_POOL_LABEL, NamespaceRecord, NodePoolRecord, Object, OnFailure, PodManifest, RECORD_LABEL,
    Record, RuleList, Stored, VolumeRecord, waits_entry,
};
pub use other_kinds::OtherKind;
pub use quota::MemoryQuota;
pub use raw::RawObject;
