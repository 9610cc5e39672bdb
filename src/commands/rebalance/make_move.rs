//! The writes of one move, in the order that keeps the data safe wherever the command is killed.

use std::time::{Duration, Instant};

use super::result::{MemberMove, Progress, Stop};
use crate::cluster::api::Eviction;
use crate::cluster::volume_moves::{EvictionAnswer, KeptFor, KeptVolume, StoredClaim, VolumeMoves, WriteMode};
use crate::model::{Pod, PodState, Text};
use crate::view::{RebalanceMove, RebalanceTerms, Requester, SyncTrust, WorkloadView};

/// The grant of an eviction holds the member's siblings for 35 seconds. After this, its claims must no longer be deleted.
const CHECK_HOLDS_FOR: Duration = Duration::from_secs(20);
/// For this long after the claims were deleted, we look for a pod that was made before they went.
const RACE_LASTS: Duration = Duration::from_secs(2);
/// The scheduler tries such a pod again after a second, so it must be found sooner.
const RACE_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct Mover<'a> {
    pub calls: VolumeMoves<'a>,
    /// The same calls, on the client that is for evictions.
    pub evictions: VolumeMoves<'a>,
    pub report: &'a (dyn Fn(Progress<'_>) + Sync),
}

pub(super) enum Attempt {
    Made,
    /// With the API server's message. It may pass later.
    Refused(String),
}

impl Mover<'_> {
    pub async fn make_move(
        &self,
        view: &WorkloadView,
        next: RebalanceMove,
        named: &MemberMove,
        trust: SyncTrust,
    ) -> Result<Attempt, Stop> {
        let (Some(pod), workload) = (view.pod(next.slot), &view.identity().workload) else {
            return Ok(Attempt::Refused("its pod has gone".into()));
        };
        let requester = Requester::Rebalance(RebalanceTerms { volume: next.volume, trust });
        let mut claims = Vec::new();
        for name in &named.claims {
            claims.extend(self.calls.claim(name).await?);
        }
        let volumes = claims.iter().filter_map(|claim| {
            let kept_for = KeptFor {
                namespace: self.calls.namespace.into(),
                workload: workload.clone(),
                pod: pod.name.clone(),
                claim: claim.name.clone(),
                claim_uid: claim.uid.clone(),
            };
            Some(KeptVolume { volume: claim.volume.clone()?, kept_for })
        });
        let volumes: Vec<_> = volumes.collect();

        self.keep_volumes(&volumes, WriteMode::DryRun).await?;
        for claim in &claims {
            self.calls.delete_claim(claim, WriteMode::DryRun).await?;
        }
        if let Some(why) = self.evict_checked(pod, requester, WriteMode::DryRun).await? {
            return Ok(Attempt::Refused(why));
        }

        (self.report)(Progress::Begins { workload, next: named });
        self.keep_volumes(&volumes, WriteMode::Real).await?;
        let asked_at = Instant::now();
        if let Some(why) = self.evict_checked(pod, requester, WriteMode::Real).await? {
            return Ok(Attempt::Refused(why));
        }
        (self.report)(Progress::Evicted(&pod.name));
        if !claims.is_empty() && asked_at.elapsed() > CHECK_HOLDS_FOR {
            return Ok(Attempt::Refused("the check of its eviction is too old to delete a claim by".into()));
        }
        self.delete_claims(&claims).await?;
        self.evict_pod_made_too_soon(pod, &claims).await?;
        Ok(Attempt::Made)
    }

    async fn keep_volumes(&self, volumes: &[KeptVolume], mode: WriteMode) -> Result<(), Stop> {
        for kept in volumes {
            if !self.calls.keep_volume(kept, mode).await? {
                return Err(Stop::NotRetained(kept.volume.clone()));
            }
            if mode == WriteMode::Real {
                (self.report)(Progress::Kept(kept));
            }
        }
        Ok(())
    }

    /// Returns the refusal, if there is one.
    async fn evict_checked(&self, pod: &Pod, requester: Requester, mode: WriteMode) -> Result<Option<String>, Stop> {
        match self.evictions.evict(Eviction { pod, requester }, mode).await? {
            EvictionAnswer::Checked => Ok(None),
            EvictionAnswer::Unchecked => Err(Stop::NotChecked(pod.name.clone())),
            EvictionAnswer::TryAgain(why) => Ok(Some(why)),
        }
    }

    /// All the requests are sent at once, so that a kill leaves the least time in which only some claims are gone.
    async fn delete_claims(&self, claims: &[StoredClaim]) -> Result<(), Stop> {
        let deletes = claims.iter().map(|claim| self.calls.delete_claim(claim, WriteMode::Real));
        for (claim, deleted) in claims.iter().zip(futures::future::join_all(deletes).await) {
            deleted?;
            (self.report)(Progress::DeletedClaim(&claim.name));
        }
        Ok(())
    }

    /// A pod that was made while the old claims were there has the rules for the old volume. If it has a node it keeps
    /// those claims alive, and if not it would take its new volume to the old place.
    async fn evict_pod_made_too_soon(&self, old_pod: &Pod, claims: &[StoredClaim]) -> Result<(), Stop> {
        let began = Instant::now();
        while !claims.is_empty() && began.elapsed() < RACE_LASTS {
            let pod = self.calls.pod(&old_pod.name).await?;
            if let Some(pod) = pod.filter(|pod| pod.uid != old_pod.uid && pod.state != PodState::Terminating) {
                let mut has_new_claims = true;
                for old in claims {
                    has_new_claims &= self.calls.claim(&old.name).await?.is_some_and(|claim| claim.uid != old.uid);
                }
                let was_refused = pod.unscheduled.as_ref().is_some_and(|it| it.scheduler_message.is_some());
                if (has_new_claims && !was_refused) || self.evict_again(&pod).await? {
                    return Ok(());
                }
            }
            tokio::time::sleep(RACE_PAUSE).await;
        }
        Ok(())
    }

    /// Finishes a move whose claims were deleted, by this run or by one that was killed: the pod that holds them is
    /// evicted. Anyone else's delete of a claim is left alone, since that volume may not be kept.
    pub async fn finish_deleting_claims(&self, pod: &Text, volumes: &[&KeptVolume]) -> Result<(), Stop> {
        let mut old_claims = Vec::new();
        for KeptVolume { kept_for, .. } in volumes {
            old_claims.extend(self.calls.claim(&kept_for.claim).await?.filter(|claim| claim.uid == kept_for.claim_uid));
        }
        let (going, staying): (Vec<_>, Vec<_>) = old_claims.into_iter().partition(|claim| claim.is_being_deleted);
        if going.is_empty() {
            return Ok(());
        }
        self.delete_claims(&staying).await?;
        if let Some(pod) = self.calls.pod(pod).await?.filter(|pod| pod.state != PodState::Terminating) {
            self.evict_again(&pod).await?;
        }
        Ok(())
    }

    /// Returns whether the pod has gone.
    async fn evict_again(&self, pod: &Pod) -> Result<bool, Stop> {
        let answer = self.evictions.evict(Eviction { pod, requester: Requester::Drainer }, WriteMode::Real).await?;
        let has_gone = !matches!(answer, EvictionAnswer::TryAgain(_));
        if has_gone {
            (self.report)(Progress::EvictedAgain(&pod.name));
        }
        Ok(has_gone)
    }
}
