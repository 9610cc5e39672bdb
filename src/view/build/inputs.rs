//! All that a view needs from the cache. Copying it is quick, so the cache's lock is soon released.

use std::borrow::Borrow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::storage::{Storage, VolumeAffinity};
use crate::model::{EndedWait, OwnerKind, Pod, PodNeeds, SyncReport, Template, Text, UnixMillis, stable_hash};
use crate::placement::{Load, SlotId, Topologies};
use crate::workload::{Identity, Membership, MembershipScope, MembershipSource, NoRulesReason, Slot, WorkloadObjects};

/// Each distinct need costs a pass over the nodes. Members with further needs are planned as if they had the first.
const MAX_DISTINCT_NEEDS: usize = 32;

/// A list of pods that all the views of a namespace share, so that none has to copy it.
pub type SharedPods = Arc<[Arc<Pod>]>;

/// The cluster around a workload.
pub struct ClusterInputs<'a> {
    pub namespace: &'a str,
    pub now: UnixMillis,
    /// Whether the namespace refuses new pods while the webhook is down.
    pub fails_closed: bool,
    /// What the database has lately said of its members.
    pub sync_report: Option<Arc<SyncReport>>,
    pub storage: Storage<'a>,
    pub topologies: Arc<Topologies>,
    pub load: Arc<Load>,
    /// What this workload has stopped waiting for.
    pub ended_waits: Vec<&'a EndedWait>,
    /// The pod of this name, if it is not in the workload.
    pub outsider: &'a dyn Fn(&str) -> Option<Arc<Pod>>,
    /// Every pod of the namespace. The list is made only if this is called.
    pub all_pods: &'a dyn Fn() -> SharedPods,
    /// The pods of the namespace whose anti-affinity can keep a new member off a node.
    pub repelling_pods: &'a dyn Fn() -> SharedPods,
}

/// All that is known of a member before the nodes are looked at.
pub(super) struct MemberInputs {
    pub slot: Slot,
    pub template: Arc<Template>,
    pub volumes: Option<Box<VolumeAffinity>>,
    pub outgoing_pod: Option<Arc<Pod>>,
    /// Which of `ViewInputs::needs` its pod has.
    pub needs_index: usize,
}

impl Borrow<Slot> for MemberInputs {
    fn borrow(&self) -> &Slot {
        &self.slot
    }
}

pub struct ViewInputs {
    pub(super) identity: Identity,
    pub(super) membership: Membership<MemberInputs>,
    /// Each distinct thing that the members' pods ask of a node.
    pub(super) needs: Vec<PodNeeds>,
    /// By shard, the volumes that a scale-down left behind.
    pub(super) leftovers: Vec<Vec<VolumeAffinity>>,
    /// The pods of the namespace whose labels or rules can matter to a member.
    pub(super) other_pods: SharedPods,
    /// The workload's pods. They outrank those of the same name in `other_pods`, which may be older.
    pub(super) own_pods: Vec<Arc<Pod>>,
    pub(super) outsiders: HashMap<usize, Vec<Arc<Pod>>>,
    pub(super) immediate_class: Option<Text>,
    pub(super) fails_closed: bool,
    pub(super) sync_report: Option<Arc<SyncReport>>,
    pub(super) topologies: Arc<Topologies>,
    pub(super) load: Arc<Load>,
    pub(super) seed: u64,
    pub(super) now: UnixMillis,
}

impl ViewInputs {
    pub fn new(
        mut identity: Identity,
        objects: WorkloadObjects<'_>,
        around: ClusterInputs<'_>,
    ) -> Result<Self, NoRulesReason> {
        if let Some(why) = identity.template.over_limit {
            return Err(NoRulesReason::OverLimit(why));
        }
        if identity.origin.claims_our_labels() {
            return Err(NoRulesReason::LabelsTaken);
        }
        identity.separate_unrelated_pods(&objects);
        identity.keep_pairing(&objects);
        let subject = objects.subject;
        let scope = objects.scope;
        let cached_pods = objects.pods.clone();
        let slots = Membership::new(&identity, objects)?;
        let subjects_shard = slots.subject.and_then(|id| slots.shards.get(id.shard)).map(|shard| &shard.name);
        for ended in around.ended_waits {
            if ended.only_shard().zip(subjects_shard).is_none_or(|(freed, own)| freed == own) {
                identity.settings.policy.ended_waits.insert(ended.awaited.clone());
            }
        }

        // Outsiders matter only to evictions, and a pod that is being created is not being evicted.
        let is_being_created = subject.is_some_and(|pod| !pod.is_stored());
        let outsiders =
            if is_being_created { HashMap::default() } else { outsiders(&slots, around.outsider, around.all_pods) };
        let seed = seed(around.namespace, &identity, &slots, scope);
        let storage = around.storage;
        let leftovers = (slots.shards.iter())
            .map(|shard| shard.leftovers.iter().map(|claims| storage.affinity(claims)).collect())
            .collect();
        let (membership, needs) = describe_members(slots, &identity, storage);

        // A stored pod may have missed the webhook, and is then bound by terms of ours that spare every other pod.
        let needs_all_pods = subject.is_some_and(|pod| pod.is_stored())
            || membership.members().any(|(_, member)| member.template.constraints.depends_on_other_pods());
        let other_pods = if needs_all_pods { (around.all_pods)() } else { (around.repelling_pods)() };
        let own_pods = cached_pods.into_iter().cloned().collect();
        Ok(Self {
            immediate_class: subject.and_then(|pod| storage.immediate_class(identity.origin.own_set(), pod)),
            fails_closed: around.fails_closed,
            sync_report: around.sync_report,
            topologies: around.topologies,
            load: around.load,
            now: around.now,
            identity,
            membership,
            needs,
            leftovers,
            other_pods,
            own_pods,
            outsiders,
            seed,
        })
    }

    pub fn slot_count(&self) -> usize {
        self.membership.shards.iter().map(|shard| shard.members.len()).sum()
    }

    /// Whether the subject is one pod more than its cached owners ask for, which means that the cache is behind.
    pub fn exceeds_owners(&self) -> bool {
        self.membership.exceeds_owners
    }

    /// The kind of the custom resource behind the workload, if there is one.
    pub fn resource_kind(&self) -> Option<OwnerKind> {
        self.identity.origin.resource_key.as_ref().map(|(kind, _)| *kind)
    }

    /// Notes that the custom resource behind the workload cannot be read now.
    #[must_use]
    pub fn outdated(mut self, why: Text) -> Self {
        self.membership.source = MembershipSource::Outdated(why);
        self
    }
}

/// Adds each slot's template and volumes. Also returns the distinct needs of their pods.
fn describe_members(
    slots: Membership,
    identity: &Identity,
    storage: Storage<'_>,
) -> (Membership<MemberInputs>, Vec<PodNeeds>) {
    let needs_of = |slot: Option<&Slot>, template: &Template| {
        let set = slot.and_then(|slot| slot.set.as_ref()?.set.as_ref());
        let storage = storage.allowed_by_classes(set, slot.map_or(&[], |slot| &slot.claims));
        PodNeeds { filter: template.filter.clone(), storage, requests: template.requests }
    };
    // A slot with no pod, no set and no claim is taken to need the storage of the subject, or of the first slot.
    let typical_slot = slots.member(slots.subject.unwrap_or(SlotId { shard: 0, position: 0 })).cloned();
    let mut distinct_needs = vec![needs_of(typical_slot.as_ref(), &identity.template)];
    let mut outgoing_by_shard: Vec<_> = slots.shards.iter().map(|shard| shard.outgoing.clone().into_iter()).collect();

    let membership = slots.map_members(|id, slot| {
        let template = template_of(identity, &slot).clone();
        let is_blank = slot.set.is_none() && slot.pod.is_none() && slot.claims.is_empty();
        let needs = needs_of(if is_blank { typical_slot.as_ref() } else { Some(&slot) }, &template);
        let needs_index = match distinct_needs.iter().position(|known| *known == needs) {
            Some(index) => index,
            None if distinct_needs.len() < MAX_DISTINCT_NEEDS && template.over_limit.is_none() => {
                distinct_needs.push(needs);
                distinct_needs.len() - 1
            }
            None => 0,
        };
        let volumes = if slot.claims.is_empty() { None } else { Some(Box::new(storage.affinity(&slot.claims))) };
        // The old pods of a rollout stand in for the slots that have no new pod yet, in order.
        let outgoing_pod =
            if slot.pod.is_none() { outgoing_by_shard.get_mut(id.shard).and_then(Iterator::next) } else { None };
        MemberInputs { slot, template, volumes, outgoing_pod, needs_index }
    });
    (membership, distinct_needs)
}

/// By shard, the pods that its sets have made and that are not in the workload. When a user first annotates a
/// set's template, only its new pods are members, and the old ones must still count as running copies.
fn outsiders(
    membership: &Membership,
    outsider_named: &dyn Fn(&str) -> Option<Arc<Pod>>,
    all_pods: &dyn Fn() -> SharedPods,
) -> HashMap<usize, Vec<Arc<Pod>>> {
    let mut by_shard = HashMap::default();
    for (index, shard) in membership.shards.iter().enumerate() {
        let mut pods = Vec::new();
        let mut deployments = HashSet::default();
        // Only a slot that has no Ready pod of its own can have an outsider in its place.
        for slot in shard.slots().filter(|slot| slot.pod.as_ref().is_none_or(|pod| !pod.is_ready())) {
            pods.extend(slot.name.as_ref().and_then(|name| outsider_named(name)));
            if let Some(set) = &slot.set
                && !slot.is_numbered
                && set.reference.kind == *"Deployment"
            {
                deployments.insert(set.reference.name.as_str());
            }
        }
        // A Deployment's pods have no names that its slots could tell, so they are searched for.
        if !deployments.is_empty() {
            for pod in all_pods().iter() {
                if pod.template.deployment().is_some_and(|name| deployments.contains(name)) {
                    pods.extend(outsider_named(&pod.name));
                }
            }
        }
        if !pods.is_empty() {
            by_shard.insert(index, pods);
        }
    }
    by_shard
}

/// The best guess at the slot's next pod. Other webhooks add node rules to a set's template, so a real pod says
/// more than its set does. But a set that was edited makes pods unlike the ones that run.
fn template_of<'a>(identity: &'a Identity, slot: &'a Slot) -> &'a Arc<Template> {
    let of_set = slot.set.as_ref().and_then(|owner| owner.set.as_ref()).map(|set| &set.template);
    match (&slot.pod, of_set) {
        (Some(pod), Some(of_set)) if pod.node.is_some() && !pod.template.filter.extends(&of_set.filter) => of_set,
        (Some(pod), _) => &pod.template,
        (None, Some(of_set)) => {
            // The pod that the identity came from shows what its own set's pods look like once admitted.
            let is_same_set = identity.origin.own_set().is_some_and(|set| Arc::ptr_eq(&set.template, of_set));
            if is_same_set && identity.template.filter.extends(&of_set.filter) { &identity.template } else { of_set }
        }
        (None, None) => &identity.template,
    }
}

/// Where the planner starts in its ring of nodes, so that workloads do not all choose the same ones. A shard that is
/// planned alone starts about where it would have among the others.
fn seed(namespace: &str, identity: &Identity, membership: &Membership, scope: MembershipScope) -> u64 {
    let offset = match (scope, membership.shards.first()) {
        (MembershipScope::Shard, Some(shard)) => {
            let number = shard.name.parse::<u64>().unwrap_or_else(|_| stable_hash(&[&shard.name]));
            number.wrapping_mul(shard.members.len() as u64)
        }
        _ => 0,
    };
    stable_hash(&[namespace, &identity.workload]).wrapping_add(offset)
}
