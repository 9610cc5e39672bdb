//! What is kept of a pod. There is one such record for every pod in the cluster, so it must stay small.

use std::sync::Arc;

use super::{ADMITTED_LABEL, Addresses, PodTerm, Rules, Template, Text, Uid, split_ordinal};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PodState {
    #[default]
    Unready,
    Ready,
    Terminating,
}

/// Which of our rules a pod carries. A node rule is a hard rule on the hostname.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum InjectedRules {
    #[default]
    None,
    WithoutNodeRule,
    WithNodeRule,
}

/// What is kept of a pod only while the pod has no node.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Unscheduled {
    /// The rules that we added to the pod.
    pub our_rules: Rules,
    pub resource_version: Text,
    /// The scheduler's message, once the scheduler has tried and found no node.
    pub scheduler_message: Option<Text>,
    /// Since when the scheduler has found no node, in seconds since 1970. None if the pod's status does not say.
    pub refused_since: Option<u32>,
    pub gate: SchedulingGate,
}

/// A scheduling gate keeps a pod from the scheduler. Whoever lifts it may first narrow the pod's choice of nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub enum SchedulingGate {
    #[default]
    None,
    Closed,
    /// The pod had a gate when we gave it its rules, and has none now.
    Lifted,
}

/// What Patroni last wrote in its pod's `status` annotation.
///
/// The numbers are kept coarse and wrap around. That keeps a pod's record small, and keeps it from changing with every
/// write to the database. They are only ever compared with a sibling's.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PatroniStatus {
    pub state: PatroniState,
    /// Zero if it is not stated.
    pub timeline: u8,
    /// The position in the write-ahead log, in segments of 16 MiB.
    pub segment: u16,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PatroniState {
    Primary,
    Standby,
    /// It runs, and the annotation gives no position.
    WithoutPosition,
    NotStreaming,
    NotRunning,
}

/// A pod that has not finished.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    /// Empty while a pod with `generateName` is being admitted.
    pub name: Text,
    pub uid: Uid,
    pub template: Arc<Template>,
    pub node: Option<Text>,
    pub addresses: Addresses,
    /// The names of the persistent volume claims that the pod mounts.
    pub claims: Box<[Text]>,
    pub state: PodState,
    /// Whether its phase is `Running`.
    pub is_running: bool,
    pub patroni_status: Option<PatroniStatus>,
    /// In seconds since 1970. A pod that is being admitted counts as the newest.
    pub created_at: u32,
    /// When the pod last became Ready, in seconds since 1970. Zero if it is not Ready, or its status does not say.
    pub ready_since: u32,
    pub injected: InjectedRules,
    /// The required anti-affinity among our rules, which keeps other pods away for as long as this pod runs.
    pub our_anti_affinity: Option<Arc<Vec<PodTerm>>>,
    pub unscheduled: Option<Box<Unscheduled>>,
}

impl Pod {
    pub fn state_name(&self) -> &'static str {
        match self.state {
            PodState::Terminating => "terminating",
            _ if self.node.is_none() => "pending",
            PodState::Ready => "ready",
            PodState::Unready => "not ready",
        }
    }

    /// Whether the API server has stored the pod. A pod that is being admitted has no uid yet.
    pub fn is_stored(&self) -> bool {
        self.uid != Uid::default()
    }

    pub fn has_our_rules(&self) -> bool {
        self.injected != InjectedRules::None
    }

    /// Whether a member was created without a call to our webhook. The webhook leaves a pod that is over a size limit
    /// unchanged, so such a pod proves nothing.
    pub fn has_missed_webhook(&self) -> bool {
        !self.has_our_rules() && self.label(ADMITTED_LABEL).is_none() && self.template.over_limit.is_none()
    }

    pub fn is_ready(&self) -> bool {
        self.state == PodState::Ready && self.node.is_some()
    }

    /// The name of the pod's StatefulSet, and the pod's ordinal. None under any other controller, since those may copy
    /// a StatefulSet's labels and number their pods in their own way.
    pub fn ordinal(&self) -> Option<(&str, usize)> {
        if self.template.is_owned_by("StatefulSet") { split_ordinal(&self.name) } else { None }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.template.label(&self.name, key)
    }

    /// All the pod's required anti-affinity: its own terms, and then those that we added.
    pub fn anti_affinity(&self) -> impl Iterator<Item = &PodTerm> {
        self.template.constraints.anti_affinity().iter().chain(self.our_terms())
    }

    /// The required anti-affinity that we added.
    pub fn our_terms(&self) -> &[PodTerm] {
        self.our_anti_affinity.as_deref().map_or(&[], Vec::as_slice)
    }
}
