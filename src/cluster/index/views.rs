//! Copies from the index what the view of one workload is made of.

use std::cell::LazyCell;
use std::sync::Arc;

use foldhash::HashMap;

use super::records::Index;
use crate::model::{ObservedShard, Pod, ReportedShards, Text};
use crate::placement::{Load, Topologies};
use crate::view::{ClusterInputs, Obstacles, PodOverrides, SharedPods, Storage, ViewInputs};
use crate::workload::{Enabled, Identity, MAX_SLOTS, MembershipScope, NoRulesReason, Recognition, WorkloadObjects};

/// What has just been read from the API server and from the database. In a view, it outranks the index.
#[derive(Default)]
pub struct FreshFacts {
    /// By name. None stands for a pod that does not exist.
    pub pods: HashMap<Text, Option<Arc<Pod>>>,
    pub layout: Option<ReportedShards>,
}

/// The large parts of a view, as they were at one moment.
///
/// A view holds on to these, and the index makes a new copy at the next change. If each of a namespace's views held
/// the copy of its own moment, a busy cluster would multiply their memory by the number of workloads.
pub struct ClusterSnapshot {
    topologies: Arc<Topologies>,
    load: Arc<Load>,
    all_pods: SharedPods,
    repelling_pods: SharedPods,
}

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
    pub fresh: Option<&'a FreshFacts>,
    pub snapshot: Option<&'a ClusterSnapshot>,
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
        let stored_layout = self.database(namespace, workload).map(|record| record.layout_at(self.now()));
        let fresh_layout = focus.fresh.and_then(|fresh| fresh.layout.as_ref());
        let mut pods: Vec<_> = records.members(workload).collect();
        if let Some(fresh) = focus.fresh {
            pods.retain(|pod| !fresh.pods.contains_key(&pod.name));
            pods.extend(fresh.pods.values().flatten().filter(|pod| self.is_in_workload(namespace, pod, workload)));
            pods.sort_by(|a, b| a.name.cmp(&b.name));
        }
        read(WorkloadObjects {
            pods,
            sets: of_workload.into_iter().flat_map(|workload| &workload.sets).collect(),
            claims: claim_names.filter_map(|name| Some((name, &records.claims.get(name)?.labels))).collect(),
            has_claim: &|name| records.claims.contains_key(name),
            subject: focus.subject,
            companions: focus.companions,
            scope: focus.scope,
            observed: focus.observed,
            layout: fresh_layout.or(stored_layout.as_deref()),
            sentinels: &records.sentinels,
        })
    }

    fn is_in_workload(&self, namespace: &str, pod: &Pod, workload: &str) -> bool {
        self.context(namespace).workload(&pod.name, &pod.template).is_some_and(|name| name == *workload)
    }

    pub fn storage(&self, namespace: &str) -> Storage<'_> {
        let records = self.namespace(namespace);
        Storage {
            claims: &records.claims,
            claims_being_deleted: &records.claims_being_deleted,
            volumes: &self.volumes,
            reservations: self.reservations_by_namespace.get(namespace),
            classes: &self.storage_classes,
        }
    }

    pub(in crate::cluster) fn snapshot(&self, namespace: &str) -> ClusterSnapshot {
        let records = self.namespace(namespace);
        ClusterSnapshot {
            topologies: self.topologies().clone(),
            load: self.load.clone(),
            all_pods: records.all_pods(),
            repelling_pods: records.repelling_pods(),
        }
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

    /// As `identities`, for one workload.
    pub fn identity(&self, namespace: &str, workload: &str) -> Option<Identity> {
        match self.overrides(namespace, workload).representative_pod() {
            Some(identity) => Some(Identity::clone(identity)),
            None => self.workloads_without_pods(namespace).into_iter().find(|identity| identity.workload == *workload),
        }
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
        let outsider = |name: &str| match focus.fresh.and_then(|fresh| fresh.pods.get(name)) {
            Some(fresh_pod) => fresh_pod.clone().filter(|pod| !self.is_in_workload(namespace, pod, &workload)),
            None => records.pod_outside_workload(name, &workload).cloned(),
        };
        let snapshot = focus.snapshot;
        let cluster = ClusterInputs {
            namespace,
            now: self.now(),
            fails_closed: records.fails_closed(),
            sync_report: self.sync_report(namespace, &workload).cloned(),
            storage: self.storage(namespace),
            topologies: snapshot.map_or_else(|| self.topologies(), |snapshot| &snapshot.topologies).clone(),
            load: snapshot.map_or(&self.load, |snapshot| &snapshot.load).clone(),
            ended_waits: ended_waits.collect(),
            outsider: &outsider,
            all_pods: &|| snapshot.map_or_else(|| records.all_pods(), |snapshot| snapshot.all_pods.clone()),
            repelling_pods: &|| {
                snapshot.map_or_else(|| records.repelling_pods(), |snapshot| snapshot.repelling_pods.clone())
            },
        };
        self.with_objects(namespace, &workload, focus, |objects| ViewInputs::new(identity, objects, cluster))
    }

    /// What keeps a pod that is in no shard off each node.
    pub fn obstacles_of_lone_pod(&self, namespace: &str, pod: &Pod) -> Obstacles {
        let pods = self.namespace(namespace).all_pods();
        Obstacles::of_lone_pod(pod, &pods, self.storage(namespace), self.topologies(), self.load.clone())
    }
}
