//! Says how a primary's role will move when its node is drained.

use super::result::Switchover;
use crate::databases::SwitchoverEngine;
use crate::model::{Role, Text};
use crate::placement::SlotId;
use crate::view::{WhoHandsOver, WorkloadView};

/// What `drain-plan` knows of one member besides its view.
pub(super) struct Surroundings<'a> {
    pub namespace: &'a str,
    /// Whether our eviction webhook judges the member.
    pub is_guarded: bool,
    /// A budget that allows no eviction, and selects the member because it is the primary.
    pub holding_budget: Option<&'a Text>,
}

impl WorkloadView {
    /// None for a member that is not known to be the primary, or that has nobody to pass the role to.
    pub(super) fn switchover_in_drain(&self, id: SlotId, surroundings: &Surroundings<'_>) -> Option<Switchover> {
        let member = self.member(id).filter(|member| member.last_known_role() == Role::Primary)?;
        if self.is_fixed_primary(id) {
            return None;
        }
        let mut siblings = self.membership.members_of(id.shard).filter(|(other, _)| *other != id).map(|(_, it)| it);
        let sibling = siblings.find(|sibling| sibling.slot.holds_data() && sibling.has_current_copy());
        let sibling = sibling?.slot.pod.as_ref()?;
        let primary = member.slot.pod.as_ref()?;

        let can_we = surroundings.is_guarded && !self.handover_candidates(id).is_empty();
        Some(match (self.who_hands_over(), surroundings.holding_budget) {
            (Some(WhoHandsOver::Operator | WhoHandsOver::OperatorOrShardspread), _) => Switchover::ByOperator,
            (Some(WhoHandsOver::Shardspread), _) if can_we => Switchover::ByShardspread,
            (_, None) => Switchover::Unplanned,
            (_, Some(budget)) => {
                let exec = format!("kubectl exec -n {}", surroundings.namespace);
                let command = self.switchover_engine().map(|engine| match engine {
                    SwitchoverEngine::Patroni => format!("{exec} -it {} -- patronictl switchover", primary.name),
                    SwitchoverEngine::RedisCluster => format!("{exec} {} -- redis-cli cluster failover", sibling.name),
                });
                Switchover::ByHand { budget: budget.clone(), command }
            }
        })
    }
}
