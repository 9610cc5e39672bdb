//! The memory that one namespace's very large objects may take between them.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Record, Resource};
use crate::model::{
    Allowance, Labels, MAX_RECORD_BYTES, OverLimit, Rules, SMALL_RECORD_BYTES, Selector, Set, Shape, Text,
    estimated_bytes,
};

const FOR_A_NAMESPACE: usize = 16 << 20;
/// A custom resource may spell out thousands of slots.
const FOR_A_RECORD: usize = 4 * MAX_RECORD_BYTES;

#[derive(Default)]
pub struct Quota {
    /// The weight of each record that is not light.
    heavy: HashMap<(Resource, Text), usize>,
    used: usize,
}

impl Quota {
    /// Takes the place of the object's last record, and is cut down if there is no room for it.
    pub fn admit(&mut self, resource: Resource, name: &Text, record: Option<&mut Record>) {
        if !self.heavy.is_empty() {
            self.used -= self.heavy.remove(&(resource, name.clone())).unwrap_or(0);
        }
        let Some((weight, record)) =
            record.map(|record| (record.estimated_bytes(), record)).filter(|(weight, _)| *weight > SMALL_RECORD_BYTES)
        else {
            return;
        };
        if weight > FOR_A_RECORD {
            record.truncated(OverLimit::Size);
        } else if self.used + weight > FOR_A_NAMESPACE {
            record.truncated(OverLimit::Namespace);
        } else {
            self.used += weight;
            self.heavy.insert((resource, name.clone()), weight);
        }
    }
}

impl Record {
    /// Of the kinds that tenants write.
    fn estimated_bytes(&self) -> usize {
        match self {
            Self::Pod(pod) => estimated_bytes(&(&pod.template, &pod.claims, &pod.our_anti_affinity, &pod.unscheduled)),
            Self::Owner(owner) => estimated_bytes(owner),
            Self::Claim(claim) => estimated_bytes(&(&claim.labels, &claim.class)),
            Self::Budget(budget) => estimated_bytes(&budget.selector) + budget.allowance.text_len(),
            _ => 0,
        }
    }

    fn truncated(&mut self, why: OverLimit) {
        match self {
            Self::Pod(pod) => {
                (pod.template, pod.our_anti_affinity) = (Arc::new(pod.template.truncated(why)), None);
                pod.unscheduled.iter_mut().for_each(|unscheduled| unscheduled.ours = Rules::default());
            }
            Self::Owner(owner) => {
                let is_light = |set: &Set| {
                    estimated_bytes(&(&set.replicas, &set.match_labels, &set.storage_classes)) <= SMALL_RECORD_BYTES
                };
                owner.set = owner.set.take().filter(is_light);
                owner.set.iter_mut().for_each(|set| set.template = Arc::new(set.template.truncated(why)));
                if owner.set.is_none() {
                    (owner.shape, owner.fault) = (Shape::Unknown, Some(why.to_string().into()));
                }
            }
            Self::Claim(claim) => (claim.labels, claim.class) = (Labels::default(), None),
            Self::Budget(budget) => {
                (budget.selector, budget.allowance) = (Some(Selector::default()), Allowance::Unlimited);
            }
            _ => {}
        }
    }
}
