//! What each command works out, as typed results.
//!
//! In go the options that `cli` has parsed, and either a cluster or some manifests. Out comes one result for each
//! command, with its exit status. Nothing here prints, and `cli` decides nothing.
//!
//! | File or folder | Job |
//! | --- | --- |
//! | `audit`, `explain`, `drain_plan`, `status`, `plan`, `rebalance` | The command of that name |
//! | `report` | All that is said of one workload, shared by `audit`, `explain` and `plan` |
//! | `settle` | What `audit --wait` waits for |
//! | `skipped` | The objects that may be databases, and are in no report |
//! | `snapshot` | Reads a cluster once |
//! | `exit` | The exit statuses, and `--fail-on` |

pub mod audit;
pub mod drain_plan;
mod exit;
pub mod explain;
pub mod plan;
pub mod rebalance;
pub mod report;
pub mod settle;
mod skipped;
mod snapshot;
pub mod status;

pub use self::exit::{ExitStatus, FailOn};
pub use self::skipped::{SkippedObject, WhySkipped};
pub use self::snapshot::Snapshot;
