//! Puts one question to many pods of a database, within limits on connections and time.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::sleep;

use crate::model::{Pod, PodState, Template, Text};

/// A database whose servers all hang holds only this many of the connections.
const MAX_CONNECTIONS_PER_DATABASE: usize = 16;
/// A reply up to this size is always read. It is enough for a Redis Cluster of a hundred servers.
const SMALL_REPLY_BYTES: usize = 16 << 10;
/// The memory that all larger replies share while they are being read.
const LARGE_REPLIES_BYTES: usize = 8 << 20;

/// Clones share their limits.
#[derive(Clone)]
pub struct ConnectionLimits {
    /// One permit for each connection that may be open.
    connections: Arc<Semaphore>,
    /// One permit for each byte of a large reply.
    large_replies: Arc<Semaphore>,
    /// How long all pods of a database together have to answer one question.
    time_per_question: Duration,
}

impl ConnectionLimits {
    /// `max_connections` is for all databases together.
    pub fn new(max_connections: usize, time_per_question: Duration) -> Self {
        Self {
            connections: Arc::new(Semaphore::new(max_connections)),
            large_replies: Arc::new(Semaphore::new(LARGE_REPLIES_BYTES)),
            time_per_question,
        }
    }

    /// The same limits, with another time for each question.
    pub(super) fn with_time_per_question(&self, time_per_question: Duration) -> Self {
        Self { time_per_question, ..self.clone() }
    }

    /// Waits until there is memory for a reply of this length, and keeps that memory until the result is dropped.
    pub(super) async fn reserve_reply(&self, length: u32) -> Option<SemaphorePermit<'_>> {
        if length as usize <= SMALL_REPLY_BYTES {
            return None;
        }
        self.large_replies.acquire_many(length).await.ok()
    }

    /// Runs `ask` for each pod, in the given order, and yields each pod's name with its reply as that arrives. The
    /// stream ends when the time is up, even if some pods have not been asked.
    ///
    /// Only the pods' own addresses are dialled. A terminating pod is left out, as it may have lost its address already.
    pub(super) fn ask_pods<'a, Asking: Future>(
        &'a self,
        pods: Vec<&'a Arc<Pod>>,
        port_of: fn(&Template) -> u16,
        ask: impl Fn(SocketAddr) -> Asking + Copy,
    ) -> impl Stream<Item = (&'a Text, Asking::Output)> {
        let mut questions = Vec::new();
        for pod in pods {
            let Some(ip) = pod.addresses.first() else { continue };
            if pod.state == PodState::Terminating {
                continue;
            }
            questions.push(async move {
                let _permit = self.connections.acquire().await;
                (&pod.name, ask(SocketAddr::new(ip, port_of(&pod.template))).await)
            });
        }
        stream::iter(questions).buffer_unordered(MAX_CONNECTIONS_PER_DATABASE).take_until(sleep(self.time_per_question))
    }
}
