//! The objects that may be databases, and whose pods are in no workload.

use std::sync::Arc;

use foldhash::HashSet;

use crate::cluster::Index;
use crate::model::{Kind, Owner};
use crate::workload::{Enabled, Recognition, SettingError};

pub enum WhySkipped {
    /// With the annotations that may have been meant to make it a workload.
    NotRecognised(Vec<SettingError>),
    SwitchedOff,
    /// A set whose template would make members, and whose pods were made before it did.
    OldPods,
    /// A database resource, none of whose pods is recognised.
    NoPods,
}

impl WhySkipped {
    pub fn is_ended_by_rollout(&self) -> bool {
        matches!(self, Self::OldPods)
    }
}

impl Index {
    /// StatefulSets of several replicas and database resources, sorted by kind and name.
    pub fn skipped(&self, namespace: &str) -> Vec<(&Arc<Owner>, WhySkipped)> {
        let context = self.context(namespace);
        let members = self.namespace(namespace).all_workloads();
        let samples = members.flat_map(|members| {
            let of_sets = members.sets.iter().filter_map(|owner| Some(("", &owner.set.as_ref()?.template)));
            members.pods.values().map(|pod| (pod.name.as_str(), &pod.template)).chain(of_sets)
        });
        let recognised: HashSet<_> =
            samples.filter_map(|(name, template)| context.origin(name, template).resource_key).collect();
        // Another webhook may add the labels or settings that a set's template lacks.
        let pods = self.namespace(namespace).all_workloads().flat_map(|members| members.pods.values());
        let with_members: HashSet<_> =
            pods.filter_map(|pod| context.origin(&pod.name, &pod.template).set_key).collect();
        let controllers = self.namespace(namespace).controllers();
        let why = |kind: Kind, owner: &Owner| {
            let key = (kind, owner.reference.name.clone());
            let Some(set) = &owner.set else {
                return (!recognised.contains(&key) && (owner.shape.slots() > 0 || owner.fault.is_some()))
                    .then_some(WhySkipped::NoPods);
            };
            match context.identify("", &set.template) {
                _ if set.replicas.count() < 2 => None,
                Recognition::Member(identity) if identity.settings.enabled == Enabled::False => {
                    Some(WhySkipped::SwitchedOff)
                }
                Recognition::Member(_) => (!with_members.contains(&key) && controllers.contains(key.1.as_str()))
                    .then_some(WhySkipped::OldPods),
                Recognition::NonMember(faults) => (kind == Kind::StatefulSet && !with_members.contains(&key))
                    .then_some(WhySkipped::NotRecognised(faults)),
            }
        };
        let mut found: Vec<_> =
            context.owners.iter().filter_map(|(kind, owner)| Some((owner, why(kind, owner)?))).collect();
        found.sort_by_key(|(owner, _)| (&owner.reference.kind, &owner.reference.name));
        found
    }
}
