//! Pods and pod templates.
//!
//! In goes a pod's JSON, which becomes a `PodManifest`. The webhook reads that directly to build its patch. For the
//! cache, `record` reduces it to a `model::Pod`.
//!
//! - `container` and `fields` mirror the JSON.
//! - `rules` tells the pod's own scheduling rules from those that we added.
//! - `constraints` finds what else the pod asks of the scheduler.
//! - `requests` adds up the room that the pod takes on a node.
//! - `record` puts those together.

mod constraints;
mod container;
mod fields;
mod record;
mod requests;
mod rules;

pub use fields::PodManifest;
pub use rules::RuleList;
