//! One look at a workload, and what `rebalance` would do next. Nothing here writes.

use itertools::Itertools;
use kube::Client;

use super::claims;
use super::result::{MemberMove, Stop, WorkloadOutcome};
use crate::cluster::volume_moves::{KeptVolume, VolumeMoves};
use crate::cluster::{Focus, InstalledWebhooks};
use crate::commands::Snapshot;
use crate::commands::status::LikelyCause;
use crate::model::{Text, WhyUnknown};
use crate::view::{Hold, NoMove, RebalanceMove, SyncTrust, ViewInputs, VolumeInMove, WorkloadView};
use crate::workload::Enabled;

pub(super) struct Survey<'a> {
    pub snapshot: &'a Snapshot,
    pub namespace: &'a Text,
    workload: &'a Text,
    /// Fails with the reason why the workload has no view.
    pub view: Result<WorkloadView, String>,
    /// The workload's volumes that some run has marked, whether or not it went on to delete their claims.
    kept: Vec<&'a KeptVolume>,
    pub trust: SyncTrust,
}

pub(super) async fn read_kept_volumes(client: &Client, namespace: &str) -> kube::Result<Vec<KeptVolume>> {
    VolumeMoves { client, namespace }.kept_volumes().await
}

impl<'a> Survey<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        namespace: &'a Text,
        workload: &'a Text,
        kept: &'a [KeptVolume],
        trust: SyncTrust,
    ) -> Self {
        let index = &snapshot.index;
        let view = match index.identity(namespace, workload) {
            Some(identity) => {
                let inputs = index.view_inputs(namespace, identity, Focus::default());
                inputs.map(ViewInputs::into_view).map_err(|why| why.to_string())
            }
            None => Err("it no longer exists".into()),
        };
        let kept = kept.iter().filter(|kept| kept.kept_for.workload == *workload).collect();
        Self { snapshot, namespace, workload, view, kept, trust }
    }

    pub fn has_work(&self) -> bool {
        let Ok(view) = &self.view else { return false };
        view.next_rebalance_move(self.trust) != Ok(None) || self.unfinished_move().is_some()
    }

    /// The volumes that no claim uses any more.
    pub fn volumes_given_up(&self) -> impl Iterator<Item = &KeptVolume> {
        let storage = self.snapshot.index.storage(self.namespace);
        self.kept.iter().copied().filter(move |kept| {
            let is_claimed = storage
                .claims
                .get(&kept.kept_for.claim)
                .is_some_and(|claim| claim.volume.as_ref() == Some(&kept.volume));
            !is_claimed
        })
    }

    /// A member that has given up a volume, and is not in sync yet. A run that was killed may have left it so.
    pub fn unfinished_move(&self) -> Option<(&Text, Hold)> {
        let view = self.view.as_ref().ok()?;
        self.volumes_given_up().find_map(|kept| {
            let pod = &kept.kept_for.pod;
            let (id, member) =
                view.membership().members().find(|(_, member)| member.slot.name.as_ref() == Some(pod))?;
            let why = view.check_shard_has_recovered(id.shard, self.trust).err()?;
            // The note may be months old, so only the state of that very member counts.
            let is_about_member = match &why {
                Hold::SiblingDown(down) => down.name == member.slot.name,
                _ => false,
            };
            is_about_member.then_some((pod, why))
        })
    }

    pub fn kept_volumes_by_pod(&self) -> impl Iterator<Item = (&'a Text, Vec<&'a KeptVolume>)> {
        self.kept.iter().map(|kept| (&kept.kept_for.pod, *kept)).into_group_map().into_iter()
    }

    /// What can be told with no write, not even a dry run.
    pub fn check_setup(&self, view: &WorkloadView, installed: InstalledWebhooks) -> Result<(), Stop> {
        let cause = if installed.for_pods == Some(false) {
            LikelyCause::NotInstalled
        } else if !self.snapshot.index.namespace(self.namespace).has_opted_in() {
            LikelyCause::NotOptedIn { namespace: self.namespace.to_string() }
        } else if view.identity().settings.enabled != Enabled::True {
            return Err(Stop::NoView("its setting enabled is not true".into()));
        } else {
            return Ok(());
        };
        Err(Stop::NoRules(cause))
    }

    /// All but the moves and the reason to stop.
    pub fn outcome(&self) -> WorkloadOutcome {
        let mut outcome = WorkloadOutcome {
            namespace: self.namespace.clone(),
            name: self.workload.clone(),
            kept_volumes: self.volumes_given_up().cloned().collect(),
            ..WorkloadOutcome::default()
        };
        let Ok(view) = &self.view else { return outcome };
        outcome.note_on_new_volumes = view.identity().origin.preset.as_ref().and_then(|it| it.after_new_volume.clone());
        if let Some(pairs) = view.new_pairs(view.move_limit()) {
            outcome.replications = pairs.replications;
        } else if view.primary_pile().is_some() {
            let changes = view.layout_changes(view.move_limit());
            if changes.moves.is_empty() {
                outcome.failovers =
                    changes.failovers.into_iter().filter_map(|id| Some(view.pod(id)?.name.clone())).collect();
            }
        }
        outcome
    }

    pub async fn preview(&self, client: &Client, installed: InstalledWebhooks) -> anyhow::Result<WorkloadOutcome> {
        let mut outcome = self.outcome();
        let Ok(view) = &self.view else { return Ok(outcome) };
        let next = view.next_rebalance_move(self.trust);
        if next == Ok(None) {
            return Ok(outcome);
        }
        let moves = if outcome.replications.is_empty() { view.rebalance_moves() } else { Vec::new() };
        outcome.moves = moves.iter().filter_map(|next| name_move(view, *next)).collect();
        outcome.stop = self.check_setup(view, installed).and(next.map_err(stop_for)).err();
        for next in moves {
            if outcome.stop.is_none() {
                outcome.stop = claims::check_new_volumes(client, self, view, next).await.err();
            }
        }
        Ok(outcome)
    }
}

pub(super) fn name_move(view: &WorkloadView, next: RebalanceMove) -> Option<MemberMove> {
    let claims = match next.volume {
        VolumeInMove::Kept => Vec::new(),
        VolumeInMove::Replaced => claims::own_claims(view, next.slot),
    };
    Some(MemberMove {
        pod: view.pod(next.slot)?.name.clone(),
        from: view.node_of(next.slot).map(|node| node.name.clone()),
        to: view.node(next.to)?.name.clone(),
        claims,
    })
}

/// Says where `--trust-ready` would help.
pub(super) fn stop_for(why: NoMove) -> Stop {
    match &why {
        NoMove::Held { why: Hold::SyncUnknown { why: WhyUnknown::NoReplication, .. }, .. } => Stop::NoMove(why),
        NoMove::Held { why: Hold::SyncUnknown { .. } | Hold::RoleUnknown, .. } => Stop::Unconfirmed { why },
        _ => Stop::NoMove(why),
    }
}
