//! One namespace, with all of its workloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::WorkloadView;
use crate::model::{Budget, EndedWait, Pod, PodState, Text, UnixMillis};
use crate::workload::{
    Enabled, Identity, IdentityContext, NoRulesReason, Recognition, SettingError, Settings, ShardBy, Switch,
};

/// What the leader decides by, and what `drain-plan` plans by.
pub struct NamespaceView {
    pub name: Text,
    pub viewed_at: UnixMillis,
    pub has_opted_in: bool,
    /// Sorted by name.
    pub workloads: Vec<Workload>,
    /// The further workloads, whose sets ask for pods and have none.
    pub workloads_without_pods: Vec<Text>,
    /// The Pending pod with which the next view should begin, if this one had to pass over some.
    pub first_pod_passed_over: Option<Text>,
    /// Every pod, member or not, sorted by name.
    pub pods: Vec<Arc<Pod>>,
    pub budgets: BTreeMap<Text, Budget>,
    /// Pods that carry our labels and are no members, each with the annotations that may have been meant to make it one.
    pub labelled_non_members: Vec<(Arc<Pod>, Vec<SettingError>)>,
    pub ended_waits: Vec<EndedWait>,
    /// How many bytes the namespace's ended waits may take.
    pub room_for_ended_waits: usize,
    /// The value of the namespace's `on-failure` label, if it means nothing.
    pub misspelt_on_failure: Option<Text>,
}

pub struct Workload {
    /// The identity of the pod whose settings stand for the workload's.
    pub identity: Arc<Identity>,
    pub overrides: PodOverrides,
    pub view: Result<WorkloadView, NoRulesReason>,
    /// For each Pending member that the scheduler found no node for, a view built around it, with its own settings.
    pub refused: Vec<WorkloadView>,
    /// Such members for which there was no time or memory. They get their views in a later decision.
    pub passed_over: Vec<Arc<Pod>>,
}

impl Workload {
    /// Whether no pod's shard is known, as after a typo in `shard-by`.
    pub fn cannot_tell_any_pods_shard(&self) -> bool {
        match &self.view {
            Ok(view) => view.membership().shards.iter().all(|shard| shard.pods().next().is_none()),
            Err(refusal) => {
                matches!(
                    refusal,
                    NoRulesReason::UnknownShard(_) | NoRulesReason::NamespaceTooLarge | NoRulesReason::OverLimit(_)
                )
            }
        }
    }
}

/// Each pod's own settings, which may differ from its workload's. Sorted by the pod's name.
pub struct PodOverrides(Vec<(Arc<Pod>, Arc<Identity>)>);

impl PodOverrides {
    pub fn new<'a>(context: IdentityContext<'_>, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        // Pods with the same template have the same identity, so it is worked out once and shared.
        let mut by_template = HashMap::default();
        let mut members = Vec::new();
        for pod in pods {
            // The exception is a pod with no owner, which is matched to its set by its name.
            let name_if_unowned = if pod.template.owner.is_none() { Some(&pod.name) } else { None };
            let identity = by_template.entry((Arc::as_ptr(&pod.template), name_if_unowned)).or_insert_with(|| {
                match context.identify(&pod.name, &pod.template) {
                    Recognition::Member(identity) => Some(Arc::<Identity>::from(identity)),
                    Recognition::NonMember(_) => None,
                }
            });
            if let Some(identity) = identity {
                members.push((pod.clone(), identity.clone()));
            }
        }
        members.sort_unstable_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        Self(members)
    }

    pub fn identity(&self, pod: &Pod) -> Option<&Identity> {
        let index = self.0.binary_search_by(|(member, _)| member.name.cmp(&pod.name)).ok()?;
        self.0.get(index).map(|(_, identity)| identity.as_ref())
    }

    /// The identity whose settings stand for the workload's: that of a member which is switched on, and staying.
    pub fn representative_pod(&self) -> Option<&Arc<Identity>> {
        let switched_on = || self.0.iter().rev().filter(|(_, identity)| identity.settings.enabled != Enabled::False);
        let typical = switched_on().find(|(pod, identity)| {
            pod.state != PodState::Terminating
                && !matches!(identity.settings.shard_by, ShardBy::Unknown(_))
                && !identity.is_stand_in(&pod.template)
        });
        typical.or(switched_on().next()).map(|(_, identity)| identity)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Arc<Pod>, &Identity)> {
        self.0.iter().map(|(pod, identity)| (pod, identity.as_ref()))
    }

    pub fn settings(&self, pod: &Pod) -> Option<&Settings> {
        self.identity(pod).map(|identity| &identity.settings)
    }

    pub fn enabled(&self, pod: &Pod) -> Enabled {
        self.settings(pod).map_or(Enabled::False, |settings| settings.enabled)
    }

    pub fn wants_budget(&self, pod: &Pod) -> bool {
        self.settings(pod).is_some_and(|settings| settings.enabled == Enabled::True && settings.budget == Switch::On)
    }

    /// Whether the pod's own settings leave its eviction unguarded. A stand-in is never guarded.
    pub fn is_exempt(&self, pod: &Pod) -> bool {
        !self.wants_budget(pod) || self.identity(pod).is_some_and(|identity| identity.is_stand_in(&pod.template))
    }
}
