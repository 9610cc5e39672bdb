//! Plain records.

mod budget;
mod constraints;
mod decision;
mod label_index;
mod labels;
mod level;
mod limits;
mod names;
mod node;
mod owner;
mod pod;
mod resources;
mod role;
mod rules;
mod shape;
mod shared;
mod storage;
mod text;
mod timings;

pub use self::budget::{Allowance, Budget, BudgetStatus};
pub use self::constraints::{Constraints, Unmodelled};
pub use self::decision::Decision;
pub use self::label_index::LabelIndex;
pub use self::labels::{
    ADMITTED_LABEL, HOSTNAME, LEGACY_ZONE, Labels, Operator, Requirement, Selector, ZONE, is_label_key, is_label_value,
    is_zone_key, to_label_value,
};
pub use self::level::LevelKind;
pub use self::limits::{MAX_CLAIMS, MAX_FILTER, MAX_RECORD_BYTES, OverLimit, SMALL_RECORD_BYTES, estimated_bytes};
pub use self::names::{
    DECISION_ANNOTATION, INSTANCE_LABEL, ON_FAILURE_LABEL, OPT_IN_LABEL, PAIRED_AS_LABEL, POD_INDEX_LABEL,
    POD_NAME_LABEL, PREFIX, ROLE_LABEL, SHARD_LABEL, TEMPLATE_HASH_LABEL, WORKLOAD_LABEL, split_ordinal,
};
pub use self::node::{Node, NodeAvailability, NodeFilter, NodeTerm, PodNeeds, Taint, Toleration, WeightedNodeTerm};
pub use self::owner::{Api, CustomKind, Kind, Owner, Owners, Replicas, Set};
pub use self::pod::{Container, InjectedRules, OwnerRef, Pod, PodState, RedisScript, Template, Uid, Unscheduled};
pub use self::resources::{Resources, milli_units};
pub use self::role::Role;
pub use self::rules::{NodeInclusion, PodTerm, Rules, Spread, WeightedPodTerm};
pub use self::shape::{Grid, GridShard, Shape};
pub use self::shared::{Awaited, EndedWait, Grant, Grants, Layout, ObservedShard, UnixMillis};
pub use self::storage::{Claim, Class, Volume};
pub use self::text::{Text, stable_hash};
pub use self::timings::Timings;
