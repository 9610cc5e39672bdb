//! The ways in which the product is known to break a promise.
//!
//! A check names one of these only where it has found that fault's own cause. Each has a history in
//! `scripts.rs`, and a test fails once that history no longer shows it. Whoever fixes a fault deletes
//! its entry here, and the compiler then points to the code that recognised it.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum KnownFault {
    /// A replica re-reads a pod that it let go for only 20 seconds. If its pod watch lags for longer, the cache
    /// still shows that pod Ready, and a sibling is let go too.
    LaggingWatchOutlastsGrant,
    /// A replica judges siblings by its cache, so it misses one that has just crashed or been deleted.
    SiblingFailureNotYetInCache,
    /// The cache shows the pod's node as not ready although it is back, so the pod goes as if it were down.
    NodeRecoveryNotYetInCache,
    /// A replica that knows its cache to be old allows every eviction, with a warning.
    OldCacheAllowsUnchecked,
    /// A pod that still reads Ready counts as serving although its Node has been deleted.
    PodOnDeletedNodeCounts,
    /// A grant lapses after five seconds, while another webhook may still be holding up that eviction.
    GrantLapsesInFlight,
    /// The stored roles of a Redis Cluster are believed however long ago the database was asked.
    RolesOfAnyAgeTrusted,
    /// The database is not asked before an eviction, so a replica that was promoted seconds ago goes as a replica.
    PromotionNotYetPolled,
    /// A Redis primary with no replica is neither held for the majority of primaries nor counted against it.
    LonePrimaryNotCounted,
    /// A sibling that is Ready counts as a copy while it is still catching up.
    ReadyTakenForInSync,
    /// The primary is evicted while every sibling is Ready and behind, and one of those is promoted.
    EvictionLosesWrites,
    /// A Redis primary with no disk is evicted with no handover, returns before a failover, and empties its replicas.
    PrimaryReturnsEmpty,
    /// Nothing reviews a rolling update's deletes, so each StatefulSet rolls whatever state the shard is in.
    RolloutsAreUnguarded,
    /// Under Karpenter no rule may name a host, so a sibling can take the node that has a member's local volume.
    LocalVolumeUnkeptUnderKarpenter,
    /// A drain is held for a member that can only return to the drained node, so waiting cannot help.
    DrainWaitsForItself,
}

impl KnownFault {
    pub const ALL: [Self; 15] = [
        Self::LaggingWatchOutlastsGrant,
        Self::SiblingFailureNotYetInCache,
        Self::NodeRecoveryNotYetInCache,
        Self::OldCacheAllowsUnchecked,
        Self::PodOnDeletedNodeCounts,
        Self::GrantLapsesInFlight,
        Self::RolesOfAnyAgeTrusted,
        Self::PromotionNotYetPolled,
        Self::LonePrimaryNotCounted,
        Self::ReadyTakenForInSync,
        Self::EvictionLosesWrites,
        Self::PrimaryReturnsEmpty,
        Self::RolloutsAreUnguarded,
        Self::LocalVolumeUnkeptUnderKarpenter,
        Self::DrainWaitsForItself,
    ];
}
