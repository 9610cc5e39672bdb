//! One namespace, with all of its workloads.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::WorkloadView;
use crate::model::{Budget, EndedWait, Pod, PodState, Text};
use crate::workload::{
    Context, Enabled, Identity, NoRulesReason, Recognition, SettingError, Settings, ShardBy, Switch,
};

pub struct NamespaceView {
    pub name: Text,
    pub has_opted_in: bool,
    /// Sorted by name.
    pub workloads: Vec<Workload>,
    /// How many more there are whose sets ask for pods, and have none.
    pub workloads_without_pods: usize,
    /// Members or not, sorted by name.
    pub pods: Vec<Arc<Pod>>,
    pub budgets: BTreeMap<Text, Budget>,
    /// Pods that carry our labels and are no members, each with the annotations that may have been meant to make it one.
    pub labelled_non_members: Vec<(Arc<Pod>, Vec<SettingError>)>,
    pub ended_waits: Vec<EndedWait>,
}

pub struct Workload {
    /// That of its representative pod.
    pub identity: Arc<Identity>,
    pub overrides: PodOverrides,
    pub view: Result<WorkloadView, NoRulesReason>,
    /// A view around each member that the scheduler has refused, under that member's own settings.
    pub refused: Vec<WorkloadView>,
}

impl Workload {
    /// Whether no pod's shard can be told, as after a typo in `shard-by`.
    pub fn has_unknown_shards(&self) -> bool {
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
    pub fn new<'a>(context: Context<'_>, pods: impl Iterator<Item = &'a Arc<Pod>>) -> Self {
        let mut by_template = HashMap::default();
        let identified = pods.filter_map(|pod| {
            // A pod with no owner is found in its set by its name.
            let key = (Arc::as_ptr(&pod.template), pod.template.owner.is_none().then_some(&pod.name));
            let identity = by_template.entry(key).or_insert_with(|| match context.identify(&pod.name, &pod.template) {
                Recognition::Member(identity) => Some(Arc::from(identity)),
                Recognition::NonMember(_) => None,
            });
            Some((pod.clone(), identity.clone()?))
        });
        let mut identified: Vec<(Arc<Pod>, _)> = identified.collect();
        identified.sort_unstable_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        Self(identified)
    }

    fn identity(&self, pod: &Pod) -> Option<&Identity> {
        let at = self.0.binary_search_by(|(own, _)| own.name.cmp(&pod.name)).ok()?;
        self.0.get(at).map(|(_, identity)| identity.as_ref())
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

    /// Whether every one of these pods wants a budget. A stand-in has no say.
    pub fn all_want_budget<'a>(&self, mut pods: impl Iterator<Item = &'a Arc<Pod>>) -> bool {
        let is_stand_in = |pod: &Pod| self.identity(pod).is_some_and(|own| own.is_stand_in(&pod.template));
        pods.all(|pod| is_stand_in(pod) || self.wants_budget(pod))
    }
}
