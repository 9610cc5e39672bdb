//! Lets the reviews that wait for the same plan share one view and one plan.
//!
//! A StatefulSet creates 200 pods at once. The first review opens a batch and queues a job. The other reviews join
//! that batch while the job waits. When the job's turn comes the batch is closed, and one plan answers all of its
//! pods. A pod that arrives after that opens the next batch.
//!
//! Anyone may post a review of a pod that will never exist, so one review must not change the rules of another pod.
//! Only pods that their set already declares share a view, since they tell it nothing that it did not know.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::incoming::{CachedOwners, IncomingMember, IncomingPod, ReviewState, WhyNoView};
use crate::model::{OwnerKind, Template, Text};
use crate::placement::SlotId;
use crate::view::WorkloadView;
use crate::webhook::queue::{Job, JobKind, Queue};

/// Members with equal keys can be planned in one view.
#[derive(Clone, PartialEq, Eq, Hash)]
struct BatchKey {
    job: Job,
    template: Arc<Template>,
    set: Option<(OwnerKind, Text)>,
    /// A dry run must not change what a real pod is given.
    is_dry_run: bool,
    owners: CachedOwners,
    /// The name of a pod that needs a view of its own.
    sole_pod: Option<Text>,
    /// The claims that the pod mounts besides those that its set makes for it.
    other_claims: Vec<Text>,
    node: Option<Text>,
}

impl BatchKey {
    fn new(member: &IncomingMember, kind: JobKind) -> Self {
        let IncomingPod { cluster, request, pod } = &member.incoming;
        let origin = &member.identity.origin;
        let declared_claims = origin.own_set().and_then(|set| set.claims_of_declared_pod(&pod.name));
        let is_as_declared =
            declared_claims.as_ref().is_some_and(|declared| declared.iter().all(|claim| pod.claims.contains(claim)));
        // Only a view's subject can take the place of a cached pod, which a pod does if it has the same name, or may
        // do if its preset names members by a label.
        let needs_own_view = !is_as_declared
            || pod.node.is_some()
            || origin.preset.as_ref().is_some_and(|preset| preset.member.is_some())
            || cluster.index().namespace(&request.namespace).pod(&pod.name).is_some();
        let declared_claims = if is_as_declared { declared_claims.unwrap_or_default() } else { Vec::new() };
        Self {
            job: member.job(kind),
            template: pod.template.clone(),
            set: origin.set_key.clone(),
            is_dry_run: request.is_dry_run,
            owners: member.owners,
            sole_pod: needs_own_view.then(|| pod.name.clone()),
            other_claims: pod.claims.iter().filter(|claim| !declared_claims.contains(claim)).cloned().collect(),
            node: pod.node.clone(),
        }
    }
}

struct WaitingReview {
    member: IncomingMember,
    reply: oneshot::Sender<ReviewState>,
}

/// The batches that are waiting for their turn.
pub struct Batches {
    queue: Queue,
    open: Mutex<HashMap<BatchKey, Vec<WaitingReview>>>,
}

impl Batches {
    pub fn new(queue: Queue) -> Self {
        Self { queue, open: Mutex::default() }
    }

    /// Adds the member to its batch, and waits for the batch to be planned. If the batch's turn has not come by the
    /// `until` of its first review, every review in it needs the fallback.
    pub async fn plan(self: &Arc<Self>, member: IncomingMember, kind: JobKind, until: Instant) -> ReviewState {
        let key = BatchKey::new(&member, kind);
        let (reply, next_state) = oneshot::channel();
        let is_first = {
            let mut open = self.open.lock();
            let batch = open.entry(key.clone()).or_default();
            batch.push(WaitingReview { member, reply });
            batch.len() == 1
        };
        if is_first {
            // The batch has a task of its own, so that it is still planned if the first review's client hangs up.
            tokio::spawn(self.clone().plan_in_turn(key, until));
        }
        next_state.await.unwrap_or(ReviewState::NeedsFallback)
    }

    async fn plan_in_turn(self: Arc<Self>, key: BatchKey, until: Instant) {
        let permit = self.queue.wait_for_thread(&key.job, until).await;
        let batch = self.open.lock().remove(&key).unwrap_or_default();
        // Returning early drops each `reply`, which sends its review to the fallback.
        let Some(permit) = permit else { return };
        let still_waiting = batch.into_iter().filter(|review| !review.reply.is_closed());
        let (members, replies): (Vec<_>, Vec<_>) = still_waiting.map(|review| (review.member, review.reply)).unzip();
        let Some(states) = permit.run(move || plan_together(&members)).await else { return };
        for (reply, state) in replies.into_iter().zip(states) {
            // This fails only if the review has stopped waiting.
            let _ = reply.send(state);
        }
    }
}

/// Plans the members of one batch in one view. Returns the next state of each, in the same order.
fn plan_together(members: &[IncomingMember]) -> Vec<ReviewState> {
    // A pod that is being reviewed twice enters the view once.
    let by_name: BTreeMap<_, _> =
        members.iter().map(|member| (member.incoming.pod.name.natural_order(), member)).collect();
    let mut distinct_members = by_name.into_values();
    // The last by name is the view's subject: owners that account for db-59 also account for db-0 to db-58.
    let Some(subject) = distinct_members.next_back() else { return Vec::new() };
    let companions: Vec<_> = distinct_members.map(|member| member.incoming.pod.clone()).collect();
    let has_companions = !companions.is_empty();

    let view = match subject.workload_view(&companions) {
        Ok(view) => view,
        // The reason may apply to only one of the pods, so the fallback looks at each pod by itself.
        Err(WhyNoView::NoRules(_)) if has_companions => {
            return members.iter().map(|_| ReviewState::NeedsFallback).collect();
        }
        Err(why) => return members.iter().map(|member| member.state_without_view(&why)).collect(),
    };
    let plan = subject.wants_plan().then(|| view.plan());
    let slots = slots_of_incoming_pods(&view);
    let next_state = |member: &IncomingMember| {
        let slot = slots.get(&member.incoming.pod.name).copied();
        if slot.is_none() && has_companions {
            // In a view of its own, the pod is told why its shard is not known.
            return ReviewState::NeedsFallback;
        }
        member.verdict(&view, slot, plan.as_ref()).into()
    };
    members.iter().map(next_state).collect()
}

/// The slots of the view's subject and its companions, by the pod's name.
fn slots_of_incoming_pods(view: &WorkloadView) -> BTreeMap<&Text, SlotId> {
    let mut slots = BTreeMap::new();
    for (id, member) in view.membership().members() {
        if let Some(pod) = &member.slot.pod
            && !pod.is_stored()
        {
            slots.insert(&pod.name, id);
        }
    }
    if let Some((id, pod)) = view.subject() {
        slots.insert(&pod.name, id);
    }
    slots
}
