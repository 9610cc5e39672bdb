//! Labels and selectors, with the syntax and meaning that Kubernetes gives them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Text, stable_hash};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const LEGACY_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
/// Written by admission alone, so a pod that lacks it has missed the webhook.
pub const ADMITTED_LABEL: &str = "shardspread.io/admitted";
const MAX_VALUE: usize = 63;

/// Storage drivers repeat a node's zone under keys of their own, such as `topology.gke.io/zone`.
pub fn is_zone_key(key: &str) -> bool {
    key.ends_with("zone")
}

/// A small string map, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<[(Text, Text)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Text> {
        // Comparing lengths rejects most keys, which beats a binary search at these sizes.
        self.0.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.get(key).map(Text::as_str)
    }

    /// The key as it is spelt here, for one that a user typed in any letter case.
    pub fn spelling(&self, key: &str) -> Option<&Text> {
        let keys = || self.iter().map(|(name, _)| name);
        keys().find(|name| *name == key).or_else(|| keys().find(|name| name.eq_ignore_ascii_case(key)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Text)> {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<Text>, V: Into<Text>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut pairs: Vec<(Text, Text)> = pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        pairs.sort_by(|a, b| a.0.cmp(&b.0));
        pairs.dedup_by(|a, b| a.0 == b.0);
        Self(pairs.into())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(BTreeMap::deserialize(deserializer)?.into_iter().collect()))
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Requirement {
    pub key: Text,
    pub operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<Text>,
}

impl Requirement {
    pub fn new(key: impl Into<Text>, operator: Operator, values: impl IntoIterator<Item = Text>) -> Self {
        Self { key: key.into(), operator, values: values.into_iter().collect() }
    }

    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|known| known == value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => listed(),
            Operator::NotIn => !listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => numbers().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => numbers().is_some_and(|(value, bound)| value < bound),
            Operator::Unknown => false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, operator, values } = self;
        match operator {
            Operator::Exists => write!(f, "{key}"),
            Operator::DoesNotExist => write!(f, "!{key}"),
            _ => write!(f, "{key} {} ({})", format!("{operator:?}").to_lowercase(), values.join(",")),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

impl Selector {
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.match_labels.iter().all(|(key, value)| label(key) == Some(value))
            && self.match_expressions.iter().all(|requirement| requirement.accepts(label(&requirement.key)))
    }

    #[must_use]
    pub fn and(mut self, requirement: Requirement) -> Self {
        self.match_expressions.push(requirement);
        self
    }
}

impl From<Labels> for Selector {
    fn from(match_labels: Labels) -> Self {
        Self { match_labels, match_expressions: Vec::new() }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self.match_labels.iter().map(|(key, value)| format!("{key}={value}"));
        let parts: Vec<_> = labels.chain(self.match_expressions.iter().map(ToString::to_string)).collect();
        f.write_str(&parts.join(","))
    }
}

fn is_label_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn has_plain_ends(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.ends_with(|c: char| c.is_ascii_alphanumeric())
}

/// Whether this is a valid label value other than the empty one.
pub fn is_label_value(text: &str) -> bool {
    text.len() <= MAX_VALUE && has_plain_ends(text) && text.chars().all(is_label_character)
}

pub fn is_label_key(text: &str) -> bool {
    let is_dns_part = |part: &str| {
        has_plain_ends(part) && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    match text.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && prefix.split('.').all(is_dns_part) && is_label_value(name),
        None => is_label_value(text),
    }
}

/// The text itself where a label can hold it, and otherwise its readable start and a hash.
pub fn to_label_value(text: &Text) -> Text {
    if is_label_value(text) {
        return text.clone();
    }
    let start: String = text.chars().filter(|c| is_label_character(*c)).take(MAX_VALUE - 11).collect();
    let hashed = format!("{start}-{:010x}", stable_hash(&[text]) >> 24);
    hashed.trim_start_matches(['-', '_', '.']).into()
}
