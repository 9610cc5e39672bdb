//! The loop over one workload: look, and then wait, move or stop.

use std::time::{Duration, Instant};

use kube::Client;

use super::claims;
use super::make_move::{Attempt, Mover};
use super::result::{MemberMove, Progress, RebalanceOptions, Stop, WorkloadOutcome};
use super::survey::{Survey, name_move, read_kept_volumes, stop_for};
use crate::cluster::InstalledWebhooks;
use crate::cluster::volume_moves::VolumeMoves;
use crate::commands::{Snapshot, status};
use crate::model::{Text, WhyUnknown};
use crate::view::{Hold, KeepsVolume, NoMove, RebalanceMove, WorkloadView};

/// The least pause between two looks.
const PAUSE: Duration = Duration::from_secs(1);
/// The leader asks each database at least every ten seconds, so a state that is unknown for longer will stay so.
const WAIT_FOR_AN_ANSWER: Duration = Duration::from_secs(30);
/// A second move makes up for a pod that was scheduled just before its old claims went. A third would be in vain.
const MAX_MOVES_OF_ONE_MEMBER: usize = 2;

pub(super) struct Rebalancer<'a> {
    pub client: &'a Client,
    pub eviction_client: &'a Client,
    /// The snapshot that the command began with. Each later one has its config.
    pub first: &'a Snapshot,
    pub options: &'a RebalanceOptions,
    pub installed: InstalledWebhooks,
    pub report: &'a (dyn Fn(Progress<'_>) + Sync),
}

/// What one look leads to.
enum Turn {
    Finished,
    Moved,
    /// With what is awaited, the longest that it is worth waiting for, and how to stop after that.
    Waits {
        text: String,
        limit: Duration,
        stop: Stop,
    },
}

/// What is remembered from one look to the next.
#[derive(Default)]
struct RunSoFar {
    moves: Vec<MemberMove>,
    /// The member that was moved last and its shard's name, until that shard has recovered.
    recovering: Option<(Text, Text)>,
    /// The members that had no node at the first look. One that a drain strands later will get its node back.
    without_node_at_start: Option<Vec<Text>>,
}

impl Rebalancer<'_> {
    pub async fn rebalance(&self, namespace: &Text, workload: &Text) -> WorkloadOutcome {
        let mut outcome =
            WorkloadOutcome { namespace: namespace.clone(), name: workload.clone(), ..Default::default() };
        let mut run = RunSoFar::default();
        let stop = self.take_turns(&mut outcome, &mut run).await.err();
        WorkloadOutcome { moves: run.moves, stop, ..outcome }
    }

    async fn take_turns(&self, outcome: &mut WorkloadOutcome, run: &mut RunSoFar) -> Result<(), Stop> {
        let (namespace, workload) = (outcome.namespace.clone(), outcome.name.clone());
        let mut waiting_since = Instant::now();
        let mut last_text = String::new();
        loop {
            let began = Instant::now();
            let snapshot = self.first.read_again(self.client, &namespace).await?;
            let kept = read_kept_volumes(self.client, &namespace).await?;
            // Each look lists the whole cluster, so a large one is looked at less often.
            let pause = PAUSE.max(began.elapsed() * 2);
            let survey = Survey::new(&snapshot, &namespace, &workload, &kept, self.options.trust);
            *outcome = survey.outcome();
            match self.take_turn(&survey, run).await? {
                Turn::Finished => return Ok(()),
                Turn::Moved => waiting_since = Instant::now(),
                Turn::Waits { limit, stop, .. } if waiting_since.elapsed() >= limit => return Err(stop),
                Turn::Waits { text, .. } => {
                    if text != last_text {
                        (self.report)(Progress::Waits(&text));
                    }
                    last_text = text;
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }

    async fn take_turn(&self, survey: &Survey<'_>, run: &mut RunSoFar) -> Result<Turn, Stop> {
        let view = survey.view.as_ref().map_err(|why| Stop::NoView(why.clone()))?;
        let without_node = view.membership().members().filter(|(id, _)| view.node_of(*id).is_none());
        let names = without_node.filter_map(|(_, member)| member.name_in_reports().cloned());
        run.without_node_at_start.get_or_insert_with(|| names.collect());
        let mover = Mover {
            calls: VolumeMoves { client: self.client, namespace: survey.namespace },
            evictions: VolumeMoves { client: self.eviction_client, namespace: survey.namespace },
            report: self.report,
        };
        for (pod, volumes) in survey.kept_volumes_by_pod() {
            mover.finish_deleting_claims(pod, &volumes).await?;
        }

        if let Some((pod, why)) = unrecovered(survey, view, run) {
            let text = awaited(&why);
            return Ok(Turn::Waits { stop: Stop::NotRecovered(pod, text.clone()), text, limit: self.options.timeout });
        }
        if let Some((pod, _)) = run.recovering.take() {
            (self.report)(Progress::Recovered(&pod));
            return Ok(Turn::Moved);
        }

        let Some(next) = view.next_rebalance_move(survey.trust).transpose() else { return Ok(Turn::Finished) };
        survey.check_setup(view, self.installed)?;
        match next {
            Ok(next) => self.try_move(survey, view, next, &mover, run).await,
            Err(why) => Ok(self.wait_for(why)),
        }
    }

    async fn try_move(
        &self,
        survey: &Survey<'_>,
        view: &WorkloadView,
        next: RebalanceMove,
        mover: &Mover<'_>,
        run: &mut RunSoFar,
    ) -> Result<Turn, Stop> {
        let (Some(named), Some(shard)) = (name_move(view, next), view.membership().shards.get(next.slot.shard)) else {
            return Ok(self.wait_for(NoMove::NotWhole(Hold::StillChanging)));
        };
        let own_moves = run.moves.iter().filter(|earlier| earlier.pod == named.pod).count();
        if own_moves >= MAX_MOVES_OF_ONE_MEMBER || run.moves.len() >= MAX_MOVES_OF_ONE_MEMBER * view.slot_count() {
            return Err(Stop::NoProgress(named.pod));
        }
        if named.from.is_none() && !run.without_node_at_start.iter().flatten().any(|pod| *pod == named.pod) {
            let why = view.first_down_member().map_or(Hold::StillChanging, |down| Hold::SiblingDown(down.clone()));
            return Ok(self.wait_for(NoMove::NotWhole(why)));
        }
        claims::check_new_volumes(self.client, survey, view, next).await?;
        if let Some(cause) = status::run(self.client, Some(survey.namespace.to_string())).await.cause {
            return Err(Stop::NoRules(cause));
        }

        Ok(match mover.make_move(view, next, &named, survey.trust).await? {
            Attempt::Made => {
                run.recovering = Some((named.pod.clone(), shard.name.clone()));
                run.moves.push(named);
                Turn::Moved
            }
            Attempt::Refused(why) => Turn::Waits {
                text: why.clone(),
                limit: self.options.timeout,
                stop: Stop::EvictionRefused { pod: named.pod, why },
            },
        })
    }

    fn wait_for(&self, why: NoMove) -> Turn {
        let (text, limit) = match &why {
            NoMove::Held { why: hold, .. } | NoMove::NotWhole(hold) => (awaited(hold), self.longest_wait_for(hold)),
            NoMove::MemberAway(member) => (member.to_string(), self.options.timeout),
            _ => (String::new(), Duration::ZERO),
        };
        Turn::Waits { text, limit, stop: stop_for(why) }
    }

    fn longest_wait_for(&self, hold: &Hold) -> Duration {
        match hold {
            Hold::SiblingDown(_) | Hold::StillChanging => self.options.timeout,
            Hold::SyncUnknown { why: WhyUnknown::NoEngine | WhyUnknown::SwitchedOff, .. } => Duration::ZERO,
            Hold::SyncUnknown { .. } | Hold::RoleUnknown | Hold::KeepsVolume(KeepsVolume::ShardUnsure) => {
                WAIT_FOR_AN_ANSWER.min(self.options.timeout)
            }
            _ => Duration::ZERO,
        }
    }
}

/// The member that this run or a killed one has moved, if its shard is not in sync again.
fn unrecovered(survey: &Survey<'_>, view: &WorkloadView, run: &RunSoFar) -> Option<(Text, Hold)> {
    let Some((pod, shard_name)) = &run.recovering else {
        return survey.unfinished_move().map(|(pod, why)| (pod.clone(), why));
    };
    let shard = view.membership().shard_index(shard_name)?;
    Some((pod.clone(), view.check_shard_has_recovered(shard, survey.trust).err()?))
}

/// As in "orders-1 is 12 MB behind".
fn awaited(hold: &Hold) -> String {
    match hold {
        Hold::SiblingDown(down) => down.to_string(),
        other => other.to_string(),
    }
}
