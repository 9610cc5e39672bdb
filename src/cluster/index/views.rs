//! Copies from the index what the view of one workload is made of.

use std::cell::LazyCell;
use std::sync::Arc;

use super::records::Index;
use crate::model::{ObservedShard, Pod};
use crate::view::{ClusterInputs, Obstacles, PodOverrides, Storage, ViewInputs};
use crate::workload::{Enabled, Identity, MAX_SLOTS, MembershipScope, NoRulesReason, Recognition, WorkloadObjects};

/// Which view of a workload is wanted. The default is the whole workload, as it stands.
#[derive(Clone, Copy, Default)]
pub struct Focus<'a> {
    /// The pod that the question is about. It need not be in the index yet.
    pub subject: Option<&'a Arc<Pod>>,
    /// Other pods of the workload that are being created together with the subject.
    pub companions: &'a [Arc<Pod>],
    pub scope: MembershipScope,
    /// The shards as the database reported them, where the caller has that from elsewhere.
    pub observed: Option<&'a [ObservedShard]>,
}

impl<'a> Focus<'a> {
    pub fn on(subject: &'a Arc<Pod>, scope: MembershipScope) -> Self {
        Self { subject: Some(subject), scope, ..Self::default() }
    }
}

impl Index {
    /// Lends a workload's objects to `read`. They cannot be returned, since they borrow a closure that is made here.
    fn with_objects<T>(
        &self,
        namespace: &str,
        workload: &str,
        focus: Focus<'_>,
        read: impl FnOnce(WorkloadObjects<'_>) -> T,
    ) -> T {
        let records = self.namespace(namespace);
        let of_workload = records.workloads.get(workload);
        let claim_names = of_workload.into_iter().flat_map(|workload| &workload.claims);
        read(WorkloadObjects {
            pods: records.members(workload).collect(),
            sets: of_workload.into_iter().flat_map(|workload| &workload.sets).collect(),
            claims: claim_names.filter_map(|name| Some((name, &records.claims.get(name)?.labels))).collect(),
            has_claim: &|name| records.claims.contains_key(name),
            subject: focus.subject,
            companions: focus.companions,
            scope: focus.scope,
            observed: focus.observed,
            layout: self.layout(namespace, workload),
            sentinels: &records.sentinels,
        })
    }

    pub(in crate::cluster) fn storage(&self, namespace: &str) -> Storage<'_> {
        Storage { claims: &self.namespace(namespace).claims, volumes: &self.volumes, classes: &self.storage_classes }
    }

    /// About how many slots a pod's workload has, without building them. A pod `db-6` implies at least seven.
    pub fn estimated_slots(&self, namespace: &str, identity: &Identity, pod: &Pod) -> usize {
        let implied_by_name = pod.ordinal().map_or(0, |(_, ordinal)| (ordinal + 1).min(MAX_SLOTS));
        let stated =
            self.with_objects(namespace, &identity.workload, Focus::default(), |objects| objects.size(identity));
        stated.max(implied_by_name)
    }

    /// Each pod of the workload with its own settings.
    pub fn overrides(&self, namespace: &str, workload: &str) -> PodOverrides {
        PodOverrides::new(self.context(namespace), self.namespace(namespace).members(workload))
    }

    /// The workloads whose sets ask for pods and have none. Each has the identity that a pod of its first such set
    /// would.
    pub fn workloads_without_pods(&self, namespace: &str) -> Vec<Identity> {
        let records = self.namespace(namespace);
        // This takes a pass over the namespace's pods, which most calls do not need.
        let controllers_with_pods = LazyCell::new(|| records.controllers());
        let mut identities = Vec::new();
        for workload in records.all_workloads().filter(|workload| workload.pods.is_empty()) {
            // A set's pods may predate the settings in its template. They are then no members, but they do exist.
            if workload.sets.iter().any(|owner| controllers_with_pods.contains(owner.reference.name.as_str())) {
                continue;
            }
            let mut sets = workload.sets.iter().filter_map(|owner| owner.set.as_ref());
            if let Some(set) = sets.find(|set| set.replicas.count() > 0)
                && let Recognition::Member(identity) = self.context(namespace).identify("", &set.template)
                && identity.settings.enabled != Enabled::False
            {
                identities.push(*identity);
            }
        }
        identities
    }

    /// Every workload that is switched on, sorted by name. Each has the identity of the pod or set that stands for it.
    pub fn identities(&self, namespace: &str) -> Vec<Identity> {
        let mut identities = Vec::new();
        for workload in self.namespace(namespace).workload_names() {
            if let Some(identity) = self.overrides(namespace, &workload).representative_pod() {
                identities.push(Identity::clone(identity));
            }
        }
        identities.extend(self.workloads_without_pods(namespace));
        identities.sort_by(|a, b| a.workload.cmp(&b.workload));
        identities
    }

    /// The result borrows nothing from the index, so the view can be finished after the lock is released.
    pub fn view_inputs(
        &self,
        namespace: &str,
        identity: Identity,
        focus: Focus<'_>,
    ) -> Result<ViewInputs, NoRulesReason> {
        let records = self.namespace(namespace);
        let workload = identity.workload.clone();
        let ended_waits = self.ended_waits(namespace).iter().filter(|wait| wait.workload == workload);
        let cluster = ClusterInputs {
            namespace,
            fails_closed: records.fails_closed(),
            storage: self.storage(namespace),
            topologies: self.topologies().clone(),
            load: self.load.clone(),
            ended_waits: ended_waits.map(|wait| wait.awaited.clone()).collect(),
            outsider: &|name| records.pod_outside_workload(name, &workload).cloned(),
            all_pods: &|| records.all_pods(),
            repelling_pods: &|| records.repelling_pods(),
        };
        self.with_objects(namespace, &workload, focus, |objects| ViewInputs::new(identity, objects, cluster))
    }

    /// What keeps a pod that is in no shard off each node.
    pub fn obstacles_of_lone_pod(&self, namespace: &str, pod: &Pod) -> Obstacles {
        let pods = self.namespace(namespace).all_pods();
        Obstacles::of_lone_pod(pod, &pods, self.storage(namespace), self.topologies(), self.load.clone())
    }
}
