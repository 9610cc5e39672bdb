//! Who a pod is: its preset, settings, workload, shard and siblings.

mod config;
mod failover;
mod identity;
mod kept_pairing;
mod membership;
mod operators;
mod patterns;
mod preset;
mod selectors;
mod settings;
mod sharding;
mod tenant;
#[cfg(test)]
mod tests;
mod unrelated;
mod values;

pub use config::Config;
pub use identity::{Context, Identity, Origin, Recognition};
pub use membership::WorkloadObjects;
pub use membership::{MAX_SLOTS, Membership, MembershipSource, NoRulesReason, Scope, Shard, Slot, Stage};
pub use operators::{Content, PodSet, is_database_kind, sets_of_unwatched};
pub use preset::Preset;
pub use settings::{Enabled, SecretKey, SettingError, Settings, Source, Switch, Wait, value_limit};
pub use sharding::ShardBy;
pub use values::duration;
