//! A member on its way to a verdict, on whichever thread.

use std::sync::Arc;

use super::Verdict;
use super::review::Creation;
use crate::cluster::{Cluster, Focus};
use crate::placement::Plan;
use crate::telemetry::{Outcome, Reason};
use crate::view::{ViewInputs, WorkloadView};
use crate::workload::{Enabled, Identity, MAX_SLOTS, Pod, Recognition, Refusal, Scope};

/// A workload of up to this many slots is tried on the spot, which takes microseconds.
const SMALL: usize = 32;
/// Unless its node filter has more entries than this: each is compared with every node.
const SMALL_FILTER: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Cache {
    MayBeBehind,
    CaughtUp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Size {
    Small,
    Large,
}

/// Where a review stands.
pub enum State {
    /// The pod's owners are not in the cache, or do not account for it, and should be read first.
    NeedsOwners,
    /// Its plan costs too much for the thread that answers reviews.
    NeedsPlan(Box<Member>, Size),
    /// Its plan or its owners did not come in time.
    OutOfTime,
    Decided(Box<Verdict>),
}

impl From<Verdict> for State {
    fn from(verdict: Verdict) -> Self {
        Self::Decided(Box::new(verdict))
    }
}

/// A pod that is being created.
#[derive(Clone)]
pub struct Arrival {
    pub cluster: Arc<Cluster>,
    pub creation: Arc<Creation>,
    pub pod: Arc<Pod>,
}

pub struct Member {
    arrival: Arrival,
    pub identity: Identity,
    cache: Cache,
}

impl Arrival {
    /// Fails with the verdict for a pod that gets no rules.
    fn recognise(&self, cache: Cache) -> Result<(Member, usize), Box<Verdict>> {
        let (Creation { namespace, manifest, .. }, index) = (&*self.creation, self.cluster.index());
        let records = index.namespace(namespace);
        // If the namespace could not be read, the API server's choice to call us stands.
        if records.has_opted_out() {
            return Err(Verdict::unchanged(Outcome::Ignored).into());
        }
        let left_alone =
            |faults| Verdict::left_alone(manifest, faults, records.repels_unless_admitted(&self.pod)).into();
        match index.context(namespace).identify(&self.pod.name, &self.pod.template) {
            Recognition::NonMember(faults) => Err(left_alone(&faults)),
            Recognition::Member(identity) if identity.settings.enabled == Enabled::False => Err(left_alone(&[])),
            Recognition::Member(identity) => {
                let size = index.size(namespace, &identity, &self.pod);
                Ok((Member { arrival: self.clone(), identity: *identity, cache }, size))
            }
        }
    }

    /// Does what can be done on the spot.
    pub fn start(&self, cache: Cache) -> State {
        let (member, size) = match self.recognise(cache) {
            Ok(found) => found,
            Err(verdict) => return State::Decided(verdict),
        };
        // A workload past the limit is refused before any slot is built.
        if size <= MAX_SLOTS && (size > SMALL || self.pod.template.filter.size() > SMALL_FILTER) {
            return State::NeedsPlan(member.into(), Size::Large);
        }
        let view = match member.view() {
            Ok(view) => view,
            Err(state) => return state,
        };
        let plan = member.wants_plan().then(|| view.quick_plan());
        match plan {
            Some(None) => State::NeedsPlan(member.into(), Size::Small),
            plan => member.verdict(&view, plan.flatten().as_ref()).into(),
        }
    }

    /// The one fallback. The pod's shard alone gives it the same hard rules, and rougher steering or none.
    pub fn fall_back(&self) -> Verdict {
        let member = match self.recognise(Cache::CaughtUp) {
            Ok((member, _)) => member,
            Err(verdict) => return *verdict,
        };
        match member.inputs(Scope::Shard).map(ViewInputs::into_view) {
            Ok(view) => {
                member.verdict(&view, (view.slot_count() <= SMALL).then(|| view.quick_plan()).flatten().as_ref())
            }
            Err(refusal) => Verdict::refused(&self.creation.manifest, &member.identity, &refusal),
        }
    }
}

impl Member {
    pub fn plan_in_full(&self) -> State {
        match self.view() {
            Ok(view) => self.verdict(&view, self.wants_plan().then(|| view.plan()).as_ref()).into(),
            Err(state) => state,
        }
    }

    fn wants_plan(&self) -> bool {
        self.identity.settings.enabled == Enabled::True && self.arrival.pod.node.is_none()
    }

    fn inputs(&self, scope: Scope) -> Result<ViewInputs, Refusal> {
        let Arrival { cluster, creation, pod } = &self.arrival;
        cluster.index().view_inputs(&creation.namespace, self.identity.clone(), Focus::on(pod, scope))
    }

    fn view(&self) -> Result<WorkloadView, State> {
        match self.inputs(Scope::Workload) {
            Ok(inputs) if inputs.exceeds_owners() && self.cache == Cache::MayBeBehind => Err(State::NeedsOwners),
            Ok(inputs) => Ok(inputs.into_view()),
            Err(refusal) => Err(Verdict::refused(&self.arrival.creation.manifest, &self.identity, &refusal).into()),
        }
    }

    fn verdict(&self, view: &WorkloadView, plan: Option<&Plan>) -> Verdict {
        match view.subject() {
            Some((slot, _)) => Verdict::in_slot(&self.arrival.creation.manifest, view, slot, plan),
            None => Verdict::unchanged(Outcome::Unprotected)
                .with(Reason::NoRules, "no rules were added: it is in no shard".into()),
        }
    }
}
