//! The annotation that says what was added to a pod, and why.

use serde::{Deserialize, Serialize};

use super::{Rules, Text};

/// Pods outlive releases: fields may be added, but none may change its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decision {
    pub version: u32,
    pub workload: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<Text>,
    pub why: Vec<String>,
    /// Exactly the rules that are ours. One that the pod already had is not listed.
    pub rules: Rules,
}

impl Decision {
    pub const VERSION: u32 = 1;
}
