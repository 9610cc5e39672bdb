//! The steps of a pod's review that never wait, and so can run on any thread. Each step says what the review needs
//! next.

use std::sync::Arc;

use super::request::CreateRequest;
use super::verdict::Verdict;
use crate::cluster::{Cluster, Focus};
use crate::model::Pod;
use crate::placement::{Plan, SlotId};
use crate::telemetry::AdmissionOutcome;
use crate::view::{ViewInputs, WorkloadView};
use crate::webhook::queue::{INLINE_FALLBACK_SLOTS, INLINE_PLAN_SLOTS, Job, JobKind, has_costly_rules};
use crate::workload::{Enabled, Identity, MAX_SLOTS, MembershipScope, NoRulesReason, Origin, Recognition};

/// What a review needs next.
pub enum ReviewState {
    /// The pod's owners are not in the cache, or do not account for the pod. They must be read from the API server.
    NeedsOwners,
    /// The plan costs too much for the thread that answers reviews, and must be queued.
    NeedsPlan(Box<IncomingMember>, JobKind),
    /// The plan or the owners did not come in time, or the pod could not be planned with its batch.
    NeedsFallback,
    Decided(Box<Verdict>),
}

impl From<Verdict> for ReviewState {
    fn from(verdict: Verdict) -> Self {
        Self::Decided(Box::new(verdict))
    }
}

/// How far a review trusts what the cache says of the pod's owners.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum CachedOwners {
    /// If the owners do not account for the pod, the watch may be behind, and they are read again.
    MayBeBehind,
    /// The review has tried to read the owners, or has no time or need to. It goes on with what the cache has.
    Final,
}

/// Why a member has no view of its workload.
pub enum WhyNoView {
    NeedsOwners,
    NoRules(NoRulesReason),
}

/// A pod that is being created.
#[derive(Clone)]
pub struct IncomingPod {
    pub cluster: Arc<Cluster>,
    pub request: Arc<CreateRequest>,
    /// The record made from the request's manifest.
    pub pod: Arc<Pod>,
}

/// An incoming pod that has been recognised as a member of a workload.
pub struct IncomingMember {
    pub incoming: IncomingPod,
    pub identity: Identity,
    pub owners: CachedOwners,
    /// About how many slots the workload has.
    estimated_slots: usize,
}

impl IncomingPod {
    /// The pod's preset and owners, as the cache has them now.
    pub fn origin(&self) -> Origin {
        self.cluster.index().context(&self.request.namespace).origin(&self.pod.name, &self.pod.template)
    }

    pub fn first_state(&self) -> ReviewState {
        // A pod that is over a size limit gets no rules, so its owners are not worth a read.
        if self.pod.template.over_limit.is_some() {
            return self.try_inline(CachedOwners::Final);
        }
        if self.cluster.may_be_behind_on(&self.request.namespace, &self.pod, &self.origin()) {
            return ReviewState::NeedsOwners;
        }
        self.try_inline(CachedOwners::MayBeBehind)
    }

    /// Decides the pod on the spot if that is cheap, and otherwise says what it needs.
    pub fn try_inline(&self, owners: CachedOwners) -> ReviewState {
        let member = match self.recognise(owners) {
            Ok(member) => member,
            Err(verdict) => return ReviewState::Decided(verdict),
        };
        if let Some(limit) = self.pod.template.over_limit {
            return member.without_rules(&NoRulesReason::OverLimit(limit)).into();
        }
        // A workload over `MAX_SLOTS` is cheap, since its view is refused before any slot is built.
        if member.estimated_slots <= MAX_SLOTS && member.is_costly(INLINE_PLAN_SLOTS) {
            return ReviewState::NeedsPlan(member.into(), JobKind::LargePlan);
        }
        let view = match member.workload_view(&[]) {
            Ok(view) => view,
            Err(why) => return member.state_without_view(&why),
        };
        let slot = view.membership().subject;
        if !member.wants_plan() {
            return member.verdict(&view, slot, None).into();
        }
        match view.quick_plan() {
            Some(plan) => member.verdict(&view, slot, Some(&plan)).into(),
            None => ReviewState::NeedsPlan(member.into(), JobKind::SmallPlan),
        }
    }

    /// The job to queue if even the fallback costs too much for the thread that answers reviews.
    pub fn costly_fallback_job(&self) -> Option<Job> {
        let member = self.recognise(CachedOwners::Final).ok()?;
        if member.is_costly(INLINE_FALLBACK_SLOTS) { Some(member.job(JobKind::Fallback)) } else { None }
    }

    /// The only fallback: a view of the pod's shard alone. That gives the pod the same hard rules as a view of the
    /// whole workload. Its preferred node ignores the other shards, or is left out.
    pub fn fall_back(&self) -> Verdict {
        let member = match self.recognise(CachedOwners::Final) {
            Ok(member) => member,
            Err(verdict) => return *verdict,
        };
        let view = match member.view_inputs(MembershipScope::Shard, &[]) {
            Ok(inputs) => inputs.into_view(),
            Err(reason) => return member.without_rules(&reason),
        };
        let plan = if view.slot_count() <= INLINE_PLAN_SLOTS { view.quick_plan() } else { None };
        member.verdict(&view, view.membership().subject, plan.as_ref())
    }

    /// Fails with the verdict for a pod that is no member, or is switched off.
    fn recognise(&self, owners: CachedOwners) -> Result<IncomingMember, Box<Verdict>> {
        let CreateRequest { namespace, manifest, .. } = &*self.request;
        let index = self.cluster.index();
        let records = index.namespace(namespace);
        // A namespace that could not be read has not opted out: the API server's choice to call us stands.
        if records.has_opted_out() {
            return Err(Verdict::unchanged(AdmissionOutcome::Ignored).into());
        }
        let bad_settings = match index.context(namespace).identify(&self.pod.name, &self.pod.template) {
            Recognition::Member(identity) if identity.settings.enabled != Enabled::False => {
                let estimated_slots = index.estimated_slots(namespace, &identity, &self.pod);
                return Ok(IncomingMember { incoming: self.clone(), identity: *identity, owners, estimated_slots });
            }
            Recognition::Member(_) => Vec::new(),
            Recognition::NonMember(bad_settings) => bad_settings,
        };
        Err(Verdict::left_alone(manifest, &bad_settings, records.repels_unless_admitted(&self.pod)).into())
    }
}

impl IncomingMember {
    fn is_costly(&self, inline_slots: usize) -> bool {
        self.estimated_slots > inline_slots || has_costly_rules(&self.incoming.pod.template)
    }

    pub fn job(&self, kind: JobKind) -> Job {
        Job { kind, namespace: self.incoming.request.namespace.clone(), workload: self.identity.workload.clone() }
    }

    /// A plan is of no use to a pod that only gets labels, or that names its node.
    pub fn wants_plan(&self) -> bool {
        self.identity.settings.enabled == Enabled::True && self.incoming.pod.node.is_none()
    }

    /// A view of the whole workload, with this pod as its subject. `companions` are being created at the same time.
    pub fn workload_view(&self, companions: &[Arc<Pod>]) -> Result<WorkloadView, WhyNoView> {
        let inputs = self.view_inputs(MembershipScope::Workload, companions).map_err(WhyNoView::NoRules)?;
        if inputs.exceeds_owners() && self.owners == CachedOwners::MayBeBehind {
            return Err(WhyNoView::NeedsOwners);
        }
        Ok(inputs.into_view())
    }

    fn view_inputs(&self, scope: MembershipScope, companions: &[Arc<Pod>]) -> Result<ViewInputs, NoRulesReason> {
        let IncomingPod { cluster, request, pod } = &self.incoming;
        let focus = Focus { companions, ..Focus::on(pod, scope) };
        cluster.index().view_inputs(&request.namespace, self.identity.clone(), focus)
    }

    pub fn state_without_view(&self, why: &WhyNoView) -> ReviewState {
        match why {
            WhyNoView::NeedsOwners => ReviewState::NeedsOwners,
            WhyNoView::NoRules(reason) => self.without_rules(reason).into(),
        }
    }

    fn without_rules(&self, reason: &NoRulesReason) -> Verdict {
        Verdict::without_rules(&self.incoming.request.manifest, &self.identity, reason)
    }

    /// `slot` is the pod's slot in the view, if it has one.
    pub fn verdict(&self, view: &WorkloadView, slot: Option<SlotId>, plan: Option<&Plan>) -> Verdict {
        match slot {
            Some(slot) => Verdict::in_slot(&self.incoming.request.manifest, view, slot, plan),
            None => Verdict::unprotected("no rules were added: it is in no shard".into()),
        }
    }
}
