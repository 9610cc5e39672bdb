//! The plain records that every other folder works with. This folder uses no other, and does no I/O.
//!
//! Kubernetes objects are large, so `cluster` turns each object into one of these small records as it arrives. The
//! methods here only answer questions about a record, with the meaning that Kubernetes gives it.
//!
//! | About | Files |
//! | --- | --- |
//! | Basic values | `text`, `uid`, `resources`, `labels` (with selectors), `label_index`, `names` (our label keys) |
//! | Nodes | `node`, `taint`, `level` (zone, rack or node), `node_filter` (which nodes a pod accepts) |
//! | Pods | `pod`, `template` (what sibling pods have in common), `constraints`, `role`, `addresses` |
//! | Scheduling rules | `rules`, and `decision`, the annotation that lists the rules we added |
//! | Other objects | `owner` (controllers), `shape` (what a custom resource asks for), `storage`, `budget` |
//! | What shardspread pods tell each other | `shared/` |
//! | Bounds | `limits` on the size of a record, and `timings` |

mod addresses;
mod budget;
mod constraints;
mod decision;
mod label_index;
mod labels;
mod level;
mod limits;
mod names;
mod node;
mod node_filter;
mod owner;
mod pod;
mod resources;
mod role;
mod rules;
mod shape;
mod shared;
mod storage;
mod taint;
mod template;
mod text;
mod timings;
mod uid;

pub use self::addresses::Addresses;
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
    CHECKED_FOR_REBALANCE, DECISION_ANNOTATION, FAIL_CLOSED_VALUES, INSTANCE_LABEL, ON_FAILURE_LABEL, OPT_IN_LABEL,
    PAIRED_AS_LABEL, POD_INDEX_LABEL, POD_NAME_LABEL, PREFIX, REBALANCE_ANNOTATION, REPAIR_ANNOTATION, REVISION_LABEL,
    ROLE_LABEL, SHARD_LABEL, TEMPLATE_HASH_LABEL, WAKE_LABEL, WORKLOAD_LABEL, split_ordinal,
};
pub use self::node::Node;
pub use self::node_filter::{NodeAvailability, NodeFilter, NodeTerm, PodNeeds, WeightedNodeTerm};
pub use self::owner::{CustomKind, CustomResourceApi, Owner, OwnerKind, Owners, Replicas, Set, claim_names};
pub use self::pod::{InjectedRules, PatroniState, PatroniStatus, Pod, PodState, SchedulingGate, Unscheduled};
pub use self::resources::{Resources, milli_units};
pub use self::role::Role;
pub use self::rules::{NodeInclusion, PodTerm, Rules, Spread, WeightedPodTerm};
pub use self::shape::{Grid, GridShard, Shape};
pub use self::shared::{
    Awaited, EndedWait, Grant, GrantCause, Grants, ObservedShard, ReportedShards, UnixMillis, WaitScope,
};
pub use self::shared::{Distance, Handover, HandoverOccasion, HandoverStage, HeldPod, HeldRollout, REWRITE_INTERVAL};
pub use self::shared::{
    Doubt, Lag, MemberReport, MissingTables, NoAnswer, SyncReport, SyncState, SyncSummary, TableDifference, WhyUnknown,
};
pub use self::storage::{Claim, ClaimName, Reservation, StorageClass, Volume, VolumeClaimRef};
pub use self::taint::{Taint, Toleration};
pub use self::template::{Container, OwnerRef, RedisScript, Template};
pub use self::text::{Text, stable_hash};
pub use self::timings::Timings;
pub use self::uid::Uid;
