//! All that the commands say of one workload.
//!
//! In goes a `WorkloadView`. Out comes a [`WorkloadReport`], which holds names in place of the view's node numbers,
//! and so outlives the view. Its health and whether it keeps its promises are `view::health`'s, and are not changed here.
//!
//! | File | Job |
//! | --- | --- |
//! | `workload` | The report itself, and its warnings |
//! | `layout` | Where each member runs, and which zones count |
//! | `guards` | The PodDisruptionBudgets and the webhook that guard a shard |
//! | `advice` | For `audit`: the moves and commands that would spread a workload |
//! | `changes` | For `plan`: the workload before the manifests, and what they do to its pods |

mod advice;
mod changes;
mod guards;
mod layout;
mod workload;

pub use self::advice::{SpreadAdvice, SuggestedMove};
pub use self::changes::{BeforePlan, PodChange, PodChangeKind};
pub(super) use self::guards::NamespaceGuards;
pub use self::guards::ShardGuard;
pub(super) use self::layout::counted_zones;
pub use self::layout::{CountedZone, ReportedMember, ReportedShard, ReportedSync};
pub use self::workload::{ReportWarning, WorkloadReport, worst_first};
