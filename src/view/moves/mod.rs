//! The fewest restarts that spread a shard whose members share a zone or a node.
//!
//! In goes a `WorkloadView`. Out come proposals only: the leader's repair may carry out a [`Move`] or a failover, and
//! the commands print the rest for a person. `view::disruption` says whether a member may be taken down at all.
//!
//! | File | Job |
//! | --- | --- |
//! | `priority` | Which members we would rather restart, and which must stay |
//! | `claims` | Which volume claims keep a member from a node |
//! | `search` | The move that helps a shard most, and the moves for a whole workload |
//! | `primaries` | The failovers, and further moves, that spread the primaries over zones and nodes |
//! | `evening` | The move that evens out the nodes after a repair |
//! | `pairs` | Spreading a shard with no move, by giving replicas to other primaries |
//! | `rebalance` | The moves of the command of that name, and why it cannot make one |
//! | `advice` | What `explain` tells a person to do about one member |

mod advice;
mod claims;
mod evening;
mod pairs;
mod primaries;
mod priority;
mod rebalance;
mod search;

pub use self::advice::{MissingSetup, MoveAdvice, NewVolumeAdvice, eviction_command};
pub use self::pairs::Reassignment;
pub use self::primaries::PrimaryStep;
pub use self::priority::RestartPriority;
pub use self::rebalance::{NoMove, RebalanceMove};
pub use self::search::{Move, StepsLeft, VolumeInMove};
