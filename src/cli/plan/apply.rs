//! Applies the manifests to the sandbox, and notes which workloads they concern.

use std::sync::Arc;

use anyhow::{anyhow, bail, ensure};
use foldhash::{HashMap, HashSet};
use serde_json::{Value, json};

use super::expand::{Wanted, pods_of, title, unmodelled_rules};
use super::nodes::Dump;
use super::rollout::{Comparison, Rollout, is_within};
use super::sandbox::{Judged, Sandbox};
use crate::cli::report::{Fate, Skipped};
use crate::cluster::{Manifests, Object, Record, Resource};
use crate::model::{Kind, Owner, Pod, PodState, Replicas, Template, Text};
use crate::workload::{Recognition, sets_of_unwatched};

const MAX_PODS: usize = 200_000;

/// An object of the manifests.
pub struct Given {
    pub object: Object,
    source: Option<Value>,
    /// Whether it is a set that we have made up for a custom resource.
    is_sample: bool,
}

struct GivenOwner {
    namespace: Text,
    kind: Kind,
    name: Text,
    source: Value,
    comparison: Comparison,
}

/// Takes the manifests apart into the objects that are read, and the database resources that cannot be.
pub fn given(
    Manifests { objects, unwatched, .. }: Manifests,
    default: &Text,
) -> anyhow::Result<(Vec<Given>, Vec<Skipped>)> {
    let objects = objects.into_iter().filter(|(object, _)| object.resource != Resource::Node);
    let mut given: Vec<_> =
        objects.map(|(object, source)| Given { object: object.or_in(default), source, is_sample: false }).collect();
    let key = |object: &Object| (object.resource, object.namespace.clone(), object.name.clone());
    let stated: HashSet<_> = given.iter().map(|given| key(&given.object)).collect();
    let mut skipped = Vec::new();
    for resource in unwatched {
        let text = |pointer: &str| resource.pointer(pointer).and_then(Value::as_str).map(Text::from);
        let (kind, name) = (text("/kind").unwrap_or_default(), text("/metadata/name").unwrap_or_default());
        ensure!(!name.is_empty(), "a {kind} has no name");
        let Some(sets) = sets_of_unwatched(&resource) else {
            skipped.push(Skipped::unknown_kind(kind, text("/metadata/namespace").unwrap_or(default.clone()), name));
            continue;
        };
        for set in sets.map_err(|fault| anyhow!("{kind} {name}: {fault}"))? {
            let made =
                Manifests::of(set).checked().map_err(|fault| anyhow!("{kind} {name}: {fault}"))?.objects.into_iter();
            let made = made.map(|(object, source)| Given { object: object.or_in(default), source, is_sample: true });
            given.extend(made.filter(|made| !stated.contains(&key(&made.object))));
        }
    }
    Ok((given, skipped))
}

impl Sandbox {
    /// Returns the owners that are no workloads.
    pub(super) fn apply(&mut self, mut given: Vec<Given>, dump: &Dump) -> anyhow::Result<Vec<Skipped>> {
        // Owners first, as in a cluster, and sets before resources, whose pods they may already make.
        given.sort_by_key(|given| match given.object.resource {
            Resource::Owner(Kind::Custom(custom)) if !custom.is_set() => 1,
            Resource::Pod => 2,
            _ => 0,
        });
        let mut owners = Vec::new();
        for Given { object, source, is_sample } in given {
            match (object.resource, &object.record, source) {
                (Resource::Owner(kind), _, Some(source)) => {
                    owners.push(self.put_owner(kind, object, source, is_sample, dump)?);
                }
                (_, Some(Record::Pod(pod)), source) => {
                    if let Some(workload) = self.index.context(&object.namespace).workload(&pod.name, &pod.template) {
                        self.judged.entry((object.namespace.clone(), workload)).or_default();
                    }
                    self.put_pod(&object.namespace, (pod.clone(), source));
                }
                _ => self.index.apply(object),
            }
        }
        let (mut by_set, mut made) = (HashMap::default(), 0);
        for owner in &owners {
            let pods = by_set.entry(&owner.namespace).or_insert_with(|| self.pods_by_set(&owner.namespace));
            made += self.roll_out(owner, pods.remove(&(owner.kind, owner.name.clone())).unwrap_or_default())?;
            ensure!(made <= MAX_PODS, "the manifests call for more than {MAX_PODS} members");
        }
        let given: HashSet<_> = owners.iter().map(|owner| (&owner.namespace, &owner.name)).collect();
        let mut namespaces: Vec<_> = by_set.into_keys().collect();
        namespaces.sort();
        let skipped = namespaces
            .into_iter()
            .flat_map(|namespace| self.index.skipped(namespace).into_iter().map(move |found| (namespace, found)));
        let skipped = skipped.filter(|(namespace, (owner, why))| {
            given.contains(&(*namespace, &owner.reference.name)) && !why.is_ended_by_rollout()
        });
        Ok(skipped.map(|(namespace, (owner, why))| Skipped::new(namespace, owner, why)).collect())
    }

    /// As `kubectl apply` would: the object keeps its uid, and a custom resource its status.
    fn put_owner(
        &mut self,
        kind: Kind,
        mut object: Object,
        mut source: Value,
        is_sample: bool,
        dump: &Dump,
    ) -> anyhow::Result<GivenOwner> {
        if let Some(Record::Owner(owner @ Owner { fault: Some(fault), .. })) = &object.record
            && owner.shape.slots() == 0
        {
            bail!("{}: {fault}", title(owner));
        }
        let (namespace, name) = (object.namespace.clone(), object.name.clone());
        let stored = dump.owners.get(&(namespace.clone(), kind, name.clone()));
        if let Some(stored) = stored {
            let status = if matches!(kind, Kind::Custom(_)) { stored.get("status") } else { None };
            json_patch::merge(
                &mut source,
                &json!({"metadata": {"uid": stored.pointer("/metadata/uid")}, "status": status}),
            );
            object = object.resource.read(&source)?.or_in(&namespace);
        }
        let template = |sandbox: &Self| -> Option<Arc<Template>> {
            Some(sandbox.index.context(&namespace).owners.get(kind, &name)?.set.as_ref()?.template.clone())
        };
        let before = template(self);
        self.index.apply(object);
        let [stated, stored] = [Some(&source), stored].map(|object| object?.pointer("/spec/template"));
        let comparison = match (template(self), stated.zip(stored)) {
            (None, _) => Comparison::Samples,
            _ if is_sample => Comparison::Samples,
            (after, Some((stated, stored))) if after == before && is_within(stated, stored) => Comparison::Same,
            (_, Some(_)) => Comparison::Changed,
            (_, None) => Comparison::SetUnknown,
        };
        Ok(GivenOwner { namespace, kind, name, source, comparison })
    }

    fn pods_by_set(&self, namespace: &str) -> HashMap<(Kind, Text), Vec<Arc<Pod>>> {
        let (context, mut by_set) = (self.index.context(namespace), HashMap::<_, Vec<_>>::default());
        for pod in self.index.namespace(namespace).pods().filter(|pod| pod.state != PodState::Terminating) {
            if let Some(key) = context.origin(&pod.name, &pod.template).set_key {
                by_set.entry(key).or_default().push(pod.clone());
            }
        }
        by_set
    }

    /// Returns how many pods the owner calls for.
    fn roll_out(&mut self, given: &GivenOwner, mut of_set: Vec<Arc<Pod>>) -> anyhow::Result<usize> {
        let GivenOwner { namespace, kind, name, source, comparison } = given;
        let context = self.index.context(namespace);
        let Some(owner) = context.owners.get(*kind, name).cloned() else { return Ok(0) };
        if let Some(Recognition::NonMember(faults)) = owner.set.as_ref().map(|set| context.identify("", &set.template))
        {
            self.bad_settings.extend(faults.iter().map(|fault| format!("{}: {fault}", title(&owner))));
            return Ok(0);
        }
        let wanted = pods_of(*kind, &owner, source)?;
        let (count, mut by_workload) = (wanted.len(), std::collections::BTreeMap::<_, Vec<Wanted>>::new());
        for wanted in wanted {
            if let Some(workload) = context.workload(&wanted.0.name, &wanted.0.template) {
                by_workload.entry(workload).or_default().push(wanted);
            }
        }
        if let Some(workload) = owner.set.as_ref().and_then(|set| context.workload("", &set.template)) {
            by_workload.entry(workload).or_default();
        }
        for (workload, wanted) in by_workload {
            let key = (namespace.clone(), workload.clone());
            // The manifests may hold the very sets or pods that a resource would make.
            if owner.set.is_some() || !self.judged.contains_key(&key) {
                let existing = if owner.set.is_some() {
                    std::mem::take(&mut of_set)
                } else {
                    self.release_from_sets(namespace, &workload)
                };
                let identity =
                    wanted.first().map(|(pod, _)| self.index.context(namespace).identify(&pod.name, &pod.template));
                let shard_by = match identity {
                    Some(Recognition::Member(identity)) => identity.settings.shard_by,
                    _ => crate::workload::ShardBy::None,
                };
                let has_fixed_names =
                    owner.set.as_ref().is_some_and(|set| !matches!(set.replicas, Replicas::Nameless(_)));
                self.start(&key, Rollout::new(wanted, existing, *comparison, &shard_by, has_fixed_names));
            }
            self.judged.entry(key).or_default().unmodelled.extend(unmodelled_rules(*kind, source));
        }
        Ok(count)
    }

    /// A custom resource has the last word on its size, so the sets that it made before must go. Returns their pods.
    fn release_from_sets(&mut self, namespace: &Text, workload: &Text) -> Vec<Arc<Pod>> {
        let (context, members) = (self.index.context(namespace), self.index.namespace(namespace).members(workload));
        let is_member = |pod: &&Arc<Pod>| pod.state != PodState::Terminating && !pod.template.is_owned_by("Job");
        let pods: Vec<_> = members.filter(is_member).cloned().collect();
        let sets: Vec<_> = pods.iter().filter_map(|pod| context.origin(&pod.name, &pod.template).set_key).collect();
        sets.into_iter().for_each(|(kind, name)| self.index.remove(Resource::Owner(kind), namespace, &name));
        pods
    }

    fn start(&mut self, key: &(Text, Text), Rollout { added, removed, recreated }: Rollout) {
        let Judged { fates, to_recreate, .. } = self.judged.entry(key.clone()).or_default();
        fates.extend(removed.iter().map(|pod| (pod.name.clone(), Fate::Removed, pod.node.clone())));
        fates.extend(added.iter().map(|(pod, _)| (pod.name.clone(), Fate::Added, None)));
        let node_of = |pod: &Pod| self.index.namespace(&key.0).pod(&pod.name)?.node.clone();
        fates.extend(recreated.iter().map(|(pod, _)| (pod.name.clone(), Fate::Recreated, node_of(pod))));
        to_recreate.extend(recreated);
        removed.iter().for_each(|pod| self.index.remove(Resource::Pod, &key.0, &pod.name));
        added.into_iter().for_each(|wanted| self.put_pod(&key.0, wanted));
    }
}
