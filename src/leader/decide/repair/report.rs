//! Says which shards are crowded and whose primaries are piled, and why we will not repair them ourselves.

use std::collections::BTreeSet;

use crate::leader::decide::decider::Decider;
use crate::model::{LevelKind, SyncState, Text};
use crate::telemetry::{EventReason, LeaderTotals};
use crate::view::{Crowding, Move, WorkloadView};
use crate::workload::{MembershipSource, Repair, ShardStage};

/// Counts and reports every crowded shard, and returns their indexes.
pub(super) fn report_crowded_shards(decider: &mut Decider<'_>, view: &WorkloadView) -> Vec<usize> {
    let mut crowded = Vec::new();
    for (index, shard) in view.membership().shards.iter().enumerate() {
        if shard.stage != ShardStage::Formed {
            continue;
        }
        let crowdings = view.crowdings(index);
        let Some(worst) = crowdings.last() else { continue };
        count_crowded_shard(&mut decider.decision.findings, &crowdings);
        let text = format!("{worst}{}", why_not_repaired(view, Some(index)));
        decider.publish_if_persistent(decider.shard_event(view, index, EventReason::ShardCrowded, text));
        crowded.push(index);
    }
    crowded
}

/// Returns whether they are piled.
pub(super) fn report_piled_primaries(decider: &mut Decider<'_>, view: &WorkloadView) -> bool {
    let Some(pile) = view.primary_pile() else { return false };
    decider.decision.findings.workloads_with_piled_primaries += 1;
    let why = match why_not_repaired(view, None) {
        "" if !view.may_we_hand_over() => "; shardspread may not ask for a failover, and its audit lists the steps",
        why => why,
    };
    let text = format!("the primaries are piled: {pile}{why}");
    decider.publish_if_persistent(decider.workload_event(view.identity(), EventReason::PrimariesPiled, text));
    true
}

pub(super) fn report_no_step_for_primaries(decider: &mut Decider<'_>, view: &WorkloadView) {
    let text = "the primaries stay piled: no failover spreads them, and no replica can move to where a primary is \
                wanted, as when its volume holds it. shardspread audit lists the steps";
    decider.publish(decider.workload_event(view.identity(), EventReason::PrimariesPiled, text.into()));
}

pub(super) fn report_manual_move(decider: &mut Decider<'_>, view: &WorkloadView, next_move: Move) {
    let Some((pod, shard)) = view.pod(next_move.slot).zip(view.membership().shards.get(next_move.slot.shard)) else {
        return;
    };
    let text = format!(
        "{} cannot be spread while the volume of {name} ties it to its place, so {name} needs a new volume. \
         For the steps, run: shardspread rebalance {} -n {}",
        view.title(&shard.name),
        view.identity().workload,
        decider.namespace.name,
        name = pod.name,
    );
    decider.publish(decider.member_event(view, next_move.slot, EventReason::ManualMoveNeeded, text));
}

/// A shard counts once for zones, once for nodes, and once for all other levels together.
fn count_crowded_shard(findings: &mut LeaderTotals, crowdings: &[Crowding]) {
    let mut levels = BTreeSet::new();
    for Crowding { violation, .. } in crowdings {
        levels.insert(match &violation.kind {
            LevelKind::Other(_) => LevelKind::Other(Text::default()),
            zone_or_node => zone_or_node.clone(),
        });
    }
    findings.crowded_shards += 1;
    for level in &levels {
        findings.count_violating_shard(level);
    }
}

/// The end of an Event about one shard, or about the whole workload. Empty if nothing lasting keeps repair from it.
fn why_not_repaired(view: &WorkloadView, shard: Option<usize>) -> &'static str {
    let membership = view.membership();
    let repair = view.identity().settings.repair;
    let members = || membership.members().filter(|(id, _)| shard.is_none_or(|shard| id.shard == shard));
    let is_unasked = || {
        let mut serving = members().filter(|(_, member)| member.is_serving() && member.slot.holds_data());
        serving.any(|(_, member)| matches!(view.sync_state(member), SyncState::Unknown(_)))
    };
    let is_any_placed = || members().any(|(id, _)| view.pod(id).is_some_and(|pod| pod.has_our_rules()));
    match repair {
        _ if membership.source == MembershipSource::Assumed => {
            "; its membership is assumed, so it is not repaired until its servers can be asked"
        }
        Repair::Off => "; shardspread audit lists the moves that fix it",
        _ if (repair == Repair::Auto || shard.is_none()) && is_unasked() => {
            "; it is not repaired while its members cannot be asked whether they are in sync, and shardspread audit \
             lists the moves that fix it"
        }
        Repair::Auto if shard.is_some() && !is_any_placed() => {
            "; its pods are older than shardspread's rules, and shardspread audit lists the moves that fix it"
        }
        Repair::Auto | Repair::On => "",
    }
}
