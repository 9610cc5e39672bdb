//! Whether one member is serving, and whether its siblings may count on it.

use std::time::Duration;

use super::Member;
use crate::model::{Distance, Lag, Node, Pod, PodState, UnixMillis};
use crate::placement::Nodes;
use crate::view::WorkloadView;
use crate::view::build::ClaimState;
use crate::workload::Identity;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Readiness {
    /// Its pod is Ready, on a node that is Ready.
    Serving,
    Down(WhyDown),
}

/// Why a member's siblings cannot count on it. Reads as the end of "orders-1 is …".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WhyDown {
    #[error("absent")]
    Absent,
    #[error("terminating")]
    Terminating,
    #[error("pending")]
    Pending,
    #[error("not ready")]
    NotReady,
    /// A pod stays Ready for a while after its node has stopped answering.
    #[error("on a node that is not ready")]
    NodeNotReady,
    /// A pod stays Ready for about a minute after its Node has been deleted.
    #[error("on a node that no longer exists")]
    NodeDeleted,
    /// The pod is a Job's, which prepares the member's volume.
    #[error("still being set up")]
    BeingSetUp,
    /// The pod runs, and the database has yet to confirm that it is in this shard.
    #[error("not yet part of the database")]
    NotJoined,
    #[error("marked as failed by its database")]
    ReportedFailed,
    #[error("not yet ready for its minReadySeconds")]
    NotYetAvailable,
    #[error("on a spot node that is being taken back")]
    NodeBeingTakenBack,
    #[error("on a volume whose claim is being deleted")]
    ClaimBeingDeleted,
    /// Boxed, because every member of a view has room for one `WhyDown`.
    #[error("{0}")]
    Behind(Box<Lag>),
}

impl WhyDown {
    /// How far the member is from counting again. A rollout goes on waiting for as long as this shrinks.
    pub(in crate::view) fn distance(&self) -> Distance {
        let (steps, amount) = match self {
            Self::Terminating | Self::NodeDeleted | Self::NodeNotReady => (6, 0),
            Self::Absent | Self::NodeBeingTakenBack | Self::ClaimBeingDeleted => (5, 0),
            Self::Pending | Self::BeingSetUp => (4, 0),
            Self::NotReady => (3, 0),
            Self::NotJoined | Self::ReportedFailed => (2, 0),
            Self::Behind(lag) => match **lag {
                Lag::Bytes(amount) | Lag::BytesByAnnotation(amount) | Lag::Seconds(amount) => (1, amount),
                Lag::Tables(ref tables) => (1, tables.count as u64),
                _ => (2, 0),
            },
            Self::NotYetAvailable => (0, 0),
        };
        Distance { steps, amount }
    }

    /// Whether the member serves for now, and will stop whatever we do.
    pub(in crate::view) fn is_about_to_stop(&self) -> bool {
        matches!(self, Self::NodeBeingTakenBack | Self::ClaimBeingDeleted)
    }

    /// Whether the member's pod is Ready, and its database says that it is no copy.
    pub(in crate::view) fn is_behind(&self) -> bool {
        matches!(self, Self::Behind(_) | Self::ReportedFailed)
    }

    /// Whether the member only lacks the same ClickHouse tables that it has lacked for minutes.
    pub(in crate::view) fn is_lasting_table_difference(&self) -> bool {
        matches!(self, Self::Behind(lag) if matches!(&**lag, Lag::Tables(tables) if tables.is_lasting))
    }
}

pub(super) fn readiness_of(pod: &Pod, identity: &Identity, nodes: &Nodes) -> Readiness {
    if identity.is_stand_in(&pod.template) {
        return Readiness::Down(WhyDown::BeingSetUp);
    }
    match (pod.state, &pod.node) {
        (PodState::Terminating, _) => Readiness::Down(WhyDown::Terminating),
        (_, None) => Readiness::Down(WhyDown::Pending),
        (PodState::Unready, Some(_)) => Readiness::Down(WhyDown::NotReady),
        (PodState::Ready, Some(node_name)) => match nodes.find(node_name).and_then(|id| nodes.get(id)) {
            None => Readiness::Down(WhyDown::NodeDeleted),
            Some(node) if !node.ready => Readiness::Down(WhyDown::NodeNotReady),
            Some(_) => Readiness::Serving,
        },
    }
}

impl WorkloadView {
    /// Fails if the siblings of this pod, which need fill no slot, cannot count on it.
    fn check_pod_counts(&self, pod: &Pod) -> Result<(), WhyDown> {
        if let Readiness::Down(why) = readiness_of(pod, &self.identity, &self.problem.topology.nodes) {
            return Err(why);
        }
        if self.node_of_pod(pod).is_some_and(Node::has_termination_notice) {
            return Err(WhyDown::NodeBeingTakenBack);
        }
        Ok(())
    }

    /// As `check_pod_counts`, for a pod that fills no slot.
    pub(super) fn check_pod_without_slot_counts(&self, pod: &Pod) -> Result<(), WhyDown> {
        self.check_pod_counts(pod)?;
        self.lag_of_pod_without_slot(pod).map_or(Ok(()), |lag| Err(WhyDown::Behind(lag.clone().into())))
    }

    /// Fails if the member's siblings cannot count on the member's own pod. That takes more than serving.
    pub(in crate::view) fn check_member_counts(&self, member: &Member) -> Result<(), WhyDown> {
        let pod = member.slot.pod.as_ref().ok_or(WhyDown::Absent)?;
        self.check_pod_counts(pod)?;
        if member.slot.is_reported_failed {
            return Err(WhyDown::ReportedFailed);
        }
        // While the database cannot be asked it can confirm no member, so we do not wait for it to.
        if member.slot.is_presumed && self.is_membership_current() {
            return Err(WhyDown::NotJoined);
        }
        if member.claim_state() == ClaimState::BeingDeleted {
            return Err(WhyDown::ClaimBeingDeleted);
        }
        if let Some(lag) = member.lag() {
            return Err(WhyDown::Behind(lag.clone().into()));
        }
        let set = member.slot.set.as_ref().and_then(|owner| owner.set.as_ref());
        let min_ready = Duration::from_secs(set.map_or(0, |set| set.min_ready_seconds).into());
        if pod.ready_since > 0 && self.now.since(UnixMillis::from_seconds(pod.ready_since)) < min_ready {
            return Err(WhyDown::NotYetAvailable);
        }
        Ok(())
    }

    /// Whether the pod's process may be running: it has a node that is Ready, and is not terminating.
    pub(in crate::view) fn may_be_running(&self, pod: &Pod) -> bool {
        pod.state != PodState::Terminating && self.node_of_pod(pod).is_some_and(|node| node.ready)
    }

    fn node_of_pod(&self, pod: &Pod) -> Option<&Node> {
        self.node(self.problem.topology.nodes.find(pod.node.as_ref()?)?)
    }
}
