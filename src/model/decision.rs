//! The annotation that says which rules were added to a pod, and why.

use serde::{Deserialize, Serialize};

use super::{Rules, Text};

/// A pod may outlive the release that admitted it. So fields may be added here, but none may change its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decision {
    pub version: u32,
    pub workload: Text,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<Text>,
    /// Whether the pod had a scheduling gate when it was admitted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub gated: bool,
    /// The reasons, in words for the workload's owner.
    pub why: Vec<String>,
    /// Exactly the rules that we added. A rule that the pod already had is not listed.
    pub rules: Rules,
}

impl Decision {
    pub const VERSION: u32 = 1;
}
