//! Puts one question to many pods of a database, within limits on connections and time.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::model::{Pod, PodState, Template, Text};

#[derive(Clone)]
pub struct ConnectionLimits {
    /// One permit for each connection that may be open. The probes of all databases share it.
    pub all_databases: Arc<Semaphore>,
    /// How many connections to one database may be open.
    pub per_database: usize,
    /// How long all pods of a database together have to answer one question.
    pub time_per_question: Duration,
}

impl ConnectionLimits {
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
            let Some(ip) = pod.ip else { continue };
            if pod.state == PodState::Terminating {
                continue;
            }
            questions.push(async move {
                let _permit = self.all_databases.acquire().await;
                (&pod.name, ask(SocketAddr::new(ip, port_of(&pod.template))).await)
            });
        }
        stream::iter(questions).buffer_unordered(self.per_database).take_until(sleep(self.time_per_question))
    }
}
