//! Carries out the leader's decisions. The cache goes in, and calls to the API server come out.
//!
//! `term` runs four loops for as long as this shardspread pod leads. All of them share the [`Leader`] in `context`.
//!
//! | Loop | Job |
//! | --- | --- |
//! | `namespaces` | Gives a `turn` to each namespace that needs one. A turn waits in the `queue`, decides, and passes each write to `send` |
//! | `databases` | Keeps a `poller` for each database that is asked, which stores its answers |
//! | `follow_ups` | Hands over the role of a primary that must go, and wakes rollouts that may go on |
//! | `sweep` | Deletes our Leases that are no longer needed |

mod context;
mod databases;
mod follow_ups;
mod namespaces;
mod poller;
mod queue;
mod send;
mod sweep;
mod term;
mod turn;

pub use self::context::Leader;
pub use self::send::{WriteTarget, call_api};
