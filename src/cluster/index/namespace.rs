//! One namespace's records, grouped by workload.
//!
//! Each pod, set and claim is assigned to its workload when it arrives, so that a review need not work that out for
//! every pod of the namespace. The assignment can depend on the object's owners, so a change to an owner repeats it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, OnceLock};

use foldhash::{HashMap, HashSet};

use super::counts::count_one_less;
use crate::cluster::parse::{MemoryQuota, NamespaceRecord, OnFailure};
use crate::cluster::resource::Resource;
use crate::model::{Budget, Claim, Labels, Owner, OwnerKind, Owners, Pod, PodTerm, Template, Text};
use crate::workload::{Config, IdentityContext};

static NO_SETTINGS: LazyLock<Labels> = LazyLock::new(Labels::default);

/// What belongs to one workload.
#[derive(Default)]
pub struct WorkloadRecords {
    pub pods: BTreeMap<Text, Arc<Pod>>,
    /// Its StatefulSets, Deployments and the like, sorted by name so that all shardspread pods number its slots alike.
    pub sets: Vec<Arc<Owner>>,
    /// The names of its claims.
    pub claims: Vec<Text>,
}

struct PodAndWorkload {
    pod: Arc<Pod>,
    /// None if the pod is no member.
    workload: Option<Text>,
}

#[derive(Default)]
pub struct NamespaceIndex {
    /// None until the Namespace object has been seen.
    pub(super) namespace_object: Option<NamespaceRecord>,
    pods: HashMap<Text, PodAndWorkload>,
    /// The pods whose anti-affinity can keep a pod that we admit off a node.
    repelling_pod_names: HashSet<Text>,
    /// Each distinct list of required anti-affinity terms that we added, with how many pods carry that list.
    our_terms: HashMap<Arc<Vec<PodTerm>>, u32>,
    /// The templates of the pods that run a sentinel, each with how many pods it has.
    pub(super) sentinels: HashMap<Arc<Template>, u32>,
    /// How many pods vCluster has copied into this namespace.
    virtual_pod_count: usize,
    pub(super) owners: Owners,
    /// The workload of each set, by `address_of` the set's record.
    workload_of_set: HashMap<usize, Text>,
    pub(super) claims: HashMap<Text, Claim>,
    /// These are not among `claims`. Such a claim ties its member to no node, since the member will get a new one.
    pub(super) claims_being_deleted: HashSet<Text>,
    pub budgets: BTreeMap<Text, Budget>,
    pub(super) workloads: HashMap<Text, WorkloadRecords>,
    pub(super) quota: MemoryQuota,
    shared_lists: SharedPodLists,
    /// The index's count of updates when a record here last changed.
    pub changed_at: u64,
}

/// Lists that every view of the namespace shares. Each is built when first asked for after a pod has changed.
#[derive(Default)]
struct SharedPodLists {
    all: OnceLock<Arc<[Arc<Pod>]>>,
    repelling: OnceLock<Arc<[Arc<Pod>]>>,
}

/// Identifies a record for as long as the index holds it, in less memory than a kind and a name would take.
fn address_of(owner: &Arc<Owner>) -> usize {
    Arc::as_ptr(owner).addr()
}

impl NamespaceIndex {
    pub(in crate::cluster) fn has_namespace_object(&self) -> bool {
        self.namespace_object.is_some()
    }

    pub fn has_opted_in(&self) -> bool {
        self.namespace_object.as_ref().is_some_and(|record| record.has_opted_in)
    }

    /// Whether the Namespace object has been seen, and lacks our label. Until it is seen, it has neither opted in nor
    /// out.
    pub fn has_opted_out(&self) -> bool {
        self.has_namespace_object() && !self.has_opted_in()
    }

    pub(super) fn fails_closed(&self) -> bool {
        self.namespace_object.as_ref().is_some_and(|record| record.on_failure == OnFailure::Reject)
    }

    /// The value of the namespace's `on-failure` label, if it means nothing.
    pub(in crate::cluster) fn misspelt_on_failure(&self) -> Option<&Text> {
        match &self.namespace_object.as_ref()?.on_failure {
            OnFailure::Misspelt(value) => Some(value),
            OnFailure::Admit | OnFailure::Reject => None,
        }
    }

    pub(super) fn has_budget_of_ours(&self) -> bool {
        self.budgets.values().any(|budget| budget.our_owner_uid.is_some())
    }

    pub(in crate::cluster) fn has_owner(&self, kind: OwnerKind, name: &str) -> bool {
        self.owners.get(kind, name).is_some()
    }

    pub fn pod(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(name).map(|entry| &entry.pod)
    }

    /// The pod of this name, unless it belongs to this workload.
    pub(super) fn pod_outside_workload(&self, name: &str, workload: &Text) -> Option<&Arc<Pod>> {
        let entry = self.pods.get(name)?;
        if entry.workload.as_ref() == Some(workload) { None } else { Some(&entry.pod) }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values().map(|entry| &entry.pod)
    }

    pub(in crate::cluster) fn pod_count(&self) -> usize {
        self.pods.len()
    }

    /// The names of the sets and other controllers that have a pod. A Deployment stands for its ReplicaSets.
    pub fn controllers(&self) -> HashSet<&str> {
        self.pods().filter_map(|pod| pod.template.deployment().or(Some(&pod.template.owner.as_ref()?.name))).collect()
    }

    /// The pods that belong to no workload.
    pub fn non_members(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values().filter(|entry| entry.workload.is_none()).map(|entry| &entry.pod)
    }

    pub(super) fn all_pods(&self) -> Arc<[Arc<Pod>]> {
        self.shared_lists.all.get_or_init(|| self.pods().cloned().collect()).clone()
    }

    pub(super) fn repelling_pods(&self) -> Arc<[Arc<Pod>]> {
        let build = || self.repelling_pod_names.iter().filter_map(|name| self.pod(name)).cloned().collect();
        self.shared_lists.repelling.get_or_init(build).clone()
    }

    /// Whether anti-affinity that we put on another pod would repel this pod, unless we label it as admitted.
    pub fn repels_unless_admitted(&self, pod: &Pod) -> bool {
        let mut terms = self.our_terms.keys().flat_map(|terms| terms.iter());
        terms.any(|term| term.spares_admitted_pods() && term.selects(&Labels::default(), |key| pod.label(key)))
    }

    /// What belongs to each workload, including the workloads that have no pod.
    pub fn all_workloads(&self) -> impl Iterator<Item = &WorkloadRecords> {
        self.workloads.values()
    }

    /// The names of the workloads that have pods, sorted.
    pub fn workload_names(&self) -> Vec<Text> {
        let with_pods = self.workloads.iter().filter(|(_, records)| !records.pods.is_empty());
        let mut names: Vec<_> = with_pods.map(|(name, _)| name.clone()).collect();
        names.sort();
        names
    }

    /// Whether the workload has a set or a claim, but no pod.
    pub fn has_only_absent_members(&self, workload: &str) -> bool {
        self.workloads.get(workload).is_some_and(|records| records.pods.is_empty())
    }

    /// The workload's pods, sorted by name.
    pub fn members(&self, workload: &str) -> impl DoubleEndedIterator<Item = &Arc<Pod>> {
        self.workloads.get(workload).into_iter().flat_map(|records| records.pods.values())
    }

    /// The names of the records of one kind.
    pub(super) fn names(&self, resource: Resource) -> Box<dyn Iterator<Item = &Text> + '_> {
        match resource {
            Resource::Claim => Box::new(self.claims.keys().chain(&self.claims_being_deleted)),
            Resource::Budget => Box::new(self.budgets.keys()),
            Resource::Pod => Box::new(self.pods.keys()),
            Resource::Owner(wanted) => {
                let owners = self.owners.iter().filter(move |(kind, _)| *kind == wanted);
                Box::new(owners.map(|(_, owner)| &owner.reference.name))
            }
            _ => Box::new(std::iter::empty()),
        }
    }

    pub(super) fn context<'a>(&'a self, config: &'a Config) -> IdentityContext<'a> {
        IdentityContext {
            config,
            owners: &self.owners,
            namespace_settings: self.namespace_object.as_ref().map_or(&NO_SETTINGS, |record| &record.settings),
            has_virtual_pods: self.virtual_pod_count > 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.namespace_object.is_none()
            && self.pods.is_empty()
            && self.claims.is_empty()
            && self.claims_being_deleted.is_empty()
            && self.budgets.is_empty()
            && self.owners.iter().next().is_none()
    }

    /// Returns the workload's name as the index already holds it, so that its members share one string.
    fn add_to_workload(&mut self, workload: Text, add: impl FnOnce(&mut WorkloadRecords)) -> Text {
        let entry = self.workloads.entry(workload);
        let name = entry.key().clone();
        add(entry.or_default());
        name
    }

    /// Forgets the workload once nothing belongs to it.
    fn remove_from_workload(&mut self, workload: &str, remove: impl FnOnce(&mut WorkloadRecords)) {
        let Some(records) = self.workloads.get_mut(workload) else { return };
        remove(records);
        if records.pods.is_empty() && records.sets.is_empty() && records.claims.is_empty() {
            self.workloads.remove(workload);
        }
    }

    /// The caller must first have removed any older record of the pod.
    pub(super) fn insert_pod(&mut self, config: &Config, pod: Arc<Pod>) {
        self.shared_lists = SharedPodLists::default();
        let mut workload = None;
        if let Some(name) = self.context(config).workload(&pod.name, &pod.template) {
            workload = Some(self.add_to_workload(name, |records| {
                records.pods.insert(pod.name.clone(), pod.clone());
            }));
        }
        if pod.anti_affinity().any(|term| !term.spares_admitted_pods()) {
            self.repelling_pod_names.insert(pod.name.clone());
        }
        if let Some(terms) = &pod.our_anti_affinity {
            *self.our_terms.entry(terms.clone()).or_default() += 1;
        }
        if pod.template.runs_sentinel() {
            *self.sentinels.entry(pod.template.clone()).or_default() += 1;
        }
        if pod.template.is_in_virtual_cluster() {
            self.virtual_pod_count += 1;
        }
        self.pods.insert(pod.name.clone(), PodAndWorkload { pod, workload });
    }

    pub(super) fn remove_pod(&mut self, name: &str) -> Option<Arc<Pod>> {
        let PodAndWorkload { pod, workload } = self.pods.remove(name)?;
        self.shared_lists = SharedPodLists::default();
        self.repelling_pod_names.remove(name);
        if let Some(terms) = &pod.our_anti_affinity {
            count_one_less(&mut self.our_terms, terms);
        }
        if pod.template.runs_sentinel() {
            count_one_less(&mut self.sentinels, &pod.template);
        }
        if pod.template.is_in_virtual_cluster() {
            self.virtual_pod_count -= 1;
        }
        if let Some(workload) = workload {
            self.remove_from_workload(&workload, |records| {
                records.pods.remove(name);
            });
        }
        Some(pod)
    }

    /// None removes the claim.
    pub(super) fn set_claim(&mut self, config: &Config, name: &Text, claim: Option<Claim>) {
        if let Some(old) = self.claims.remove(name)
            && let Some(workload) = self.context(config).workload_of_claim(&old.labels)
        {
            self.remove_from_workload(&workload, |records| records.claims.retain(|other| other != name));
        }
        self.claims_being_deleted.remove(name);
        let Some(mut claim) = claim else { return };
        if claim.is_being_deleted {
            self.claims_being_deleted.insert(name.clone());
            return;
        }
        if let Some(workload) = self.context(config).workload_of_claim(&claim.labels) {
            self.add_to_workload(workload, |records| records.claims.push(name.clone()));
        } else {
            // Only the labels of a workload's claims are read again, so the rest need take no memory.
            claim.labels = Labels::default();
        }
        self.claims.insert(name.clone(), claim);
    }

    /// None removes the owner.
    pub(super) fn set_owner(&mut self, config: &Config, kind: OwnerKind, name: &str, new: Option<&Arc<Owner>>) {
        let old = self.owners.remove(kind, name);
        if let Some(old) = &old {
            self.unassign_set(old);
        }
        if let Some(new) = new {
            self.owners.insert(kind, new.clone());
            self.assign_set(config, new);
        }
        let settings = |owner: Option<&Arc<Owner>>| owner.map(|owner| owner.settings.clone()).unwrap_or_default();
        // Only a ReplicaSet that is no Deployment's has a record. Its coming or going changes which set its pods are
        // taken to have.
        let replica_set_came_or_went = kind == OwnerKind::ReplicaSet && old.is_some() != new.is_some();
        if settings(old.as_ref()) != settings(new) || replica_set_came_or_went {
            self.reassign_dependents(config, kind, name);
        }
    }

    /// Adds a set to the workload that its pods would belong to, if there is one.
    fn assign_set(&mut self, config: &Config, owner: &Arc<Owner>) {
        let Some(set) = &owner.set else { return };
        let Some(workload) = self.context(config).workload("", &set.template) else { return };
        let workload = self.add_to_workload(workload, |records| {
            let position = records.sets.partition_point(|other| other.reference.name < owner.reference.name);
            records.sets.insert(position, owner.clone());
        });
        self.workload_of_set.insert(address_of(owner), workload);
    }

    fn unassign_set(&mut self, owner: &Arc<Owner>) {
        if let Some(workload) = self.workload_of_set.remove(&address_of(owner)) {
            self.remove_from_workload(&workload, |records| records.sets.retain(|other| !Arc::ptr_eq(other, owner)));
        }
    }

    /// Assigns afresh all that may depend on one owner, whose settings can make its pods members or move them to
    /// another workload. A set's pods are told by their names. A database's custom resource may be behind any pod or
    /// set.
    fn reassign_dependents(&mut self, config: &Config, kind: OwnerKind, owner_name: &str) {
        let may_own_anything = matches!(kind, OwnerKind::Custom(custom) if !custom.is_set());
        let may_depend_on_owner = |pod: &&Arc<Pod>| {
            let controller_or_pod_name = pod.template.owner.as_ref().map_or(&pod.name, |owner| &owner.name);
            may_own_anything || controller_or_pod_name.starts_with(owner_name)
        };
        let pods: Vec<_> = self.pods().filter(may_depend_on_owner).cloned().collect();
        for pod in pods {
            self.remove_pod(&pod.name);
            self.insert_pod(config, pod);
        }
        if may_own_anything {
            let owners: Vec<_> = self.owners.iter().map(|(_, owner)| owner.clone()).collect();
            for owner in owners {
                self.unassign_set(&owner);
                self.assign_set(config, &owner);
            }
        }
    }
}
