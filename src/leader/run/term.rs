//! One term as the leader.

use std::convert::Infallible;
use std::sync::Arc;

use tokio::sync::watch;
use tokio::task::JoinError;

use super::context::Leader;
use super::databases::follow_databases;
use super::follow_ups::follow_up_refusals;
use super::namespaces::reconcile_namespaces;
use super::sweep::sweep_leases;

impl Leader {
    /// Runs until it is dropped, or one of its tasks panics. A term starts with no timers, so a new leader waits out
    /// every delay afresh, except the waits of Pending members.
    pub async fn lead(self: Arc<Self>) -> Result<Infallible, JoinError> {
        // The decisions find the databases to ask, and the polling and the sweep read that list.
        let (sender, asked_databases) = watch::channel(Arc::default());
        tokio::select! {
            failure = reconcile_namespaces(self.clone(), sender) => failure,
            failure = follow_databases(self.clone(), asked_databases.clone()) => failure,
            failure = follow_up_refusals(self.clone()) => failure,
            never = sweep_leases(&self, asked_databases) => Ok(never),
        }
    }
}
