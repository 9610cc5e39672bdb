//! Copies from the index what a view is made of.

use std::cell::LazyCell;
use std::sync::Arc;

use super::{Cluster, Index, Resource};
use crate::model::{ObservedShard, Pod, PodState, SHARD_LABEL, Text, WORKLOAD_LABEL};
use crate::placement::NodeId;
use crate::view::{
    ClusterInputs, DrainPlan, NamespaceView, Obstacles, PodOverrides, Storage, ViewInputs, Workload, WorkloadView,
};
use crate::workload::{Enabled, Identity, MAX_SLOTS, NoRulesReason, Recognition, Scope, WorkloadObjects};

/// Each refused pod costs a view of its own. The rest have their turn once these are freed.
const MOST_REFUSED: usize = 64;
/// A refused pod of a larger workload is looked at with its shard alone, which gives the same hard rules.
const WHOLE_WORKLOAD: usize = 256;
/// A pod costs its namespace something, and a stated size nothing. So the views of one namespace may hold only
/// so many slots beyond its pods, and those around its refused pods only so many slots and pods in all.
const VACANT_SLOTS: usize = 2 * MAX_SLOTS;
const AROUND_REFUSED: usize = 5 * MAX_SLOTS;

/// Which view of a workload is wanted. The default is all of it, as it stands.
#[derive(Clone, Copy, Default)]
pub struct Focus<'a> {
    pub subject: Option<&'a Arc<Pod>>,
    pub companions: &'a [Arc<Pod>],
    pub scope: Scope,
    pub observed: Option<&'a [ObservedShard]>,
}

impl<'a> Focus<'a> {
    pub fn on(subject: &'a Arc<Pod>, scope: Scope) -> Self {
        Self { subject: Some(subject), scope, ..Self::default() }
    }
}

impl Index {
    fn with_objects<T>(
        &self,
        namespace: &str,
        workload: &str,
        focus: Focus<'_>,
        read: impl FnOnce(WorkloadObjects<'_>) -> T,
    ) -> T {
        let records = self.namespace(namespace);
        let members = records.workloads.get(workload);
        let claims = members.into_iter().flat_map(|members| &members.claims);
        read(WorkloadObjects {
            pods: records.members(workload).collect(),
            sets: members.into_iter().flat_map(|members| &members.sets).collect(),
            claims: claims.filter_map(|name| Some((name, &records.claims.get(name)?.labels))).collect(),
            has_claim: &|name| records.claims.contains_key(name),
            subject: focus.subject,
            companions: focus.companions,
            scope: focus.scope,
            observed: focus.observed,
            layout: self.layout(namespace, workload),
            sentinels: &records.sentinels,
        })
    }

    fn storage(&self, namespace: &str) -> Storage<'_> {
        Storage { claims: &self.namespace(namespace).claims, volumes: &self.volumes, classes: &self.classes }
    }

    /// About how many slots a pod's workload has, without building them.
    pub fn size(&self, namespace: &str, identity: &Identity, pod: &Pod) -> usize {
        let implied = pod.ordinal().map_or(0, |(_, ordinal)| (ordinal + 1).min(MAX_SLOTS));
        self.with_objects(namespace, &identity.workload, Focus::default(), |objects| objects.size(identity))
            .max(implied)
    }

    pub fn overrides(&self, namespace: &str, workload: &str) -> PodOverrides {
        PodOverrides::new(self.context(namespace), self.namespace(namespace).members(workload))
    }

    /// The workloads whose sets ask for pods and have none, each as its first set's template would be.
    pub fn workloads_without_pods(&self, namespace: &str) -> Vec<Identity> {
        let empty = self.namespace(namespace).workloads.values().filter(|members| members.pods.is_empty());
        // Pods that predate their template's settings are no members, and are there all the same.
        let controllers = LazyCell::new(|| self.namespace(namespace).controllers());
        let identities = empty.filter_map(|members| {
            members.sets.iter().all(|owner| !controllers.contains(owner.reference.name.as_str())).then_some(())?;
            let set =
                members.sets.iter().filter_map(|owner| owner.set.as_ref()).find(|set| set.replicas.count() > 0)?;
            match self.context(namespace).identify("", &set.template) {
                Recognition::Member(identity) if identity.settings.enabled != Enabled::False => Some(*identity),
                _ => None,
            }
        });
        identities.collect()
    }

    /// Every workload that is switched on, sorted, each as the pod or the set that stands for it.
    pub fn identities(&self, namespace: &str) -> Vec<Identity> {
        let with_pods = self.namespace(namespace).workloads().into_iter();
        let with_pods = with_pods
            .filter_map(|workload| Some(Identity::clone(self.overrides(namespace, &workload).representative_pod()?)));
        let mut all: Vec<_> = with_pods.chain(self.workloads_without_pods(namespace)).collect();
        all.sort_by(|a, b| a.workload.cmp(&b.workload));
        all
    }

    pub fn view_inputs(
        &self,
        namespace: &str,
        identity: Identity,
        focus: Focus<'_>,
    ) -> Result<ViewInputs, NoRulesReason> {
        let (records, workload) = (self.namespace(namespace), identity.workload.clone());
        let ended = self.ended_waits(namespace).iter().filter(|ended| ended.workload == workload);
        let around = ClusterInputs {
            namespace,
            fails_closed: records.record.as_ref().is_some_and(|record| record.fails_closed),
            storage: self.storage(namespace),
            topologies: self.topologies().clone(),
            load: self.load.clone(),
            ended_waits: ended.map(|ended| ended.awaited.clone()).collect(),
            outsider: &|name| {
                records.pods.get(name).filter(|(_, own)| own.as_ref() != Some(&workload)).map(|(pod, _)| pod.clone())
            },
            all_pods: &|| records.all_pods(),
            repelling_pods: &|| records.repelling_pods(),
        };
        self.with_objects(namespace, &workload, focus, |objects| ViewInputs::new(identity, objects, around))
    }

    /// What keeps a pod that is in no shard off each node.
    pub fn obstacles_of_lone_pod(&self, namespace: &str, pod: &Pod) -> Obstacles {
        let pods = self.namespace(namespace).all_pods();
        Obstacles::of_lone_pod(pod, &pods, self.storage(namespace), self.topologies(), self.load.clone())
    }
}

impl Cluster {
    /// For the guard, to which a namespace that has not opted in has no pods.
    pub fn namespace_view(&self, name: &Text) -> NamespaceView {
        let has_opted_in = self.index().namespace(name).has_opted_in();
        self.view_of_namespace(name, has_opted_in)
    }

    /// For these nodes, and every namespace, whether or not it has opted in.
    pub fn drain_plan(&self, nodes: &[NodeId]) -> DrainPlan {
        let index = self.index();
        let mut names: Vec<_> = index.namespaces().map(|(name, _)| name).collect();
        names.sort();
        let views: Vec<_> =
            names.iter().map(|name| (self.view_of_namespace(name, true), index.storage(name))).collect();
        DrainPlan::new(&index.topologies().nodes, &index.load, &views, nodes)
    }

    /// The lock is taken for one workload at a time, so that watches keep flowing.
    fn view_of_namespace(&self, name: &Text, with_pods: bool) -> NamespaceView {
        let index = self.index();
        let (records, context) = (index.namespace(name), index.context(name));
        let mut view = NamespaceView {
            name: name.clone(),
            has_opted_in: records.has_opted_in(),
            workloads: Vec::new(),
            workloads_without_pods: 0,
            pods: Vec::new(),
            budgets: records.budgets.clone(),
            labelled_non_members: Vec::new(),
            ended_waits: index.ended_waits(name).to_vec(),
        };
        if !with_pods {
            return view;
        }
        view.pods.extend(records.pods().cloned());
        view.pods.sort_by(|a, b| a.name.cmp(&b.name));
        let is_labelled = |pod: &&Arc<Pod>| [WORKLOAD_LABEL, SHARD_LABEL].iter().any(|key| pod.label(key).is_some());
        for pod in records.non_members().filter(is_labelled) {
            if let Recognition::NonMember(faults) = context.identify(&pod.name, &pod.template)
                && !context.origin(&pod.name, &pod.template).claims_our_labels()
            {
                view.labelled_non_members.push((pod.clone(), faults));
            }
        }
        view.labelled_non_members.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        view.workloads_without_pods = index.workloads_without_pods(name).len();
        let workloads = records.workloads();
        drop(index);
        let mut sized: Vec<_> = workloads.iter().filter_map(|workload| self.sized(name, workload)).collect();
        sized.sort_by_key(|(vacant, ..)| *vacant);
        view.workloads.reserve_exact(sized.len());
        let (mut slots_left, mut refused_left) = (VACANT_SLOTS, AROUND_REFUSED);
        for (vacant, identity, overrides) in sized {
            let left = slots_left.checked_sub(vacant);
            slots_left = left.unwrap_or(0);
            view.workloads.push(match left {
                Some(_) => self.workload(name, identity, overrides, &mut refused_left),
                None => {
                    Workload { identity, overrides, view: Err(NoRulesReason::NamespaceTooLarge), refused: Vec::new() }
                }
            });
        }
        // A stable sort would copy them all, and they are a replica's largest allocation.
        view.workloads.sort_unstable_by(|a, b| a.identity.workload.cmp(&b.identity.workload));
        view
    }

    /// Call it with the index unlocked.
    pub fn finish_view(&self, inputs: ViewInputs) -> WorkloadView {
        match inputs.resource_kind().filter(|kind| !self.is_current(*kind)) {
            Some(kind) => inputs.outdated(format!("{} cannot be read", Resource::Owner(kind)).into()).into_view(),
            None => inputs.into_view(),
        }
    }

    /// With about how many of its slots have no pod. A workload past the limit is refused at no cost.
    fn sized(&self, namespace: &str, name: &str) -> Option<(usize, Arc<Identity>, PodOverrides)> {
        let index = self.index();
        let overrides = index.overrides(namespace, name);
        let identity = overrides.representative_pod()?.clone();
        let last = overrides.iter().map(|(pod, _)| pod).max_by_key(|pod| pod.ordinal().map(|(_, ordinal)| ordinal))?;
        let size = Some(index.size(namespace, &identity, last)).filter(|size| *size <= MAX_SLOTS).unwrap_or(0);
        Some((size.saturating_sub(overrides.iter().count()), identity, overrides))
    }

    fn workload(
        &self,
        namespace: &str,
        identity: Arc<Identity>,
        overrides: PodOverrides,
        refused_left: &mut usize,
    ) -> Workload {
        let index = self.index();
        let inputs = index.view_inputs(namespace, Identity::clone(&identity), Focus::default());
        let is_refused = |(pod, _): &(&Arc<Pod>, &Identity)| {
            pod.state != PodState::Terminating && pod.unscheduled.as_ref().is_some_and(|found| found.refusal.is_some())
        };
        // A pod that is switched off matters only while it carries rules from before.
        let has_rules =
            |(pod, own): &(&Arc<Pod>, &Identity)| own.settings.enabled == Enabled::True || pod.has_our_rules();
        let (mut refused, pods) = (Vec::new(), index.namespace(namespace).pods.len());
        for (pod, own) in overrides.iter().filter(is_refused).filter(has_rules).take(MOST_REFUSED) {
            if *refused_left == 0 {
                break;
            }
            let size = index.size(namespace, own, pod);
            let scope = if size <= WHOLE_WORKLOAD { Scope::Workload } else { Scope::Shard };
            let inputs = index.view_inputs(namespace, own.clone(), Focus::on(pod, scope)).ok();
            // Passing over a slot of another shard, or a pod, is much cheaper than building a slot.
            let cost = inputs.as_ref().map_or(0, ViewInputs::slot_count) + (size.min(MAX_SLOTS) + pods) / 16;
            *refused_left = refused_left.saturating_sub(cost);
            refused.extend(inputs);
        }
        drop(index);

        let into_view = |inputs| self.finish_view(inputs);
        Workload {
            view: inputs.map(into_view),
            refused: refused.into_iter().map(into_view).collect(),
            identity,
            overrides,
        }
    }
}
