//! What `audit` advises for a running workload: the way to a better layout, and the members to take care with.

use serde::Serialize;

use super::layout::is_crowded;
use crate::model::{ObservedShard, Text};
use crate::placement::{Shortage, SlotId};
use crate::view::{Judgement, Move, Reassignment, WorkloadView};
use crate::workload::{Enabled, Shard};

/// The replications are to be run first, then the moves made, and then the failovers run.
#[derive(Default)]
pub struct SpreadAdvice {
    pub replications: Vec<Reassignment>,
    pub moves: Vec<SuggestedMove>,
    /// The pods of the replicas to promote.
    pub failovers: Vec<Text>,
    /// The moved pods whose replacements are to be promoted. Those get new names, so no command can be given yet.
    pub promoted_once_replaced: Vec<Text>,
    /// Running pods that should have our rules and do not, as when they are older than the webhook.
    pub pods_without_rules: Vec<Text>,
    pub would_not_start: Vec<UnrestartableMember>,
    /// Set to the number of crowded members that were checked for `would_not_start`, if there are more.
    pub stopped_after: Option<usize>,
}

/// A move, with names in place of the view's numbers.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SuggestedMove {
    pub pod: Text,
    pub from: Text,
    pub to: Text,
    pub needs_new_volume: bool,
}

/// A crowded member that runs now, and would stay Pending if its pod were recreated with our rules.
pub struct UnrestartableMember {
    pub pod: Text,
    /// The index of the member's shard.
    pub shard: usize,
    pub shortage: Shortage,
}

impl SpreadAdvice {
    /// `view_with_shards` gives the view of the same workload if its pods were divided into other shards.
    pub(in crate::commands) fn new(
        view: &WorkloadView,
        judgement: &Judgement,
        view_with_shards: impl Fn(&[ObservedShard]) -> Option<WorkloadView>,
    ) -> Self {
        let limit = view.move_limit();
        let slots = view.membership().members().map(|(id, _)| id);
        let crowded: Vec<_> = slots.filter(|id| is_crowded(view, judgement, *id)).collect();
        let mut pods_without_rules = Vec::new();
        let mut would_not_start = Vec::new();
        if view.identity().settings.enabled == Enabled::True {
            pods_without_rules = running_pods_without_rules(view);
            would_not_start = crowded.iter().take(limit).filter_map(|id| check_restart(view, *id)).collect();
        }

        // The moves come after the replications, so they are worked out for the shards that those leave.
        let new_pairs = view.new_pairs(limit);
        let view_with_new_pairs = new_pairs.as_ref().and_then(|pairs| view_with_shards(&pairs.shards_after));
        let view = view_with_new_pairs.as_ref().unwrap_or(view);
        let changes = view.layout_changes(limit);
        let gets_new_name = |id: &SlotId| {
            changes.moves.iter().any(|next| next.slot == *id)
                && view.member(*id).is_some_and(|member| !member.slot.is_numbered)
        };
        let (once_replaced, failovers): (Vec<_>, Vec<_>) = changes.failovers.iter().copied().partition(gets_new_name);
        Self {
            replications: new_pairs.map(|pairs| pairs.replications).unwrap_or_default(),
            moves: changes.moves.into_iter().filter_map(|next| name_move(view, next)).collect(),
            failovers: failovers.into_iter().filter_map(|id| slot_name(view, id)).collect(),
            promoted_once_replaced: once_replaced.into_iter().filter_map(|id| slot_name(view, id)).collect(),
            pods_without_rules,
            would_not_start,
            stopped_after: if crowded.len() > limit { Some(limit) } else { None },
        }
    }
}

fn running_pods_without_rules(view: &WorkloadView) -> Vec<Text> {
    let pods = view.membership().shards.iter().flat_map(Shard::pods);
    let without_rules = pods.filter(|pod| pod.node.is_some() && !pod.has_our_rules());
    let mut names: Vec<_> = without_rules.map(|pod| pod.name.clone()).collect();
    names.sort_by(|a, b| a.natural_order().cmp(&b.natural_order()));
    names
}

fn check_restart(view: &WorkloadView, id: SlotId) -> Option<UnrestartableMember> {
    let shortage = view.why_would_not_start_again(id)?;
    Some(UnrestartableMember { pod: slot_name(view, id)?, shard: id.shard, shortage })
}

fn name_move(view: &WorkloadView, next: Move) -> Option<SuggestedMove> {
    Some(SuggestedMove {
        pod: slot_name(view, next.slot)?,
        from: view.node(next.from)?.name.clone(),
        to: view.node(next.to)?.name.clone(),
        needs_new_volume: next.needs_new_volume,
    })
}

fn slot_name(view: &WorkloadView, id: SlotId) -> Option<Text> {
    view.member(id)?.slot.name.clone()
}
