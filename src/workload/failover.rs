//! Whether anything would promote a replica if a database's primary were lost.

use super::preset::Failover;
use super::unrelated::database_name;
use super::{Identity, ShardBy, WorkloadObjects, patterns};
use crate::model::{INSTANCE_LABEL, Template};
use crate::placement::Quorum;

/// OT-CONTAINER-KIT's operator puts this label on its Redis pods and on its sentinels.
const OT_SETUP_LABEL: &str = "redis_setup_type";

impl Template {
    /// Whether the pod runs Redis Sentinel, alone or beside Redis.
    pub fn runs_sentinel(&self) -> bool {
        self.labels.value(OT_SETUP_LABEL) == Some("sentinel")
            || self.engine_names().any(|name| patterns::matches("*sentinel", name))
    }

    /// Whether a sentinel made from this template is likely to watch that Redis pod. What a sentinel really
    /// watches is in its configuration, which we cannot read, so this goes by labels and names.
    fn is_sentinel_of(&self, redis: &Self) -> bool {
        fn database(template: &Template) -> Option<&str> {
            let set_name = template.deployment().or(template.owner.as_ref().map(|owner| owner.name.as_str()))?;
            Some(database_name(set_name))
        }
        let is_same_release =
            self.labels.get(INSTANCE_LABEL).is_some_and(|own| redis.labels.get(INSTANCE_LABEL) == Some(own));
        let is_named_after_it = database(self).is_some_and(|own| database(redis) == Some(own));
        // OT's RedisSentinel may have any name, and its pods do not say which RedisReplication they watch.
        let are_both_ot = self.labels.get(OT_SETUP_LABEL).is_some() && redis.labels.get(OT_SETUP_LABEL).is_some();
        is_same_release || is_named_after_it || are_both_ot
    }
}

impl Identity {
    /// Whether the database takes no writes while its primary is down, because nothing promotes a replica.
    pub(super) fn has_fixed_primary(&self, objects: &WorkloadObjects<'_>) -> bool {
        let Some(preset) = &self.origin.preset else { return false };
        // Pods that the user has divided into shards, or given a quorum, are not the plain chart that the preset knows.
        if !matches!(self.settings.shard_by, ShardBy::None | ShardBy::Set) || self.quorum() != Quorum::None {
            return false;
        }
        match preset.failover {
            Failover::Automatic => false,
            Failover::None => true,
            Failover::Sentinel => {
                let has_own_sentinel = preset.marks_sentinel(&self.template.labels) || self.template.runs_sentinel();
                !has_own_sentinel && !objects.sentinels.keys().any(|sentinel| sentinel.is_sentinel_of(&self.template))
            }
        }
    }
}
