//! Takes a shard's grant for a switchover, whether a drain, a rollout or repair has called for that.

use std::sync::Arc;

use super::guarded::GuardedMember;
use super::judge::Hearing;
use crate::cluster::{ApiClient, Stored};
use crate::model::{Grants, Pod, UnixMillis};
use crate::probes::DatabaseClient;
use crate::webhook::queue::QueuePermit;

/// The fresh facts on which a switchover is judged.
pub(super) struct GrantClaim {
    pub member: GuardedMember,
    pub stored: Stored<Grants>,
    pub now: UnixMillis,
    lease_name: String,
    /// While this is held, no other task of this process writes the shard's Lease.
    _permit: QueuePermit,
}

impl<Api: ApiClient, Databases: DatabaseClient> Hearing<'_, Api, Databases> {
    /// None if the pod is no member that we guard.
    pub(super) async fn begin_claim(&self, pod: Arc<Pod>) -> anyhow::Result<Option<GrantClaim>> {
        let Some(member) = self.find_guarded_member(pod, None).await? else { return Ok(None) };
        let lease_name = self.judge.lease_name(&member);
        let permit = self.judge.queue.wait_for_lease(member.lease_hash).await;
        let stored = self.judge.cached_grants(&lease_name);
        let now = self.judge.cluster.index().now();
        let member = self.refresh(member, &stored.record).await?;
        Ok(member.map(|member| GrantClaim { member, stored, now, lease_name, _permit: permit }))
    }

    /// Stores `grants`. None if another shardspread pod has changed the Lease since the claim began.
    pub(super) async fn finish_claim(
        &self,
        claim: GrantClaim,
        grants: Grants,
    ) -> anyhow::Result<Option<GuardedMember>> {
        let has_lost_race = self.swap(&claim.lease_name, &claim.stored, grants, claim.now).await?.is_some();
        Ok(if has_lost_race { None } else { Some(claim.member) })
    }
}
