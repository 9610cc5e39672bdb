//! A cluster that is made of files, and its scheduler.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use json_patch::Patch;
use serde::Deserialize;
use serde_json::Value;

use super::expand::DesiredPod;
use crate::cluster::{Focus, Index, PodManifest, Record, Resource};
use crate::model::{Pod, PodState, Text};
use crate::view::{ViewInputs, WorkloadView};
use crate::webhook::Verdict;
use crate::workload::{Enabled, Identity, NoRulesReason, Recognition};

/// Each pod that is recreated by itself costs a plan, so a larger rollout recreates all of its pods at once.
const MAX_RECREATED_ONE_BY_ONE: usize = 200;

pub struct Sandbox {
    pub index: Index,
    /// The manifests of the pods that are to be placed, by namespace and name. None unless patches are wanted.
    pod_manifests: Option<HashMap<(Text, Text), Value>>,
}

/// By the pod's name, what the webhook would add to each pod that was placed.
pub type PatchesByPod = BTreeMap<Text, Patch>;

impl Sandbox {
    pub fn new(index: Index, wants_patches: bool) -> Self {
        Self { index, pod_manifests: wants_patches.then(HashMap::default) }
    }

    pub fn create_pod(&mut self, namespace: &Text, DesiredPod { pod, manifest }: DesiredPod) {
        if let Some(pod_manifests) = &mut self.pod_manifests
            && let Some(manifest) = manifest
        {
            pod_manifests.insert((namespace.clone(), pod.name.clone()), manifest);
        }
        self.store_pod(namespace, pod);
    }

    pub fn view(&self, namespace: &str, identity: Identity) -> Result<WorkloadView, NoRulesReason> {
        self.index.view_inputs(namespace, identity, Focus::default()).map(ViewInputs::into_view)
    }

    /// Works as a StatefulSet does. It places the new pods first, and then recreates the others from the last one
    /// down, each while the rest stay where they are.
    pub fn finish_rollout(&mut self, namespace: &Text, workload: &str, to_recreate: Vec<DesiredPod>) -> PatchesByPod {
        let mut patches = self.schedule(namespace, workload);
        if to_recreate.len() > MAX_RECREATED_ONE_BY_ONE {
            for pod in to_recreate {
                self.create_pod(namespace, pod);
            }
            patches.extend(self.schedule(namespace, workload));
        } else {
            for pod in to_recreate.into_iter().rev() {
                self.create_pod(namespace, pod);
                patches.extend(self.schedule(namespace, workload));
            }
        }
        patches
    }

    fn store_pod(&mut self, namespace: &Text, pod: Pod) {
        let name = pod.name.clone();
        self.index.set(Resource::Pod, namespace, &name, Some(Record::Pod(pod)));
    }

    /// Binds each of a workload's pods that has no node to the node that the webhook would plan for it.
    fn schedule(&mut self, namespace: &Text, workload: &str) -> PatchesByPod {
        let pods = self.index.namespace(namespace).members(workload);
        let mut waiting: Vec<_> = pods.filter(|pod| self.needs_node(pod)).cloned().collect();
        let mut patches = PatchesByPod::new();
        // Pods that have the same node filter and settings share one plan.
        while let Some(first) = waiting.first().cloned() {
            let is_like_first = |pod: &mut Arc<Pod>| {
                pod.template.filter == first.template.filter && pod.template.settings == first.template.settings
            };
            let batch = waiting.extract_if(.., is_like_first).map(|pod| (pod.name.clone(), pod)).collect();
            if let Recognition::Member(identity) = self.index.context(namespace).identify(&first.name, &first.template)
                && let Ok(view) = self.view(namespace, *identity)
            {
                self.bind_batch(namespace, &view, &batch, &mut patches);
            }
        }
        patches
    }

    /// A pod that is bound to a node which the sandbox does not have is placed anew.
    fn needs_node(&self, pod: &Pod) -> bool {
        pod.state != PodState::Terminating
            && pod.node.as_ref().is_none_or(|node| self.index.topologies().nodes.find(node).is_none())
    }

    fn bind_batch(
        &mut self,
        namespace: &Text,
        view: &WorkloadView,
        batch: &HashMap<Text, Arc<Pod>>,
        patches: &mut PatchesByPod,
    ) {
        let plan = view.plan();
        for (slot, member) in view.membership().members() {
            let Some(pod) = member.slot.pod.as_ref().and_then(|pod| batch.get(&pod.name)) else { continue };
            if view.identity().settings.enabled != Enabled::False
                && let Some(manifest) = self.pod_manifest(namespace, &pod.name)
            {
                patches.insert(pod.name.clone(), Verdict::in_slot(&manifest, view, slot, Some(&plan)).patch);
            }
            let node = view.start_node(&plan, slot).and_then(|node| view.node(node)).map(|node| node.name.clone());
            self.store_pod(namespace, Pod { node, state: PodState::Ready, unscheduled: None, ..Pod::clone(pod) });
        }
    }

    fn pod_manifest(&self, namespace: &Text, name: &Text) -> Option<PodManifest> {
        let manifest = self.pod_manifests.as_ref()?.get(&(namespace.clone(), name.clone()))?;
        PodManifest::deserialize(manifest).ok()
    }
}
