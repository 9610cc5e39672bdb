//! A member on its way to a verdict, on whichever thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Verdict;
use super::review::Creation;
use crate::cluster::{Cluster, Focus};
use crate::model::{Kind, Pod, SMALL_RECORD_BYTES, Template, Text, estimated_bytes};
use crate::placement::{Plan, SlotId};
use crate::telemetry::{Outcome, Reason};
use crate::view::{ViewInputs, WorkloadView};
use crate::workload::{Enabled, Identity, MAX_SLOTS, NoRulesReason, Recognition, Scope};

/// A workload of up to this many slots is tried on the spot, which takes microseconds.
const SMALL: usize = 32;
/// Unless its node filter has more entries than this: each is compared with every node.
const SMALL_FILTER: usize = 64;
const SMALL_FOR_FALLBACK: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
    identity: Identity,
    cache: Cache,
}

/// Members that agree in this can be planned in one view.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Likeness {
    pub namespace: Text,
    pub workload: Text,
    template: Arc<Template>,
    set: Option<(Kind, Text)>,
    /// A dry run must not change what a real pod is given.
    is_dry_run: bool,
    cache: Cache,
    /// The name and claims of a pod that needs a view of its own.
    alone: Option<(Text, Box<[Text]>)>,
    node: Option<Text>,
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
        if let Some(why) = self.pod.template.over_limit {
            return member.without_view(Some(&NoRulesReason::OverLimit(why)));
        }
        // A workload past the limit is refused before any slot is built.
        if size <= MAX_SLOTS && (size > SMALL || self.has_costly_rules()) {
            return State::NeedsPlan(member.into(), Size::Large);
        }
        let view = match member.view(&[]) {
            Ok(view) => view,
            Err(unviewable) => return member.without_view(unviewable.as_ref()),
        };
        let plan = member.wants_plan().then(|| view.quick_plan());
        match plan {
            Some(None) => State::NeedsPlan(member.into(), Size::Small),
            plan => member.verdict(&view, view.membership().subject, plan.flatten().as_ref()).into(),
        }
    }

    fn has_costly_rules(&self) -> bool {
        self.pod.template.filter.size() > SMALL_FILTER
            || estimated_bytes(&self.pod.template.constraints) > SMALL_RECORD_BYTES
    }

    /// The workload of a member whose fallback, too, costs too much for the thread that answers reviews.
    pub fn has_costly_fallback(&self) -> Option<Text> {
        let (member, size) = self.recognise(Cache::CaughtUp).ok()?;
        (size > SMALL_FOR_FALLBACK || self.has_costly_rules()).then_some(member.identity.workload)
    }

    /// The one fallback. The pod's shard alone gives it the same hard rules, and rougher steering or none.
    pub fn fall_back(&self) -> Verdict {
        let member = match self.recognise(Cache::CaughtUp) {
            Ok((member, _)) => member,
            Err(verdict) => return *verdict,
        };
        match member.inputs(Scope::Shard, &[]).map(ViewInputs::into_view) {
            Ok(view) => member.verdict(
                &view,
                view.membership().subject,
                (view.slot_count() <= SMALL).then(|| view.quick_plan()).flatten().as_ref(),
            ),
            Err(refusal) => Verdict::refused(&self.creation.manifest, &member.identity, &refusal),
        }
    }
}

impl Member {
    pub fn likeness(&self) -> Likeness {
        let (Arrival { cluster, creation, pod }, origin) = (&self.arrival, &self.identity.origin);
        // Only a view's subject takes the place of a cached pod, and nameless pods cannot be told apart.
        let is_alone = pod.name.is_empty()
            || origin.preset.as_ref().is_some_and(|preset| preset.member.is_some())
            || cluster.index().namespace(&creation.namespace).pod(&pod.name).is_some();
        Likeness {
            namespace: creation.namespace.clone(),
            workload: self.identity.workload.clone(),
            template: pod.template.clone(),
            set: origin.set_key.clone(),
            is_dry_run: creation.is_dry_run,
            cache: self.cache,
            alone: is_alone.then(|| (pod.name.clone(), pod.claims.clone())),
            node: pod.node.clone(),
        }
    }

    /// For members of one likeness. The last by name is the subject: if its owners account for it, they do for all.
    pub fn plan_together(members: &[Self]) -> Vec<State> {
        let by_name: BTreeMap<_, _> =
            members.iter().map(|member| (member.arrival.pod.name.natural_order(), member)).collect();
        let mut distinct = by_name.into_values();
        let Some(last) = distinct.next_back() else { return Vec::new() };
        let companions: Vec<_> = distinct.map(|member| member.arrival.pod.clone()).collect();
        let view = match last.view(&companions) {
            Ok(view) => view,
            // The fault may be one member's alone, so each falls back.
            Err(Some(_)) if !companions.is_empty() => return members.iter().map(|_| State::OutOfTime).collect(),
            Err(unviewable) => return members.iter().map(|member| member.without_view(unviewable.as_ref())).collect(),
        };
        let plan = last.wants_plan().then(|| view.plan());
        let pods = view.membership().members().filter_map(|(id, slot)| Some((slot.slot.pod.as_ref()?, id)));
        let arriving = pods.filter(|(pod, _)| !pod.is_stored()).map(|(pod, id)| (&pod.name, id));
        let slots: BTreeMap<_, _> = arriving.chain(view.subject().map(|(id, pod)| (&pod.name, id))).collect();
        let state = |member: &Self| match slots.get(&member.arrival.pod.name) {
            // Alone, it is told why its shard is not known.
            None if !companions.is_empty() => State::OutOfTime,
            slot => member.verdict(&view, slot.copied(), plan.as_ref()).into(),
        };
        members.iter().map(state).collect()
    }

    fn wants_plan(&self) -> bool {
        self.identity.settings.enabled == Enabled::True && self.arrival.pod.node.is_none()
    }

    fn inputs(&self, scope: Scope, companions: &[Arc<Pod>]) -> Result<ViewInputs, NoRulesReason> {
        let Arrival { cluster, creation, pod } = &self.arrival;
        cluster.index().view_inputs(
            &creation.namespace,
            self.identity.clone(),
            Focus { companions, ..Focus::on(pod, scope) },
        )
    }

    /// Fails with no refusal if its owners should be read first.
    fn view(&self, companions: &[Arc<Pod>]) -> Result<WorkloadView, Option<NoRulesReason>> {
        let inputs = self.inputs(Scope::Workload, companions)?;
        if inputs.exceeds_owners() && self.cache == Cache::MayBeBehind { Err(None) } else { Ok(inputs.into_view()) }
    }

    fn without_view(&self, refusal: Option<&NoRulesReason>) -> State {
        let refused = |refusal| Verdict::refused(&self.arrival.creation.manifest, &self.identity, refusal).into();
        refusal.map_or(State::NeedsOwners, refused)
    }

    fn verdict(&self, view: &WorkloadView, slot: Option<SlotId>, plan: Option<&Plan>) -> Verdict {
        match slot {
            Some(slot) => Verdict::in_slot(&self.arrival.creation.manifest, view, slot, plan),
            None => Verdict::unchanged(Outcome::Unprotected)
                .with(Reason::NoRules, "no rules were added: it is in no shard".into()),
        }
    }
}
