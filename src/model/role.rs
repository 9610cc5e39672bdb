//! A member's role in its shard.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Primary,
    Replica,
    #[default]
    Unknown,
}

impl Role {
    /// The word that labels and reports use. An unknown role has none.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Primary => Some("primary"),
            Self::Replica => Some("replica"),
            Self::Unknown => None,
        }
    }
}
