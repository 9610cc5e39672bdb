//! Labels and selectors, with the syntax and meaning that Kubernetes gives them.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Text, stable_hash};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The deprecated zone label, which some clusters still have.
pub const LEGACY_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
/// Only the webhook writes this label, so a pod that lacks the label has missed the webhook.
pub const ADMITTED_LABEL: &str = "shardspread.io/admitted";
/// Kubernetes' limits on the length of a label's value or name, and of the prefix before the `/` in its key.
const MAX_VALUE_LEN: usize = 63;
const MAX_PREFIX_LEN: usize = 253;
/// A hyphen and ten hexadecimal digits.
const HASH_SUFFIX_LEN: usize = 11;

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

    /// Finds the key as it is spelt here, given a key that a user may have typed in any letter case.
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

/// The operator of a selector's requirement. An operator that we do not know matches nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    /// Only Karpenter's NodePools have this operator and the next.
    Gte,
    Lte,
    #[serde(other)]
    Unknown,
}

/// One entry of `matchExpressions` or `matchFields`.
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

    /// `value` is the object's value for this requirement's key, or None if the object lacks that label.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = || value.is_some_and(|value| self.values.iter().any(|known| known == value));
        let value_and_bound = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator {
            Operator::In => is_listed(),
            Operator::NotIn => !is_listed(),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt => value_and_bound().is_some_and(|(value, bound)| value > bound),
            Operator::Lt => value_and_bound().is_some_and(|(value, bound)| value < bound),
            Operator::Gte => value_and_bound().is_some_and(|(value, bound)| value >= bound),
            Operator::Lte => value_and_bound().is_some_and(|(value, bound)| value <= bound),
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

/// A `LabelSelector`. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Selector {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

impl Selector {
    /// `label` looks up one of the object's labels by its key.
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
        let requirements = self.match_expressions.iter().map(ToString::to_string);
        f.write_str(&labels.chain(requirements).join(","))
    }
}

fn is_label_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

fn has_alphanumeric_ends(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.ends_with(|c: char| c.is_ascii_alphanumeric())
}

/// Whether this is a valid label value, and is not empty.
pub fn is_label_value(text: &str) -> bool {
    text.len() <= MAX_VALUE_LEN && has_alphanumeric_ends(text) && text.chars().all(is_label_character)
}

pub fn is_label_key(text: &str) -> bool {
    let is_dns_part = |part: &str| {
        has_alphanumeric_ends(part) && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
    };
    match text.split_once('/') {
        Some((prefix, name)) => {
            prefix.len() <= MAX_PREFIX_LEN && prefix.split('.').all(is_dns_part) && is_label_value(name)
        }
        None => is_label_value(text),
    }
}

/// The text itself if it is a valid label value. Otherwise, as much of its start as a label can hold, and a hash of the
/// whole text.
pub fn to_label_value(text: &Text) -> Text {
    if is_label_value(text) {
        return text.clone();
    }
    let start: String = text.chars().filter(|c| is_label_character(*c)).take(MAX_VALUE_LEN - HASH_SUFFIX_LEN).collect();
    let hashed = format!("{start}-{:010x}", stable_hash(&[text]) >> 24);
    hashed.trim_start_matches(['-', '_', '.']).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_becomes_a_valid_label_and_released_ones_stay() {
        let long = "a".repeat(80);
        for text in ["", "-", "é", "a b", "x-80_", &long] {
            assert!(is_label_value(&to_label_value(&text.into())), "{text:?}");
        }
        assert_eq!(to_label_value(&"orders".into()).as_str(), "orders");
        assert_eq!(to_label_value(&long.as_str().into()).as_str(), format!("{}-ec97311294", &long[..52]));
    }

    #[test]
    fn requirements_treat_a_missing_label_as_the_scheduler_does() {
        use Operator::{DoesNotExist, Exists, Gt, Gte, In, Lt, Lte, NotIn};
        for (operator, accepts) in [
            (In, "4"),
            (NotIn, "-35x"),
            (Exists, "345x"),
            (DoesNotExist, "-"),
            (Gt, "5"),
            (Lt, "3"),
            (Gte, "45"),
            (Lte, "34"),
        ] {
            let rule = Requirement::new("k", operator, ["4".into()]);
            let accepted: String = ["-", "3", "4", "5", "x"]
                .into_iter()
                .filter(|value| rule.accepts(Some(*value).filter(|value| *value != "-")))
                .collect();
            assert_eq!(accepted, accepts, "{operator:?}");
        }
    }
}
