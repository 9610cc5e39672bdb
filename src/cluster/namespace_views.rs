//! Builds the views of every workload in a namespace, within `view_limits`.
//!
//! The cache's lock is taken for one view at a time, and released before the costly part of each view, so that
//! the watches can go on writing.

use std::sync::Arc;

use itertools::Itertools;

use super::index::{Focus, Index};
use super::resource::Resource;
use super::view_limits::{self, ViewLimits};
use super::watch::Cluster;
use crate::model::{Pod, PodState, SHARD_LABEL, Text, WORKLOAD_LABEL};
use crate::placement::NodeId;
use crate::view::{DrainPlan, NamespaceView, PodOverrides, ViewInputs, Workload, WorkloadView};
use crate::workload::{Enabled, Identity, NoRulesReason, Recognition, SettingError};

#[derive(Clone, Copy, PartialEq)]
enum NamespaceDetail {
    WithPods,
    /// Only the PodDisruptionBudgets and ended waits, which the leader may have to clean up.
    WithoutPods,
}

/// A workload whose view has yet to be built.
struct MeasuredWorkload {
    podless_slots: usize,
    identity: Arc<Identity>,
    overrides: PodOverrides,
}

impl Cluster {
    /// The leader's view, in which a namespace that has not opted in has no pods. Its Pending pods are looked at in the
    /// order of their names, from `first_pod` on and then from the start.
    pub fn namespace_view(&self, name: &Text, first_pod: Option<&Text>) -> NamespaceView {
        if !self.index().namespace(name).has_opted_in() {
            return self.build_namespace_view(name, NamespaceDetail::WithoutPods);
        }
        let mut view = self.build_namespace_view(name, NamespaceDetail::WithPods);
        self.add_unschedulable_pods(&mut view, first_pod);
        view
    }

    /// Plans the drain of these nodes. Every namespace counts, whether or not it has opted in.
    pub fn drain_plan(&self, nodes: &[NodeId], max_nodes: Option<usize>) -> DrainPlan {
        let index = self.index();
        let mut names: Vec<_> = index.namespaces().map(|(name, _)| name).collect();
        names.sort();
        let view_and_storage = |name| (self.build_namespace_view(name, NamespaceDetail::WithPods), index.storage(name));
        let namespaces: Vec<_> = names.into_iter().map(view_and_storage).collect();
        DrainPlan::new(&index.topologies().nodes, &index.load, &namespaces, nodes, max_nodes)
    }

    /// Builds a view, and marks its shards as out of date if the workload's custom resource cannot be watched just now.
    /// This is the costly part, so call it with the index unlocked.
    pub fn finish_view(&self, inputs: ViewInputs) -> WorkloadView {
        if let Some(kind) = inputs.resource_kind()
            && !self.is_current(kind)
        {
            return inputs.outdated(format!("{} cannot be read", Resource::Owner(kind)).into()).into_view();
        }
        inputs.into_view()
    }

    fn build_namespace_view(&self, name: &Text, detail: NamespaceDetail) -> NamespaceView {
        let index = self.index();
        let records = index.namespace(name);
        let mut view = NamespaceView {
            name: name.clone(),
            viewed_at: index.now(),
            has_opted_in: records.has_opted_in(),
            workloads: Vec::new(),
            workloads_without_pods: Vec::new(),
            first_pod_passed_over: None,
            room_for_ended_waits: index.room_for_ended_waits(name),
            pods: Vec::new(),
            budgets: records.budgets.clone(),
            labelled_non_members: Vec::new(),
            ended_waits: index.ended_waits(name).to_vec(),
            misspelt_on_failure: records.misspelt_on_failure().cloned(),
        };
        if detail == NamespaceDetail::WithoutPods {
            return view;
        }
        view.pods.extend(records.pods().cloned());
        view.pods.sort_by(|a, b| a.name.cmp(&b.name));
        view.labelled_non_members = labelled_non_members(&index, name);
        view.workloads_without_pods = index.workloads_without_pods(name).into_iter().map(|it| it.workload).collect();
        let workload_names = records.workload_names();
        drop(index);

        view.workloads = self.build_workloads(name, &workload_names);
        view
    }

    /// The result is sorted by name.
    fn build_workloads(&self, namespace: &str, names: &[Text]) -> Vec<Workload> {
        let mut smallest_first: Vec<_> =
            names.iter().filter_map(|name| self.measure_workload(namespace, name)).collect();
        smallest_first.sort_by_key(|workload| workload.podless_slots);
        let mut limits = ViewLimits::new();
        let snapshot = self.index().snapshot(namespace);
        let mut workloads = Vec::with_capacity(smallest_first.len());
        for MeasuredWorkload { podless_slots, identity, overrides } in smallest_first {
            let view = if limits.try_take_podless_slots(podless_slots) {
                let focus = Focus { snapshot: Some(&snapshot), ..Focus::default() };
                let inputs = self.index().view_inputs(namespace, Identity::clone(&identity), focus);
                inputs.map(|inputs| self.finish_view(inputs))
            } else {
                Err(NoRulesReason::NamespaceTooLarge)
            };
            workloads.push(Workload { identity, overrides, view, refused: Vec::new(), passed_over: Vec::new() });
        }
        // A stable sort would copy the workloads, which are a shardspread pod's largest allocation.
        workloads.sort_unstable_by(|a, b| a.identity.workload.cmp(&b.identity.workload));
        workloads
    }

    /// None if the workload has no pod that is switched on.
    fn measure_workload(&self, namespace: &str, name: &str) -> Option<MeasuredWorkload> {
        let index = self.index();
        let overrides = index.overrides(namespace, name);
        let identity = overrides.representative_pod()?.clone();
        let pods = overrides.iter().map(|(pod, _)| pod);
        let last_pod = pods.max_by_key(|pod| pod.ordinal().map(|(_, ordinal)| ordinal))?;
        let slots = index.estimated_slots(namespace, &identity, last_pod);
        let podless_slots = view_limits::podless_slots(slots, overrides.iter().count());
        Some(MeasuredWorkload { podless_slots, identity, overrides })
    }

    /// Builds one view around each pod that the scheduler has refused, under that pod's own settings.
    fn add_unschedulable_pods(&self, view: &mut NamespaceView, first_pod: Option<&Text>) {
        let mut pods = Vec::new();
        for (position, workload) in view.workloads.iter().enumerate() {
            if matches!(workload.view, Err(NoRulesReason::NamespaceTooLarge)) {
                continue;
            }
            let ours = workload.overrides.iter().filter(|(pod, it)| is_unschedulable(pod) && is_our_concern(pod, it));
            pods.extend(ours.map(|(pod, _)| (position, pod.clone())));
        }
        if pods.is_empty() {
            return;
        }
        pods.sort_by(|(_, a), (_, b)| a.name.cmp(&b.name));
        let earlier = pods.partition_point(|(_, pod)| first_pod.is_some_and(|first| pod.name < *first));
        pods.rotate_left(earlier);

        let namespace = &view.name;
        let snapshot = self.index().snapshot(namespace);
        let counts = pods.iter().map(|(position, _)| *position).counts();
        let mut limits = ViewLimits::new();
        for (position, pod) in pods {
            let Some(workload) = view.workloads.get_mut(position) else { continue };
            if !limits.allows_another_unschedulable_pod() {
                view.first_pod_passed_over.get_or_insert_with(|| pod.name.clone());
                workload.passed_over.push(pod);
                continue;
            }
            let Some(identity) = workload.overrides.identity(&pod) else { continue };
            let index = self.index();
            let workload_slots = index.estimated_slots(namespace, identity, &pod);
            let scope =
                view_limits::scope_for_unschedulable_pod(workload_slots, counts.get(&position).copied().unwrap_or(0));
            let focus = Focus { snapshot: Some(&snapshot), ..Focus::on(&pod, scope) };
            let inputs = index.view_inputs(namespace, identity.clone(), focus).ok();
            limits.charge_unschedulable_pod(inputs.as_ref(), workload_slots, index.namespace(namespace).pod_count());
            drop(index);

            workload.refused.extend(inputs.map(|inputs| self.finish_view(inputs)));
        }
    }
}

/// The pods that carry our labels and are no members, sorted by name, each with its settings that are wrong. A pod
/// that has those labels from its set's template is left out.
fn labelled_non_members(index: &Index, namespace: &str) -> Vec<(Arc<Pod>, Vec<SettingError>)> {
    let context = index.context(namespace);
    let mut pods = Vec::new();
    for pod in index.namespace(namespace).non_members() {
        let has_our_label = pod.label(WORKLOAD_LABEL).is_some() || pod.label(SHARD_LABEL).is_some();
        if has_our_label
            && let Recognition::NonMember(errors) = context.identify(&pod.name, &pod.template)
            && !context.origin(&pod.name, &pod.template).claims_our_labels()
        {
            pods.push((pod.clone(), errors));
        }
    }
    pods.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
    pods
}

fn is_unschedulable(pod: &Pod) -> bool {
    let was_refused = pod.unscheduled.as_ref().is_some_and(|unscheduled| unscheduled.scheduler_message.is_some());
    was_refused && pod.state != PodState::Terminating
}

/// A pod that is switched off matters only while it carries rules that we gave it before.
fn is_our_concern(pod: &Pod, identity: &Identity) -> bool {
    identity.settings.enabled == Enabled::True || pod.has_our_rules()
}
