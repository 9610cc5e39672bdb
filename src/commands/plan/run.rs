//! One run of `plan`: judges the cluster as it is, applies the manifests, places the pods, and judges it again.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use json_patch::Patch;
use serde::Serialize;

use super::apply::{AffectedWorkload, StraySetting, WorkloadAddress, apply};
use super::compare::{Comparison, WorseWorkload};
use super::input::PlanInput;
use super::nodes::{ClusterDetails, StartingCluster};
use super::sandbox::{PatchesByPod, Sandbox};
use super::standing::Standing;
use crate::cluster::Index;
use crate::commands::report::{BeforePlan, PodChange, ReportWarning, WorkloadReport};
use crate::commands::{ExitStatus, FailOn, SkippedObject};
use crate::model::Text;
use crate::view::{JudgedFor, Outage, PairingTrust, RollingSet};
use crate::workload::Identity;

#[derive(Clone, Copy)]
pub struct PlanOptions {
    pub wants_patches: bool,
    pub fail_on: FailOn,
    /// Whether a rule that was not modelled, or input with no workload also fails the plan.
    pub is_strict: bool,
}

pub struct PlanResult {
    pub pods: Vec<PlannedPod>,
    pub workloads: Vec<WorkloadReport>,
    pub skipped: Vec<SkippedObject>,
    pub warnings: Vec<PlanWarning>,
    pub unsafe_rollouts: Vec<UnsafeRollout>,
    pub worse: Vec<WorseWorkload>,
    pub has_bad_setting: bool,
    pub keeps_promises: bool,
    pub exit_status: ExitStatus,
}

#[derive(Serialize)]
pub struct PlannedPod {
    pub name: Text,
    pub namespace: Text,
    pub workload: Text,
    pub shard: Option<Text>,
    pub node: Option<Text>,
    pub zone: Option<Text>,
    /// What the webhook would add to the pod. None unless patches are wanted, and the plan creates this pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub patch: Option<Patch>,
}

/// A workload whose StatefulSets would roll side by side, with nothing to hold them, and so take it down.
pub struct UnsafeRollout {
    pub workload: WorkloadAddress,
    /// What goes down, as in "shard 0" or "the database".
    pub victim: String,
    pub outage: Outage,
}

pub enum PlanWarning {
    /// With the message that says which object, and why.
    UnreadableObject(String),
    StraySetting(StraySetting),
    /// A member can use none of the made-up nodes, which most likely lack a label that it selects.
    MadeUpNodesUnusable,
    NamespaceNotOptedIn(Text),
    /// With the set's kind and name.
    SizeUnknown(String),
}

pub fn run(input: PlanInput, cluster: StartingCluster, options: PlanOptions) -> anyhow::Result<PlanResult> {
    let StartingCluster { index, details } = cluster;
    let mut sandbox = Sandbox::new(index, options.wants_patches);
    let mut comparison = Comparison::before_manifests(&sandbox, &input.namespaces());
    let applied = apply(&mut sandbox, input.objects, &details)?;
    comparison.follow_sets(&sandbox.index);

    let mut planned = BTreeMap::new();
    let mut pods = Vec::new();
    let mut workloads = Vec::new();
    let mut unsafe_rollouts = Vec::new();
    for (address, mut affected) in applied.workloads {
        // The pods that are deleted are the old ones, so their settings count and not the new template's.
        let is_guarded = are_rollouts_guarded(&sandbox.index, &address, &affected.rolling_sets);
        let to_recreate = std::mem::take(&mut affected.to_recreate);
        let patches = sandbox.finish_rollout(&address.namespace, &address.name, to_recreate);
        if !is_guarded {
            unsafe_rollouts.extend(unsafe_rollout(&sandbox, &address, &affected.rolling_sets));
        }
        planned.insert(address.clone(), affected.immediate_class.is_some());
        if let Some(report) = report_after_rollout(&sandbox, &address, affected, comparison.before(&address)) {
            pods.extend(planned_pods(&sandbox.index, &address, &report, patches));
            workloads.push(report);
        }
    }

    let worse = comparison.worse_workloads(&sandbox, &planned);
    let has_bad_setting = !applied.stray_settings.is_empty() || workloads.iter().any(WorkloadReport::has_bad_setting);
    let was_all_judged = !workloads.is_empty() && workloads.iter().all(|report| report.unmodelled_rules.is_empty());
    let passes = worse.is_empty()
        && unsafe_rollouts.is_empty()
        && !has_bad_setting
        && options.fail_on.passes(&workloads)
        && (was_all_judged || !options.is_strict);

    let mut warnings: Vec<_> = input.unreadable_objects.into_iter().map(PlanWarning::UnreadableObject).collect();
    warnings.extend(warnings_on_cluster(&sandbox.index, details, &workloads));
    warnings.extend(applied.stray_settings.into_iter().map(PlanWarning::StraySetting));
    warnings.extend(applied.sets_of_unknown_size.into_iter().map(PlanWarning::SizeUnknown));
    Ok(PlanResult {
        keeps_promises: workloads.iter().all(WorkloadReport::keeps_promises) && unsafe_rollouts.is_empty(),
        skipped: applied.skipped.into_iter().chain(input.skipped).collect(),
        exit_status: ExitStatus::of_check(passes),
        pods,
        workloads,
        warnings,
        unsafe_rollouts,
        worse,
        has_bad_setting,
    })
}

fn warnings_on_cluster(index: &Index, details: ClusterDetails, workloads: &[WorkloadReport]) -> Vec<PlanWarning> {
    let mut warnings: Vec<_> = details.unreadable_objects.into_iter().map(PlanWarning::UnreadableObject).collect();
    if details.are_nodes_made_up && workloads.iter().any(WorkloadReport::has_member_with_no_usable_node) {
        warnings.push(PlanWarning::MadeUpNodesUnusable);
    }
    for namespace in workloads.iter().map(|report| &report.namespace).collect::<BTreeSet<_>>() {
        let records = index.namespace(namespace);
        if records.has_opted_out() || (details.has_all_namespaces && !records.has_opted_in()) {
            warnings.push(PlanWarning::NamespaceNotOptedIn(namespace.clone()));
        }
    }
    warnings
}

fn are_rollouts_guarded(index: &Index, address: &WorkloadAddress, sets: &[RollingSet]) -> bool {
    let rolled: BTreeSet<_> = sets.iter().flat_map(|set| &set.pods).collect();
    let has_opted_out = index.namespace(&address.namespace).has_opted_out();
    let overrides = index.overrides(&address.namespace, &address.name);
    let guarded = overrides
        .iter()
        .filter(|(pod, identity)| !has_opted_out && identity.is_rollout_guarded() && !overrides.is_exempt(pod));
    guarded.filter(|(pod, _)| rolled.contains(&pod.name)).count() == rolled.len()
}

fn unsafe_rollout(sandbox: &Sandbox, address: &WorkloadAddress, sets: &[RollingSet]) -> Option<UnsafeRollout> {
    let overrides = sandbox.index.overrides(&address.namespace, &address.name);
    let view = sandbox.view(&address.namespace, Identity::clone(overrides.representative_pod()?)).ok()?;
    let (shard, outage) = view.outage_in_rollout(sets)?;
    let victim = shard.map_or("the database".into(), |shard| view.title(shard));
    Some(UnsafeRollout { workload: address.clone(), victim, outage })
}

/// None for a workload that has no pod left.
fn report_after_rollout(
    sandbox: &Sandbox,
    address: &WorkloadAddress,
    affected: AffectedWorkload,
    state_before: Option<&Standing>,
) -> Option<WorkloadReport> {
    let namespace = &address.namespace;
    let overrides = sandbox.index.overrides(namespace, &address.name);
    let identity: &Identity = overrides.representative_pod()?;
    let was_running = state_before.is_some() || affected.changes.iter().any(|change| change.from.is_some());
    let pairing = if was_running { PairingTrust::MayHaveChanged } else { PairingTrust::Certain };
    let mut report = match sandbox.view(namespace, identity.clone()) {
        Ok(view) => {
            let has_unmodelled_rules = !affected.unmodelled_rules.is_empty() || !view.unmodelled().is_empty();
            let is_guess = has_unmodelled_rules || affected.immediate_class.is_some();
            WorkloadReport::new(namespace, &view, JudgedFor::PlannedLayout { pairing, is_guess })
        }
        Err(reason) => WorkloadReport::without_view(namespace, identity, reason),
    };

    report.unmodelled_rules.extend(affected.unmodelled_rules);
    report.warnings.extend(affected.immediate_class.map(ReportWarning::ImmediateClass));
    report.before = state_before.map(|before| BeforePlan {
        health: before.health,
        keeps_promises: before.keeps_promises,
        changes: with_new_nodes(&sandbox.index, namespace, affected.changes),
    });
    Some(report)
}

/// Gives each change the node that its pod has now, and sorts the changes by pod.
fn with_new_nodes(index: &Index, namespace: &str, mut changes: Vec<PodChange>) -> Vec<PodChange> {
    let records = index.namespace(namespace);
    for change in &mut changes {
        change.to = records.pod(&change.pod).and_then(|pod| pod.node.clone());
    }
    changes.sort_by(|a, b| a.pod.natural_order().cmp(&b.pod.natural_order()));
    changes
}

/// Every pod of the workload, in the order of their names. A pod that fills no slot gets no shard, node or zone.
fn planned_pods(
    index: &Index,
    address: &WorkloadAddress,
    report: &WorkloadReport,
    mut patches: PatchesByPod,
) -> Vec<PlannedPod> {
    let mut members_by_pod = HashMap::default();
    for shard in &report.shards {
        for member in &shard.members {
            if let Some(pod) = &member.pod {
                members_by_pod.insert(pod, (shard, member));
            }
        }
    }
    let mut pods: Vec<_> = index.namespace(&address.namespace).members(&address.name).collect();
    pods.sort_by(|a, b| a.name.natural_order().cmp(&b.name.natural_order()));
    let planned = pods.into_iter().map(|pod| {
        let (shard, member) = members_by_pod.get(&pod.name).copied().unzip();
        PlannedPod {
            name: pod.name.clone(),
            namespace: address.namespace.clone(),
            workload: address.name.clone(),
            shard: shard.map(|shard| shard.name.clone()),
            node: member.and_then(|member| member.node.clone()),
            zone: member.and_then(|member| member.zone.clone()),
            patch: patches.remove(&pod.name),
        }
    });
    planned.collect()
}
