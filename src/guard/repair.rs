//! Reports crowded shards and, where asked to, moves one member at a time.

use std::collections::BTreeSet;
use std::time::Duration;

use super::inspection::{Inspection, Wishes};
use super::write::{Eviction, Write};
use crate::cluster::Survey;
use crate::placement::{Mobility, Move, Quorum, Text, Tier};
use crate::telemetry::{MoveCause, Reason};
use crate::workload::{Certainty, Enabled, Life, Pod, ShardRoll, Stage, Switch};

/// A StatefulSet's rollout deletes pods without asking any budget, and a shard looks whole between
/// two of its steps. So the same pods must have been ready for this long.
const SETTLED: Duration = Duration::from_mins(1);
/// Slots planned in one inspection of a workload. Its other shards have their turn in later ones.
const EFFORT: usize = 2000;

fn is_whole(shard: &ShardRoll) -> bool {
    let is_ready = |pod: &Pod| pod.life == Life::Ready && pod.node.is_some();
    shard.stage == Stage::Formed
        && shard.seats.iter().all(|seat| !seat.is_presumed && seat.pod.as_deref().is_some_and(is_ready))
}

impl Inspection<'_> {
    pub(super) fn repair(&mut self, survey: &mut Survey, wishes: &Wishes) {
        let crowded = self.report_crowding(survey);
        let is_resting = self.is_resting(survey);
        if crowded.is_empty() {
            return;
        }
        survey.locate_volumes();
        let Survey { identity, roster, problem, .. } = &*survey;
        let is_on = identity.settings.repair == Switch::On && identity.settings.enabled == Enabled::True;
        let mobility = |id| match roster.seat(id).and_then(|seat| seat.pod.as_ref()) {
            Some(pod) if !is_on || wishes.may_repair(pod) => survey.mobility(id),
            _ => Mobility::Fixed,
        };
        let turns = (EFFORT / problem.slots().count().max(1)).clamp(1, crowded.len());
        let mut may_evict = is_on && !is_resting;
        for (index, shard) in crowded
            .iter()
            .cycle()
            .skip(self.memory.inspections * turns % crowded.len())
            .take(turns)
            .filter_map(|index| Some((*index, roster.shards.get(*index)?)))
        {
            let excess = problem.excess(index);
            let is_futile = self
                .memory
                .futile
                .get(&(identity.workload.clone(), shard.name.clone()))
                .is_some_and(|tried| excess >= *tried);
            match problem.next_move(index, &mobility) {
                Some(next) if next.needs_new_volume => self.report_manual_move(survey, shard, next),
                Some(next) if may_evict && !is_futile => may_evict = self.evict(survey, shard, next, excess).is_none(),
                _ => {}
            }
        }
    }

    /// Returns the crowded shards that are ripe for a move: trusted, whole, and crowded for long enough.
    fn report_crowding(&mut self, survey: &Survey) -> Vec<usize> {
        let Survey { identity, roster, problem, .. } = survey;
        let mut ripe = Vec::new();
        for (index, shard) in roster.shards.iter().enumerate().filter(|(_, shard)| shard.stage == Stage::Formed) {
            let violations = problem.violations(index);
            let Some(worst) = violations.last() else {
                if !self.memory.futile.is_empty() {
                    self.memory.futile.remove(&(identity.workload.clone(), shard.name.clone()));
                }
                continue;
            };
            let level =
                |tier: &Tier| if let Tier::Other(_) = tier { Tier::Other(Text::default()) } else { tier.clone() };
            for tier in violations.iter().map(|violation| level(&violation.tier)).collect::<BTreeSet<_>>() {
                self.memory.findings.count_violating_shard(&tier);
            }
            let hint = match (&roster.certainty, identity.settings.repair) {
                (Certainty::Assumed, _) => {
                    "; its membership is assumed, so it is not repaired: check it with audit --redis-nodes"
                }
                (_, Switch::Off) => "; shardspread audit lists the moves that mend it",
                _ => "",
            };
            self.say_if_lasting(identity, Reason::ShardCrowded, format!("shard {} {worst}{hint}", shard.name));

            let has_stood =
                self.memory.has_stood(("crowded", &identity.workload, &shard.name), self.guard.repair_after);
            let pods: Vec<_> = shard.seats.iter().filter_map(|seat| seat.pod.as_ref()).map(|pod| &pod.uid).collect();
            let is_settled =
                is_calm(survey, shard) && self.memory.has_stood(pods, SETTLED.min(self.guard.repair_after));
            if has_stood && is_settled && roster.certainty == Certainty::Stated {
                ripe.push(index);
            }
        }
        ripe
    }

    /// Whether the workload's last move is unfinished or too recent. Judges that move once it is over.
    fn is_resting(&mut self, survey: &Survey) -> bool {
        let Survey { identity, roster, problem, .. } = survey;
        let Some(last) = self.memory.last_moves.get_mut(&identity.workload) else { return false };
        let rested_at = last.at + self.guard.repair_after;
        if !last.is_over {
            let shard = roster.shards.iter().enumerate().find(|(_, shard)| shard.name == last.shard);
            if roster.pods().any(|pod| pod.uid == last.evicted)
                || shard.is_some_and(|(_, shard)| !is_calm(survey, shard))
            {
                return true;
            }
            last.is_over = true;
            if let Some((_, shard)) = shard.filter(|(index, _)| problem.excess(*index) >= last.excess) {
                self.memory.futile.insert((identity.workload.clone(), shard.name.clone()), last.excess);
                self.say(
                    identity,
                    Reason::MoveDidNotHelp,
                    format!("moving a member of shard {} did not help, and is not repeated", shard.name),
                );
            }
        }
        let is_resting = std::time::Instant::now() < rested_at;
        if is_resting {
            self.memory.wake_by(rested_at);
        }
        is_resting
    }

    fn evict(&mut self, survey: &Survey, shard: &ShardRoll, next: Move, excess: usize) -> Option<()> {
        let pod = survey.roster.seat(next.slot)?.pod.clone()?;
        let (from, to) = (&survey.problem.node(next.from)?.name, &survey.problem.node(next.to)?.name);
        let note = format!("evicted {} from {from} to spread shard {}; its planned node is {to}", pod.name, shard.name);
        let notice = self.notice(&survey.identity, Reason::MemberMoved, note);
        let attempt = Some((survey.identity.workload.clone(), shard.name.clone(), excess));
        self.memory.queue(Write::Evict(Box::new(Eviction { pod, cause: MoveCause::Repair, notice, attempt })));
        Some(())
    }

    fn report_manual_move(&self, survey: &Survey, shard: &ShardRoll, next: Move) {
        let Some(pod) = survey.roster.seat(next.slot).and_then(|seat| seat.pod.as_ref()) else { return };
        let (name, namespace, claims) = (&pod.name, self.namespace, pod.claims.join(" "));
        let note = format!(
            "shard {} is spread only by giving {name} a new volume. Once the other members hold its data, run: \
             kubectl -n {namespace} delete pvc {claims} --wait=false; kubectl -n {namespace} delete pod {name}",
            shard.name
        );
        self.say(&survey.identity, Reason::ManualMoveNeeded, note);
    }
}

/// Whether a shard can spare a member: it is whole, no pod is leaving, and no Deployment is rolling.
fn is_calm(survey: &Survey, shard: &ShardRoll) -> bool {
    let revisions: BTreeSet<_> = shard.seats.iter().filter_map(|seat| seat.pod.as_ref()?.template.revision()).collect();
    let is_whole = match survey.identity.quorum() {
        Quorum::Primaries => survey.roster.shards.iter().all(is_whole),
        _ => is_whole(shard),
    };
    is_whole
        && revisions.len() <= survey.roster.sets.max(1)
        && survey.roster.unseated.iter().all(|pod| pod.life != Life::Terminating)
}
