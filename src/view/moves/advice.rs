//! What a person should do to move one member, from the state that it is in now.
//!
//! No advice deletes a claim. A Ready sibling may be empty, or still cloning, so we cannot tell that the member's
//! volume is not the last good copy. No advice deletes a running pod either, since that skips every guard.

use std::sync::Arc;

use crate::model::{Pod, Role, Text};
use crate::placement::{NodeId, Quorum, SlotId};
use crate::view::{Hold, WorkloadView};

pub enum MoveAdvice {
    /// Giving replicas to other primaries spreads the shard with no move.
    ChangePairsInstead,
    /// This sibling is the one to move. We advise one member of a shard at a time, so that nobody can follow two
    /// sets of steps at once.
    MoveSiblingInstead(Text),
    /// An eviction would move the member, but without the webhook it is not guarded and need not help.
    FinishSetupFirst(MissingSetup),
    Evict {
        /// Whether the pod may keep its data in an emptyDir or a hostPath, which does not move with it.
        may_lose_local_data: bool,
    },
    /// Only a new volume would move the member, and giving up the old one is not safe.
    KeepVolume {
        why: Hold,
        is_fixed_primary: bool,
    },
    /// Only a new volume would move the member, and these other pods use a claim that holds it.
    KeepSharedVolume {
        other_pods: Vec<Text>,
    },
    NeedsNewVolume(NewVolumeAdvice),
}

/// Why a member's next pod would get no rules, and so could return to the same place.
#[derive(Clone, Copy)]
pub enum MissingSetup {
    WebhookNotInstalled,
    NamespaceNotOptedIn,
    NotEnabled,
}

/// What a person must know before giving a member a new volume.
pub struct NewVolumeAdvice {
    /// Where the member should go.
    pub node: Text,
    /// The claims whose volumes that node cannot reach.
    pub blocking_claims: Vec<Text>,
    pub missing_setup: Option<MissingSetup>,
    pub holds_data: bool,
    pub is_role_unknown: bool,
    /// The preset's own step for a member that has a new volume.
    pub preset_step: Option<String>,
    pub quorum: Quorum,
}

/// The shell command that restarts a running member. It evicts, since deleting a pod skips both the
/// PodDisruptionBudgets and the eviction webhook, and kubectl has no command of its own for one pod's eviction.
pub fn eviction_command(namespace: &str, pod: &str) -> String {
    let eviction = format!(r#"{{"apiVersion":"policy/v1","kind":"Eviction","metadata":{{"name":"{pod}"}}}}"#);
    format!("echo '{eviction}' | kubectl create --raw /api/v1/namespaces/{namespace}/pods/{pod}/eviction -f -")
}

impl WorkloadView {
    /// None if the pod fills no slot, or nothing in its shard needs to move. The view must be of the whole workload.
    pub fn move_advice<'a>(
        &self,
        pod: &Pod,
        namespace_pods: impl Iterator<Item = &'a Arc<Pod>>,
        missing_setup: Option<MissingSetup>,
    ) -> Option<MoveAdvice> {
        let id = self.slot_filled_by(&pod.name)?;
        if let Some(to) = self.node_with_new_volume(id) {
            return self.new_volume_advice(id, to, namespace_pods, missing_setup);
        }
        let is_running = pod.node.is_some();
        if !is_running {
            return None;
        }
        if self.new_pairs(self.move_limit()).is_some() {
            return Some(MoveAdvice::ChangePairsInstead);
        }
        let next = self.layout_changes(self.move_limit()).moves.into_iter().find(|next| next.slot.shard == id.shard)?;
        if next.slot != id {
            return Some(MoveAdvice::MoveSiblingInstead(self.pod(next.slot)?.name.clone()));
        }
        if next.needs_new_volume {
            return self.new_volume_advice(id, next.to, namespace_pods, missing_setup);
        }
        if let Some(missing_setup) = missing_setup {
            return Some(MoveAdvice::FinishSetupFirst(missing_setup));
        }
        Some(MoveAdvice::Evict { may_lose_local_data: pod.claims.is_empty() || pod.template.constraints.has_host_path })
    }

    fn slot_filled_by(&self, pod_name: &Text) -> Option<SlotId> {
        let mut slots = self.membership.members().map(|(id, _)| id);
        slots.find(|id| self.pod(*id).is_some_and(|pod| pod.name == *pod_name))
    }

    fn new_volume_advice<'a>(
        &self,
        id: SlotId,
        to: NodeId,
        namespace_pods: impl Iterator<Item = &'a Arc<Pod>>,
        missing_setup: Option<MissingSetup>,
    ) -> Option<MoveAdvice> {
        if let Err(why) = self.may_advise_new_volume(id) {
            return Some(MoveAdvice::KeepVolume { why, is_fixed_primary: self.is_fixed_primary(id) });
        }

        // The search for moves looked only at the members' claims. Any pod of the namespace may mount one too.
        let pod = self.pod(id)?;
        let blocking_claims = self.blocking_claims(id, to);
        let mut other_pods = Vec::new();
        for other in namespace_pods {
            if other.name != pod.name && other.claims.iter().any(|claim| blocking_claims.contains(&claim)) {
                other_pods.push(other.name.clone());
            }
        }
        if !other_pods.is_empty() {
            return Some(MoveAdvice::KeepSharedVolume { other_pods });
        }

        let member = self.member(id)?;
        Some(MoveAdvice::NeedsNewVolume(NewVolumeAdvice {
            node: self.node(to)?.name.clone(),
            blocking_claims: blocking_claims.into_iter().cloned().collect(),
            missing_setup,
            holds_data: member.slot.holds_data(),
            is_role_unknown: member.last_known_role() == Role::Unknown,
            preset_step: self.identity.origin.preset.as_ref().and_then(|preset| preset.after_new_volume.clone()),
            quorum: self.quorum(),
        }))
    }
}
