//! Carries out the leader's decisions. The cache goes in, and calls to the API server come out.
//!
//! `term` runs three loops for as long as this shardspread pod leads. All three share the [`Leader`] in `context`.
//!
//! | Loop | Job |
//! | --- | --- |
//! | `namespaces` | Gives a `turn` to each namespace that needs one. A turn waits in the `queue`, decides, and passes each write to `send` |
//! | `databases` | Keeps a `poller` for each database that is asked, which stores its answers |
//! | `sweep` | Deletes our Leases that are no longer needed |

mod context;
mod databases;
mod namespaces;
mod poller;
mod queue;
mod send;
mod sweep;
mod term;
mod turn;

pub use self::context::Leader;
pub use self::send::{WriteTarget, call_api};
