//! The ways in which the product is known to break a promise.
//!
//! A check names one of these only where it has found that fault's own cause. Each has a history in
//! `scripts.rs`, and a test fails once that history no longer shows it. Whoever fixes a fault deletes
//! its entry here, and the compiler then points to the code that recognised it.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KnownFault {
    /// Under Karpenter no rule may name a host, so a sibling can take the node that has a member's local volume.
    LocalVolumeUnkeptUnderKarpenter,
    /// A drain is held for a member that can only return to the drained node, so waiting cannot help.
    DrainWaitsForItself,
}

impl KnownFault {
    pub const ALL: [Self; 2] = [Self::LocalVolumeUnkeptUnderKarpenter, Self::DrainWaitsForItself];
}
