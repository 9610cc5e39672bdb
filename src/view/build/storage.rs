//! What claims, volumes and storage classes say of where a member can be.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{
    Claim, NodeFilter, NodeTerm, Operator, Pod, Requirement, Reservation, Set, StorageClass, Text, Volume,
};
use crate::placement::VolumeCertainty;

/// Each class is compared with each node, so only this many of a member's classes are heeded.
const MAX_CLASSES: usize = 8;

/// Where a member's claims let its pod run.
#[derive(Clone, Default)]
pub(in crate::view) struct VolumeAffinity {
    /// For each volume that not every node can reach, the nodes that can.
    pub filters: Vec<Arc<NodeFilter>>,
    /// The claim behind each of `filters`.
    pub confined_claims: Vec<Text>,
    /// Where the classes of the claims that have no volume yet can make one.
    pub new_volumes: Vec<Arc<NodeFilter>>,
    /// Whether some claim has no volume yet, or none in the cache.
    pub is_partial: bool,
    /// How sure we are of the volume that we are least sure of.
    pub certainty: VolumeCertainty,
    pub has_host_path: bool,
    /// The state of the claim that has got furthest.
    pub claim_state: ClaimState,
}

impl VolumeAffinity {
    /// Adds the nodes that can reach one claim's volume. None stands for every node.
    fn confine(&mut self, claim: &Text, allowed_nodes: Option<Arc<NodeFilter>>, certainty: VolumeCertainty) {
        let Some(allowed_nodes) = allowed_nodes else { return };
        self.filters.push(allowed_nodes);
        self.confined_claims.push(claim.clone());
        self.certainty = self.certainty.max(certainty);
    }
}

/// In the order in which they follow each other.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::view) enum ClaimState {
    #[default]
    WithoutVolume,
    Bound,
    BeingDeleted,
}

/// One namespace's claims, and the cluster's volumes and classes, by name.
#[derive(Clone, Copy)]
pub struct Storage<'a> {
    pub claims: &'a HashMap<Text, Claim>,
    pub claims_being_deleted: &'a HashSet<Text>,
    pub volumes: &'a HashMap<Text, Volume>,
    /// The volumes that are reserved for this namespace's claims.
    pub reservations: Option<&'a BTreeSet<Reservation>>,
    pub classes: &'a HashMap<Text, StorageClass>,
}

impl<'a> Storage<'a> {
    fn volume_of(self, claim: &Claim) -> Option<&'a Volume> {
        self.volumes.get(claim.volume.as_ref()?)
    }

    /// The volume that Kubernetes will bind to the claim as soon as that exists, as after a restore.
    fn volume_reserved_for(self, claim_name: &Text) -> Option<&'a Volume> {
        let range_start = Reservation { claim: claim_name.clone(), volume: Text::default() };
        let Reservation { claim, volume } = self.reservations?.range(range_start..).next()?;
        if claim == claim_name { self.volumes.get(volume) } else { None }
    }

    fn state_of(self, claim_name: &Text) -> ClaimState {
        if self.claims_being_deleted.contains(claim_name) {
            ClaimState::BeingDeleted
        } else if self.claims.get(claim_name).is_some_and(|claim| claim.volume.is_some()) {
            ClaimState::Bound
        } else {
            ClaimState::WithoutVolume
        }
    }

    pub(in crate::view) fn affinity(self, claims: &[Text]) -> VolumeAffinity {
        let mut affinity = VolumeAffinity::default();
        for name in claims {
            let claim = self.claims.get(name);
            affinity.claim_state = affinity.claim_state.max(self.state_of(name));
            if let Some(volume) = claim.and_then(|claim| self.volume_of(claim)) {
                affinity.confine(name, volume.allowed_nodes.clone(), VolumeCertainty::Bound);
                affinity.has_host_path |= volume.is_host_path;
                continue;
            }
            affinity.is_partial = true;
            if let Some(volume) = self.volume_reserved_for(name) {
                affinity.confine(name, volume.allowed_nodes.clone(), VolumeCertainty::Reserved);
                continue;
            }
            let class = claim.and_then(|claim| self.classes.get(claim.class.as_ref()?));
            affinity.new_volumes.extend(class.and_then(|class| class.allowed_nodes.clone()));
            if let Some(node) = claim.and_then(|claim| claim.selected_node.clone()) {
                let match_fields = vec![Requirement::new("metadata.name", Operator::In, [node])];
                let terms = vec![NodeTerm { match_fields, ..NodeTerm::default() }];
                let only_that_node = Arc::new(NodeFilter { terms, ..NodeFilter::default() });
                affinity.confine(name, Some(only_that_node), VolumeCertainty::NodeSelected);
            }
        }
        affinity
    }

    /// Of several defaults Kubernetes takes the newest, and of those the first by name.
    pub fn default_class(self) -> Option<&'a Text> {
        let defaults = self.classes.iter().filter(|(_, class)| class.is_default);
        defaults.min_by_key(|(name, class)| (Reverse(class.created_at), *name)).map(|(name, _)| name)
    }

    /// Whether the class has made a volume that every node can reach, as a class of network file systems does.
    pub fn has_unconfined_volume_of(self, class: &Text) -> bool {
        let claims = self.claims.values().filter(|claim| claim.class.as_ref() == Some(class));
        claims.filter_map(|claim| self.volume_of(claim)).any(|volume| volume.allowed_nodes.is_none())
    }

    /// The classes of a set's claims, which are made a moment before its pod and may not be in the cache yet.
    fn classes_of_set(self, set: Option<&'a Set>) -> impl Iterator<Item = &'a Text> {
        let names = set.into_iter().flat_map(|set| &set.storage_classes);
        names.filter_map(move |name| name.as_ref().or_else(|| self.default_class()))
    }

    /// Where the classes of a slot's claims can make volumes.
    pub(in crate::view) fn allowed_by_classes(self, set: Option<&'a Set>, claims: &[Text]) -> Vec<Arc<NodeFilter>> {
        let mut classes: Vec<_> = claims.iter().filter_map(|claim| self.claims.get(claim)?.class.as_ref()).collect();
        if classes.is_empty() || classes.len() < claims.len() {
            classes.extend(self.classes_of_set(set));
        }
        classes.sort();
        classes.dedup();
        classes.into_iter().filter_map(|name| self.classes.get(name)?.allowed_nodes.clone()).take(MAX_CLASSES).collect()
    }

    /// The classes that would make the volumes of a member whose claims are made anew. None stands for no class. A class
    /// whose present volume any node can reach is left out, since its next one will not tie the member either.
    pub fn classes_of_new_volumes(self, set: Option<&'a Set>, claims: &[Text]) -> Vec<Option<&'a Text>> {
        let claims = claims.iter().filter_map(|name| self.claims.get(name));
        let (free, tied): (Vec<_>, Vec<_>) =
            claims.partition(|claim| self.volume_of(claim).is_some_and(|volume| volume.allowed_nodes.is_none()));
        let mut classes: Vec<_> = match set.filter(|set| !set.storage_classes.is_empty()) {
            Some(set) => {
                set.storage_classes.iter().map(|name| name.as_ref().or_else(|| self.default_class())).collect()
            }
            None => tied.iter().map(|claim| claim.class.as_ref()).collect(),
        };
        classes.retain(|class| free.iter().all(|claim| claim.class.as_ref() != *class));
        classes
    }

    /// A class of the pod's claims that binds `Immediate`, and so places a volume before any of our rules apply.
    pub(in crate::view) fn immediate_class(self, set: Option<&'a Set>, pod: &Pod) -> Option<Text> {
        let claims = || pod.claims.iter().map(|name| self.claims.get(name));
        // A volume that any node can reach does no harm by binding early.
        let confined = claims()
            .flatten()
            .filter(|claim| self.volume_of(claim).is_none_or(|volume| volume.allowed_nodes.is_some()));
        let mut classes: Vec<_> = confined.filter_map(|claim| claim.class.as_ref()).collect();
        if claims().any(|claim| claim.is_none()) {
            classes.extend(self.classes_of_set(set));
        }
        classes.into_iter().find(|name| self.classes.get(*name).is_some_and(|class| class.binds_immediately)).cloned()
    }
}
