//! Who a pod is: its preset, settings, workload, shard and siblings.

mod config;
mod decision;
mod identity;
mod operators;
mod owner;
mod pod;
mod preset;
mod redis_nodes;
mod roster;
mod selectors;
mod settings;
mod sharding;
#[cfg(test)]
mod tests;
mod values;

pub use config::Config;
pub use decision::Decision;
pub use identity::{Context, Identity, Lineage, Membership};
pub use operators::{CustomKind, RedisScript, Shape};
pub use owner::{Kind, Owner, OwnerRef, Owners, Replicas, Set};
pub use pod::{Life, Pod, Protection, Template, Uid, Waiting};
pub use preset::Preset;
pub use redis_nodes::RedisNodes;
pub use roster::{Census, Certainty, MAX_SLOTS, Refusal, Role, Roster, Scope, Seat, ShardRoll, Stage};
pub use settings::{Enabled, Fault, Source, Switch, value_limit};
pub use sharding::ShardBy;

/// What our annotations and labels begin with.
pub const PREFIX: &str = "shardspread.io/";
pub const OPT_IN_LABEL: &str = "shardspread.io/enabled";
pub const WORKLOAD_LABEL: &str = "shardspread.io/workload";
pub const SHARD_LABEL: &str = "shardspread.io/shard";
pub const DECISION_ANNOTATION: &str = "shardspread.io/decision";

pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";
