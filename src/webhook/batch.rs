//! Lets the reviews that wait for one workload's turn share one view and one plan.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::member::{Likeness, Member, State};
use super::queue::Queue;

type Waiting = Vec<(Member, oneshot::Sender<State>)>;

pub struct Batches {
    pub queue: Queue,
    open: Mutex<HashMap<Likeness, Waiting>>,
}

impl Batches {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { queue: Queue::new(), open: Mutex::default() })
    }

    /// The first review of a batch queues for all, and the batch stays open until its turn comes or `until` does.
    pub async fn plan(self: &Arc<Self>, member: Member, until: Instant) -> State {
        let ((sender, verdict), likeness) = (oneshot::channel(), member.likeness());
        let is_first = {
            let mut open = self.open.lock();
            let waiting = open.entry(likeness.clone()).or_default();
            waiting.push((member, sender));
            waiting.len() == 1
        };
        if is_first {
            // A task of its own, so that the others do not depend on the first one's client staying.
            tokio::spawn(self.clone().run(likeness, until));
        }
        verdict.await.unwrap_or(State::OutOfTime)
    }

    async fn run(self: Arc<Self>, likeness: Likeness, until: Instant) {
        let turn = self.queue.turn(&likeness.namespace, &likeness.workload, until).await;
        let waiting = self.open.lock().remove(&likeness).unwrap_or_default();
        let Some(turn) = turn else { return };
        let (members, senders): (Vec<_>, Vec<_>) =
            waiting.into_iter().filter(|(_, sender)| !sender.is_closed()).unzip();
        let states = turn.run(move || Member::plan_together(&members)).await.unwrap_or_default();
        senders.into_iter().zip(states).for_each(|(sender, state)| drop(sender.send(state)));
    }
}
