//! The settings that exist.

use strum::{EnumIter, EnumString, IntoEnumIterator, IntoStaticStr};

/// A name that is at most this many typing mistakes from a setting's is taken for a typo of that setting.
const MAX_TYPOS: usize = 2;

/// `MaxPerNode` is the annotation `shardspread.io/max-per-node`. Settings are shown to users in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumIter, EnumString, IntoStaticStr)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum SettingName {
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
    Handover,
    GuardRollouts,
    Repair,
    Wait,
    Quorum,
    Membership,
    SyncCheck,
    RedisSecret,
    RedisTlsSecret,
}

impl SettingName {
    /// Takes a name without the prefix, in any letter case.
    pub fn find(text: &str) -> Option<Self> {
        text.parse().ok()
    }

    pub(super) fn as_str(self) -> &'static str {
        self.into()
    }

    /// The setting that `text` names, or is most likely a typo of.
    pub(super) fn nearest(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase();
        let with_typos = Self::iter().map(|name| (name, strsim::damerau_levenshtein(&text, name.as_str())));
        let (name, typos) = with_typos.min_by_key(|(_, typos)| *typos)?;
        if typos <= MAX_TYPOS { Some(name) } else { None }
    }

    /// What `explain` shows for a setting that nobody has set.
    pub(super) fn default_text(self) -> &'static str {
        match self {
            Self::Enabled => "true",
            Self::Node => "required",
            Self::Zone => "balanced",
            Self::ShardBy | Self::MaxPerNode | Self::RedisSecret | Self::RedisTlsSecret => "none",
            Self::Mechanism
            | Self::Steer
            | Self::Budget
            | Self::Handover
            | Self::GuardRollouts
            | Self::Repair
            | Self::Wait
            | Self::Membership
            | Self::SyncCheck => "auto",
            Self::Group | Self::Shards | Self::Members | Self::Levels | Self::Zones | Self::Quorum => "-",
        }
    }

    /// Such a setting cannot be a default for many workloads, on a namespace or in `--config`.
    pub(super) fn describes_one_workload(self) -> bool {
        matches!(self, Self::Group | Self::ShardBy | Self::Shards | Self::Members | Self::Quorum)
    }

    /// Three settings take lists. Of the others, the longest hold a name of up to 253 bytes.
    pub(super) fn max_value_bytes(self) -> usize {
        match self {
            Self::ShardBy => 8192,
            Self::Levels | Self::Zones => 2048,
            _ => 300,
        }
    }
}

/// Whether an annotation's key was most likely meant to begin with our prefix, as `shardspread/zone` was.
pub fn is_misspelt_prefix(key: &str) -> bool {
    const PRODUCT: &str = "shardspread";
    // This runs for every annotation in the cluster, and the first letter rules out nearly all.
    if !key.starts_with(['s', 'S']) {
        return false;
    }
    let first_word = key.split(['.', '/']).next().unwrap_or_default();
    first_word.len() <= PRODUCT.len() + ".io".len()
        && strsim::damerau_levenshtein(first_word.to_ascii_lowercase().trim_end_matches("-io"), PRODUCT) <= MAX_TYPOS
}

/// The most bytes that a setting's value may have, and so the most that the cache keeps of the value. It is 0 for a
/// name that is no setting.
pub fn value_limit(name: &str) -> usize {
    SettingName::find(name).map_or(0, SettingName::max_value_bytes)
}
