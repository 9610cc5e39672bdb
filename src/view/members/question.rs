//! Lists the members that are to be asked whether they are in sync.

use super::Member;
use crate::databases::sync::{AskedMember, AskedShard, SyncQuestion};
use crate::databases::{Engine, SyncCheck};
use crate::model::{PodState, Role, Text};
use crate::placement::Quorum;
use crate::view::WorkloadView;
use crate::workload::{Shard, ShardStage};

/// The report on more members would not fit in a Lease.
const MAX_ASKED_MEMBERS: usize = 500;

impl Member {
    /// The slot's name or, where slots have none as in a Deployment, that of the pod which fills the slot now.
    pub fn name_in_reports(&self) -> Option<&Text> {
        self.slot.name.as_ref().or_else(|| Some(&self.current_pod()?.name))
    }
}

impl WorkloadView {
    /// The leader's question, to every shard. None if there is nothing to ask.
    pub fn sync_question(&self) -> Option<SyncQuestion> {
        if (2..=MAX_ASKED_MEMBERS).contains(&self.slot_count()) {
            self.question_to(self.membership.shards.iter())
        } else {
            None
        }
    }

    /// The question before one of this shard's members is taken down.
    pub fn sync_question_to_shard(&self, shard: usize) -> Option<SyncQuestion> {
        let shard = self.membership.shards.get(shard).filter(|shard| shard.members.len() <= MAX_ASKED_MEMBERS)?;
        self.question_to([shard].into_iter())
    }

    fn question_to<'a>(&self, shards: impl Iterator<Item = &'a Shard<Member>>) -> Option<SyncQuestion> {
        let check = self.identity.sync_check().ok()?;
        let preset = self.identity.origin.preset.as_ref();
        let is_engine = matches!(check, SyncCheck::Engine(_));
        Some(SyncQuestion {
            uses_https: is_engine && preset.is_some_and(|preset| preset.engine_uses_https),
            is_cluster: check == SyncCheck::Engine(Engine::Redis) && self.quorum() == Quorum::Primaries,
            shards: shards.map(|shard| self.asked_shard(shard, &check)).collect(),
            check,
        })
    }

    fn asked_shard(&self, shard: &Shard<Member>, check: &SyncCheck) -> AskedShard {
        let is_cloudnative_pg = *check == SyncCheck::Engine(Engine::CloudnativePg);
        let mut members = Vec::new();
        for member in self.expected_members(shard).filter(|member| member.slot.holds_data()) {
            let Some(name) = member.name_in_reports() else { continue };
            let pod = member.current_pod().filter(|pod| !self.identity.is_stand_in(&pod.template));
            members.push(AskedMember {
                name: name.clone(),
                pod: pod.filter(|pod| pod.state != PodState::Terminating).cloned(),
                may_lead_as_standby: is_cloudnative_pg && member.slot.reported_role == Role::Primary,
            });
        }
        for pod in &shard.outgoing {
            if members.iter().all(|member| member.name != pod.name) {
                members.push(AskedMember {
                    name: pod.name.clone(),
                    pod: Some(pod.clone()),
                    may_lead_as_standby: false,
                });
            }
        }
        AskedShard { is_known: shard.stage == ShardStage::Formed && !self.is_pairing_only_assumed(), members }
    }
}
