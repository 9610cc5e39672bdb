//! Acts on the refusals that any shardspread pod has recorded: starts handovers, and wakes held rollouts.
//!
//! A StatefulSet's controller that is refused waits twice as long each time, for up to 17 minutes. But it tries again
//! at once if one of its pods changes. So we change a label of ours on a pod that may go.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use tokio::sync::Mutex;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{sleep, timeout};

use super::context::{API_DEADLINE, Leader};
use super::queue::WRITE_INTERVAL;
use crate::cluster::api::{ApiWriter, LabelChange};
use crate::cluster::now;
use crate::model::{HandoverOccasion, HeldPod, WAKE_LABEL};
use crate::probes::OnDemandProbes;

/// How often the grants in the cache are looked through.
const TICK: Duration = Duration::from_millis(200);
/// The pause before the same thing is done again for the same pod.
const PAUSE: Duration = Duration::from_secs(1);
/// The further pause after a pod's label was changed.
const PAUSE_AFTER_WAKING: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Errand {
    HandOver(HeldPod, HandoverOccasion),
    Wake(HeldPod),
}

struct Runner {
    leader: Arc<Leader>,
    databases: OnDemandProbes,
    /// Held for `WRITE_INTERVAL` before each write, which limits their rate.
    write_turn: Mutex<()>,
}

/// Each errand is a task of its own, since a switchover takes seconds. Fails only if one panics.
pub(super) async fn follow_up_refusals(leader: Arc<Leader>) -> Result<Infallible, JoinError> {
    let databases = OnDemandProbes::new(leader.prober.clone());
    let runner = Arc::new(Runner { leader: leader.clone(), databases, write_turn: Mutex::new(()) });
    let mut tasks = JoinSet::new();
    let mut under_way = HashSet::default();
    loop {
        sleep(TICK).await;
        while let Some(finished) = tasks.try_join_next() {
            under_way.remove(&finished?);
        }
        if !leader.has_fresh_cache() {
            continue;
        }
        let follow_ups = leader.evictor.follow_ups();
        leader.metrics.set_rollouts_without_limit(follow_ups.rollouts_without_limit);
        let handovers = follow_ups.handovers.into_iter().map(|(pod, occasion)| Errand::HandOver(pod, occasion));
        for errand in handovers.chain(follow_ups.held_rollouts.into_iter().map(Errand::Wake)) {
            if under_way.insert(errand.clone()) {
                tasks.spawn(runner.clone().run(errand));
            }
        }
    }
}

impl Runner {
    async fn run(self: Arc<Self>, errand: Errand) -> Errand {
        let (pod, result) = match &errand {
            Errand::HandOver(pod, occasion) => {
                (pod, self.leader.evictor.hand_over(pod, *occasion, &self.leader.api(), &self.databases).await)
            }
            Errand::Wake(pod) => (pod, self.wake_if_due(pod).await),
        };
        if let Err(error) = result {
            let HeldPod { namespace, name, .. } = pod;
            tracing::warn!(error = format!("{error:#}"), %namespace, %name, "cannot follow up a refusal");
        }
        sleep(PAUSE).await;
        errand
    }

    async fn wake_if_due(&self, held: &HeldPod) -> anyhow::Result<()> {
        let api = self.leader.api();
        let Some(pod) = self.leader.evictor.pod_to_wake(held, &api, &self.databases).await? else { return Ok(()) };
        {
            let _turn = self.write_turn.lock().await;
            sleep(WRITE_INTERVAL).await;
        }
        let labels = [(WAKE_LABEL, Some(now().0.to_string().into()))];
        match timeout(API_DEADLINE, api.label_pod(&held.namespace, LabelChange { pod: &pod, labels: &labels })).await? {
            // The pod has been replaced meanwhile.
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409 | 422) => {}
            written => written?,
        }
        sleep(PAUSE_AFTER_WAKING).await;
        Ok(())
    }
}
