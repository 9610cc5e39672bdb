//! The cases in which a promise does not apply. Each use of one is counted.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// The workload was scaled, resharded or paired anew, and the answer was given before the replica could know.
    ShardsChanged,
    /// A setting was changed, and the answer was given before the replica could know.
    SettingChanged,
    /// The pod's own volume is in this zone or on this node, and returning to it outranks staying apart.
    OwnVolumeIsThere,
    /// The pod's volume is in a zone that has no more nodes than siblings.
    NoFreeNodeNearOwnVolume,
    /// A wait of this workload has ended, after which its members may share a zone.
    WaitEnded,
    /// The pod has a hard spread of its own on the zone, and Kubernetes allows no second one.
    OwnZoneSpread,
    /// The rules of a `group` select by our labels, which a sibling that missed the webhook has yet to get.
    SiblingInGroupMissedWebhook,
    /// The sibling's volume is newer than the pod's rules, and the leader has had no time to recreate the pod.
    VolumeNewerThanRules,
    /// Under Karpenter the node of a local volume is named only once its member is away. The sibling left it after
    /// the pod's rules were chosen, and the leader has had no time to recreate the pod.
    SiblingLeftAfterRules,
    /// The Pending pod is beyond its StatefulSet's size, and waits only to be deleted.
    BeingScaledAway,
    /// The pod's own scheduling rule would keep it, or the member that it waits for, Pending with no webhook too.
    KeptDownByOwnRule,
    /// No replica was running, so the eviction webhook failed open.
    WebhookWasDown,
    /// The pod was not running when its eviction was reviewed, and started before the delete.
    StartedAfterReview,
    /// The other member was running when the eviction was reviewed, and no eviction that we granted stopped it.
    FailedAfterReview,
    /// The other member's Node had been deleted, its pod still read Ready, and the watch of nodes lagged.
    NodeDeletionNotYetInCache,
    /// The member, or another shard's, became a primary between the review and the delete.
    PromotedAfterReview,
    /// The other member has no volume and no node to wait for, and enough members remain without it.
    MoreMembersThanNodes,
    /// The other member can only return to the node that is being drained, and enough remain on other nodes.
    WaitsForDrainedNode,
    /// The drained node has the local volumes of so many members that the database would be down without them.
    DatabaseNeedsTheNode,
    /// The rollout had been held for five minutes, after which one pod passes.
    RolloutStoppedWaiting,
    /// Most primaries were down, so a Redis Cluster could not hand a primary's role over.
    NoHandoverPossible,
    /// The database is never asked, so a member that is Ready and behind counts as a copy.
    DatabaseIsNotAsked,
    /// A Redis primary is down while its replica runs, and the replica had no roles to go by.
    RolesNotKnown,
    /// A crash, a person or a lost node stopped the primary or the member that would have replaced it.
    NotADisruption,
    /// The shard has one member, which has come back without its data.
    NoOtherCopy,
    /// The leader's cache had yet to get a change that bears on where the pod fits.
    RoomTakenUnseen,
    /// A step did not help, as when the scheduler passed over our preference, and the leader has said so.
    RepairGaveUp,
}
