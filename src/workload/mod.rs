//! Who a pod is: its preset, its settings, its workload, its shard and its siblings.
//!
//! The records of a namespace's pods and owners go in. Two things come out: an `Identity`, which names one pod's
//! workload and holds its settings, and a `Membership`, which lists that workload's shards and their slots. Nothing
//! here knows about nodes, or whether a member is healthy.
//!
//! Each part uses only those above it:
//!
//! | Path | Question |
//! | --- | --- |
//! | `tenant` | Is the pod a copy from a virtual cluster, and from which? |
//! | `settings/` | What do the `shardspread.io/` annotations say, and which source wins? |
//! | `presets/` | Which operator or chart made the pod, and what do its labels and custom resource mean? |
//! | `identity/` | Is the pod a member, of which workload, and under which settings? |
//! | `membership/` | Which shards does the workload have, and which pod fills each slot? |
//! | `selectors` | Which label selector picks out a shard's pods? |
//!
//! A "set" is whatever keeps pods from one template: a StatefulSet, a Deployment, or an operator's own kind of those.

mod identity;
mod membership;
mod presets;
mod selectors;
mod settings;
mod tenant;

pub use self::identity::{Identity, IdentityContext, Origin, Recognition};
pub use self::membership::{
    Membership, MembershipScope, MembershipSource, NoRulesReason, OperatorTarget, Shard, ShardStage, Slot,
    WorkloadObjects,
};
pub use self::presets::{
    Config, OnHeldRollout, OperatorSwitchover, PodSet, Preset, ResourceContent, is_database_kind, sets_of_unwatched,
};
pub use self::settings::{
    Enabled, MAX_SLOTS, MembershipSetting, RedisSecrets, Repair, SecretKey, SettingError, SettingSource, Settings,
    ShardBy, Switch, Wait, duration, is_misspelt_prefix, value_limit,
};
