//! What only a running workload has: members without rules, and the way to a better layout.

use super::{Command, Move, Obstructed, Report};
use crate::model::ObservedShard;
use crate::placement::SlotId;
use crate::view::{NewPairs, Remedy, WorkloadView};
use crate::workload::{Enabled, Shard};

/// Slots planned, at most, to find moves and members that would not return.
const EFFORT: usize = 200_000;

pub fn most_moves(view: &WorkloadView) -> usize {
    (EFFORT / view.slot_count().max(1)).max(1)
}

impl Report {
    /// `paired_as` gives the view of the workload under another pairing.
    pub fn add_advice(&mut self, view: &WorkloadView, paired_as: impl Fn(&[ObservedShard]) -> Option<WorkloadView>) {
        let (membership, most) = (view.membership(), most_moves(view));
        let is_enabled = view.identity().settings.enabled == Enabled::True;
        if view.has_no_formed_shard() && self.keeps_promises {
            self.warnings
                .push("its shards cannot be told; for a Redis Cluster, set shardspread.io/membership=live".into());
            self.keeps_promises = false;
        }
        let pods = membership.shards.iter().flat_map(Shard::pods);
        self.without_rules = pods
            .filter(|pod| is_enabled && pod.node.is_some() && !pod.has_our_rules())
            .map(|pod| pod.name.clone())
            .collect();
        self.without_rules.sort_by(|a, b| a.natural_order().cmp(&b.natural_order()));

        let crowded: Vec<_> = membership
            .members()
            .zip(self.members())
            .filter(|(_, member)| member.crowded)
            .map(|((id, _), _)| id)
            .collect();
        let stranded = crowded.iter().filter(|_| is_enabled).take(most).filter_map(|id| {
            let reason =
                format!("{} {}", view.title(&membership.shards.get(id.shard)?.name), view.would_not_return(*id)?);
            Some(Obstructed { pod: membership.member(*id)?.slot.name.clone()?, reason })
        });
        self.would_not_start = stranded.collect();
        if crowded.len() > most {
            self.warnings.push(format!("only the first {most} crowded members were looked into"));
        }

        let new_pairs = view.new_pairs(most);
        let paired_anew = new_pairs.as_ref().and_then(|pairs| paired_as(&pairs.after));
        let view = paired_anew.as_ref().unwrap_or(view);
        let name = |id: SlotId| view.membership().member(id)?.slot.name.clone();
        let Remedy { moves, failovers } = view.remedy(most);
        let moves = moves.into_iter().filter_map(|next| {
            let (from, to) = (view.node(next.from)?.name.clone(), view.node(next.to)?.name.clone());
            Some(Move { pod: name(next.slot)?, from, to, needs_new_volume: next.needs_new_volume })
        });
        self.moves = moves.collect();
        let replications = new_pairs.into_iter().flat_map(|NewPairs { replications, .. }| replications);
        self.replications =
            replications.map(|(pod, id)| Command { pod, command: format!("CLUSTER REPLICATE {id}") }).collect();
        let failover = |pod| Command { pod, command: "CLUSTER FAILOVER".into() };
        self.failovers = failovers.into_iter().filter_map(name).map(failover).collect();
        self.word_remedies();
    }
}
