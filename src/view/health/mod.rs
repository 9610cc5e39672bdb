//! Whether a workload is up, which failures would take it down, and whether its members are as far apart as promised.
//!
//! In goes a `WorkloadView`. Only members that serve and are not known to be behind count, and `view::members` says which those are.
//!
//! | File | What comes out |
//! | --- | --- |
//! | `availability` | [`Losses`]: the shards and majorities that are lost when some nodes fail |
//! | `risks` | A [`Risk`] for each zone, rack or node whose failure would lose something, with what would fix it |
//! | `crowding` | [`Crowding`]: which members share a domain, and which domain is free |
//! | `pile` | The zone or node that holds too many primaries |
//! | `dead_nodes` | [`OnDeadNode`]: a pod that Kubernetes will not replace while its node is silent |
//! | `assessment` | The workload's [`Health`], which the leader exports as a metric |
//! | `judgement` | The [`Judgement`] that the commands report: the health, and whether the promises are kept |
//! | `survival` | [`Survival`]: whether the workload stays up without the domains that a user names |

mod assessment;
mod availability;
mod crowding;
mod dead_nodes;
mod judgement;
mod pile;
mod risks;
mod survival;

pub use self::assessment::{Health, PairingTrust};
pub use self::availability::{Losses, PrimariesLeft, ShardLoss};
pub use self::crowding::Crowding;
pub use self::dead_nodes::OnDeadNode;
pub use self::judgement::{JudgedFor, Judgement, MembershipCertainty, UnplacedMember, WhyUnplaced};
pub use self::risks::{Risk, RiskFix};
pub use self::survival::{AfterLoss, FailedDomain, ShardAfterLoss, Survival};
