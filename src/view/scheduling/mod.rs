//! What the scheduler will do with a member's pod.
//!
//! In go a workload's view and a pod. Out come the rules that a new pod gets (`rules`), what keeps a pod off each
//! node (`obstacles`), and what would free a Pending one (`pending`). `fit` has the one check of a pod against a
//! node that all of them use. The planner has a check of its own, since it tries layouts that do not exist.

mod fit;
mod neighbours;
mod obstacles;
mod own_rules;
mod pending;
mod restart;
mod rules;

pub use self::fit::{Obstacle, RuleOwner};
pub(super) use self::neighbours::Neighbours;
pub use self::obstacles::Obstacles;
pub use self::pending::{Diagnosis, Recreation};
pub use self::restart::Until;
pub(super) use self::restart::{EvictedPod, RestartCheck};
pub use self::rules::SlotRules;
