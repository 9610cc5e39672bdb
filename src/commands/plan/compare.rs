//! Pairs each workload of the cluster with what the manifests make of it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::apply::WorkloadAddress;
use super::expand::kind_and_name;
use super::nodes::OwnerAddress;
use super::sandbox::Sandbox;
use super::standing::{Standing, Worsening};
use crate::cluster::Index;
use crate::model::Text;
use crate::view::Health;

pub struct WorseWorkload {
    pub workload: WorkloadAddress,
    pub ways: Vec<Worsening>,
}

/// The workloads in the manifests' namespaces, as the cluster has them.
pub(super) struct Comparison {
    before: BTreeMap<WorkloadAddress, Standing>,
    workloads_by_set: HashMap<OwnerAddress, Text>,
    /// By workload, a set of it that the manifests make into no workload at all.
    lost_sets: HashMap<WorkloadAddress, String>,
}

impl Comparison {
    pub fn before_manifests(sandbox: &Sandbox, namespaces: &BTreeSet<Text>) -> Self {
        let mut before = BTreeMap::new();
        let mut workloads_by_set = HashMap::default();
        for namespace in namespaces {
            for identity in sandbox.index.identities(namespace) {
                let standing = Standing::of(sandbox, namespace, &identity.workload);
                let address = WorkloadAddress { namespace: namespace.clone(), name: identity.workload };
                before.extend(standing.map(|standing| (address, standing)));
            }
            let context = sandbox.index.context(namespace);
            for (kind, owner) in context.owners.iter() {
                let set = OwnerAddress { namespace: namespace.clone(), kind, name: owner.reference.name.clone() };
                let workload = owner.set.as_ref().and_then(|set| context.workload("", &set.template));
                workloads_by_set.extend(workload.map(|workload| (set, workload)));
            }
        }
        Self { before, workloads_by_set, lost_sets: HashMap::default() }
    }

    /// Call this once the manifests are applied. A change to a set's labels or settings can give its workload another
    /// name, or leave it none.
    pub fn follow_sets(&mut self, index: &Index) {
        let mut renamed = BTreeMap::new();
        let mut with_set_left = BTreeSet::new();
        for (OwnerAddress { namespace, kind, name }, old_name) in &self.workloads_by_set {
            let context = index.context(namespace);
            let Some(owner) = context.owners.get(*kind, name) else { continue };
            let address = |name: &Text| WorkloadAddress { namespace: namespace.clone(), name: name.clone() };
            match owner.set.as_ref().and_then(|set| context.workload("", &set.template)) {
                None => {
                    self.lost_sets.insert(address(old_name), kind_and_name(owner));
                }
                Some(new_name) if new_name != *old_name => {
                    renamed.insert(address(&new_name), address(old_name));
                }
                Some(_) => {
                    with_set_left.insert(address(old_name));
                }
            }
        }
        for (new, old) in &renamed {
            if let Some(standing) = self.before.get(old).cloned() {
                self.before.entry(new.clone()).or_insert(standing);
            }
        }
        for old in renamed.values().filter(|old| !with_set_left.contains(old)) {
            self.before.remove(old);
        }
    }

    pub fn before(&self, workload: &WorkloadAddress) -> Option<&Standing> {
        self.before.get(workload)
    }

    /// `planned` has each workload of the manifests, with whether a storage class decides its layout in our place.
    pub fn worse_workloads(
        mut self,
        sandbox: &Sandbox,
        planned: &BTreeMap<WorkloadAddress, bool>,
    ) -> Vec<WorseWorkload> {
        let mut worse = Vec::new();
        for address in self.before.keys().chain(planned.keys()).collect::<BTreeSet<_>>() {
            let records = sandbox.index.namespace(&address.namespace);
            let mut after = Standing::of(sandbox, &address.namespace, &address.name);
            if planned.get(address) == Some(&true)
                && let Some(after) = &mut after
            {
                after.health = after.health.max(Health::Unknown);
            }
            let ways = match (self.lost_sets.remove(address), self.before.get(address), after) {
                (Some(set), Some(_), _) => vec![Worsening::NotRecognised(set)],
                (_, Some(before), Some(after)) => after.worse_than(before, |pod| records.pod(pod).is_some()),
                (_, None, Some(after)) => after.faults_as_new_workload(),
                (_, Some(_), None) if records.members(&address.name).next().is_some() => vec![Worsening::SwitchedOff],
                (_, Some(before), None) if before.has_pods => vec![Worsening::NoMemberLeft],
                (_, _, None) => Vec::new(),
            };
            if !ways.is_empty() {
                worse.push(WorseWorkload { workload: address.clone(), ways });
            }
        }
        worse
    }
}
