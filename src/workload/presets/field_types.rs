//! The types of the fields of a preset and of `--config`. Each is checked as it is read, so an error has its line.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use serde::de::{self, DeserializeSeed, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::checked::CheckedValue;
use crate::model::{Labels, PREFIX, Text, is_label_value};
use crate::workload::settings::{SettingSource, Settings, values};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PresetName(Text);

impl PresetName {
    pub fn text(&self) -> &Text {
        &self.0
    }
}

impl fmt::Display for PresetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for PresetName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // A list of several names is joined with spaces, and so is refused.
        let check = |words: Vec<Text>| match values::group(&words.join(" ")) {
            Ok(name) => Ok(Self(name)),
            Err(accepted) => Err(format!("a preset's name is {accepted}")),
        };
        CheckedValue(check).deserialize(deserializer)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct LabelKey(Text);

impl LabelKey {
    pub fn text(&self) -> Text {
        self.0.clone()
    }
}

impl Deref for LabelKey {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de> Deserialize<'de> for LabelKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let check = |words: Vec<Text>| {
            let key = words.join(" ");
            values::label_key(&key).map(Self).ok_or_else(|| format!("{key:?} is not a label key"))
        };
        CheckedValue(check).deserialize(deserializer)
    }
}

/// The values accepted for a label: one value, a list, or `"*"` for any.
#[derive(Clone, Debug)]
pub struct AcceptedValues(Vec<Text>);

impl AcceptedValues {
    /// None if any value is accepted.
    pub fn listed(&self) -> Option<&[Text]> {
        if self.0.iter().any(|value| value == "*") { None } else { Some(&self.0) }
    }

    pub fn contains(&self, value: &Text) -> bool {
        self.listed().is_none_or(|values| values.contains(value))
    }

    /// Takes a pod's value for the label. A pod that lacks the label is never accepted.
    pub fn accepts(&self, value: Option<&Text>) -> bool {
        value.is_some_and(|value| self.contains(value))
    }
}

impl fmt::Display for AcceptedValues {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("|"))
    }
}

impl Serialize for AcceptedValues {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [value] => value.serialize(serializer),
            values => values.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for AcceptedValues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let check = |values: Vec<Text>| {
            if let Some(bad) = values.iter().find(|value| *value != "*" && !is_label_value(value)) {
                return Err(format!("{bad:?} is not a label value"));
            }
            if values.is_empty() {
                return Err("a label needs a value, a list of values or \"*\"".into());
            }
            Ok(Self(values))
        };
        CheckedValue(check).deserialize(deserializer)
    }
}

/// Labels, each with the values that are accepted for it.
pub type LabelConditions = BTreeMap<LabelKey, AcceptedValues>;

/// Reads a preset's `match`.
pub fn deserialize_match<'de, D: Deserializer<'de>>(deserializer: D) -> Result<LabelConditions, D::Error> {
    let conditions = LabelConditions::deserialize(deserializer)?;
    if conditions.is_empty() {
        return Err(de::Error::custom("an empty match would take every pod"));
    }
    Ok(conditions)
}

/// A preset's `settings`, as annotations without the prefix.
#[derive(Clone, Debug, Default, Serialize)]
pub struct PresetSettings(pub Labels);

impl PresetSettings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de> Deserialize<'de> for PresetSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SettingsVisitor { source: SettingSource::Preset }).map(Self)
    }
}

/// Reads the `defaults` of `--config`, as annotations without the prefix.
pub fn deserialize_defaults<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    deserializer.deserialize_any(SettingsVisitor { source: SettingSource::Config })
}

/// Reads a map of settings, and refuses any that would not be taken from this source.
struct SettingsVisitor {
    source: SettingSource,
}

impl<'de> Visitor<'de> for SettingsVisitor {
    type Value = Labels;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("settings, such as `zone: required`")
    }

    fn visit_unit<E>(self) -> Result<Labels, E> {
        Ok(Labels::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
        let mut settings = Vec::new();
        while let Some(key) = map.next_key::<Text>()? {
            let name = key.trim().trim_start_matches(PREFIX);
            // `zones: [a, b]` means the same as the annotation's `a,b`.
            let check = |items: Vec<Text>| {
                let value = Text::from(items.join(","));
                match Settings::default().apply(name, &value, &self.source) {
                    Ok(()) => Ok(value),
                    Err(cause) => Err(format!("{name}: {cause}")),
                }
            };
            settings.push((name.to_ascii_lowercase(), map.next_value_seed(CheckedValue(check))?));
        }
        Ok(settings.into_iter().collect())
    }
}
