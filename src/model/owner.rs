//! The controllers and custom resources behind pods.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Labels, OwnerRef, Shape, Template, Text, split_ordinal};

/// The kinds of owner that we read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    StatefulSet,
    Deployment,
    ReplicaSet,
    Custom(CustomKind),
}

/// Where the API server serves a custom resource.
#[derive(PartialEq, Eq, Hash)]
pub struct CustomResourceApi {
    pub group: &'static str,
    /// These are tried in order. The fields that we read are the same in each version.
    pub versions: &'static [&'static str],
    pub kind: &'static str,
}

/// A kind of custom resource that we read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CustomKind(pub &'static CustomResourceApi);

impl CustomKind {
    pub fn api(self) -> &'static CustomResourceApi {
        self.0
    }
}

impl fmt::Debug for CustomKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0.kind, self.0.group)
    }
}

/// The pods that an owner wants.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Replicas {
    /// A StatefulSet's pods, whose ordinals begin at `first`.
    Numbered { first: usize, count: usize, claim_templates: Vec<Text> },
    /// Pods that the owner lists one by one: each pod's name, with the names of its claims.
    Named(Vec<(Text, Box<[Text]>)>),
    /// This many pods with generated names, as under a Deployment.
    Nameless(usize),
}

impl Replicas {
    /// How many claims the claim templates would make for all the pods.
    pub fn claims(&self) -> usize {
        match self {
            Self::Numbered { count, claim_templates, .. } => count.saturating_mul(claim_templates.len()),
            Self::Named(_) | Self::Nameless(_) => 0,
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Numbered { count, .. } | Self::Nameless(count) => *count,
            Self::Named(pods) => pods.len(),
        }
    }
}

/// The pods that an owner makes from one template. That template's `owner` field refers to the owner.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Set {
    pub replicas: Replicas,
    pub template: Arc<Template>,
    /// The `matchLabels` of a Deployment or ReplicaSet, whose pods have no names to be selected by.
    pub match_labels: Labels,
    /// The `StorageClass` of each claim template. None stands for the default class.
    pub storage_classes: Vec<Option<Text>>,
    /// The kind of the set's own controller, if we read that kind.
    pub parent: Option<OwnerKind>,
    /// Whether the set has a controller of its own, of any kind.
    pub has_controller: bool,
    /// The revision that a StatefulSet is rolling out, until all its pods have that revision and have been Ready.
    pub unfinished_revision: Option<Text>,
    /// Whether the set's controller has yet to replace some pods. It deletes those without asking any
    /// PodDisruptionBudget.
    pub is_rolling: bool,
    /// Whether the set's spec has changed since the set was created.
    pub was_edited: bool,
    /// The set's `minReadySeconds`: how long a pod must have been Ready before it counts as available.
    pub min_ready_seconds: u32,
}

impl Set {
    /// The claims that the set makes for the pod of this name. None if the set asks for no such pod.
    pub fn claims_of_declared_pod(&self, pod_name: &str) -> Option<Vec<Text>> {
        match &self.replicas {
            Replicas::Numbered { first, count, claim_templates } => {
                let (_, ordinal) = split_ordinal(pod_name)?;
                let set_name = &self.template.owner.as_ref()?.name;
                let is_declared =
                    (*first..first + count).contains(&ordinal) && pod_name == format!("{set_name}-{ordinal}");
                is_declared.then(|| claim_names(claim_templates, pod_name).into())
            }
            Replicas::Named(pods) => {
                pods.iter().find(|(name, _)| *name == *pod_name).map(|(_, claims)| claims.to_vec())
            }
            Replicas::Nameless(_) => None,
        }
    }
}

/// The claims that a StatefulSet makes for one pod: `data-db-0` for the template `data` and the pod `db-0`.
pub fn claim_names(claim_templates: &[Text], pod_name: &str) -> Box<[Text]> {
    claim_templates.iter().map(|template| format!("{template}-{pod_name}").into()).collect()
}

/// A controller's object, such as a StatefulSet or an operator's custom resource.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Owner {
    pub reference: Arc<OwnerRef>,
    /// The annotations that hold our settings, with our prefix taken off their keys.
    pub settings: Labels,
    /// None if the owner has no pod template of its own.
    pub set: Option<Set>,
    pub shape: Shape,
    /// Why a custom resource makes no sense now. `shape` is then the last shape that did make sense.
    pub fault: Option<Text>,
}

/// One namespace's owners, by kind and name.
#[derive(Debug, Default)]
pub struct Owners(HashMap<OwnerKind, HashMap<Text, Arc<Owner>>>);

impl Owners {
    pub fn get(&self, kind: OwnerKind, name: &str) -> Option<&Arc<Owner>> {
        self.0.get(&kind)?.get(name)
    }

    pub fn insert(&mut self, kind: OwnerKind, owner: Arc<Owner>) {
        self.0.entry(kind).or_default().insert(owner.reference.name.clone(), owner);
    }

    pub fn remove(&mut self, kind: OwnerKind, name: &str) -> Option<Arc<Owner>> {
        self.0.get_mut(&kind)?.remove(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (OwnerKind, &Arc<Owner>)> {
        self.0.iter().flat_map(|(kind, owners)| owners.values().map(|owner| (*kind, owner)))
    }
}
