//! The controllers and custom resources behind pods.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Labels, OwnerRef, Shape, Template, Text};

/// The kinds of owner that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    StatefulSet,
    Deployment,
    ReplicaSet,
    Custom(CustomKind),
}

/// Where the API server serves a custom resource.
#[derive(PartialEq, Eq, Hash)]
pub struct Api {
    pub group: &'static str,
    /// Tried in this order. The fields that are read are the same in each.
    pub versions: &'static [&'static str],
    pub kind: &'static str,
}

/// A kind of custom resource that is read.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct CustomKind(pub &'static Api);

impl CustomKind {
    pub fn api(self) -> &'static Api {
        self.0
    }
}

impl fmt::Debug for CustomKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0.kind, self.0.group)
    }
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Replicas {
    Numbered {
        first: usize,
        count: usize,
        claim_templates: Vec<Text>,
    },
    /// Each pod's name and claims.
    Named(Vec<(Text, Box<[Text]>)>),
    Nameless(usize),
}

impl Replicas {
    /// The names of claims that its slots would be given.
    pub fn claims(&self) -> usize {
        if let Self::Numbered { count, claim_templates, .. } = self {
            count.saturating_mul(claim_templates.len())
        } else {
            0
        }
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Numbered { count, .. } | Self::Nameless(count) => *count,
            Self::Named(pods) => pods.len(),
        }
    }
}

/// Pods that an owner keeps from one template, whose own `owner` is that owner.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Set {
    pub replicas: Replicas,
    pub template: Arc<Template>,
    /// The `matchLabels` of a Deployment or ReplicaSet, whose pods have no names to be selected by.
    pub match_labels: Labels,
    /// Of its claim templates. None stands for the default class.
    pub storage_classes: Vec<Option<Text>>,
    /// The kind of its own controller, where that is one that we read.
    pub parent: Option<Kind>,
    /// Whether its controller has yet to replace some pods. It deletes them without asking any budget.
    pub is_rolling: bool,
    /// Whether its spec has changed since it was created.
    pub was_edited: bool,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Owner {
    pub reference: Arc<OwnerRef>,
    pub settings: Labels,
    pub set: Option<Set>,
    pub shape: Shape,
    /// Why a custom resource makes no sense now. Its shape is then the last that did.
    pub fault: Option<Text>,
}

/// One namespace's owners.
#[derive(Debug, Default)]
pub struct Owners(HashMap<Kind, HashMap<Text, Arc<Owner>>>);

impl Owners {
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Arc<Owner>> {
        self.0.get(&kind)?.get(name)
    }

    pub fn insert(&mut self, kind: Kind, owner: Arc<Owner>) {
        self.0.entry(kind).or_default().insert(owner.reference.name.clone(), owner);
    }

    pub fn remove(&mut self, kind: Kind, name: &str) -> Option<Arc<Owner>> {
        self.0.get_mut(&kind)?.remove(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Kind, &Arc<Owner>)> {
        self.0.iter().flat_map(|(kind, owners)| owners.values().map(|owner| (*kind, owner)))
    }
}
