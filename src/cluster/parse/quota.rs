//! A limit on the memory that one namespace's large objects may take between them.
//!
//! The cache is shared by every tenant, so one namespace must not be able to fill it. For example, a namespace creates
//! 100 pods whose records take 400 KiB each. The first 40 fit in its 16 MiB. The other 60 are cut down to little more
//! than their identity, and get no rules. Its ordinary pods are never counted, and never cut down.

use std::sync::Arc;

use foldhash::HashMap;

use super::manifest::Record;
use crate::cluster::resource::Resource;
use crate::model::{
    Allowance, Labels, MAX_RECORD_BYTES, OverLimit, Owner, Pod, Rules, SMALL_RECORD_BYTES, Selector, Shape, Text,
    estimated_bytes,
};

/// A quarter of the memory that the chart requests. `docs/settings.md` states this limit and the next.
const MAX_BYTES_PER_NAMESPACE: usize = 16 << 20;
/// More than a pod template may take, since a custom resource may spell out thousands of slots.
const MAX_BYTES_PER_RECORD: usize = 4 * MAX_RECORD_BYTES;

#[derive(Default)]
pub struct MemoryQuota {
    /// The estimated bytes of each record that is over `SMALL_RECORD_BYTES`, by its kind and name.
    large_records: HashMap<(Resource, Text), usize>,
    used_bytes: usize,
}

impl MemoryQuota {
    /// Counts an object's new record in place of its last, and cuts the new record down if it does not fit.
    /// `record` is None when the object has been removed.
    pub fn charge(&mut self, resource: Resource, name: &Text, record: Option<&mut Record>) {
        if !self.large_records.is_empty() {
            self.used_bytes -= self.large_records.remove(&(resource, name.clone())).unwrap_or(0);
        }
        let Some(record) = record else { return };
        let bytes = tenant_bytes(record);
        if bytes <= SMALL_RECORD_BYTES {
            return;
        }
        if bytes > MAX_BYTES_PER_RECORD {
            truncate(record, OverLimit::Size);
        } else if self.used_bytes + bytes > MAX_BYTES_PER_NAMESPACE {
            truncate(record, OverLimit::Namespace);
        } else {
            self.used_bytes += bytes;
            self.large_records.insert((resource, name.clone()), bytes);
        }
    }
}

/// The estimated size of a record of a kind that tenants write, and zero for any other kind.
fn tenant_bytes(record: &Record) -> usize {
    match record {
        Record::Pod(pod) => estimated_bytes(&(&pod.template, &pod.claims, &pod.our_anti_affinity, &pod.unscheduled)),
        Record::Owner(owner) => estimated_bytes(owner),
        Record::Claim(claim) => estimated_bytes(&(&claim.labels, &claim.class)),
        Record::Budget(budget) => estimated_bytes(&budget.selector) + budget.allowance.text_len(),
        _ => 0,
    }
}

fn truncate(record: &mut Record, why: OverLimit) {
    match record {
        Record::Pod(pod) => truncate_pod(pod, why),
        Record::Owner(owner) => truncate_owner(owner, why),
        Record::Claim(claim) => {
            claim.labels = Labels::default();
            claim.class = None;
        }
        Record::Budget(budget) => {
            // The empty selector matches every pod, as the dropped selector might have.
            budget.selector = Some(Selector::default());
            budget.allowance = Allowance::Unstated;
        }
        _ => {}
    }
}

fn truncate_pod(pod: &mut Pod, why: OverLimit) {
    pod.template = Arc::new(pod.template.truncated(why));
    pod.our_anti_affinity = None;
    if let Some(unscheduled) = &mut pod.unscheduled {
        unscheduled.our_rules = Rules::default();
    }
}

/// An owner keeps its set of pods if all but the set's template is small.
fn truncate_owner(owner: &mut Owner, why: OverLimit) {
    if let Some(set) = &mut owner.set
        && estimated_bytes(&(&set.replicas, &set.match_labels, &set.storage_classes)) <= SMALL_RECORD_BYTES
    {
        set.template = Arc::new(set.template.truncated(why));
    } else {
        owner.set = None;
        owner.shape = Shape::Unknown;
        owner.fault = Some(why.to_string().into());
    }
}
