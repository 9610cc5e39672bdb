//! Applies the manifests to the sandbox, starts each owner's rollout, and notes which workloads that concerns.
//!
//! Pods are added and removed at once. Pods to recreate are only listed, since the sandbox's scheduler must place
//! them one at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{bail, ensure};
use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::expand::{DesiredPod, desired_pods, kind_and_name, rules_missing_from_samples};
use super::input::InputObject;
use super::nodes::{ClusterDetails, OwnerAddress};
use super::rollout::{PodMatching, Rollout, TemplateChange, is_subset_of};
use super::sandbox::Sandbox;
use super::volumes::immediate_class;
use crate::cluster::{Index, PlaceInFile, Record, Resource};
use crate::commands::report::{PodChange, PodChangeKind};
use crate::commands::skipped::skipped_owners;
use crate::commands::{SkippedObject, WhySkipped};
use crate::model::{Owner, OwnerKind, Pod, PodState, Replicas, Template, Text};
use crate::view::RollingSet;
use crate::workload::{Recognition, SettingError, ShardBy};

/// More than the 150,000 pods that Kubernetes supports in a cluster. It bounds the memory that manifests can ask for.
const MAX_PODS: usize = 200_000;

/// What the manifests have done to the sandbox.
#[derive(Default)]
pub struct AppliedManifests {
    /// The workloads that the manifests concern.
    pub workloads: BTreeMap<WorkloadAddress, AffectedWorkload>,
    /// The owners in the manifests that are no workloads.
    pub skipped: Vec<SkippedObject>,
    /// The bad settings on sets that are no workloads, and so have no report to show them.
    pub stray_settings: Vec<StraySetting>,
    /// The kind and name of each set of a workload whose size neither its manifest nor the cluster states.
    pub sets_of_unknown_size: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkloadAddress {
    pub namespace: Text,
    pub name: Text,
}

#[derive(Default)]
pub struct AffectedWorkload {
    /// No pod has been placed yet, so none of these has its `to`.
    pub changes: Vec<PodChange>,
    pub to_recreate: Vec<DesiredPod>,
    /// The StatefulSets that replace those pods, each with no regard to the others.
    pub rolling_sets: Vec<RollingSet>,
    /// The hard rules in the workload's custom resource that our samples of its pods do not have.
    pub unmodelled_rules: Vec<String>,
    /// The class of a new volume that would be made before our rules apply, in a zone of the class's choice.
    pub immediate_class: Option<Text>,
}

pub struct StraySetting {
    /// The set's kind and name.
    pub owner: String,
    pub error: SettingError,
}

/// A set or a custom resource of the manifests, once the sandbox has it.
struct AppliedOwner {
    address: OwnerAddress,
    manifest: Value,
    change: TemplateChange,
    is_size_known: bool,
    place: PlaceInFile,
}

type PodsBySet = HashMap<(OwnerKind, Text), Vec<Arc<Pod>>>;

pub fn apply(
    sandbox: &mut Sandbox,
    objects: Vec<InputObject>,
    dump: &ClusterDetails,
) -> anyhow::Result<AppliedManifests> {
    let mut applier = Applier { sandbox, dump, applied: AppliedManifests::default() };
    let owners = applier.store_objects(objects)?;
    applier.roll_out_all(&owners)?;
    Ok(AppliedManifests { skipped: skipped_among(&applier.sandbox.index, &owners), ..applier.applied })
}

struct Applier<'a> {
    sandbox: &'a mut Sandbox,
    dump: &'a ClusterDetails,
    applied: AppliedManifests,
}

impl Applier<'_> {
    fn store_objects(&mut self, mut objects: Vec<InputObject>) -> anyhow::Result<Vec<AppliedOwner>> {
        // Owners come before pods, as in a cluster. Sets come before custom resources, whose pods they may make.
        objects.sort_by_key(|input| match input.object.resource {
            Resource::Owner(OwnerKind::Custom(custom)) if !custom.is_set() => 1,
            Resource::Pod => 2,
            _ => 0,
        });
        let mut owners = Vec::new();
        for input in objects {
            let object = &input.object;
            match (object.resource, &object.record) {
                (Resource::Owner(kind), _) if input.manifest.is_some() => owners.push(self.store_owner(kind, input)?),
                (_, Some(Record::Pod(pod))) => {
                    self.store_pod(&object.namespace, DesiredPod { pod: pod.clone(), manifest: input.manifest });
                }
                _ => self.sandbox.index.apply(input.object),
            }
        }
        Ok(owners)
    }

    fn store_pod(&mut self, namespace: &Text, desired: DesiredPod) {
        let pod = &desired.pod;
        if let Some(name) = self.sandbox.index.context(namespace).workload(&pod.name, &pod.template) {
            self.applied.workloads.entry(WorkloadAddress { namespace: namespace.clone(), name }).or_default();
        }
        self.sandbox.create_pod(namespace, desired);
    }

    /// As with `kubectl apply`, an object that the cluster has keeps its uid, and a custom resource its status. A set
    /// that states no `replicas` keeps its size.
    fn store_owner(&mut self, kind: OwnerKind, input: InputObject) -> anyhow::Result<AppliedOwner> {
        let InputObject { mut object, manifest, is_sample, place } = input;
        let mut manifest = manifest.unwrap_or_default();
        if let Some(Record::Owner(owner)) = &object.record
            && let Some(fault) = &owner.fault
            && owner.shape.slots() == 0
        {
            bail!("{place}: {}: {fault}", kind_and_name(owner));
        }
        let address = OwnerAddress { namespace: object.namespace.clone(), kind, name: object.name.clone() };
        let stored = self.dump.owner_manifests.get(&address);
        if let Some(stored) = stored {
            let status = if matches!(kind, OwnerKind::Custom(_)) { stored.get("status") } else { None };
            let kept_fields = json!({"metadata": {"uid": stored.pointer("/metadata/uid")}, "status": status});
            json_patch::merge(&mut manifest, &kept_fields);
        }
        let lacks_size = manifest.pointer("/spec/template").is_some() && manifest.pointer("/spec/replicas").is_none();
        let present_size = if lacks_size { self.present_size(&address) } else { None };
        if let Some(replicas) = present_size {
            json_patch::merge(&mut manifest, &json!({"spec": {"replicas": replicas}}));
        }
        if stored.is_some() || present_size.is_some() {
            object = object.resource.read(&manifest)?.with_default_namespace(&address.namespace);
        }

        let template_before = self.template_of(&address);
        self.sandbox.index.apply(object);
        let template_after = self.template_of(&address);
        let change = if template_after.is_none() || is_sample {
            TemplateChange::Samples
        } else if let Some(stated) = manifest.pointer("/spec/template")
            && let Some(stored) = stored.and_then(|stored| stored.pointer("/spec/template"))
        {
            // Our record of a template notices a removed rule, and the manifests notice any other field, such as an image.
            let is_same = template_after == template_before && is_subset_of(stated, stored);
            if is_same { TemplateChange::Same } else { TemplateChange::Changed }
        } else {
            TemplateChange::SetUnknown
        };
        Ok(AppliedOwner { address, manifest, change, is_size_known: !lacks_size || present_size.is_some(), place })
    }

    /// From the cluster's set or, if a dump has left that out, from its pods. None for a set that is new.
    fn present_size(&self, address: &OwnerAddress) -> Option<usize> {
        if let Some(owner) = self.find_owner(address) {
            return Some(owner.set.as_ref()?.replicas.count());
        }
        let is_of_set = |pod: &&Arc<Pod>| {
            let controller = pod.template.deployment().or_else(|| Some(&pod.template.owner.as_ref()?.name));
            pod.state != PodState::Terminating && controller == Some(&address.name)
        };
        Some(self.sandbox.index.namespace(&address.namespace).pods().filter(is_of_set).count()).filter(|pods| *pods > 0)
    }

    fn find_owner(&self, address: &OwnerAddress) -> Option<&Arc<Owner>> {
        self.sandbox.index.context(&address.namespace).owners.get(address.kind, &address.name)
    }

    /// None for a custom resource that is no set.
    fn template_of(&self, address: &OwnerAddress) -> Option<Arc<Template>> {
        Some(self.find_owner(address)?.set.as_ref()?.template.clone())
    }

    fn roll_out_all(&mut self, owners: &[AppliedOwner]) -> anyhow::Result<()> {
        let mut pods_by_namespace = HashMap::<&Text, PodsBySet>::default();
        let mut pod_count = 0;
        for owner in owners {
            let OwnerAddress { namespace, kind, name } = &owner.address;
            let by_set = pods_by_namespace.entry(namespace).or_insert_with(|| self.pods_by_set(namespace));
            let pods_of_set = by_set.remove(&(*kind, name.clone())).unwrap_or_default();
            pod_count += self.roll_out(owner, pods_of_set)?;
            ensure!(pod_count <= MAX_PODS, "the manifests call for more than {MAX_PODS} members");
        }
        Ok(())
    }

    fn pods_by_set(&self, namespace: &str) -> PodsBySet {
        let index = &self.sandbox.index;
        let context = index.context(namespace);
        let mut by_set = PodsBySet::default();
        for pod in index.namespace(namespace).pods().filter(|pod| pod.state != PodState::Terminating) {
            if let Some(set_key) = context.origin(&pod.name, &pod.template).set_key {
                by_set.entry(set_key).or_default().push(pod.clone());
            }
        }
        by_set
    }

    /// Returns how many pods the owner calls for.
    fn roll_out(&mut self, applied: &AppliedOwner, mut pods_of_set: Vec<Arc<Pod>>) -> anyhow::Result<usize> {
        let OwnerAddress { namespace, kind, .. } = &applied.address;
        let Some(owner) = self.find_owner(&applied.address).cloned() else { return Ok(0) };
        if let Some(set) = &owner.set
            && let Recognition::NonMember(errors) = self.sandbox.index.context(namespace).identify("", &set.template)
        {
            for error in errors {
                self.applied.stray_settings.push(StraySetting { owner: kind_and_name(&owner), error });
            }
            return Ok(0);
        }

        if owner.set.is_some() && !applied.is_size_known {
            self.applied.sets_of_unknown_size.push(kind_and_name(&owner));
        }

        let desired = desired_pods(*kind, &owner, &applied.manifest, &applied.place)?;
        let pod_count = desired.len();
        for (name, desired) in self.group_by_workload(namespace, &owner, desired) {
            let workload = WorkloadAddress { namespace: namespace.clone(), name };
            if owner.set.is_some() {
                let existing = std::mem::take(&mut pods_of_set);
                let rollout = self.compare(namespace, &owner, desired, existing, applied.change);
                if *kind == OwnerKind::StatefulSet {
                    let affected = self.applied.workloads.entry(workload.clone()).or_default();
                    affected.rolling_sets.extend(rollout.as_rolling_update(&applied.manifest, pod_count));
                }
                self.start_rollout(&workload, rollout, &applied.manifest);
            } else if !self.applied.workloads.contains_key(&workload) {
                // A resource's samples are used only if the manifests do not hold the very sets or pods it would make.
                let existing = self.remove_sets_of(&workload);
                let rollout = self.compare(namespace, &owner, desired, existing, applied.change);
                self.start_rollout(&workload, rollout, &applied.manifest);
            }
            let affected = self.applied.workloads.entry(workload).or_default();
            affected.unmodelled_rules.extend(rules_missing_from_samples(*kind, &applied.manifest));
        }
        Ok(pod_count)
    }

    fn group_by_workload(
        &self,
        namespace: &str,
        owner: &Owner,
        pods: Vec<DesiredPod>,
    ) -> BTreeMap<Text, Vec<DesiredPod>> {
        let context = self.sandbox.index.context(namespace);
        let mut by_workload = BTreeMap::<_, Vec<_>>::new();
        for desired in pods {
            if let Some(workload) = context.workload(&desired.pod.name, &desired.pod.template) {
                by_workload.entry(workload).or_default().push(desired);
            }
        }
        // A set that is scaled to zero has no desired pod, and still changes its workload.
        if let Some(workload) = owner.set.as_ref().and_then(|set| context.workload("", &set.template)) {
            by_workload.entry(workload).or_default();
        }
        by_workload
    }

    fn compare(
        &self,
        namespace: &str,
        owner: &Owner,
        desired: Vec<DesiredPod>,
        existing: Vec<Arc<Pod>>,
        change: TemplateChange,
    ) -> Rollout {
        let has_fixed_names = owner.set.as_ref().is_some_and(|set| !matches!(set.replicas, Replicas::Nameless(_)));
        if has_fixed_names {
            return Rollout::new(desired, existing, change, PodMatching::ByName);
        }
        let context = self.sandbox.index.context(namespace);
        let shard_by = match desired.first().map(|first| context.identify(&first.pod.name, &first.pod.template)) {
            Some(Recognition::Member(identity)) => identity.settings.shard_by,
            _ => ShardBy::None,
        };
        Rollout::new(desired, existing, change, PodMatching::ByNameThenShard(&shard_by))
    }

    /// A custom resource has the last word on its size, so the sets that it made before must go. Returns their pods.
    fn remove_sets_of(&mut self, WorkloadAddress { namespace, name }: &WorkloadAddress) -> Vec<Arc<Pod>> {
        let index = &mut self.sandbox.index;
        let is_member = |pod: &&Arc<Pod>| pod.state != PodState::Terminating && !pod.template.is_owned_by("Job");
        let pods: Vec<_> = index.namespace(namespace).members(name).filter(is_member).cloned().collect();
        let context = index.context(namespace);
        let sets: Vec<_> = pods.iter().filter_map(|pod| context.origin(&pod.name, &pod.template).set_key).collect();
        for (kind, set_name) in sets {
            index.remove(Resource::Owner(kind), namespace, &set_name);
        }
        pods
    }

    fn start_rollout(&mut self, workload: &WorkloadAddress, rollout: Rollout, owner_manifest: &Value) {
        let namespace = &workload.namespace;
        let affected = self.applied.workloads.entry(workload.clone()).or_default();
        if affected.immediate_class.is_none() {
            affected.immediate_class = immediate_class(&self.sandbox.index, namespace, owner_manifest, &rollout.added);
        }
        affected.changes.extend(pod_changes(&self.sandbox.index, namespace, &rollout));
        affected.to_recreate.extend(rollout.recreated);
        for pod in rollout.removed {
            self.sandbox.index.remove(Resource::Pod, namespace, &pod.name);
        }
        for desired in rollout.added {
            self.sandbox.create_pod(namespace, desired);
        }
    }
}

/// The index must not show the rollout yet.
fn pod_changes(index: &Index, namespace: &str, rollout: &Rollout) -> Vec<PodChange> {
    let change = |pod: &Pod, kind, from| PodChange { pod: pod.name.clone(), kind, from, to: None };
    let mut changes = Vec::new();
    for pod in &rollout.removed {
        changes.push(change(pod, PodChangeKind::Removed, pod.node.clone()));
    }
    for DesiredPod { pod, .. } in &rollout.added {
        changes.push(change(pod, PodChangeKind::Added, None));
    }
    for DesiredPod { pod, .. } in &rollout.recreated {
        let from = index.namespace(namespace).pod(&pod.name).and_then(|existing| existing.node.clone());
        changes.push(change(pod, PodChangeKind::Recreated, from));
    }
    changes
}

/// A set whose only fault is its old pods is not listed, since applying the manifests replaces those pods.
fn skipped_among(index: &Index, owners: &[AppliedOwner]) -> Vec<SkippedObject> {
    let in_manifests: HashSet<_> = owners.iter().map(|owner| (&owner.address.namespace, &owner.address.name)).collect();
    let namespaces: BTreeSet<_> = owners.iter().map(|owner| &owner.address.namespace).collect();
    let mut skipped = Vec::new();
    for namespace in namespaces {
        for (owner, why) in skipped_owners(index, namespace) {
            if in_manifests.contains(&(namespace, &owner.reference.name)) && !matches!(why, WhySkipped::OldPods) {
                skipped.push(SkippedObject::new(namespace, &owner.reference, why));
            }
        }
    }
    skipped
}
