//! What a manifest does to the pods that a cluster already has.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use super::expand::Wanted;
use crate::model::{InjectedRules, Labels, NodeFilter, Pod, PodState, TEMPLATE_HASH_LABEL, Template, Text};
use crate::workload::ShardBy;

/// How the wanted pods compare with those that exist.
#[derive(Clone, Copy, PartialEq)]
pub enum Comparison {
    /// The cluster has the set, with the same template.
    Same,
    Changed,
    /// The cluster has the pods and not their set.
    SetUnknown,
    /// The wanted pods have only the fields that we know an operator to copy.
    Samples,
}

#[derive(Default)]
pub struct Rollout {
    pub added: Vec<Wanted>,
    pub removed: Vec<Arc<Pod>>,
    /// Each under the name of the pod that it replaces.
    pub recreated: Vec<Wanted>,
}

impl Rollout {
    /// Pods are paired by name and then, where `has_fixed_names` is false, in order within their shard.
    pub fn new(
        wanted: Vec<Wanted>,
        existing: Vec<Arc<Pod>>,
        comparison: Comparison,
        shard_by: &ShardBy,
        has_fixed_names: bool,
    ) -> Self {
        let sibling =
            existing.iter().max_by_key(|pod| pod.created_at).cloned().filter(|_| comparison != Comparison::Samples);
        let mut by_name: BTreeMap<_, _> = existing.into_iter().map(|pod| (pod.name.clone(), pod)).collect();
        let mut pairs: Vec<_> = wanted.into_iter().map(|wanted| (by_name.remove(&wanted.0.name), wanted)).collect();
        let shard = |pod: &Pod| shard_by.locate(&pod.name, &pod.template.labels).ok().map(|(shard, _)| shard);
        let mut others = BTreeMap::<_, Vec<_>>::new();
        by_name.into_values().rev().for_each(|pod| others.entry(shard(&pod)).or_default().push(pod));
        for (old, (new, _)) in pairs.iter_mut().filter(|(old, _)| old.is_none() && !has_fixed_names) {
            *old = others.get_mut(&shard(new)).and_then(Vec::pop);
        }
        let mut rollout = Self { removed: others.into_values().flatten().collect(), ..Self::default() };
        for (old, (mut new, source)) in pairs {
            match old {
                Some(old) if comparison.recreates(&old.template, &new.template) => {
                    rollout.recreated.push((successor(&old, &new, comparison), source));
                }
                Some(_) => {}
                None => {
                    if let Some(sibling) = &sibling {
                        new.template = Arc::new(in_revision_of(&sibling.template, &new.template, &Labels::default()));
                    }
                    rollout.added.push((new, source));
                }
            }
        }
        rollout
    }
}

impl Comparison {
    /// Admission and operators add to a pod, so without its old template only a stricter demand shows.
    fn recreates(self, old: &Template, new: &Template) -> bool {
        let (has, wants) = (&old.constraints.rules, &new.constraints.rules);
        let is_met = || {
            new.requests.fits_in(old.requests)
                && old.filter.extends(&new.filter)
                && wants.anti_affinity.iter().all(|term| has.anti_affinity.contains(term))
                && wants.spread.iter().all(|spread| has.spread.contains(spread))
                && new.settings.iter().all(|(name, value)| old.settings.get(name) == Some(value))
        };
        match self {
            Self::Same => false,
            Self::Changed => true,
            Self::SetUnknown | Self::Samples => !is_met(),
        }
    }
}

/// Whether the cluster's object has all that a manifest states. The API server adds defaults.
pub fn is_within(stated: &Value, stored: &Value) -> bool {
    match (stated, stored) {
        (Value::Object(fields), _) => {
            fields.iter().all(|(key, value)| is_within(value, stored.get(key).unwrap_or(&Value::Null)))
        }
        (Value::Array(items), Value::Array(others)) => {
            items.len() == others.len() && items.iter().zip(others).all(|(a, b)| is_within(a, b))
        }
        (Value::Array(items), Value::Null) => items.is_empty(),
        (Value::Number(number), Value::String(text)) => number.to_string() == *text,
        _ => stated == stored,
    }
}

/// A made-up revision would turn a Deployment's other pods into an outgoing one.
fn in_revision_of(old: &Template, new: &Template, further: &Labels) -> Template {
    let revision = old.revision().map(|hash| (TEMPLATE_HASH_LABEL, hash.as_str()));
    let labels = revision.into_iter().chain(new.labels.pairs()).chain(further.pairs()).collect();
    Template { labels, owner: old.owner.clone(), ..new.clone() }
}

/// It keeps its name, its volumes, and the labels that its operator has added since, such as its role.
fn successor(old: &Pod, new: &Pod, comparison: Comparison) -> Pod {
    let (before, wanted) = (&*old.template, &*new.template);
    let template = match comparison {
        Comparison::Samples => Template {
            settings: wanted.settings.pairs().chain(before.settings.pairs()).collect(),
            filter: Arc::new(NodeFilter {
                tolerations: [&*wanted.filter.tolerations, &before.filter.tolerations].concat(),
                ..NodeFilter::clone(&wanted.filter)
            }),
            constraints: wanted.constraints.clone(),
            requests: wanted.requests.larger_of(before.requests),
            ..before.clone()
        },
        _ => in_revision_of(before, wanted, &before.labels),
    };
    let claims: &[Text] =
        if comparison == Comparison::Samples || new.claims.is_empty() { &old.claims } else { &new.claims };
    Pod {
        template: Arc::new(template),
        claims: claims.into(),
        node: None,
        state: PodState::Unready,
        injected: InjectedRules::None,
        our_anti_affinity: None,
        unscheduled: new.unscheduled.clone(),
        ..old.clone()
    }
}
