//! The `--config` file. Values are checked as they are read, so that an error has its line.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::settings::Settings;
use super::{Preset, Source, values};
use crate::model::{Labels, PREFIX, Template, Text, is_label_value};

const BUILT_IN: &str = include_str!("presets.yaml");

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.render_with_formatter(&serde_saphyr::UserMessageFormatter))]
pub struct ConfigError(Box<serde_saphyr::Error>);

/// Cluster-wide defaults, and every preset in the order in which they are tried.
#[derive(Debug, Default)]
pub struct Config {
    pub defaults: Labels,
    pub presets: Vec<Arc<Preset>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, deserialize_with = "defaults")]
    defaults: Labels,
    presets: Option<Vec<Arc<Preset>>>,
}

impl Config {
    /// The user's presets come before the built-in ones, and replace any of the same name.
    pub fn parse(yaml: &str) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        for text in [yaml, BUILT_IN] {
            let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
            let files = serde_saphyr::from_multiple_with_options::<Option<File>>(text, options);
            for file in files.map_err(|error| ConfigError(error.into()))?.into_iter().flatten() {
                config.defaults =
                    config.defaults.iter().chain(file.defaults.iter()).map(|(k, v)| (k.clone(), v.clone())).collect();
                for preset in file.presets.into_iter().flatten() {
                    if !config.presets.iter().any(|known| known.name == preset.name) {
                        config.presets.push(preset);
                    }
                }
            }
        }
        Ok(config)
    }

    pub fn preset_for(&self, template: &Template) -> Option<&Arc<Preset>> {
        self.presets.iter().find(|preset| preset.matches(template) && !preset.leaves_out(template))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PresetName(Text);

impl<'de> Deserialize<'de> for PresetName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Checked(|words: Vec<Text>| {
            values::group(&words.join(" ")).map(Self).map_err(|accepted| format!("a preset's name is {accepted}"))
        })
        .deserialize(deserializer)
    }
}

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
        Checked(check).deserialize(deserializer)
    }
}

/// The values accepted for a label: one, a list, or `"*"` for any.
#[derive(Clone, Debug)]
pub struct Values(Vec<Text>);

impl Values {
    pub fn listed(&self) -> Option<&[Text]> {
        Some(self.0.as_slice()).filter(|values| !values.iter().any(|value| value == "*"))
    }

    pub fn contains(&self, value: &Text) -> bool {
        self.listed().is_none_or(|values| values.contains(value))
    }
}

impl fmt::Display for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("|"))
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.as_slice() {
            [value] => value.serialize(serializer),
            values => values.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let check = |values: Vec<Text>| match values.iter().find(|value| *value != "*" && !is_label_value(value)) {
            Some(bad) => Err(format!("{bad:?} is not a label value")),
            None if values.is_empty() => Err("a label needs a value, a list of values or \"*\"".into()),
            None => Ok(Self(values)),
        };
        Checked(check).deserialize(deserializer)
    }
}

pub fn not_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<LabelKey, Values>, D::Error> {
    let labels = BTreeMap::deserialize(deserializer)?;
    Some(labels)
        .filter(|labels| !labels.is_empty())
        .ok_or_else(|| de::Error::custom("an empty match would take every pod"))
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct PresetSettings(pub Labels);

impl PresetSettings {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'de> Deserialize<'de> for PresetSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SettingsMap(Source::Preset)).map(Self)
    }
}

fn defaults<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    deserializer.deserialize_any(SettingsMap(Source::Config))
}

struct SettingsMap(Source);

impl<'de> Visitor<'de> for SettingsMap {
    type Value = Labels;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("settings, such as `zone: required`")
    }

    fn visit_unit<E>(self) -> Result<Labels, E> {
        Ok(Labels::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
        let mut found = Vec::new();
        while let Some(key) = map.next_key::<Text>()? {
            let name = key.trim().trim_start_matches(PREFIX);
            let check = |items: Vec<Text>| {
                let value = Text::from(items.join(","));
                Settings::default()
                    .apply(name, &value, &self.0)
                    .map(|()| value)
                    .map_err(|cause| format!("{name}: {cause}"))
            };
            found.push((name.to_ascii_lowercase(), map.next_value_seed(Checked(check))?));
        }
        Ok(found.into_iter().collect())
    }
}

/// Reads a scalar or a list of them, and checks it while the parser still knows where it is.
pub(super) struct Checked<F>(pub F);

impl<T, F: FnOnce(Vec<Text>) -> Result<T, String>> Checked<F> {
    fn one<E: de::Error>(self, value: &dyn fmt::Display) -> Result<T, E> {
        self.0(vec![value.to_string().trim().into()]).map_err(E::custom)
    }
}

impl<'de, T, F: FnOnce(Vec<Text>) -> Result<T, String>> DeserializeSeed<'de> for Checked<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T, F: FnOnce(Vec<Text>) -> Result<T, String>> Visitor<'de> for Checked<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or a list of values")
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<T, E> {
        self.one(&value)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.one(&value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.one(&value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.one(&value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        self.0(Vec::deserialize(de::value::SeqAccessDeserializer::new(items))?).map_err(de::Error::custom)
    }
}
