//! The form in which tests see the leader's writes. The running leader does not use it.

use serde_json::Value;

use super::decide::WriteKind;

/// One write, as the recorder in `server/offline.rs` took it down.
#[derive(Clone, Debug)]
pub struct Request {
    pub verb: WriteKind,
    /// The name of the pod or budget. Empty for the ended waits.
    pub name: String,
    /// The object or merge patch that the API server would get. For a delete, the preconditions.
    pub body: Value,
}
