//! Settings, gathered from all their sources.

use std::fmt;
use std::time::Duration;

use super::ShardBy;
use super::values::{self, Parsed};
use crate::model::{Labels, PREFIX, Text};
use crate::placement::{Mode, Policy, Quorum};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Enabled,
    Group,
    ShardBy,
    Shards,
    Members,
    Node,
    Zone,
    Levels,
    Zones,
    MaxPerNode,
    Mechanism,
    Steer,
    Budget,
    Repair,
    Wait,
    Quorum,
    Membership,
    RedisSecret,
}

/// Each setting, its spelling, and how its default reads.
const NAMES: [(Name, &str, &str); 18] = [
    (Name::Enabled, "enabled", "true"),
    (Name::Group, "group", "-"),
    (Name::ShardBy, "shard-by", "none"),
    (Name::Shards, "shards", "-"),
    (Name::Members, "members", "-"),
    (Name::Node, "node", "required"),
    (Name::Zone, "zone", "balanced"),
    (Name::Levels, "levels", "-"),
    (Name::Zones, "zones", "-"),
    (Name::MaxPerNode, "max-per-node", "none"),
    (Name::Mechanism, "mechanism", "auto"),
    (Name::Steer, "steer", "auto"),
    (Name::Budget, "budget", "auto"),
    (Name::Repair, "repair", "off"),
    (Name::Wait, "wait", "auto"),
    (Name::Quorum, "quorum", "-"),
    (Name::Membership, "membership", "auto"),
    (Name::RedisSecret, "redis-secret", "none"),
];

impl Name {
    pub fn find(text: &str) -> Option<Self> {
        NAMES.iter().find(|(_, name, _)| text.eq_ignore_ascii_case(name)).map(|(name, ..)| *name)
    }

    fn nearest(text: &str) -> Option<(Self, &'static str)> {
        let text = text.to_ascii_lowercase();
        let distances = NAMES.iter().map(|(name, spelt, _)| (strsim::damerau_levenshtein(&text, spelt), *name, *spelt));
        distances
            .min_by_key(|(distance, ..)| *distance)
            .filter(|(distance, ..)| *distance <= 2)
            .map(|(_, name, spelt)| (name, spelt))
    }

    /// Whether it describes one workload, and so cannot be a default for many.
    fn is_particular(self) -> bool {
        matches!(self, Self::Group | Self::ShardBy | Self::Shards | Self::Members | Self::Quorum)
    }
}

/// The most bytes that a setting's value may have, and so the most that the cache keeps of it.
pub fn value_limit(name: &str) -> usize {
    match Name::find(name) {
        Some(Name::ShardBy) => 8192,
        Some(Name::Levels | Name::Zones) => 2048,
        Some(_) => 300,
        None => 0,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Enabled {
    #[default]
    True,
    False,
    Report,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Switch {
    On,
    Off,
}

/// How long a member waits at a `balanced` level before it may double up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wait {
    Auto,
    For(Duration),
    Forever,
}

/// One entry of a Secret in the workload's namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SecretKey {
    pub name: Text,
    pub key: Text,
}

impl From<bool> for Switch {
    fn from(on: bool) -> Self {
        if on { Self::On } else { Self::Off }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Pod,
    Owner { kind: Text, name: Text },
    Namespace,
    Config,
    Preset,
    Default,
}

impl Source {
    fn gives_defaults(&self) -> bool {
        matches!(self, Self::Namespace | Self::Config)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod => f.write_str("pod"),
            Self::Owner { kind, name } => write!(f, "{kind} {name}"),
            Self::Namespace => f.write_str("namespace"),
            Self::Config => f.write_str("--config"),
            Self::Preset => f.write_str("preset"),
            Self::Default => f.write_str("default"),
        }
    }
}

/// A setting that was not taken.
#[derive(Clone, Debug, PartialEq)]
pub struct SettingError {
    pub name: Text,
    pub source: Source,
    pub cause: String,
}

impl fmt::Display for SettingError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{} on the {}: {}", self.name.escape_debug(), self.source, self.cause)
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub enabled: Enabled,
    pub group: Option<Text>,
    pub shard_by: ShardBy,
    pub shards: Option<usize>,
    pub members: Option<usize>,
    pub policy: Policy,
    pub budget: Switch,
    pub repair: Switch,
    pub wait: Wait,
    pub quorum: Option<Quorum>,
    /// `membership: live`.
    pub is_live: bool,
    pub redis_secret: Option<SecretKey>,
    pub faults: Vec<SettingError>,
    /// In the order applied, so the last for a name is the one in force.
    origins: Vec<(Name, Text, Source)>,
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
            repair: Switch::Off,
            wait: Wait::Auto,
            quorum: None,
            is_live: false,
            redis_secret: None,
            faults: Vec::new(),
            origins: Vec::new(),
        }
    }
}

impl Settings {
    /// Takes sources from the weakest to the strongest. A bad value leaves the weaker one in force.
    pub fn resolve<'a>(sources: impl IntoIterator<Item = (Source, &'a Labels)>) -> Self {
        let mut settings = Self::default();
        let mut meant_to_shard = false;
        for (source, annotations) in sources {
            for (name, value) in annotations.iter() {
                if let Err(cause) = settings.apply(name, value, &source) {
                    meant_to_shard |=
                        !source.gives_defaults() && Name::nearest(name).is_some_and(|(name, _)| name == Name::ShardBy);
                    settings.faults.push(SettingError { name: name.clone(), source: source.clone(), cause });
                }
            }
        }
        // Falling back to one shard would keep every pod from every other, and strand most of them.
        if meant_to_shard && settings.source(Name::ShardBy) == &Source::Default {
            settings.shard_by = ShardBy::Unknown("its shard-by setting is not valid");
        }
        if settings.policy.node == Mode::Balanced && settings.policy.max_per_node.take().is_some() {
            let (source, cause) =
                (settings.source(Name::MaxPerNode).clone(), "not accepted with node: balanced".into());
            settings.faults.push(SettingError { name: "max-per-node".into(), source, cause });
            settings.origins.retain(|(name, ..)| *name != Name::MaxPerNode);
        }
        settings
    }

    pub(super) fn apply(&mut self, spelt: &str, value: &Text, source: &Source) -> Result<(), String> {
        let Some(name) = Name::find(spelt) else {
            return Err(match Name::nearest(spelt) {
                Some((_, nearest)) => format!("no such setting; did you mean {nearest}?"),
                None => format!("no such setting; accepted: {}", NAMES.map(|(_, name, _)| name).join(", ")),
            });
        };
        if name.is_particular() && source.gives_defaults() {
            return Err("accepted only on a pod, its owner or a preset".into());
        }
        if value.len() > value_limit(spelt) {
            return Err(format!("too long; accepted: up to {} bytes", value_limit(spelt)));
        }
        let is_preset_report =
            self.origins.iter().any(|(name, _, source)| (*name, source) == (Name::Enabled, &Source::Preset));
        if name == Name::Enabled
            && source.gives_defaults()
            && is_preset_report
            && values::enabled(value) == Ok(Enabled::True)
        {
            return Ok(());
        }
        // Operators copy annotations onto pods, where an `on` would outlast the owner's `off`.
        let owner_forbids_repair =
            self.repair == Switch::Off && matches!(self.source(Name::Repair), Source::Owner { .. });
        if name == Name::Repair && owner_forbids_repair && values::repair(value).is_ok() {
            return Ok(());
        }
        self.set(name, value).map_err(|accepted| {
            let shown: String = value.trim().chars().take(24).collect();
            format!("{shown:?} is not valid; accepted: {accepted}")
        })?;
        self.origins.push((name, value.clone(), source.clone()));
        Ok(())
    }

    fn set(&mut self, name: Name, text: &str) -> Parsed<()> {
        match name {
            Name::Enabled => self.enabled = values::enabled(text)?,
            Name::Group => self.group = Some(values::group(text)?),
            Name::ShardBy => self.shard_by = ShardBy::parse(text)?,
            Name::Shards => self.shards = Some(values::count(text)?),
            Name::Members => self.members = Some(values::count(text)?),
            Name::Node => self.policy.node = values::mode(text)?,
            Name::Zone => self.policy.zone = values::mode(text)?,
            Name::Levels => self.policy.levels = values::levels(text)?,
            Name::Zones => self.policy.zones = values::zones(text)?,
            Name::MaxPerNode => self.policy.max_per_node = values::max_per_node(text)?,
            Name::Mechanism => self.policy.mechanism = values::mechanism(text)?,
            Name::Steer => self.policy.steer = values::steer(text)?,
            Name::Budget => self.budget = values::budget(text)?,
            Name::Repair => self.repair = values::repair(text)?,
            Name::Wait => self.wait = values::wait(text)?,
            Name::Quorum => self.quorum = Some(values::quorum(text)?),
            Name::Membership => self.is_live = values::membership(text)?,
            Name::RedisSecret => self.redis_secret = values::redis_secret(text)?,
        }
        Ok(())
    }

    fn origin(&self, name: Name) -> Option<(&str, &Source)> {
        self.origins.iter().rfind(|(known, ..)| *known == name).map(|(_, value, source)| (value.trim(), source))
    }

    fn source(&self, name: Name) -> &Source {
        self.origin(name).map_or(&Source::Default, |(_, source)| source)
    }

    /// Whether a pod or an owner says how it is sharded, which overrides a preset and is trusted.
    pub fn states_sharding(&self) -> bool {
        !matches!(self.source(Name::ShardBy), Source::Preset | Source::Default)
    }

    pub(super) fn is_live_by_default(&self) -> bool {
        self.is_live && self.source(Name::Membership).gives_defaults()
    }

    pub fn states_node_mode(&self) -> bool {
        self.origin(Name::Node).is_some()
    }

    /// The `shard-by` in force, as it was written.
    pub fn sharding_text(&self) -> &str {
        self.origin(Name::ShardBy).map_or("", |(text, _)| text)
    }

    /// Every setting, with its value and where that came from.
    pub fn origins(&self) -> impl Iterator<Item = (&'static str, &str, &Source)> {
        NAMES.iter().map(|(name, spelt, default)| {
            let (value, source) = self.origin(*name).unwrap_or((default, &Source::Default));
            (*spelt, value, source)
        })
    }
}
