//! The objects that may be databases, and whose pods are in no workload.
//!
//! A command lists these so that nobody takes its silence about a database for approval.

use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;

use crate::cluster::{Index, PlaceInFile};
use crate::model::{Owner, OwnerKind, OwnerRef, Set, Text};
use crate::workload::{Enabled, IdentityContext, Recognition, SettingError};

pub struct SkippedObject {
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
    pub why: WhySkipped,
}

pub enum WhySkipped {
    /// A StatefulSet that no preset matches, with the annotations that may have been meant to make it a workload.
    NotRecognised(Vec<SettingError>),
    SwitchedOff,
    /// A set whose template would make members, and whose pods were made from an earlier template.
    OldPods,
    /// A database's custom resource, none of whose pods is recognised.
    NoPods,
    /// A custom resource given to `plan`, which cannot foresee the pods that this kind's operator makes.
    UnknownKind,
    NoKind(PlaceInFile),
    /// With the `apiVersion` and `kind` that were most likely meant.
    MisspeltKind {
        place: PlaceInFile,
        api_version: String,
        kind: String,
    },
    /// A controller of a kind that we do not read, whose pods have claims and match no preset.
    UnknownController,
}

impl SkippedObject {
    pub(super) fn new(namespace: &Text, owner: &OwnerRef, why: WhySkipped) -> Self {
        Self { kind: owner.kind.clone(), namespace: namespace.clone(), name: owner.name.clone(), why }
    }
}

/// The controllers of each custom kind that has several pods with claims in the namespace, sorted by kind and name.
pub(super) fn unknown_controllers<'a>(index: &'a Index, namespace: &str) -> Vec<&'a Arc<OwnerRef>> {
    let with_claims = index.namespace(namespace).non_members().filter(|pod| !pod.claims.is_empty());
    let is_unknown = |owner: &&Arc<OwnerRef>| {
        owner.api_version.contains('.') && OwnerKind::find(&owner.api_version, &owner.kind).is_none()
    };
    let owners = with_claims.filter_map(|pod| pod.template.owner.as_ref()).filter(is_unknown);
    let by_kind = owners.into_group_map_by(|owner| &owner.kind);
    let of_several_pods = by_kind.into_values().filter(|owners| owners.len() > 1).flatten();
    of_several_pods.sorted_by_key(|owner| (&owner.kind, &owner.name)).dedup().collect()
}

/// The skipped sets and custom resources of a namespace, sorted by kind and name.
pub(super) fn skipped_owners<'a>(index: &'a Index, namespace: &str) -> Vec<(&'a Arc<Owner>, WhySkipped)> {
    let context = index.context(namespace);
    let usage = OwnerUsage::new(index, namespace);
    let mut skipped = Vec::new();
    for (kind, owner) in context.owners.iter() {
        let key = (kind, owner.reference.name.clone());
        let why = match &owner.set {
            Some(set) => usage.why_set_is_skipped(&context, &key, set),
            None => usage.why_resource_is_skipped(&key, owner),
        };
        if let Some(why) = why {
            skipped.push((owner, why));
        }
    }
    skipped.sort_by_key(|(owner, _)| (&owner.reference.kind, &owner.reference.name));
    skipped
}

/// Which owners of a namespace have something to do with a workload, or with any pod.
struct OwnerUsage<'a> {
    /// The custom resources behind a recognised pod or set.
    recognised_resources: HashSet<(OwnerKind, Text)>,
    /// Judged by the pods, since another webhook may add the labels or settings that a set's template lacks.
    sets_with_members: HashSet<(OwnerKind, Text)>,
    /// The names of the controllers that have any pod, whether a member or not.
    controllers_with_pods: HashSet<&'a str>,
    /// The marks that several StatefulSets have in common.
    shared_marks: HashSet<(&'a str, &'a str)>,
}

impl<'a> OwnerUsage<'a> {
    fn new(index: &'a Index, namespace: &str) -> Self {
        let context = index.context(namespace);
        let records = index.namespace(namespace);
        let mut recognised_resources = HashSet::default();
        let mut sets_with_members = HashSet::default();
        for workload in records.all_workloads() {
            for pod in workload.pods.values() {
                let origin = context.origin(&pod.name, &pod.template);
                recognised_resources.extend(origin.resource_key);
                sets_with_members.extend(origin.set_key);
            }
            for set in workload.sets.iter().filter_map(|owner| owner.set.as_ref()) {
                recognised_resources.extend(context.origin("", &set.template).resource_key);
            }
        }
        let stateful_sets = context.owners.iter().filter(|(kind, _)| *kind == OwnerKind::StatefulSet);
        let shared_marks =
            stateful_sets.filter_map(|(_, owner)| owner.set.as_ref()).flat_map(marks).duplicates().collect();
        Self { recognised_resources, sets_with_members, controllers_with_pods: records.controllers(), shared_marks }
    }

    fn why_resource_is_skipped(&self, key: &(OwnerKind, Text), resource: &Owner) -> Option<WhySkipped> {
        let may_call_for_pods = resource.shape.slots() > 0 || resource.fault.is_some();
        if may_call_for_pods && !self.recognised_resources.contains(key) { Some(WhySkipped::NoPods) } else { None }
    }

    fn why_set_is_skipped(
        &self,
        context: &IdentityContext<'_>,
        key: &(OwnerKind, Text),
        set: &Set,
    ) -> Option<WhySkipped> {
        let (kind, name) = key;
        // A lone pod has nobody to be kept apart from. But some stores have a StatefulSet for each of their pods.
        let is_one_of_several =
            || *kind == OwnerKind::StatefulSet && marks(set).any(|mark| self.shared_marks.contains(&mark));
        if set.replicas.count() == 0 || (set.replicas.count() == 1 && !is_one_of_several()) {
            return None;
        }
        match context.identify("", &set.template) {
            Recognition::Member(identity) if identity.settings.enabled == Enabled::False => {
                Some(WhySkipped::SwitchedOff)
            }
            _ if self.sets_with_members.contains(key) => None,
            Recognition::Member(_) if self.controllers_with_pods.contains(name.as_str()) => Some(WhySkipped::OldPods),
            Recognition::NonMember(errors) if *kind == OwnerKind::StatefulSet => {
                Some(WhySkipped::NotRecognised(errors))
            }
            Recognition::Member(_) | Recognition::NonMember(_) => None,
        }
    }
}

/// What two sets of one store may have in common: a label of their pods, or the first word of their names.
fn marks(set: &Set) -> impl Iterator<Item = (&str, &str)> {
    let first_word = set.template.owner.as_ref().and_then(|owner| owner.name.split('-').next());
    let labels = set.template.labels.pairs().filter(|(key, _)| *key != "app.kubernetes.io/managed-by");
    labels.chain(first_word.map(|word| ("", word)))
}
