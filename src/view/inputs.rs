//! All that a view needs from the cache. Copying it is quick, so the cache's lock is soon released.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::storage::{Storage, VolumeAffinity};
use crate::placement::{Awaited, Load, PodNeeds, SlotId, Text, Topologies, stable_hash};
use crate::workload::{
    Identity, Kind, Membership, MembershipSource, Pod, Refusal, Scope, Shard, Slot, Template, WorkloadObjects,
};

/// Each kind of slot costs a pass over the nodes. Further kinds are planned as the first.
const MAX_KINDS: usize = 32;

/// One list serves every view of a namespace.
pub type SharedPods = Arc<[Arc<Pod>]>;

/// The cluster around a workload.
pub struct Surroundings<'a> {
    pub namespace: &'a str,
    pub fails_closed: bool,
    pub storage: Storage<'a>,
    pub topologies: Arc<Topologies>,
    pub load: Arc<Load>,
    pub ended_waits: Vec<Awaited>,
    /// The pod of this name, if it is not in the workload.
    pub outsider: &'a dyn Fn(&str) -> Option<Arc<Pod>>,
    pub all_pods: &'a dyn Fn() -> SharedPods,
    /// Those with anti-affinity that can bind a pod which we admit.
    pub repelling_pods: &'a dyn Fn() -> SharedPods,
}

pub(super) struct SlotInputs {
    pub template: Arc<Template>,
    /// Its place in `ViewInputs::needs`.
    pub kind: usize,
}

pub struct ViewInputs {
    pub(super) identity: Identity,
    pub(super) membership: Membership,
    pub(super) slots: Vec<Vec<SlotInputs>>,
    pub(super) needs: Vec<PodNeeds>,
    pub(super) volumes: HashMap<SlotId, VolumeAffinity>,
    pub(super) leftovers: Vec<Vec<VolumeAffinity>>,
    pub(super) others: SharedPods,
    /// The workload's cached pods, unless `others` has them all.
    pub(super) members: Vec<Arc<Pod>>,
    pub(super) outsiders: HashMap<usize, Vec<Arc<Pod>>>,
    pub(super) immediate_class: Option<Text>,
    pub(super) fails_closed: bool,
    pub(super) topologies: Arc<Topologies>,
    pub(super) load: Arc<Load>,
    pub(super) seed: u64,
}

impl ViewInputs {
    pub fn new(
        mut identity: Identity,
        objects: WorkloadObjects<'_>,
        around: Surroundings<'_>,
    ) -> Result<Self, Refusal> {
        if let Some(why) = identity.template.over_limit {
            return Err(Refusal::OverLimit(why));
        }
        if identity.origin.claims_our_labels() {
            return Err(Refusal::LabelsTaken);
        }
        identity.settings.policy.ended_waits.extend(around.ended_waits);
        let (subject, scope, storage) = (objects.subject, objects.scope, around.storage);
        identity.separate_unrelated_pods(&objects);
        identity.keep_pairing(&objects);
        let members = objects.pods.clone();
        let membership = Membership::new(&identity, objects)?;

        // A slot with no claim and no set to go by is taken to be like the subject, or the first slot.
        let typical = membership.slot(membership.subject.unwrap_or(SlotId { shard: 0, position: 0 }));
        let needs_of = |slot: Option<&Slot>, template: &Template| {
            let slot =
                slot.filter(|slot| slot.set.is_some() || slot.pod.is_some() || !slot.claims.is_empty()).or(typical);
            let set = slot.and_then(|slot| slot.set.as_ref()?.set.as_ref());
            let storage = storage.allowed_by_classes(set, slot.map_or(&[], |slot| &slot.claims));
            PodNeeds { filter: template.filter.clone(), storage, requests: template.requests }
        };
        let mut needs = vec![needs_of(typical, &identity.template)];
        let mut slots: Vec<Vec<_>> = membership.shards.iter().map(|_| Vec::new()).collect();
        for (id, slot) in membership.slots() {
            let template = template_of(&identity, slot);
            let own = needs_of(Some(slot), template);
            let mut kind = needs.iter().position(|known| *known == own);
            if kind.is_none() && needs.len() < MAX_KINDS && template.over_limit.is_none() {
                kind = Some(needs.len());
                needs.push(own);
            }
            if let Some(shard) = slots.get_mut(id.shard) {
                shard.push(SlotInputs { template: template.clone(), kind: kind.unwrap_or(0) });
            }
        }

        // A pod that has missed the webhook is bound by terms of ours that spare every other.
        let needs_all_pods = subject.is_some_and(|pod| pod.is_stored())
            || slots.iter().flatten().any(|slot| slot.template.constraints.depends_on_other_pods());
        let claimed = membership.slots().filter(|(_, slot)| !slot.claims.is_empty());
        let leftovers =
            membership.shards.iter().map(|shard| shard.leftovers.iter().map(|claims| storage.affinity(claims)));
        Ok(Self {
            volumes: claimed.map(|(id, slot)| (id, storage.affinity(&slot.claims))).collect(),
            leftovers: leftovers.map(Iterator::collect).collect(),
            others: if needs_all_pods { (around.all_pods)() } else { (around.repelling_pods)() },
            members: members.into_iter().filter(|_| !needs_all_pods).cloned().collect(),
            // Admission asks nothing about evictions.
            outsiders: match subject.is_none_or(|pod| pod.is_stored()) {
                true => outsiders(&membership, around.outsider, around.all_pods),
                false => HashMap::default(),
            },
            immediate_class: subject.and_then(|pod| storage.immediate_class(identity.origin.own_set(), pod)),
            seed: seed(around.namespace, &identity, &membership, scope),
            fails_closed: around.fails_closed,
            topologies: around.topologies,
            load: around.load,
            identity,
            membership,
            slots,
            needs,
        })
    }

    pub fn slot_count(&self) -> usize {
        self.slots.iter().map(Vec::len).sum()
    }

    /// Whether the subject is more than its cached owners account for.
    pub fn exceeds_owners(&self) -> bool {
        self.membership.exceeds_owners
    }

    /// Of the custom resource behind the workload.
    pub fn resource_kind(&self) -> Option<Kind> {
        self.identity.origin.resource_key.as_ref().map(|(kind, _)| *kind)
    }

    /// Notes that the custom resource behind the workload cannot be read now.
    #[must_use]
    pub fn outdated(mut self, why: Text) -> Self {
        self.membership.source = MembershipSource::Outdated(why);
        self
    }
}

/// By shard, the pods that its sets have made and that are not in the workload. Only a shard that looks
/// short of a member is searched.
fn outsiders(
    membership: &Membership,
    outsider: &dyn Fn(&str) -> Option<Arc<Pod>>,
    all_pods: &dyn Fn() -> SharedPods,
) -> HashMap<usize, Vec<Arc<Pod>>> {
    let of_shard = |(index, shard): (usize, &Shard)| {
        let short = || shard.slots.iter().filter(|slot| slot.pod.as_ref().is_none_or(|pod| !pod.is_ready()));
        let mut pods: Vec<_> = short().filter_map(|slot| outsider(slot.name.as_ref()?)).collect();
        let nameless = short().filter(|slot| !slot.is_numbered).filter_map(|slot| slot.set.as_ref());
        let deployments = nameless.filter(|set| set.reference.kind == *"Deployment");
        let deployments: HashSet<_> = deployments.map(|set| set.reference.name.as_str()).collect();
        if !deployments.is_empty() {
            let is_its = |pod: &&Arc<Pod>| pod.template.deployment().is_some_and(|name| deployments.contains(name));
            pods.extend(all_pods().iter().filter(is_its).filter_map(|pod| outsider(&pod.name)));
        }
        (!pods.is_empty()).then_some((index, pods))
    };
    membership.shards.iter().enumerate().filter_map(of_shard).collect()
}

/// Admission adds to a set's template, so a real pod says more than its set does, unless the set has moved on.
fn template_of<'a>(identity: &'a Identity, slot: &'a Slot) -> &'a Arc<Template> {
    let of_set = slot.set.as_ref().and_then(|owner| owner.set.as_ref()).map(|set| &set.template);
    match (&slot.pod, of_set) {
        (Some(pod), Some(of_set)) if pod.node.is_some() && !pod.template.filter.extends(&of_set.filter) => of_set,
        (Some(pod), _) => &pod.template,
        (None, Some(of_set)) => {
            let is_same_set = identity.origin.own_set().is_some_and(|own| Arc::ptr_eq(&own.template, of_set));
            if is_same_set && identity.template.filter.extends(&of_set.filter) { &identity.template } else { of_set }
        }
        (None, None) => &identity.template,
    }
}

/// A shard that is planned alone starts in the ring about where it would have among the others.
fn seed(namespace: &str, identity: &Identity, membership: &Membership, scope: Scope) -> u64 {
    let offset = match (scope, membership.shards.first()) {
        (Scope::Shard, Some(shard)) => {
            let number = shard.name.parse::<u64>().unwrap_or_else(|_| stable_hash(&[&shard.name]));
            number.wrapping_mul(shard.slots.len() as u64)
        }
        _ => 0,
    };
    stable_hash(&[namespace, &identity.workload]).wrapping_add(offset)
}
