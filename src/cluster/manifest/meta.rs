//! Object metadata, with only the annotations that concern us.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::within::{Within, or_unreadable};
use crate::model::{CustomKind, DECISION_ANNOTATION, Decision, Labels, OwnerRef, PREFIX, Text};
use crate::workload::value_limit;

/// Room for every setting and as many misspellings.
const MAX_SETTINGS: usize = 32;
/// More than we ever list. Each is compared with each of the pod's.
const MAX_RULES: usize = 64;

/// Longer than any name that the API server accepts. It checks a pod only after admission, and some names never.
pub const LONG_NAME: usize = 320;

/// The start of a string.
pub fn clipped<'de, D: Deserializer<'de>, const BYTES: usize>(deserializer: D) -> Result<Text, D::Error> {
    Text::deserialize(deserializer).map(|text| clip(text, BYTES))
}

pub fn clip(text: Text, bytes: usize) -> Text {
    if text.len() <= bytes { text } else { text.get(..text.floor_char_boundary(bytes)).unwrap_or_default().into() }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    pub name: Text,
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    pub generate_name: Text,
    pub namespace: Text,
    pub uid: Text,
    pub resource_version: Text,
    pub generation: u64,
    creation_timestamp: Option<Text>,
    #[serde(deserialize_with = "or_unreadable::<_, _, 1000>")]
    pub labels: Option<Labels>,
    pub annotations: Option<Annotations>,
    #[serde(deserialize_with = "or_unreadable::<_, _, 1000>")]
    pub owner_references: Vec<Reference>,
    pub deletion_timestamp: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    api_version: Text,
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    pub kind: Text,
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    name: Text,
    #[serde(deserialize_with = "clipped::<_, LONG_NAME>")]
    pub uid: Text,
    controller: Option<bool>,
}

impl Meta {
    pub fn named(name: Text) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.value(key)
    }

    /// In seconds since 1970. An object that has not been created yet is the newest.
    pub fn created_at(&self) -> u32 {
        let time = self.creation_timestamp.as_ref().and_then(|text| text.parse::<Timestamp>().ok());
        time.and_then(|time| time.as_second().try_into().ok()).unwrap_or(u32::MAX)
    }

    pub fn settings(&self) -> Labels {
        self.annotations.iter().flat_map(|annotations| annotations.settings.iter().cloned()).collect()
    }

    pub fn controller(&self) -> Option<Arc<OwnerRef>> {
        let Reference { api_version, kind, name, uid, .. } =
            self.owner_references.iter().find(|owner| owner.controller == Some(true))?;
        let controller =
            OwnerRef { api_version: api_version.clone(), kind: kind.clone(), name: name.clone(), uid: uid.clone() };
        let behind = self.labels.as_ref().and_then(|labels| CustomKind::set_behind(&controller, labels));
        Some(Arc::new(behind.unwrap_or(controller)))
    }
}

#[derive(Default)]
pub struct Annotations {
    settings: Vec<(Text, Text)>,
    /// A decision that cannot be read is an empty one: no rule is taken to be ours.
    pub decision: Option<(Text, Decision)>,
    pub selected_node: Option<Text>,
    pub is_mirror: bool,
    pub is_default_class: bool,
    /// Of all but the decision, as the API server counts them against its limit.
    pub bytes: usize,
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Annotations {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of annotations")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<Cow<'_, str>, Text>()? {
            if key == DECISION_ANNOTATION {
                let decision = serde_json::from_str::<Within<Decision, 5000>>(&value).ok().map(Within::into_inner);
                let decision = decision.filter(|decision| decision.rules.count() <= MAX_RULES);
                self.decision = Some((value, decision.unwrap_or_default()));
                continue;
            }
            self.bytes += key.len() + value.len();
            match key.split_at_checked(PREFIX.len()) {
                Some((prefix, name)) if prefix.eq_ignore_ascii_case(PREFIX) && self.settings.len() < MAX_SETTINGS => {
                    // Just enough of a long value is kept to refuse it.
                    let kept = value.get(..value.ceil_char_boundary(value_limit(name) + 1)).unwrap_or_default();
                    if !self.settings.iter().any(|(known, _)| known.eq_ignore_ascii_case(name)) {
                        self.settings.push((clip(name.into(), LONG_NAME), kept.into()));
                    }
                }
                _ if key == "volume.kubernetes.io/selected-node" => self.selected_node = Some(clip(value, LONG_NAME)),
                _ if key == "storageclass.kubernetes.io/is-default-class" => self.is_default_class = value == *"true",
                _ => self.is_mirror |= key == "kubernetes.io/config.mirror",
            }
        }
        Ok(self)
    }
}
