//! Reports crowded shards and, where asked to, moves one member at a time.

use std::collections::BTreeSet;

use super::action::{Eviction, Purpose};
use super::timers::Progress;
use super::{Decider, Write};
use crate::model::{LevelKind, PodState, Role, Text};
use crate::telemetry::Reason;
use crate::view::{Member, Move, RestartPriority, Workload, WorkloadView};
use crate::workload::{Enabled, MembershipSource, Settings, Shard, Stage, Switch};

/// Slots planned in one decision about a workload. Its other shards have their turn in later ones.
const EFFORT: usize = 2000;

fn allows_repair(settings: &Settings) -> bool {
    settings.repair == Switch::On && settings.enabled == Enabled::True
}

impl Decider<'_> {
    pub(super) fn repair(&mut self, workload: &Workload, view: &WorkloadView) {
        let crowded = self.report_crowding(view);
        let is_resting = self.is_resting(view);
        if crowded.is_empty() {
            return;
        }
        let identity = view.identity();
        let is_on = allows_repair(&identity.settings);
        // A pod with other settings than its workload's would get other rules than those that were judged.
        let may_move = |own: &Settings| allows_repair(own) && own.policy == workload.identity.settings.policy;
        let mobility = |id| match view.pod(id) {
            Some(pod) if !is_on || workload.overrides.settings(pod).is_some_and(may_move) => view.mobility(id),
            _ => RestartPriority::Fixed,
        };
        let turns = (EFFORT / view.slot_count().max(1)).clamp(1, crowded.len());
        let mut may_evict = is_on && !is_resting;
        for (index, shard) in crowded.iter().cycle().skip(self.timers.decisions * turns % crowded.len()).take(turns) {
            let excess = view.excess(*index);
            let tried = self.timers.futile.get(&(identity.workload.clone(), shard.name.clone()));
            let is_futile = tried.is_some_and(|tried| excess >= *tried);
            match view.next_move(*index, &mobility) {
                Some(next) if next.needs_new_volume => self.report_manual_move(view, shard, next),
                Some(next) if may_evict && !is_futile => may_evict = self.evict(view, shard, next, excess).is_none(),
                _ => {}
            }
        }
    }

    /// Returns the crowded shards that are ripe for a move: trusted, whole, and crowded for long enough.
    fn report_crowding<'v>(&mut self, view: &'v WorkloadView) -> Vec<(usize, &'v Shard<Member>)> {
        let (identity, membership) = (view.identity(), view.membership());
        let mut ripe = Vec::new();
        for (index, shard) in membership.shards.iter().enumerate().filter(|(_, shard)| shard.stage == Stage::Formed) {
            let violations = view.violations(index);
            let Some(worst) = violations.last() else {
                if !self.timers.futile.is_empty() {
                    self.timers.futile.remove(&(identity.workload.clone(), shard.name.clone()));
                }
                continue;
            };
            let level = |kind: &LevelKind| {
                if let LevelKind::Other(_) = kind { LevelKind::Other(Text::default()) } else { kind.clone() }
            };
            for kind in violations.iter().map(|violation| level(&violation.kind)).collect::<BTreeSet<_>>() {
                self.out.findings.count_violating_shard(&kind);
            }
            let hint = match (&membership.source, identity.settings.repair) {
                (MembershipSource::Assumed, _) => {
                    "; its membership is assumed, so it is not repaired: set shardspread.io/membership=live"
                }
                (_, Switch::Off) => "; shardspread audit lists the moves that mend it",
                _ => "",
            };
            let text = format!("{} {worst}{hint}", view.title(&shard.name));
            self.publish_if_lasting(self.note_on_shard(view, index, Reason::ShardCrowded, text));

            let has_stood =
                self.has_stood(("crowded", &identity.workload, &shard.name), self.options.timings.repair_after);
            let roles = membership.members_of(index).map(|(id, _)| view.live_role(id).and_then(Role::name));
            let pods: (Vec<_>, Vec<_>) = (shard.pods().map(|pod| pod.uid).collect(), roles.collect());
            let is_settled =
                view.may_repair_shard(index) && self.has_stood(pods, self.options.timings.shard_settle_time);
            if has_stood
                && is_settled
                && matches!(membership.source, MembershipSource::Stated | MembershipSource::Observed)
            {
                ripe.push((index, shard));
            }
        }
        ripe
    }

    /// Whether the workload's last move is unfinished or too recent. Judges that move once it is over.
    fn is_resting(&mut self, view: &WorkloadView) -> bool {
        let (identity, membership) = (view.identity(), view.membership());
        let Some(last) = self.timers.last_moves.get_mut(&identity.workload) else { return false };
        let evicted = membership.pods().find(|pod| pod.uid == last.evicted);
        let mut rested_at = last.at + self.options.timings.repair_after;
        if last.progress == Progress::Unconfirmed && evicted.is_some_and(|pod| pod.state != PodState::Terminating) {
            rested_at = rested_at.max(last.at + self.options.timings.unanswered_eviction_life);
        } else if last.progress != Progress::Over {
            let shard = membership.shards.iter().position(|shard| shard.name == last.shard);
            if evicted.is_some() || shard.is_some_and(|shard| !view.may_repair_shard(shard)) {
                return true;
            }
            last.progress = Progress::Over;
            if let Some(shard) = shard.filter(|shard| view.excess(*shard) >= last.excess) {
                let text = format!("moving a member of {} did not help, and is not repeated", view.title(&last.shard));
                self.timers.futile.insert((identity.workload.clone(), last.shard.clone()), last.excess);
                self.publish(self.note_on_shard(view, shard, Reason::MoveDidNotHelp, text));
            }
        }
        !self.timers.has_reached(rested_at, self.now)
    }

    fn evict(&mut self, view: &WorkloadView, shard: &Shard<Member>, next: Move, excess: usize) -> Option<()> {
        let (identity, pod) = (view.identity(), view.pod(next.slot)?.clone());
        let (from, to) = (&view.node(next.from)?.name, &view.node(next.to)?.name);
        let text =
            format!("evicted {} from {from} to spread {}; its planned node is {to}", pod.name, view.title(&shard.name));
        self.write(Write::Evict(Box::new(Eviction {
            pod,
            workload: identity.workload.clone(),
            shard: shard.name.clone(),
            purpose: Purpose::Repair { excess },
            note: self.note_on(view, next.slot, Reason::MemberMoved, text),
        })));
        Some(())
    }

    fn report_manual_move(&mut self, view: &WorkloadView, shard: &Shard<Member>, next: Move) {
        let Some(pod) = view.pod(next.slot) else { return };
        let text = format!(
            "{} cannot be spread while the volume of {name} ties it to its place, so {name} needs a new volume. \
             For what to check first, run: shardspread explain {name} -n {}",
            view.title(&shard.name),
            self.namespace.name,
            name = pod.name,
        );
        self.publish(self.note_on(view, next.slot, Reason::ManualMoveNeeded, text));
    }
}
