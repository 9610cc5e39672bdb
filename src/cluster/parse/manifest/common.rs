//! What objects of every kind have in common.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::limited::text_prefix;
use super::meta::Meta;
use crate::model::Text;

/// The scheduler's message on a Pending pod is kept with the pod, and has no limit of its own.
const MAX_MESSAGE_BYTES: usize = 2048;

/// The outline of most objects.
#[derive(Default, Deserialize)]
#[serde(default, bound = "Spec: Default + Deserialize<'de>, Status: Default + Deserialize<'de>")]
pub struct Manifest<Spec, Status = IgnoredAny> {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Status,
}

/// One entry of `status.conditions`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    pub r#type: Text,
    pub status: Text,
    #[serde(deserialize_with = "text_prefix::<_, MAX_MESSAGE_BYTES>")]
    pub message: Text,
    #[serde(rename = "lastTransitionTime")]
    last_transition_time: Option<Text>,
}

impl Condition {
    pub fn is(&self, r#type: &str, status: &str) -> bool {
        self.r#type == *r#type && self.status == *status
    }

    /// In seconds since 1970.
    pub fn since(&self) -> Option<u32> {
        unix_seconds(self.last_transition_time.as_ref()?)
    }
}

/// Reads a time such as `2026-01-01T00:00:00Z`.
pub fn unix_seconds(time: &str) -> Option<u32> {
    time.parse::<Timestamp>().ok()?.as_second().try_into().ok()
}

/// What the reader of each kind returns.
pub struct MetaAndRecord<T> {
    pub metadata: Meta,
    /// None for an object that no longer matters, such as a finished pod.
    pub record: Option<T>,
}

impl<T> MetaAndRecord<T> {
    pub fn kept(metadata: Meta, record: T) -> Self {
        Self { metadata, record: Some(record) }
    }

    pub fn ignored(metadata: Meta) -> Self {
        Self { metadata, record: None }
    }

    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> MetaAndRecord<U> {
        MetaAndRecord { metadata: self.metadata, record: self.record.map(convert) }
    }
}

/// Chart templates leave `annotations:` and the like with nothing after them. That reads as null, and means absent.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().filter(|item| !item.is_null()).map(without_nulls).collect(),
        other => other,
    }
}
