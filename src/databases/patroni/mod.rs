//! Postgres under Patroni, as Zalando, Crunchy and Timescale run it.
//!
//! - `state` reads how one member stands, from its reply or from its pod's annotation.
//! - `switchover` chooses a candidate by Patroni's own rules, and reads the answer to a switchover.

mod state;
pub mod switchover;

pub(super) use self::state::parse_reply;
pub use self::state::{lag_between_annotations, lag_by_own_annotation, parse_annotation};
