//! The memory that one namespace's very large objects may take between them.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Record, Resource};
use crate::placement::{Labels, Rules, Selector, Text};
use crate::view::Allowance;
use crate::workload::{LIGHT, MAX_WEIGHT, OverLimit, Set, Shape, weight};

const FOR_A_NAMESPACE: usize = 16 << 20;
/// A custom resource may spell out thousands of slots.
const FOR_A_RECORD: usize = 4 * MAX_WEIGHT;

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
            record.map(|record| (record.weight(), record)).filter(|(weight, _)| *weight > LIGHT)
        else {
            return;
        };
        if weight > FOR_A_RECORD {
            record.cut_down(OverLimit::Size);
        } else if self.used + weight > FOR_A_NAMESPACE {
            record.cut_down(OverLimit::Namespace);
        } else {
            self.used += weight;
            self.heavy.insert((resource, name.clone()), weight);
        }
    }
}

impl Record {
    /// Of the kinds that tenants write.
    fn weight(&self) -> usize {
        match self {
            Self::Pod(pod) => weight(&(&pod.template, &pod.claims, &pod.our_anti_affinity, &pod.unscheduled)),
            Self::Owner(owner) => weight(owner),
            Self::Claim(claim) => weight(&(&claim.labels, &claim.class)),
            Self::Budget(budget) => weight(&budget.selector) + budget.allowance.text_len(),
            _ => 0,
        }
    }

    fn cut_down(&mut self, why: OverLimit) {
        match self {
            Self::Pod(pod) => {
                (pod.template, pod.our_anti_affinity) = (Arc::new(pod.template.cut_down(why)), None);
                pod.unscheduled.iter_mut().for_each(|unscheduled| unscheduled.ours = Rules::default());
            }
            Self::Owner(owner) => {
                let is_light = |set: &Set| weight(&(&set.replicas, &set.match_labels, &set.storage_classes)) <= LIGHT;
                owner.set = owner.set.take().filter(is_light);
                owner.set.iter_mut().for_each(|set| set.template = Arc::new(set.template.cut_down(why)));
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
