//! Finds the pod that `explain` is asked about.

use std::sync::Arc;

use anyhow::{Context, anyhow};

use crate::cluster::Index;
use crate::model::{Owner, OwnerKind, Pod, Text};

pub struct ObjectName {
    pub kind: WantedKind,
    pub name: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum WantedKind {
    Pod,
    StatefulSet,
    /// A pod if one has the name, and otherwise a StatefulSet.
    Either,
}

pub(super) struct PodToExplain {
    pub pod: Arc<Pod>,
    /// Set if the name was that of a StatefulSet.
    pub stateful_set: Option<Text>,
}

impl ObjectName {
    pub(super) fn find(&self, index: &Index, namespace: &Text) -> anyhow::Result<PodToExplain> {
        let name = &self.name;
        if self.kind != WantedKind::StatefulSet
            && let Some(pod) = index.namespace(namespace).pod(name)
        {
            return Ok(PodToExplain { pod: pod.clone(), stateful_set: None });
        }
        if self.kind != WantedKind::Pod
            && let Some(owner) = index.context(namespace).owners.get(OwnerKind::StatefulSet, name)
        {
            let pod = pod_for_set(index, namespace, owner)?;
            return Ok(PodToExplain { pod, stateful_set: Some(owner.reference.name.clone()) });
        }
        Err(match self.kind {
            WantedKind::Either => anyhow!("there is no pod or StatefulSet {name:?} in namespace {namespace}"),
            WantedKind::Pod => anyhow!("there is no pod {name:?} in namespace {namespace}, or it has finished"),
            WantedKind::StatefulSet => anyhow!("there is no StatefulSet {name:?} in namespace {namespace}"),
        })
    }
}

/// The pod that most needs attention: a Pending one, then one that is not Ready, then the first. For a set with no
/// pod, the first pod that it would make.
fn pod_for_set(index: &Index, namespace: &Text, owner: &Owner) -> anyhow::Result<Arc<Pod>> {
    let set = owner.set.as_ref().context("the StatefulSet has no template")?;
    let set_name = &owner.reference.name;
    let set_key = Some((OwnerKind::StatefulSet, set_name.clone()));
    let context = index.context(namespace);
    let pods = index.namespace(namespace).pods();
    let pods_of_set = pods.filter(|pod| context.origin(&pod.name, &pod.template).set_key == set_key);
    if let Some(pod) = pods_of_set.min_by_key(|pod| (pod.node.is_some(), pod.is_ready(), pod.name.natural_order())) {
        return Ok(pod.clone());
    }
    Ok(Arc::new(Pod { name: format!("{set_name}-0").into(), template: set.template.clone(), ..Pod::default() }))
}
