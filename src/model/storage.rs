//! What is kept of persistent volume claims, persistent volumes and storage classes.

use std::sync::Arc;

use super::{Labels, NodeFilter, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    /// The name of the volume that the claim is bound to.
    pub volume: Option<Text>,
    /// The node for which the scheduler has asked that the claim's volume be made.
    pub selected_node: Option<Text>,
    /// The name of the `StorageClass`.
    pub class: Option<Text>,
    /// The index keeps the labels only if they say which member the claim belongs to.
    pub labels: Labels,
    pub is_being_deleted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    /// The nodes that can reach the volume. None if every node can.
    pub allowed_nodes: Option<Arc<NodeFilter>>,
    /// Whether the volume is a folder on whichever node its pod runs on.
    pub is_host_path: bool,
}

/// A volume's `claimRef`. The claim need not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeClaimRef {
    pub claim: ClaimName,
    /// Kubernetes adds the claim's uid when it binds the volume. A person who reserves a volume leaves the uid out.
    pub has_uid: bool,
}

/// A volume that Kubernetes will bind to the claim of this name. Reservations sort by the claim's name.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Reservation {
    pub claim: Text,
    pub volume: Text,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClaimName {
    pub namespace: Text,
    pub name: Text,
}

/// A `StorageClass`.
#[derive(Clone, Debug)]
pub struct StorageClass {
    /// Whether a volume is made as soon as it is claimed, without waiting for the pod to be scheduled.
    pub binds_immediately: bool,
    pub is_default: bool,
    /// In seconds since 1970.
    pub created_at: u32,
    /// The nodes for which the class can make a volume. None if it can for every node.
    pub allowed_nodes: Option<Arc<NodeFilter>>,
}
