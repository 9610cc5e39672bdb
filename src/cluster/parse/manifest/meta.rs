//! Object metadata, with only the annotations that concern us.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::common::unix_seconds;
use super::limited::{Limited, MAX_NAME_BYTES, fail_if_over, text_prefix, truncate_text};
use crate::databases::patroni;
use crate::model::{CustomKind, DECISION_ANNOTATION, Decision, Labels, OwnerRef, PREFIX, PatroniStatus, Text};
use crate::workload::{is_misspelt_prefix, value_limit};

/// Room for every setting and as many misspellings.
const MAX_SETTINGS: usize = 32;
/// More rules than we ever list in a decision. Each listed rule is compared with each of the pod's rules.
const MAX_RULES_IN_DECISION: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    pub name: Text,
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    pub generate_name: Text,
    pub namespace: Text,
    pub uid: Text,
    pub resource_version: Text,
    pub generation: u64,
    creation_timestamp: Option<Text>,
    #[serde(deserialize_with = "fail_if_over::<_, _, 1000>")]
    pub labels: Option<Labels>,
    pub annotations: Option<Annotations>,
    #[serde(deserialize_with = "fail_if_over::<_, _, 1000>")]
    pub owner_references: Vec<Reference>,
    pub deletion_timestamp: Option<IgnoredAny>,
}

/// One entry of `ownerReferences`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    api_version: Text,
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    pub kind: Text,
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    name: Text,
    #[serde(deserialize_with = "text_prefix::<_, MAX_NAME_BYTES>")]
    pub uid: Text,
    controller: Option<bool>,
}

impl Meta {
    pub fn with_only_name(name: Text) -> Self {
        Self { name, ..Self::default() }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.value(key)
    }

    pub fn has_label(&self, (key, value): (&str, &str)) -> bool {
        self.label(key) == Some(value)
    }

    /// In seconds since 1970. An object that has not been created yet counts as the newest.
    pub fn created_at(&self) -> u32 {
        self.creation_timestamp.as_deref().and_then(unix_seconds).unwrap_or(u32::MAX)
    }

    /// Our annotations, without their prefix.
    pub fn settings(&self) -> Labels {
        self.annotations.iter().flat_map(|annotations| annotations.settings.iter().cloned()).collect()
    }

    /// The owner that controls the object or, where the labels show a custom set behind that owner, the set.
    pub fn controller(&self) -> Option<Arc<OwnerRef>> {
        let Reference { api_version, kind, name, uid, .. } =
            self.owner_references.iter().find(|owner| owner.controller == Some(true))?;
        let controller =
            OwnerRef { api_version: api_version.clone(), kind: kind.clone(), name: name.clone(), uid: uid.clone() };
        let set_behind = self.labels.as_ref().and_then(|labels| CustomKind::set_behind(&controller, labels));
        Some(Arc::new(set_behind.unwrap_or(controller)))
    }
}

#[derive(Default)]
pub struct Annotations {
    /// The name and value of each annotation that has our prefix.
    settings: Vec<(Text, Text)>,
    pub decision: Option<DecisionAnnotation>,
    /// On a claim, the node that the scheduler chose for the volume that is being made.
    pub selected_node: Option<Text>,
    /// Whether a pod is the mirror of a kubelet's static pod.
    pub is_mirror: bool,
    pub is_default_class: bool,
    pub patroni_status: Option<PatroniStatus>,
    /// The size of every annotation but the decision, as the API server counts it against its limit.
    pub bytes: usize,
}

/// The annotation in which we recorded what we did to a pod.
pub struct DecisionAnnotation {
    pub text: Text,
    /// Empty if the text cannot be read or is too large. None of the pod's rules is then taken to be ours.
    pub decision: Decision,
}

impl DecisionAnnotation {
    fn parse(text: Text) -> Self {
        let decision = match serde_json::from_str::<Limited<Decision, 5000>>(&text) {
            Ok(decision) if decision.rules.count() <= MAX_RULES_IN_DECISION => decision.into_inner(),
            _ => Decision::default(),
        };
        Self { text, decision }
    }
}

impl Annotations {
    fn add(&mut self, key: &str, value: Text) {
        if key == DECISION_ANNOTATION {
            self.decision = Some(DecisionAnnotation::parse(value));
            return;
        }
        self.bytes += key.len() + value.len();
        if let Some((prefix, name)) = key.split_at_checked(PREFIX.len())
            && prefix.eq_ignore_ascii_case(PREFIX)
        {
            self.add_setting(name, &value);
            return;
        }
        match key {
            "volume.kubernetes.io/selected-node" => self.selected_node = Some(truncate_text(value, MAX_NAME_BYTES)),
            "storageclass.kubernetes.io/is-default-class" => self.is_default_class = value == *"true",
            "status" => self.patroni_status = patroni::parse_annotation(&value),
            "kubernetes.io/config.mirror" => self.is_mirror = true,
            // The whole key is no setting's name, so it is reported as a bad setting.
            _ if is_misspelt_prefix(key) => self.add_setting(key, ""),
            _ => {}
        }
    }

    /// Of two names that differ only in case, the first counts.
    fn add_setting(&mut self, name: &str, value: &str) {
        if self.settings.len() >= MAX_SETTINGS
            || self.settings.iter().any(|(known, _)| known.eq_ignore_ascii_case(name))
        {
            return;
        }
        // One byte over the limit is enough to refuse the value later, so no more is kept.
        let kept_value = value.get(..value.ceil_char_boundary(value_limit(name) + 1)).unwrap_or_default();
        self.settings.push((truncate_text(name.into(), MAX_NAME_BYTES), kept_value.into()));
    }
}

/// Annotations can be large, so each is looked at and dropped in turn, and no map of them is built.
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
            self.add(&key, value);
        }
        Ok(self)
    }
}
