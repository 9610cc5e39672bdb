//! Gathers settings from all their sources, and decides which source wins.
//!
//! Say `--config` has `zone: required`, the namespace has `zone: preferred`, and the pod has `zone: sometimes`. The
//! pod is the strongest source, but its value is not valid. So `preferred` is in force, and the pod's value is
//! reported.

use itertools::Itertools;
use strum::IntoEnumIterator;

use super::names::{SettingName, is_misspelt_prefix};
use super::shard_by::ShardBy;
use super::source::{SettingError, SettingSource};
use super::values::{self, Enabled, MembershipSetting, Parsed, RedisSecrets, Repair, Switch, SyncCheckSetting, Wait};
use crate::model::{Labels, PREFIX, Text};
use crate::placement::{Mode, Policy, Quorum};

/// An error quotes only the start of a bad value, since it goes into warnings and Events.
const MAX_QUOTED_CHARS: usize = 24;

/// The settings in force for one pod. `docs/settings.md` says what each means.
#[derive(Clone, Debug)]
pub struct Settings {
    pub enabled: Enabled,
    pub group: Option<Text>,
    pub shard_by: ShardBy,
    pub shards: Option<usize>,
    pub members: Option<usize>,
    /// The settings that say how members are placed, such as `node` and `zone`.
    pub policy: Policy,
    pub budget: Switch,
    pub handover: Switch,
    pub guard_rollouts: Switch,
    pub repair: Repair,
    pub wait: Wait,
    pub quorum: Option<Quorum>,
    pub membership: MembershipSetting,
    pub sync_check: SyncCheckSetting,
    pub(in crate::workload) redis_secrets: RedisSecrets,
    /// The annotations that were not taken.
    pub errors: Vec<SettingError>,
    /// In the order applied, so the last for a name is the one in force.
    applied: Vec<AppliedSetting>,
}

/// An annotation that was taken.
#[derive(Clone, Debug)]
struct AppliedSetting {
    name: SettingName,
    value: Text,
    source: SettingSource,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: Enabled::True,
            group: None,
            shard_by: ShardBy::None,
            shards: None,
            members: None,
            policy: Policy::default(),
            budget: Switch::On,
            handover: Switch::On,
            guard_rollouts: Switch::On,
            repair: Repair::Auto,
            wait: Wait::Auto,
            quorum: None,
            membership: MembershipSetting::Auto,
            sync_check: SyncCheckSetting::Auto,
            redis_secrets: RedisSecrets::default(),
            errors: Vec::new(),
            applied: Vec::new(),
        }
    }
}

impl Settings {
    /// Takes sources from the weakest to the strongest. A bad value leaves the weaker source's value in force.
    pub fn resolve<'a>(sources: impl IntoIterator<Item = (SettingSource, &'a Labels)>) -> Self {
        let mut settings = Self::default();
        let mut has_bad_shard_by = false;
        for (source, annotations) in sources {
            for (name, value) in annotations.iter() {
                let Err(cause) = settings.apply(name, value, &source) else { continue };
                if !source.gives_defaults() && SettingName::nearest(name) == Some(SettingName::ShardBy) {
                    has_bad_shard_by = true;
                }
                settings.errors.push(SettingError { name: name.clone(), source: source.clone(), cause });
            }
        }
        // Falling back to one shard would keep every pod off every other's node, and leave most of them Pending.
        if has_bad_shard_by && settings.source_of(SettingName::ShardBy) == &SettingSource::Default {
            settings.shard_by = ShardBy::Unknown("its shard-by setting is not valid");
        }
        if settings.policy.node == Mode::Balanced && settings.policy.max_per_node.is_some() {
            settings.reject_max_per_node();
        }
        settings
    }

    fn reject_max_per_node(&mut self) {
        self.errors.push(SettingError {
            name: SettingName::MaxPerNode.as_str().into(),
            source: self.source_of(SettingName::MaxPerNode).clone(),
            cause: "not accepted with node: balanced".into(),
        });
        self.policy.max_per_node = None;
        self.applied.retain(|applied| applied.name != SettingName::MaxPerNode);
    }

    /// Takes one annotation, over any value from a weaker source. Fails with the cause to show to the user.
    pub(in crate::workload) fn apply(&mut self, key: &str, value: &Text, source: &SettingSource) -> Result<(), String> {
        let Some(name) = SettingName::find(key) else { return Err(no_such_setting(key)) };
        if name.describes_one_workload() && source.gives_defaults() {
            return Err("accepted only on a pod, its owner or a preset".into());
        }
        if value.len() > name.max_value_bytes() {
            return Err(format!("too long; accepted: up to {} bytes", name.max_value_bytes()));
        }
        if self.weaker_source_wins(name, value, source) {
            return Ok(());
        }
        if let Err(accepted) = self.set(name, value) {
            let quoted: String = value.trim().chars().take(MAX_QUOTED_CHARS).collect();
            return Err(format!("{quoted:?} is not valid; accepted: {accepted}"));
        }
        self.applied.push(AppliedSetting { name, value: value.clone(), source: source.clone() });
        Ok(())
    }

    /// The cases in which a valid value is ignored, although its source is the stronger.
    fn weaker_source_wins(&self, name: SettingName, value: &str, source: &SettingSource) -> bool {
        let is_set_on_owner = matches!(self.source_of(name), SettingSource::Owner { .. });
        let is_off_on_owner = |switch| switch == Switch::Off && is_set_on_owner;
        match name {
            // A preset says `enabled: report` where our rules would do harm. A default for many must not undo that.
            SettingName::Enabled => {
                let is_set_by_preset =
                    self.applied.iter().any(|applied| applied.name == name && applied.source == SettingSource::Preset);
                is_set_by_preset && source.gives_defaults() && values::enabled(value) == Ok(Enabled::True)
            }
            // Operators copy annotations onto pods, where an `on` would outlast the owner's `off`.
            SettingName::Repair => self.repair == Repair::Off && is_set_on_owner && values::repair(value).is_ok(),
            SettingName::Handover => is_off_on_owner(self.handover) && values::auto_or_off(value).is_ok(),
            SettingName::GuardRollouts => is_off_on_owner(self.guard_rollouts) && values::auto_or_off(value).is_ok(),
            _ => false,
        }
    }

    fn set(&mut self, name: SettingName, text: &str) -> Parsed<()> {
        match name {
            SettingName::Enabled => self.enabled = values::enabled(text)?,
            SettingName::Group => self.group = Some(values::group(text)?),
            SettingName::ShardBy => self.shard_by = ShardBy::parse(text)?,
            SettingName::Shards => self.shards = Some(values::count(text)?),
            SettingName::Members => self.members = Some(values::count(text)?),
            SettingName::Node => self.policy.node = values::mode(text)?,
            SettingName::Zone => self.policy.zone = values::mode(text)?,
            SettingName::Levels => self.policy.levels = values::levels(text)?,
            SettingName::Zones => self.policy.zones = values::zones(text)?,
            SettingName::MaxPerNode => self.policy.max_per_node = values::max_per_node(text)?,
            SettingName::Mechanism => self.policy.mechanism = values::mechanism(text)?,
            SettingName::Steer => self.policy.steer = values::steer(text)?,
            SettingName::Budget => self.budget = values::auto_or_off(text)?,
            SettingName::Handover => self.handover = values::auto_or_off(text)?,
            SettingName::GuardRollouts => self.guard_rollouts = values::auto_or_off(text)?,
            SettingName::Repair => self.repair = values::repair(text)?,
            SettingName::Wait => self.wait = values::wait(text)?,
            SettingName::Quorum => self.quorum = Some(values::quorum(text)?),
            SettingName::Membership => self.membership = values::membership(text)?,
            SettingName::SyncCheck => self.sync_check = values::sync_check(text)?,
            SettingName::RedisSecret => self.redis_secrets.password = values::secret_key(text)?,
            SettingName::RedisTlsSecret => self.redis_secrets.tls = values::secret_name(text)?,
        }
        Ok(())
    }

    fn in_force(&self, name: SettingName) -> Option<&AppliedSetting> {
        self.applied.iter().rfind(|applied| applied.name == name)
    }

    fn source_of(&self, name: SettingName) -> &SettingSource {
        self.in_force(name).map_or(&SettingSource::Default, |applied| &applied.source)
    }

    /// Whether the pod or its owner sets `shard-by`. That overrides a preset, and is trusted.
    pub fn user_sets_shard_by(&self) -> bool {
        !matches!(self.source_of(SettingName::ShardBy), SettingSource::Preset | SettingSource::Default)
    }

    /// Whether the setting comes from the namespace or `--config`, and was not meant for this workload alone.
    pub(in crate::workload) fn is_default_for_many(&self, name: SettingName) -> bool {
        self.source_of(name).gives_defaults()
    }

    /// Whether any source sets `node`.
    pub fn is_node_mode_set(&self) -> bool {
        self.in_force(SettingName::Node).is_some()
    }

    /// The `shard-by` in force, as it was written. Empty if no source sets it.
    pub fn shard_by_text(&self) -> &str {
        self.in_force(SettingName::ShardBy).map_or("", |applied| applied.value.trim())
    }

    /// Every setting's name, its value, and where that value came from.
    pub fn origins(&self) -> impl Iterator<Item = (&'static str, &str, &SettingSource)> {
        SettingName::iter().map(|name| match self.in_force(name) {
            Some(applied) => (name.as_str(), applied.value.trim(), &applied.source),
            None => (name.as_str(), name.default_text(), &SettingSource::Default),
        })
    }
}

fn no_such_setting(key: &str) -> String {
    if is_misspelt_prefix(key) {
        let name = key.rsplit(['/', '.']).next().and_then(SettingName::nearest).map_or("…", SettingName::as_str);
        return format!("no such setting; did you mean {PREFIX}{name}?");
    }
    match SettingName::nearest(key) {
        Some(nearest) => format!("no such setting; did you mean {}?", nearest.as_str()),
        None => format!("no such setting; accepted: {}", SettingName::iter().map(SettingName::as_str).join(", ")),
    }
}
