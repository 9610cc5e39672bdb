//! The kinds of failure domain: zone, node, and any level between the two, such as a rack.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Node, Text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LevelKind {
    Zone,
    /// A level from the `levels` setting, by its node label.
    Other(Text),
    Node,
}

impl fmt::Display for LevelKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zone => "zone",
            Self::Other(key) => key,
            Self::Node => "node",
        })
    }
}

impl LevelKind {
    /// The name of the node's domain of this kind. None if the node lacks the label.
    pub fn of<'a>(&self, node: &'a Node) -> Option<&'a Text> {
        match self {
            Self::Zone => node.zone(),
            Self::Other(key) => node.labels.get(node.labels.spelling(key)?),
            Self::Node => Some(&node.name),
        }
    }
}
