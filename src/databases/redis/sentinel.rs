//! Recognises Redis Sentinel. Outside a Redis Cluster, only a sentinel promotes a replica when the primary is lost.

use crate::databases::names::database_name;
use crate::model::{INSTANCE_LABEL, Template};

/// OT-CONTAINER-KIT's operator puts this label on its Redis pods and on its sentinels.
const OT_SETUP_LABEL: &str = "redis_setup_type";

impl Template {
    /// Whether the pod runs Redis Sentinel, alone or beside Redis.
    pub fn runs_sentinel(&self) -> bool {
        self.labels.value(OT_SETUP_LABEL) == Some("sentinel") || self.engine_names().any(|name| ends_in_sentinel(name))
    }
}

fn ends_in_sentinel(name: &str) -> bool {
    name.as_bytes().last_chunk::<8>().is_some_and(|ending| ending.eq_ignore_ascii_case(b"sentinel"))
}

/// Whether the sentinel is likely to watch that Redis pod. What a sentinel really watches is in its configuration,
/// which we cannot read, so this goes by labels and names.
pub fn is_sentinel_of(sentinel: &Template, redis: &Template) -> bool {
    let is_same_release =
        sentinel.labels.get(INSTANCE_LABEL).is_some_and(|release| redis.labels.get(INSTANCE_LABEL) == Some(release));
    let is_named_alike = database_of(sentinel).is_some_and(|database| database_of(redis) == Some(database));
    // OT's RedisSentinel may have any name, and its pods do not say which RedisReplication they watch.
    let are_both_ot = sentinel.labels.get(OT_SETUP_LABEL).is_some() && redis.labels.get(OT_SETUP_LABEL).is_some();
    is_same_release || is_named_alike || are_both_ot
}

/// `cache` for a pod of `cache-sentinel`, and for a pod of `cache-replicas`.
fn database_of(template: &Template) -> Option<&str> {
    let set_name = template.deployment().or(template.owner.as_ref().map(|owner| owner.name.as_str()))?;
    Some(database_name(set_name))
}
