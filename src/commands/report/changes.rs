//! What `plan` says of a workload that the cluster already has.

use serde::Serialize;

use crate::model::Text;
use crate::view::Health;

/// The workload as the cluster has it, and what the manifests do to its pods.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BeforePlan {
    pub health: Health,
    pub keeps_promises: bool,
    pub changes: Vec<PodChange>,
}

#[derive(Serialize)]
pub struct PodChange {
    pub pod: Text,
    #[serde(rename = "change")]
    pub kind: PodChangeKind,
    /// The pod's node before the change.
    pub from: Option<Text>,
    /// The pod's node after the change.
    pub to: Option<Text>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PodChangeKind {
    Added,
    Removed,
    Recreated,
}
