//! A cluster made of files, and its scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use json_patch::Patch;
use serde::Deserialize;
use serde_json::Value;

use super::expand::Wanted;
use crate::cli::report::{Fate, Report};
use crate::cluster::{Focus, Index, PodManifest, Record, Resource};
use crate::model::{Pod, PodState, Text};
use crate::view::{PairingTrust, ViewInputs};
use crate::webhook::Verdict;
use crate::workload::{Enabled, Identity, Recognition};

/// Each pod of a rollout costs a plan. More than this many are recreated at once.
const ONE_BY_ONE: usize = 200;

pub struct Sandbox {
    pub index: Index,
    /// The manifests of pods that have no node, by namespace and name, if patches are wanted.
    pub manifests: Option<HashMap<(Text, Text), Value>>,
    /// The workloads that the manifests concern, by namespace and name.
    pub judged: BTreeMap<(Text, Text), Judged>,
    /// On objects that are no workloads.
    pub bad_settings: Vec<String>,
}

#[derive(Default)]
pub struct Judged {
    /// Each pod that the manifests change, with the node that it had.
    pub fates: Vec<(Text, Fate, Option<Text>)>,
    pub to_recreate: Vec<Wanted>,
    pub unmodelled: Vec<String>,
}

impl Sandbox {
    pub fn put_pod(&mut self, namespace: &Text, (pod, source): Wanted) {
        if let Some((manifests, source)) = self.manifests.as_mut().zip(source) {
            manifests.insert((namespace.clone(), pod.name.clone()), source);
        }
        self.index.set(Resource::Pod, namespace, &pod.name.clone(), Some(Record::Pod(pod)));
    }

    pub fn report(&self, namespace: &Text, identity: &Identity, age: PairingTrust) -> Report {
        match self.index.view_inputs(namespace, identity.clone(), Focus::default()) {
            Ok(inputs) => Report::new(namespace, &inputs.into_view(), age),
            Err(refusal) => Report::refused(namespace, identity, &refusal),
        }
    }

    /// As a StatefulSet does: the new pods first, and then the others from the last down, while the rest stay.
    pub fn settle(&mut self, namespace: &Text, workload: &str, mut to_recreate: Vec<Wanted>) -> BTreeMap<Text, Patch> {
        let mut patches = self.schedule(namespace, workload);
        let step = if to_recreate.len() <= ONE_BY_ONE { 1 } else { to_recreate.len() };
        while let Some(left) = to_recreate.len().checked_sub(step) {
            to_recreate.drain(left..).for_each(|wanted| self.put_pod(namespace, wanted));
            patches.extend(self.schedule(namespace, workload));
        }
        patches
    }

    /// Binds a workload's pods as admission would plan them. Pods that are alike share one plan.
    fn schedule(&mut self, namespace: &Text, workload: &str) -> BTreeMap<Text, Patch> {
        let is_open = |pod: &&Arc<Pod>| {
            pod.state != PodState::Terminating
                && pod.node.as_ref().is_none_or(|node| self.index.topologies().nodes.find(node).is_none())
        };
        let mut open: Vec<_> = self.index.namespace(namespace).members(workload).filter(is_open).cloned().collect();
        let mut patches = BTreeMap::new();
        while let Some(first) = open.first().cloned() {
            let is_alike = |pod: &mut Arc<Pod>| {
                (&pod.template.filter, &pod.template.settings) == (&first.template.filter, &first.template.settings)
            };
            let alike: HashMap<_, _> = open.extract_if(.., is_alike).map(|pod| (pod.name.clone(), pod)).collect();
            let Recognition::Member(identity) = self.index.context(namespace).identify(&first.name, &first.template)
            else {
                continue;
            };
            let inputs = self.index.view_inputs(namespace, *identity, Focus::default());
            let Ok(view) = inputs.map(ViewInputs::into_view) else { continue };
            let plan = view.plan();
            for (slot, pod) in view
                .membership()
                .members()
                .filter_map(|(id, slot)| Some((id, alike.get(&slot.slot.pod.as_ref()?.name)?)))
            {
                let manifest = self
                    .manifests
                    .as_ref()
                    .and_then(|all| PodManifest::deserialize(all.get(&(namespace.clone(), pod.name.clone()))?).ok());
                if let Some(manifest) = manifest.filter(|_| view.identity().settings.enabled != Enabled::False) {
                    patches.insert(pod.name.clone(), Verdict::in_slot(&manifest, &view, slot, Some(&plan)).patch);
                }
                let node = view.start_node(&plan, slot).and_then(|node| view.node(node)).map(|node| node.name.clone());
                self.index.set(
                    Resource::Pod,
                    namespace,
                    &pod.name,
                    Some(Record::Pod(Pod { node, state: PodState::Ready, unscheduled: None, ..Pod::clone(pod) })),
                );
            }
        }
        patches
    }
}
