//! Whether anything would promote a replica if a database's primary were lost.

use super::objects::WorkloadObjects;
use crate::databases::redis::is_sentinel_of;
use crate::placement::Quorum;
use crate::workload::identity::Identity;
use crate::workload::presets::Failover;
use crate::workload::settings::ShardBy;

impl Identity {
    /// Whether the database takes no writes while its primary is down, because nothing promotes a replica.
    pub(super) fn has_fixed_primary(&self, objects: &WorkloadObjects<'_>) -> bool {
        let Some(preset) = self.preset() else { return false };
        // Pods that the user has divided into shards, or given a quorum, are not the plain chart that the preset knows.
        if !matches!(self.settings.shard_by, ShardBy::None | ShardBy::Set) || self.quorum() != Quorum::None {
            return false;
        }
        match preset.failover {
            Failover::Automatic => false,
            Failover::None => true,
            Failover::Sentinel => {
                let has_sentinel_in_pod =
                    preset.is_labelled_with_sentinel(&self.template.labels) || self.template.runs_sentinel();
                !has_sentinel_in_pod
                    && !objects.sentinels.keys().any(|sentinel| is_sentinel_of(sentinel, &self.template))
            }
        }
    }
}
