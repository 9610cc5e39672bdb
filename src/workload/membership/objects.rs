//! The input: every object that belongs to one workload.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Grid, Labels, ObservedShard, Owner, Pod, ReportedShards, Shape, Template, Text};
use crate::workload::identity::Identity;

/// How much of a workload is looked at.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MembershipScope {
    #[default]
    Workload,
    /// Only the subject's shard, which is all that the subject's hard rules depend on.
    Shard,
}

/// Everything known to belong to one workload.
pub struct WorkloadObjects<'a> {
    pub pods: Vec<&'a Arc<Pod>>,
    /// Sorted by name.
    pub sets: Vec<&'a Arc<Owner>>,
    /// The name and labels of each claim that names its member in a label.
    pub claims: Vec<(&'a Text, &'a Labels)>,
    /// Whether the namespace has a claim of this name.
    pub has_claim: &'a dyn Fn(&str) -> bool,
    /// The pod that is being admitted or asked about. It takes the place of any other pod of its member.
    pub subject: Option<&'a Arc<Pod>>,
    /// Pods that are being admitted together with the subject, and that the cache does not have.
    pub companions: &'a [Arc<Pod>],
    pub scope: MembershipScope,
    /// The database's own report of its shards, as a person gave it to `audit`. It outranks every other source.
    pub observed: Option<&'a [ObservedShard]>,
    /// The shards that the leader last published, for a database that is asked for them.
    pub layout: Option<&'a ReportedShards>,
    /// The templates of the namespace's Redis sentinels, each with how many pods it has.
    pub sentinels: &'a HashMap<Arc<Template>, u32>,
}

impl<'a> WorkloadObjects<'a> {
    /// At least how many slots the workload has. This builds no slot, so it is cheap whatever counts the owners state.
    pub fn size(&self, identity: &Identity) -> usize {
        let of_sets = self.sets.iter().filter_map(|owner| owner.set.as_ref()).map(|set| set.replicas.count()).sum();
        let of_resource = match identity.origin.resource_shape() {
            // One resource may hold the grids of several workloads.
            Some(Shape::Grids(_)) => identity.resource_grid().map_or(0, Grid::slots),
            Some(shape) => shape.slots(),
            None => 0,
        };
        let of_settings = identity.settings.shards.unwrap_or(1) * identity.settings.members.unwrap_or(1);
        self.pods.len().max(of_sets).max(of_resource).max(of_settings)
    }

    pub(super) fn is_subject(&self, pod: &Pod) -> bool {
        self.subject.is_some_and(|subject| std::ptr::eq(pod, subject.as_ref()))
    }

    pub(super) fn set_named(&self, name: &str) -> Option<&'a Arc<Owner>> {
        let index = self.sets.binary_search_by(|owner| owner.reference.name.as_str().cmp(name)).ok()?;
        self.sets.get(index).copied()
    }

    /// Adds the subject and its companions to `pods`. Returns the cached pod that the subject takes the place of.
    pub(super) fn add_subject(&mut self, identity: &Identity) -> Option<Arc<Pod>> {
        let subject = self.subject?;
        let is_same_member = |pod: &mut &Arc<Pod>| identity.member_name(pod) == identity.member_name(subject);
        let replaced = self.pods.extract_if(.., is_same_member).last().cloned();
        self.pods.extend(self.companions);
        self.pods.push(subject);
        replaced
    }
}
