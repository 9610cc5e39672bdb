//! `explain`: all that is known of one pod, or of the pod of a StatefulSet that most needs attention.
//!
//! In go a snapshot of one namespace and the name that the user gave. Out comes an [`Explanation`].
//!
//! | File | Job |
//! | --- | --- |
//! | `subject` | Finds the pod that the name means |
//! | `recognition` | How the pod was recognised as a member, or which presets nearly match it |
//! | `pending` | Why the pod has no node, and what would help |
//! | `explanation` | Puts those together with the pod's settings, its shard, and the advice on moving it |

mod explanation;
mod pending;
mod recognition;
mod subject;

pub use self::explanation::{ExplainWarning, ExplainedMember, ExplainedSetting, ExplainedShard, Explanation, run};
pub use self::pending::{ObstacleFix, PendingFix, WhyPending};
pub use self::recognition::{HowRecognised, NearMiss, PresetMismatch};
pub use self::subject::{ObjectName, WantedKind};
