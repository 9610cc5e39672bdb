//! Objects from manifests and dumps. Lists are read an item at a time, so a large dump is never one tree.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::Resource;
use super::manifest::{Object, Record, without_nulls};
use crate::workload::is_database_kind;

const MAX_DEPTH: usize = 100;
/// Aliases can multiply a small file, so all of its documents together may hold this many more values
/// than it has bytes.
const SPARE_NODES: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{}", .0.render_with_formatter(&serde_saphyr::UserMessageFormatter))]
    Yaml(Box<serde_saphyr::Error>),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Object(String),
}

/// Text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The objects of the kinds that we read. Anything else in a file is skipped.
#[derive(Default)]
pub struct Manifests {
    /// Each with its whole text, if pods are yet to be made or placed from it.
    pub objects: Vec<(Object, Option<Value>)>,
    /// Database resources of the kinds that no replica watches.
    pub unwatched: Vec<Value>,
    /// Of the optional objects that could not be read.
    pub warnings: Vec<String>,
    fault: Option<String>,
}

impl Manifests {
    pub fn parse(text: &str) -> Result<Self, FileError> {
        let is_json = text.trim_start().starts_with(['{', '['])
            && serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok());
        let documents: Vec<Self> = if is_json {
            serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>()?
        } else {
            serde_saphyr::from_multiple_with_options(text, yaml_options(text.len()))
                .map_err(|error| FileError::Yaml(error.into()))?
        };
        let mut all = Self::default();
        documents.into_iter().for_each(|document| all.add(document));
        all.checked()
    }

    /// Fails on the first object of a kind that we read which could not be read.
    pub fn checked(mut self) -> Result<Self, FileError> {
        self.fault.take().map_or(Ok(self), |fault| Err(FileError::Object(fault)))
    }

    pub fn add(&mut self, other: Self) {
        self.warnings.extend(other.warnings);
        self.objects.extend(other.objects);
        self.unwatched.extend(other.unwatched);
        self.fault = self.fault.take().or(other.fault);
    }

    pub fn of(value: Value) -> Self {
        let value = without_nulls(value);
        let text = |pointer: &str| value.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let Some(resource) = Resource::find(text("/apiVersion"), text("/kind")) else {
            let is_database = is_database_kind(text("/apiVersion"), text("/kind"));
            return Self { unwatched: Vec::from_iter(is_database.then_some(value)), ..Self::default() };
        };
        match resource.read(&value) {
            // A chart's hook pod may have only `generateName`. Nothing else can go without a name.
            Ok(object) if object.name.is_empty() => Self {
                fault: (resource != Resource::Pod).then(|| format!("a {} has no name", text("/kind"))),
                ..Self::default()
            },
            Ok(object) => {
                let is_source = match &object.record {
                    Some(Record::Pod(pod)) => pod.node.is_none(),
                    record => matches!(record, Some(Record::Owner(_))),
                };
                Self { objects: vec![(object, is_source.then_some(value))], ..Self::default() }
            }
            Err(error) if matches!(resource, Resource::NodePool | Resource::NodeClass(_)) => Self {
                warnings: vec![format!("{} {:?} is skipped: {error}", text("/kind"), text("/metadata/name"))],
                ..Self::default()
            },
            Err(error) => Self {
                fault: Some(format!("{} {:?}: {error}", text("/kind"), text("/metadata/name"))),
                ..Self::default()
            },
        }
    }
}

/// As lenient as kubectl. Every limit holds for the whole input, not for each document.
fn yaml_options(bytes: usize) -> serde_saphyr::Options {
    let most = bytes + SPARE_NODES;
    let most_bytes = 2 * bytes + 64 * SPARE_NODES;
    let budget = serde_saphyr::budget! {
        max_depth: MAX_DEPTH, max_documents: most, max_events: 2 * most, max_nodes: most,
        max_aliases: most, max_anchors: most, max_merge_keys: most, enforce_alias_anchor_ratio: false,
        max_total_scalar_bytes: most_bytes, max_total_comment_bytes: most, max_buffered_comment_events: most,
    };
    serde_saphyr::options! {
        budget: budget, strict_booleans: true, legacy_octal_numbers: true, with_snippet: false,
        duplicate_keys: serde_saphyr::options::DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: serde_saphyr::options::NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
    }
}

impl<'de> Deserialize<'de> for Manifests {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Place::Document.deserialize(deserializer)
    }
}

/// Where a value stands in a file.
#[derive(Clone, Copy)]
enum Place {
    Document,
    /// Under `items`, which come before the `kind` that says whether they are a list's. They may be anything.
    Items,
}

impl Place {
    fn scalar<E: de::Error>(self, found: de::Unexpected<'_>) -> Result<Manifests, E> {
        match self {
            Self::Document => Err(E::invalid_type(found, &self)),
            Self::Items => Ok(Manifests::default()),
        }
    }
}

impl<'de> DeserializeSeed<'de> for Place {
    type Value = Manifests;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Manifests, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Place {
    type Value = Manifests;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E>(self) -> Result<Manifests, E> {
        Ok(Manifests::default())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Manifests, E> {
        self.scalar(de::Unexpected::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Manifests, E> {
        self.scalar(de::Unexpected::Signed(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Manifests, E> {
        self.scalar(de::Unexpected::Unsigned(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Manifests, E> {
        self.scalar(de::Unexpected::Float(value))
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Manifests, E> {
        self.scalar(de::Unexpected::Other("plain text"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Manifests, A::Error> {
        let mut all = Manifests::default();
        while let Some(item) = items.next_element_seed(self)? {
            all.add(item);
        }
        Ok(all)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Manifests, A::Error> {
        let (mut fields, mut items) = (Map::new(), Manifests::default());
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                items = map.next_value_seed(Self::Items)?;
            } else {
                fields.insert(key, map.next_value()?);
            }
        }
        let is_list = fields.get("kind").and_then(Value::as_str).is_none_or(|kind| kind.ends_with("List"));
        Ok(if is_list { items } else { Manifests::of(fields.into()) })
    }
}
