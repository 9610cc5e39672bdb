//! Claims, volumes and storage classes.

use std::sync::Arc;

use super::{Labels, NodeFilter, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub volume: Option<Text>,
    /// Where the scheduler has asked for its volume to be made.
    pub selected_node: Option<Text>,
    pub class: Option<Text>,
    /// Kept by the index only if they name a member.
    pub labels: Labels,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    /// The nodes that can reach it, if not all.
    pub allowed_nodes: Option<Arc<NodeFilter>>,
    /// Whether it is a folder on whichever node its pod runs on.
    pub is_host_path: bool,
}

#[derive(Clone, Debug)]
pub struct Class {
    pub binds_immediately: bool,
    pub is_default: bool,
    pub created_at: u32,
    /// The nodes for which it can make a volume, if not all.
    pub allowed_nodes: Option<Arc<NodeFilter>>,
}
