//! Reduces a pod to the record that the cache keeps. What the pods of one set have in common goes into a `Template`,
//! which those pods then share.

use std::sync::Arc;

use super::fields::{PodManifest, PodSpec};
use super::requests::pod_requests;
use crate::cluster::parse::manifest::common::Condition;
use crate::model::{
    InjectedRules, Labels, MAX_FILTER, MAX_RECORD_BYTES, NodeFilter, OverLimit, OwnerRef, POD_INDEX_LABEL,
    POD_NAME_LABEL, Pod, PodState, Rules, SchedulingGate, Template, Uid, Unscheduled, estimated_bytes,
};

/// The cache keeps only a pod's first containers. A database is among the first, and sidecars follow.
const MAX_KEPT_CONTAINERS: usize = 8;

impl PodManifest {
    pub fn pod(&self) -> Pod {
        let template = self.template(self.metadata.controller());
        let our_rules = if template.over_limit.is_none() { self.our_rules_in_spec() } else { Rules::default() };
        let our_anti_affinity =
            if our_rules.anti_affinity.is_empty() { None } else { Some(Arc::new(our_rules.anti_affinity.clone())) };
        Pod {
            name: self.metadata.name.clone(),
            uid: Uid::parse(&self.metadata.uid),
            template: Arc::new(template),
            addresses: self.status.addresses(),
            claims: self.claims(),
            state: self.state(),
            is_running: self.status.is_running(),
            patroni_status: self.metadata.annotations.as_ref().and_then(|annotations| annotations.patroni_status),
            created_at: self.metadata.created_at(),
            ready_since: self.status.find_condition("Ready", "True").and_then(Condition::since).unwrap_or(0),
            injected: summarize(&our_rules),
            our_anti_affinity,
            unscheduled: self.unscheduled(our_rules),
            node: self.node_name().cloned(),
        }
    }

    fn state(&self) -> PodState {
        if self.metadata.deletion_timestamp.is_some() {
            PodState::Terminating
        } else if self.status.find_condition("Ready", "True").is_some() {
            PodState::Ready
        } else {
            PodState::Unready
        }
    }

    /// What is kept only while the pod has no node.
    fn unscheduled(&self, our_rules: Rules) -> Option<Box<Unscheduled>> {
        if self.node_name().is_some() {
            return None;
        }
        let refusal = self.status.find_condition("PodScheduled", "False");
        Some(Box::new(Unscheduled {
            our_rules,
            resource_version: self.metadata.resource_version.clone(),
            scheduler_message: refusal.map(|condition| condition.message.clone()),
            refused_since: refusal.and_then(Condition::since),
            gate: self.scheduling_gate(),
        }))
    }

    fn scheduling_gate(&self) -> SchedulingGate {
        if self.has_scheduling_gate() {
            SchedulingGate::Closed
        } else if self.decision_annotation().is_some_and(|annotation| annotation.decision.gated) {
            SchedulingGate::Lifted
        } else {
            SchedulingGate::None
        }
    }

    /// The pod without our rules, and without what differs between the pods of a set. It is cut down if it is too
    /// large.
    pub(in crate::cluster) fn template(&self, owner: Option<Arc<OwnerRef>>) -> Template {
        let is_numbered = self.metadata.label(POD_NAME_LABEL) == Some(&self.metadata.name)
            || owner.as_ref().is_some_and(|owner| owner.kind == *"StatefulSet");
        // With its name and its index among the labels, each pod of a StatefulSet would need a template of its own.
        let differs_by_pod = |key: &str| is_numbered && matches!(key, POD_NAME_LABEL | POD_INDEX_LABEL);
        let labels = self.metadata.labels.iter().flat_map(Labels::iter).filter(|(key, _)| !differs_by_pod(key));
        let constraints = self.constraints();
        let filter = self.spec.as_ref().map(|spec| NodeFilter {
            selector: Labels::clone(&spec.node_selector),
            terms: self.own_node_terms(),
            tolerations: spec.tolerations.to_vec(),
            preferences: constraints.rules.preferred_nodes.clone(),
        });
        let containers = || self.spec.iter().flat_map(|spec| &*spec.containers);
        let template = Template {
            labels: labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
            settings: self.metadata.settings(),
            filter: Arc::new(filter.unwrap_or_default()),
            constraints: Arc::new(constraints),
            requests: self.spec.as_ref().map(|spec| pod_requests(spec, &self.status)).unwrap_or_default(),
            owner,
            is_numbered,
            is_on_host_network: self.spec.as_ref().is_some_and(|spec| spec.host_network),
            redis_script: containers().find_map(|container| container.redis_script),
            containers: containers().take(MAX_KEPT_CONTAINERS).map(|container| container.record.clone()).collect(),
            over_limit: None,
        };
        match self.exceeded_limit(&template) {
            Some(why) => template.truncated(why),
            None => template,
        }
    }

    fn exceeded_limit(&self, template: &Template) -> Option<OverLimit> {
        if let Some(why) = self.spec.as_ref().and_then(PodSpec::exceeded_limit) {
            return Some(why);
        }
        if template.filter.size() > MAX_FILTER {
            return Some(OverLimit::NodeRules);
        }
        if estimated_bytes(template) > MAX_RECORD_BYTES {
            return Some(OverLimit::Size);
        }
        None
    }
}

fn summarize(our_rules: &Rules) -> InjectedRules {
    if our_rules.has_node_rule() {
        InjectedRules::WithNodeRule
    } else if our_rules.is_empty() {
        InjectedRules::None
    } else {
        InjectedRules::WithoutNodeRule
    }
}
