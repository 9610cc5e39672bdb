//! The leader's main loop. It gives a turn to each namespace that has changed, has a timer that ran out, or has writes
//! left. Each turn is a task of its own, so the loop waits for none of them.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{sleep, timeout};

use super::context::{API_DEADLINE, Leader};
use super::databases::AskedDatabases;
use super::queue::WorkQueue;
use super::turn::{LastDecision, NamespaceState};
use crate::cluster::now;
use crate::leader::decide::DecisionInputs;
use crate::model::{Text, UnixMillis};
use crate::telemetry::LeaderTotals;

/// How often the loop looks for work. All changes to a namespace within one tick share a decision.
const TICK: Duration = Duration::from_millis(100);
/// How often our MutatingWebhookConfiguration is read. It is not watched, and a reinstall gives it a new uid.
const OWNER_CHECK_INTERVAL: Duration = Duration::from_secs(2);

struct TrackedNamespace {
    /// None while the namespace is having its turn.
    state: Option<NamespaceState>,
    /// A copy from `state`, for the metrics to use during a turn.
    last_decision: LastDecision,
    /// Every change and timer from before this time has been acted on.
    caught_up_at: UnixMillis,
}

struct FinishedTurn {
    namespace: Text,
    state: NamespaceState,
}

struct NamespaceLoop {
    leader: Arc<Leader>,
    queue: Arc<WorkQueue>,
    inputs: DecisionInputs,
    namespaces: HashMap<Text, TrackedNamespace>,
    turns: JoinSet<Result<FinishedTurn, JoinError>>,
    /// The earliest `caught_up_at` of all namespaces.
    caught_up_at: UnixMillis,
}

/// Fails only if a turn panics.
pub(super) async fn reconcile_namespaces(
    leader: Arc<Leader>,
    asked_databases: watch::Sender<Arc<AskedDatabases>>,
) -> Result<Infallible, JoinError> {
    let mut main_loop = NamespaceLoop {
        leader: leader.clone(),
        queue: Arc::new(WorkQueue::new()),
        inputs: DecisionInputs { timings: leader.timings, owner: None, can_answer_reviews: false },
        namespaces: HashMap::default(),
        turns: JoinSet::new(),
        caught_up_at: UnixMillis::default(),
    };
    let mut next_owner_check = Instant::now();
    loop {
        sleep(TICK).await;
        let has_turn_finished = main_loop.collect_finished_turns()?;
        if !leader.has_fresh_cache() {
            continue;
        }
        let is_owner_check_due = Instant::now() >= next_owner_check;
        if is_owner_check_due {
            next_owner_check = Instant::now() + OWNER_CHECK_INTERVAL;
            main_loop.refresh_inputs().await;
        }
        let looked_at = now();
        for (namespace, state) in main_loop.take_due_namespaces(looked_at) {
            main_loop.start_turn(namespace, state);
        }
        if has_turn_finished || is_owner_check_due {
            main_loop.report_findings();
            asked_databases.send_replace(main_loop.asked_databases());
        }
        main_loop.report_progress(looked_at);
    }
}

impl NamespaceLoop {
    /// Takes back the state of each namespace whose turn is over, and says whether there was any.
    fn collect_finished_turns(&mut self) -> Result<bool, JoinError> {
        let mut has_any_finished = false;
        while let Some(result) = self.turns.try_join_next() {
            let FinishedTurn { namespace, state } = result??;
            if let Some(tracked) = self.namespaces.get_mut(&namespace) {
                tracked.last_decision = state.last_decision.clone();
                tracked.state = Some(state);
            }
            has_any_finished = true;
        }
        Ok(has_any_finished)
    }

    /// If the API server gives no answer, the last known owner is kept.
    async fn refresh_inputs(&mut self) {
        self.inputs.can_answer_reviews = (self.leader.has_certificate)();
        let api = self.leader.api();
        match timeout(API_DEADLINE, api.webhook_configuration_ref(&self.leader.webhook_name)).await {
            Ok(Ok(owner)) => self.inputs.owner = owner,
            Ok(Err(error)) => tracing::warn!(%error, "cannot read the webhook configuration"),
            Err(_timed_out) => {}
        }
    }

    /// Brings the list of namespaces up to date, and takes out the state of each that needs a turn.
    fn take_due_namespaces(&mut self, now: UnixMillis) -> Vec<(Text, NamespaceState)> {
        let index = self.leader.cluster.index();
        let names = index.guarded_namespaces();
        // A namespace stays during its turn, so that it can never have two turns at once.
        self.namespaces.retain(|name, tracked| tracked.state.is_none() || names.contains(name));

        let mut due = Vec::new();
        for name in names {
            let tracked = self.namespaces.entry(name.clone()).or_insert_with(|| TrackedNamespace {
                state: Some(NamespaceState::default()),
                last_decision: LastDecision::default(),
                // A namespace that is new here needed nothing up to the time that the whole loop has caught up to.
                caught_up_at: self.caught_up_at,
            });
            let Some(state) = &tracked.state else { continue };
            let change_count = index.changed_at(name);
            if let Some(time) = state.caught_up_at(change_count, &self.inputs, now) {
                tracked.caught_up_at = tracked.caught_up_at.max(time);
            }
            if let Some(state) = tracked.state.take_if(|state| state.needs_turn(change_count, &self.inputs)) {
                due.push((name.clone(), state));
            }
        }
        due
    }

    fn start_turn(&mut self, namespace: Text, state: NamespaceState) {
        let leader = self.leader.clone();
        let queue = self.queue.clone();
        let inputs = self.inputs.clone();
        self.turns.spawn(async move {
            let state = state.take_turn(&leader, &queue, &namespace, &inputs).await?;
            Ok(FinishedTurn { namespace, state })
        });
    }

    fn report_findings(&self) {
        let mut total = LeaderTotals::default();
        for tracked in self.namespaces.values() {
            total += tracked.last_decision.findings;
        }
        let metrics = &self.leader.metrics;
        metrics.set_leader_totals(total);
        metrics.set_workloads(self.namespaces.iter().map(|(name, it)| (name, &*it.last_decision.workload_findings)));
        let nodes = self.leader.cluster.index().topologies().nodes.clone();
        metrics.set_zones(nodes.zones().iter());
    }

    fn asked_databases(&self) -> Arc<AskedDatabases> {
        let mut databases = HashMap::default();
        for (namespace, tracked) in &self.namespaces {
            for database in &tracked.last_decision.asked_databases {
                databases.insert((namespace.clone(), database.workload.clone()), database.clone());
            }
        }
        Arc::new(AskedDatabases { databases, owner: self.inputs.owner.clone() })
    }

    /// Sets the metric that says up to when the leader has acted on everything.
    fn report_progress(&mut self, looked_at: UnixMillis) {
        self.caught_up_at = self.namespaces.values().map(|tracked| tracked.caught_up_at).min().unwrap_or(looked_at);
        self.leader.metrics.set_leader_caught_up(self.caught_up_at);
    }
}
