//! One namespace's records, grouped by workload.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};

use super::manifest::NamespaceRecord;
use super::quota::Quota;
use crate::model::{Budget, Claim, Kind, Labels, Owner, Owners, Pod, PodTerm, Template, Text};
use crate::workload::{Config, Context};

/// What belongs to one workload.
#[derive(Default)]
pub struct Members {
    pub pods: BTreeMap<Text, Arc<Pod>>,
    pub sets: Vec<Arc<Owner>>,
    pub claims: Vec<Text>,
}

#[derive(Default)]
pub struct Namespace {
    /// None until the Namespace object has been seen.
    pub(super) record: Option<NamespaceRecord>,
    /// Each pod, with the workload that it is filed under.
    pub(super) pods: HashMap<Text, (Arc<Pod>, Option<Text>)>,
    /// The pods with anti-affinity that can bind a pod which we admit.
    repelling: HashSet<Text>,
    /// Each distinct list of required terms of ours, with how many pods carry it.
    our_terms: HashMap<Arc<Vec<PodTerm>>, usize>,
    /// The templates of the pods that run Redis Sentinel, each with how many pods it has.
    pub(super) sentinels: HashMap<Arc<Template>, usize>,
    /// How many pods vCluster has copied into this namespace.
    virtual_pods: usize,
    pub(super) owners: Owners,
    /// Keyed by the address of the owner's record.
    set_workloads: HashMap<usize, Text>,
    pub(super) claims: HashMap<Text, Claim>,
    pub budgets: BTreeMap<Text, Budget>,
    pub(super) workloads: HashMap<Text, Members>,
    pub(super) quota: Quota,
    /// All pods, and the repelling ones. Each is made when first asked for after a change, and views share it.
    lists: [OnceLock<Arc<[Arc<Pod>]>>; 2],
    /// When a record here last changed, on the index's own count.
    pub changed_at: u64,
}

/// Forgets the key when its count reaches zero.
fn count_one_less<K: Eq + Hash>(counts: &mut HashMap<K, usize>, key: &K) {
    if let Some((key, count)) = counts.remove_entry(key)
        && count > 1
    {
        counts.insert(key, count - 1);
    }
}

impl Namespace {
    pub fn has_opted_in(&self) -> bool {
        self.record.as_ref().is_some_and(|record| record.has_opted_in)
    }

    /// Whether it is known, and lacks the label.
    pub fn has_opted_out(&self) -> bool {
        self.record.is_some() && !self.has_opted_in()
    }

    pub fn pod(&self, name: &str) -> Option<&Arc<Pod>> {
        self.pods.get(name).map(|(pod, _)| pod)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values().map(|(pod, _)| pod)
    }

    /// The names of the sets and other controllers that have a pod.
    pub fn controllers(&self) -> HashSet<&str> {
        self.pods().filter_map(|pod| pod.template.deployment().or(Some(&pod.template.owner.as_ref()?.name))).collect()
    }

    /// The pods that belong to no workload.
    pub fn non_members(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pods.values().filter(|(_, workload)| workload.is_none()).map(|(pod, _)| pod)
    }

    pub(super) fn all_pods(&self) -> Arc<[Arc<Pod>]> {
        self.lists[0].get_or_init(|| self.pods().cloned().collect()).clone()
    }

    pub(super) fn repelling_pods(&self) -> Arc<[Arc<Pod>]> {
        self.lists[1].get_or_init(|| self.repelling.iter().filter_map(|name| self.pod(name)).cloned().collect()).clone()
    }

    /// Whether a term of ours on another pod would keep this one away unless it is marked as admitted.
    pub fn repels_unless_admitted(&self, pod: &Pod) -> bool {
        let mut terms = self.our_terms.keys().flat_map(|terms| terms.iter()).filter(|term| term.spares_admitted_pods());
        terms.any(|term| term.selects(&Labels::default(), |key| pod.label(key)))
    }

    /// What belongs to each workload, including those that have no pod.
    pub fn all_workloads(&self) -> impl Iterator<Item = &Members> {
        self.workloads.values()
    }

    /// The workloads that have pods, sorted.
    pub fn workloads(&self) -> Vec<Text> {
        let mut names: Vec<_> = self
            .workloads
            .iter()
            .filter(|(_, members)| !members.pods.is_empty())
            .map(|(name, _)| name.clone())
            .collect();
        names.sort();
        names
    }

    pub fn has_only_absent_members(&self, workload: &str) -> bool {
        self.workloads.get(workload).is_some_and(|members| members.pods.is_empty())
    }

    pub fn members(&self, workload: &str) -> impl DoubleEndedIterator<Item = &Arc<Pod>> {
        self.workloads.get(workload).into_iter().flat_map(|members| members.pods.values())
    }

    pub(super) fn context<'a>(&'a self, config: &'a Config) -> Context<'a> {
        static NONE: std::sync::LazyLock<Labels> = std::sync::LazyLock::new(Labels::default);
        Context {
            config,
            owners: &self.owners,
            namespace_settings: self.record.as_ref().map_or(&NONE, |record| &record.settings),
            has_virtual_pods: self.virtual_pods > 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.record.is_none()
            && self.pods.is_empty()
            && self.claims.is_empty()
            && self.budgets.is_empty()
            && self.owners.iter().next().is_none()
    }

    /// Returns the workload's name as the index already holds it.
    fn join(&mut self, workload: Text, add: impl FnOnce(&mut Members)) -> Text {
        let entry = self.workloads.entry(workload);
        let name = entry.key().clone();
        add(entry.or_default());
        name
    }

    fn leave(&mut self, workload: &str, remove: impl FnOnce(&mut Members)) {
        let Some(members) = self.workloads.get_mut(workload) else { return };
        remove(members);
        if members.pods.is_empty() && members.sets.is_empty() && members.claims.is_empty() {
            self.workloads.remove(workload);
        }
    }

    pub(super) fn insert_pod(&mut self, config: &Config, pod: Arc<Pod>) {
        self.lists = Default::default();
        let workload = self.context(config).workload(&pod.name, &pod.template);
        let workload = workload
            .map(|workload| self.join(workload, |members| drop(members.pods.insert(pod.name.clone(), pod.clone()))));
        if pod.anti_affinity().any(|term| !term.spares_admitted_pods()) {
            self.repelling.insert(pod.name.clone());
        }
        if let Some(terms) = &pod.our_anti_affinity {
            *self.our_terms.entry(terms.clone()).or_default() += 1;
        }
        if pod.template.runs_sentinel() {
            *self.sentinels.entry(pod.template.clone()).or_default() += 1;
        }
        self.virtual_pods += usize::from(pod.template.is_in_virtual_cluster());
        self.pods.insert(pod.name.clone(), (pod, workload));
    }

    pub(super) fn remove_pod(&mut self, name: &str) -> Option<Arc<Pod>> {
        let (pod, workload) = self.pods.remove(name)?;
        self.lists = Default::default();
        self.repelling.remove(name);
        if let Some(terms) = &pod.our_anti_affinity {
            count_one_less(&mut self.our_terms, terms);
        }
        if pod.template.runs_sentinel() {
            count_one_less(&mut self.sentinels, &pod.template);
        }
        self.virtual_pods -= usize::from(pod.template.is_in_virtual_cluster());
        if let Some(workload) = workload {
            self.leave(&workload, |members| drop(members.pods.remove(name)));
        }
        Some(pod)
    }

    pub(super) fn set_claim(&mut self, config: &Config, name: &Text, claim: Option<Claim>) {
        if let Some(workload) =
            self.claims.remove(name).and_then(|old| self.context(config).workload_of_claim(&old.labels))
        {
            self.leave(&workload, |members| members.claims.retain(|known| known != name));
        }
        let Some(mut claim) = claim else { return };
        match self.context(config).workload_of_claim(&claim.labels) {
            Some(workload) => drop(self.join(workload, |members| members.claims.push(name.clone()))),
            None => claim.labels = Labels::default(),
        }
        self.claims.insert(name.clone(), claim);
    }

    pub(super) fn set_owner(&mut self, config: &Config, kind: Kind, name: &str, owner: Option<&Arc<Owner>>) {
        let old = self.owners.remove(kind, name);
        if let Some(old) = &old {
            self.unfile_set(old);
        }
        if let Some(owner) = owner {
            self.owners.insert(kind, owner.clone());
            self.file_set(config, owner);
        }
        let settings = |owner: Option<&Arc<Owner>>| owner.map(|owner| owner.settings.clone()).unwrap_or_default();
        // A ReplicaSet that is no Deployment's also changes which set its pods are taken to have.
        if settings(old.as_ref()) != settings(owner) || (kind == Kind::ReplicaSet && old.is_some() != owner.is_some()) {
            self.refile(config, kind, name);
        }
    }

    fn file_set(&mut self, config: &Config, owner: &Arc<Owner>) {
        if let Some(workload) = owner.set.as_ref().and_then(|set| self.context(config).workload("", &set.template)) {
            let workload = self.join(workload, |members| {
                // Sorted, so that replicas number the slots alike.
                let place = members.sets.partition_point(|known| known.reference.name < owner.reference.name);
                members.sets.insert(place, owner.clone());
            });
            self.set_workloads.insert(Arc::as_ptr(owner).addr(), workload);
        }
    }

    fn unfile_set(&mut self, owner: &Arc<Owner>) {
        if let Some(workload) = self.set_workloads.remove(&Arc::as_ptr(owner).addr()) {
            self.leave(&workload, |members| members.sets.retain(|known| !Arc::ptr_eq(known, owner)));
        }
    }

    /// An owner's settings can make its pods members, or move them to another workload.
    fn refile(&mut self, config: &Config, kind: Kind, name: &str) {
        let is_resource = matches!(kind, Kind::Custom(custom) if !custom.is_set());
        let may_be_its = |pod: &&Arc<Pod>| {
            is_resource || pod.template.owner.as_ref().map_or(&pod.name, |owner| &owner.name).starts_with(name)
        };
        for pod in self.pods().filter(may_be_its).cloned().collect::<Vec<_>>() {
            self.remove_pod(&pod.name);
            self.insert_pod(config, pod);
        }
        if is_resource {
            for owner in self.owners.iter().map(|(_, owner)| owner.clone()).collect::<Vec<_>>() {
                self.unfile_set(&owner);
                self.file_set(config, &owner);
            }
        }
    }
}
