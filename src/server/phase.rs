//! How far the shutdown has got.

use tokio::sync::watch;

/// In the order in which they follow each other.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum ServerPhase {
    Serving,
    /// After SIGTERM. The pod is no longer ready, but is still called until every endpoint list has caught up.
    Draining,
    /// No new connection is accepted, and the answers that are under way are finished.
    Closing,
}

/// Lets a task read the phase, or wait for one.
#[derive(Clone)]
pub struct PhaseWatch(watch::Receiver<ServerPhase>);

impl PhaseWatch {
    /// Also returns the sender that sets the phase.
    pub fn new() -> (watch::Sender<ServerPhase>, Self) {
        let (sender, receiver) = watch::channel(ServerPhase::Serving);
        (sender, Self(receiver))
    }

    pub fn is_shutting_down(&self) -> bool {
        *self.0.borrow() > ServerPhase::Serving
    }

    /// Returns once this phase or a later one has begun, or the sender is gone.
    pub async fn reached(&mut self, phase: ServerPhase) {
        let _ = self.0.wait_for(|current| *current >= phase).await;
    }
}
