//! What a manifest does to the pods that a cluster already has.
//!
//! The cluster has orders-0, orders-1 and orders-2. A manifest with two replicas and a new image removes orders-2 and
//! recreates the other two. A manifest with four replicas and the same template only adds orders-3.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;
use serde_json::Value;

use super::expand::DesiredPod;
use crate::model::{Allowance, InjectedRules, Labels, NodeFilter, Pod, PodState, TEMPLATE_HASH_LABEL, Template};
use crate::view::RollingSet;
use crate::workload::ShardBy;

/// How an owner's pod template in the manifests compares with that in the cluster.
#[derive(Clone, Copy, PartialEq)]
pub enum TemplateChange {
    /// The cluster has the set, with the same template.
    Same,
    Changed,
    /// The cluster may have the pods, but not their set.
    SetUnknown,
    /// The desired pods are samples, with only the fields that we know an operator to copy from its resource.
    Samples,
}

/// How a desired pod is matched with the existing pod that it replaces.
#[derive(Clone, Copy)]
pub enum PodMatching<'a> {
    /// For a set whose pods have fixed names.
    ByName,
    /// By name, and then in order within each shard, since we made up the names of the desired pods.
    ByNameThenShard(&'a ShardBy),
}

#[derive(Default)]
pub struct Rollout {
    pub added: Vec<DesiredPod>,
    pub removed: Vec<Arc<Pod>>,
    /// Each has the name of the pod that it replaces.
    pub recreated: Vec<DesiredPod>,
}

struct MatchedPod {
    desired: DesiredPod,
    existing: Option<Arc<Pod>>,
}

impl Rollout {
    pub fn new(
        desired: Vec<DesiredPod>,
        existing: Vec<Arc<Pod>>,
        change: TemplateChange,
        matching: PodMatching<'_>,
    ) -> Self {
        let newest_pod = existing.iter().max_by_key(|pod| pod.created_at).cloned();
        let (matched, removed) = match_pods(desired, existing, matching);
        let mut rollout = Self { removed, ..Self::default() };
        for MatchedPod { mut desired, existing } in matched {
            if let Some(existing) = existing {
                if change.recreates(&existing.template, &desired.pod.template) {
                    let pod = replacement(&existing, &desired.pod, change);
                    rollout.recreated.push(DesiredPod { pod, manifest: desired.manifest });
                }
                continue;
            }
            if change != TemplateChange::Samples
                && let Some(newest) = &newest_pod
            {
                let template = in_revision_of(&newest.template, &desired.pod.template, &Labels::default());
                desired.pod.template = Arc::new(template);
            }
            rollout.added.push(desired);
        }
        rollout
    }

    /// How the StatefulSet in this manifest replaces its pods. None if it replaces none by itself.
    pub fn as_rolling_update(&self, manifest: &Value, replicas: usize) -> Option<RollingSet> {
        let strategy = |pointer: &str| manifest.pointer("/spec/updateStrategy")?.pointer(pointer);
        if self.recreated.is_empty() || strategy("/type").is_some_and(|kind| kind == "OnDelete") {
            return None;
        }
        let max_unavailable =
            strategy("/rollingUpdate/maxUnavailable").and_then(|it| IntOrString::deserialize(it).ok());
        let at_once =
            max_unavailable.map_or(1, |amount| Allowance::MaxUnavailable(amount).disruptions(replicas).max(1));
        Some(RollingSet { pods: self.recreated.iter().map(|desired| desired.pod.name.clone()).collect(), at_once })
    }
}

/// Also returns the existing pods that match no desired pod.
fn match_pods(
    desired: Vec<DesiredPod>,
    existing: Vec<Arc<Pod>>,
    matching: PodMatching<'_>,
) -> (Vec<MatchedPod>, Vec<Arc<Pod>>) {
    let mut unmatched: BTreeMap<_, _> = existing.into_iter().map(|pod| (pod.name.clone(), pod)).collect();
    let mut matched = Vec::new();
    for desired in desired {
        matched.push(MatchedPod { existing: unmatched.remove(&desired.pod.name), desired });
    }
    let PodMatching::ByNameThenShard(shard_by) = matching else {
        return (matched, unmatched.into_values().collect());
    };

    let shard_of = |pod: &Pod| shard_by.locate(&pod.name, &pod.template.labels).ok().map(|(shard, _)| shard);
    // Each shard's pods are listed last name first, so that `pop` takes them in the order of their names.
    let mut unmatched_by_shard = BTreeMap::<_, Vec<_>>::new();
    for pod in unmatched.into_values().rev() {
        unmatched_by_shard.entry(shard_of(&pod)).or_default().push(pod);
    }
    for pair in matched.iter_mut().filter(|pair| pair.existing.is_none()) {
        pair.existing = unmatched_by_shard.get_mut(&shard_of(&pair.desired.pod)).and_then(Vec::pop);
    }
    (matched, unmatched_by_shard.into_values().flatten().collect())
}

impl TemplateChange {
    fn recreates(self, existing: &Template, desired: &Template) -> bool {
        match self {
            Self::Same => false,
            Self::Changed => true,
            // Webhooks and operators add to a pod, so without the old template only a stricter demand shows a change.
            Self::SetUnknown | Self::Samples => !meets_demands(existing, desired),
        }
    }
}

/// Whether an existing pod already has all that the desired pod asks for.
fn meets_demands(existing: &Template, desired: &Template) -> bool {
    let existing_rules = &existing.constraints.rules;
    let desired_rules = &desired.constraints.rules;
    desired.requests.fits_in(existing.requests)
        && existing.filter.extends(&desired.filter)
        && desired_rules.anti_affinity.iter().all(|term| existing_rules.anti_affinity.contains(term))
        && desired_rules.spread.iter().all(|spread| existing_rules.spread.contains(spread))
        && desired.settings.iter().all(|(name, value)| existing.settings.get(name) == Some(value))
}

/// Whether the cluster's object has all that a manifest states. It may have more, since the API server adds defaults.
pub fn is_subset_of(stated: &Value, stored: &Value) -> bool {
    match (stated, stored) {
        (Value::Object(fields), _) => {
            fields.iter().all(|(key, value)| is_subset_of(value, stored.get(key).unwrap_or(&Value::Null)))
        }
        (Value::Array(items), Value::Array(stored_items)) => {
            items.len() == stored_items.len() && items.iter().zip(stored_items).all(|(a, b)| is_subset_of(a, b))
        }
        (Value::Array(items), Value::Null) => items.is_empty(),
        // The API server stores the quantity `cpu: 2` as "2".
        (Value::Number(number), Value::String(text)) => number.to_string() == *text,
        _ => stated == stored,
    }
}

/// The desired template, with the revision and owner of an existing pod. Our made-up revision would make a
/// Deployment's other pods look like the outgoing ones of a rollout.
fn in_revision_of(existing: &Template, desired: &Template, role_and_pairing_labels: &Labels) -> Template {
    let revision = existing.revision().map(|hash| (TEMPLATE_HASH_LABEL, hash.as_str()));
    let labels = revision.into_iter().chain(desired.labels.pairs()).chain(role_and_pairing_labels.pairs()).collect();
    Template { labels, owner: existing.owner.clone(), ..desired.clone() }
}

/// A sample knows only some fields, so the rest stay as the existing pod has them.
fn updated_from_sample(existing: &Template, sample: &Template) -> Template {
    let tolerations = [&*sample.filter.tolerations, &existing.filter.tolerations].concat();
    Template {
        settings: sample.settings.pairs().chain(existing.settings.pairs()).collect(),
        filter: Arc::new(NodeFilter { tolerations, ..NodeFilter::clone(&sample.filter) }),
        constraints: sample.constraints.clone(),
        requests: sample.requests.larger_of(existing.requests),
        ..existing.clone()
    }
}

/// The new pod keeps the old one's name, its volumes, and the labels that its operator has added, such as its role.
fn replacement(existing: &Pod, desired: &Pod, change: TemplateChange) -> Pod {
    let is_sample = change == TemplateChange::Samples;
    let template = if is_sample {
        updated_from_sample(&existing.template, &desired.template)
    } else {
        in_revision_of(&existing.template, &desired.template, &existing.template.labels)
    };
    let claims = if is_sample || desired.claims.is_empty() { &existing.claims } else { &desired.claims };
    Pod {
        template: Arc::new(template),
        claims: claims.clone(),
        node: None,
        state: PodState::Unready,
        injected: InjectedRules::None,
        our_anti_affinity: None,
        unscheduled: desired.unscheduled.clone(),
        ..existing.clone()
    }
}
