//! The labels and annotations that we read and write, and how a StatefulSet names its pods.

/// What our annotations and labels begin with.
pub const PREFIX: &str = "shardspread.io/";
pub const OPT_IN_LABEL: &str = "shardspread.io/enabled";
/// With the value `fail`, the chart has the API server refuse a namespace's pods while we are down.
pub const ON_FAILURE_LABEL: &str = "shardspread.io/on-failure";
pub const WORKLOAD_LABEL: &str = "shardspread.io/workload";
pub const SHARD_LABEL: &str = "shardspread.io/shard";
/// On the members of a Redis Cluster that is followed live.
pub const ROLE_LABEL: &str = "shardspread.io/role";
/// Where the pairing is assumed, the size that it was assumed from.
pub const PAIRED_AS_LABEL: &str = "shardspread.io/paired-as";
pub const DECISION_ANNOTATION: &str = "shardspread.io/decision";

pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";

/// `db-3` is ordinal 3 of the set `db`.
pub fn split_ordinal(name: &str) -> Option<(&str, usize)> {
    let (set, ordinal) = name.rsplit_once('-')?;
    Some((set, ordinal.parse::<u32>().ok()? as usize))
}
