//! How far apart a workload asks to be.

use super::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    /// Never shares, even if a pod must wait.
    Required,
    /// Shares only as much as the number of domains forces.
    Balanced,
    /// Never blocks.
    Preferred,
    Off,
}

impl Mode {
    pub fn is_hard(self) -> bool {
        matches!(self, Self::Required | Self::Balanced)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mechanism {
    Auto,
    /// No pod anti-affinity where distinct zones imply distinct nodes.
    Spread,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Policy {
    pub zone: Mode,
    /// Node labels between zone and node, widest first.
    pub levels: Vec<(Text, Mode)>,
    pub node: Mode,
    /// Declared zones. None means those that have usable nodes.
    pub zones: Vec<Text>,
    pub max_per_node: Option<usize>,
    pub mechanism: Mechanism,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            zone: Mode::Balanced,
            levels: Vec::new(),
            node: Mode::Required,
            zones: Vec::new(),
            max_per_node: None,
            mechanism: Mechanism::Auto,
        }
    }
}
