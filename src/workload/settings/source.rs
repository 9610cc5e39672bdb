//! Where a setting was written.

use std::fmt;

use crate::model::{PREFIX, Text};

/// From the strongest to the weakest.
#[derive(Clone, Debug, PartialEq)]
pub enum SettingSource {
    Pod,
    /// The pod's set, or the custom resource behind that set.
    Owner {
        kind: Text,
        name: Text,
    },
    Namespace,
    Config,
    Preset,
    Default,
}

impl SettingSource {
    /// Whether the source gives defaults to many workloads at once.
    pub(super) fn gives_defaults(&self) -> bool {
        matches!(self, Self::Namespace | Self::Config)
    }
}

impl fmt::Display for SettingSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod => f.write_str("pod"),
            Self::Owner { kind, name } => write!(f, "{kind} {name}"),
            Self::Namespace => f.write_str("namespace"),
            Self::Config => f.write_str("--config"),
            Self::Preset => f.write_str("preset"),
            Self::Default => f.write_str("default"),
        }
    }
}

/// A setting that was not taken.
#[derive(Clone, Debug, PartialEq)]
pub struct SettingError {
    /// As the user spelt it, without the prefix unless that is what is misspelt.
    pub name: Text,
    pub source: SettingSource,
    pub cause: String,
}

impl fmt::Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = if super::is_misspelt_prefix(&self.name) { "" } else { PREFIX };
        write!(f, "{prefix}{} on the {}: {}", self.name.escape_debug(), self.source, self.cause)
    }
}
