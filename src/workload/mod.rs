//! Who a pod is: its preset, settings, workload, shard and siblings.

mod config;
mod constraints;
mod decision;
mod failover;
mod identity;
mod kept_pairing;
mod layout;
mod limits;
mod membership;
mod operators;
mod owner;
mod patterns;
mod pod;
mod preset;
mod redis_nodes;
mod redis_script;
mod selectors;
mod settings;
mod shape;
mod sharding;
mod tenant;
#[cfg(test)]
mod tests;
mod unrelated;
mod values;

pub use config::Config;
pub use constraints::{Constraints, Unmodelled};
pub use decision::Decision;
pub use identity::{Context, Identity, Origin, Recognition};
pub use layout::{Heard, Layout, Poll};
pub use limits::{LIGHT, MAX_CLAIMS, MAX_FILTER, MAX_WEIGHT, OverLimit, weight};
pub use membership::WorkloadObjects;
pub use membership::{MAX_SLOTS, Membership, MembershipSource, Refusal, Role, Scope, Shard, Slot, Stage};
pub use operators::{Content, CustomKind, PodSet, is_database_kind, sets_of_unwatched};
pub use owner::{Kind, Owner, Owners, Replicas, Set};
pub use pod::{Container, InjectedRules, OwnerRef, Pod, PodState, Template, Uid, Unscheduled};
pub use preset::Preset;
pub use redis_nodes::{RedisNodes, stated_as_list};
pub use redis_script::RedisScript;
pub use settings::{Enabled, Fault, SecretKey, Settings, Source, Switch, Wait, value_limit};
pub use shape::{ObservedShard, Shape};
pub use sharding::ShardBy;
pub use values::duration;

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

const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
pub const POD_NAME_LABEL: &str = "statefulset.kubernetes.io/pod-name";
pub const POD_INDEX_LABEL: &str = "apps.kubernetes.io/pod-index";
pub const TEMPLATE_HASH_LABEL: &str = "pod-template-hash";
