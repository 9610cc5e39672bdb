//! The labels and annotations that we read and write, and how a StatefulSet names its pods.

/// What our annotations and labels begin with.
pub const PREFIX: &str = "shardspread.io/";
pub const OPT_IN_LABEL: &str = "shardspread.io/enabled";
/// Where a namespace has this label with one of `FAIL_CLOSED_VALUES`, the chart makes the API server refuse the
/// namespace's pods while the webhook is down.
pub const ON_FAILURE_LABEL: &str = "shardspread.io/on-failure";
/// A label selector cannot ignore letter case, so the chart lists these spellings, and no other counts.
pub const FAIL_CLOSED_VALUES: [&str; 3] = ["fail", "Fail", "FAIL"];
pub const WORKLOAD_LABEL: &str = "shardspread.io/workload";
pub const SHARD_LABEL: &str = "shardspread.io/shard";
/// A member's role. It is written only where the leader asks the database for its shards, as with a Redis Cluster.
pub const ROLE_LABEL: &str = "shardspread.io/role";
/// The size that a Redis Cluster had when it was created: `6-1` is six servers, with one replica for each primary.
/// Which pods share a shard follows from that size, even after a scale-out.
pub const PAIRED_AS_LABEL: &str = "shardspread.io/paired-as";
/// Its value means nothing. A change of it makes a StatefulSet's controller try a refused delete again.
pub const WAKE_LABEL: &str = "shardspread.io/wake";
/// On each admitted member: what the webhook decided for the pod, and why.
pub const DECISION_ANNOTATION: &str = "shardspread.io/decision";
/// On the `Eviction` object of a repair, so that the eviction webhook can tell it from a drain's.
pub const REPAIR_ANNOTATION: &str = "shardspread.io/repair";
/// The same for `rebalance`. Its value says what the command means to do.
pub const REBALANCE_ANNOTATION: &str = "shardspread.io/rebalance";
/// The warning with which the eviction webhook allows such an eviction. The webhook fails open, so an eviction that
/// passes without this has not been checked.
pub const CHECKED_FOR_REBALANCE: &str = "checked for rebalance";

pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";
pub const REVISION_LABEL: &str = "controller-revision-hash";
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";

/// `db-3` is ordinal 3 of the set `db`. The ordinal must fit in a `u32`, so that sums of ordinals cannot overflow.
pub fn split_ordinal(name: &str) -> Option<(&str, usize)> {
    let (set, ordinal) = name.rsplit_once('-')?;
    Some((set, ordinal.parse::<u32>().ok()? as usize))
}
