//! Finds the objects in a user's manifests and dumps. Lists are read an item at a time, so that a large dump is never
//! in memory as one JSON tree.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::manifest::{Object, Record, without_nulls};
use crate::cluster::resource::Resource;
use crate::workload::is_database_kind;

/// Deeper than any real object, and shallow enough for the stack.
const MAX_YAML_DEPTH: usize = 100;
/// YAML aliases can multiply a small file. So all of a file's documents together may hold only this many more values
/// than the file has bytes.
const MAX_EXTRA_YAML_VALUES: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("{}", .0.render_with_formatter(&serde_saphyr::UserMessageFormatter))]
    Yaml(Box<serde_saphyr::Error>),
    #[error(transparent)]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Object(String),
}

/// Decodes text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The objects of the kinds that we read. Anything else in a file is skipped.
#[derive(Default)]
pub struct Manifests {
    /// Each object, with its whole JSON if `plan` may need that to make pods from it or to place it.
    pub objects: Vec<(Object, Option<Value>)>,
    /// Database resources of the kinds that the server does not watch.
    pub unwatched: Vec<Value>,
    /// One line for each NodePool or node class that could not be read.
    pub warnings: Vec<String>,
    /// Why the first unreadable object of any other kind could not be read.
    first_error: Option<String>,
}

impl Manifests {
    /// Reads a stream of JSON values, or of YAML documents.
    pub fn parse(text: &str) -> Result<Self, FileError> {
        let documents: Vec<Self> = if is_json(text) {
            serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>()?
        } else {
            serde_saphyr::from_multiple_with_options(text, yaml_options(text.len()))
                .map_err(|error| FileError::Yaml(error.into()))?
        };
        let mut all = Self::default();
        for document in documents {
            all.add(document);
        }
        all.checked()
    }

    /// Fails if an object that cannot be done without was unreadable.
    pub fn checked(mut self) -> Result<Self, FileError> {
        match self.first_error.take() {
            Some(error) => Err(FileError::Object(error)),
            None => Ok(self),
        }
    }

    pub fn add(&mut self, other: Self) {
        self.warnings.extend(other.warnings);
        self.objects.extend(other.objects);
        self.unwatched.extend(other.unwatched);
        if self.first_error.is_none() {
            self.first_error = other.first_error;
        }
    }

    /// Reads one object. An error is kept in the result, for the caller to check.
    pub fn of(json: Value) -> Self {
        let json = without_nulls(json);
        let text_at = |pointer: &str| json.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let api_version = text_at("/apiVersion");
        let kind = text_at("/kind");
        let name = text_at("/metadata/name");

        let mut manifests = Self::default();
        let Some(resource) = Resource::find(api_version, kind) else {
            if is_database_kind(api_version, kind) {
                manifests.unwatched = vec![json];
            }
            return manifests;
        };
        match resource.read(&json) {
            // A chart's hook pod may have only `generateName`, and is skipped. Nothing else can go without a name.
            Ok(object) if object.name.is_empty() && resource == Resource::Pod => {}
            Ok(object) if object.name.is_empty() => manifests.first_error = Some(format!("a {kind} has no name")),
            Ok(object) if needs_whole_json(&object) => manifests.objects = vec![(object, Some(json))],
            Ok(object) => manifests.objects = vec![(object, None)],
            Err(error) if matches!(resource, Resource::NodePool | Resource::NodeClass(_)) => {
                manifests.warnings = vec![format!("{kind} {name:?} is skipped: {error}")];
            }
            Err(error) => manifests.first_error = Some(format!("{kind} {name:?}: {error}")),
        }
        manifests
    }
}

/// Whether pods are yet to be made from the object, or it is a pod that is yet to be placed.
fn needs_whole_json(object: &Object) -> bool {
    match &object.record {
        Some(Record::Pod(pod)) => pod.node.is_none(),
        Some(Record::Owner(_)) => true,
        _ => false,
    }
}

/// YAML may begin with a brace too, so the whole text has to be tried.
fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
        && serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok())
}

/// As lenient as kubectl. Every limit holds for the whole input, not for each document.
fn yaml_options(file_bytes: usize) -> serde_saphyr::Options {
    let max_values = file_bytes + MAX_EXTRA_YAML_VALUES;
    let max_scalar_bytes = 2 * file_bytes + 64 * MAX_EXTRA_YAML_VALUES;
    let budget = serde_saphyr::budget! {
        max_depth: MAX_YAML_DEPTH,
        max_documents: max_values,
        max_events: 2 * max_values,
        max_nodes: max_values,
        max_aliases: max_values,
        max_anchors: max_values,
        max_merge_keys: max_values,
        enforce_alias_anchor_ratio: false,
        max_total_scalar_bytes: max_scalar_bytes,
        max_total_comment_bytes: max_values,
        max_buffered_comment_events: max_values,
    };
    serde_saphyr::options! {
        budget: budget,
        strict_booleans: true,
        legacy_octal_numbers: true,
        with_snippet: false,
        duplicate_keys: serde_saphyr::options::DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: serde_saphyr::options::NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
    }
}

impl<'de> Deserialize<'de> for Manifests {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ObjectFinder::InDocument.deserialize(deserializer)
    }
}

/// Walks one value of a file, and collects the objects in it. The variant says where the value is.
#[derive(Clone, Copy)]
enum ObjectFinder {
    InDocument,
    /// Under the key `items`. That key comes before the `kind` which says whether the parent is a list of objects, so
    /// any value is accepted here.
    InItems,
}

impl ObjectFinder {
    fn visit_scalar<E: de::Error>(self, scalar: de::Unexpected<'_>) -> Result<Manifests, E> {
        match self {
            Self::InDocument => Err(E::invalid_type(scalar, &self)),
            Self::InItems => Ok(Manifests::default()),
        }
    }
}

impl<'de> DeserializeSeed<'de> for ObjectFinder {
    type Value = Manifests;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Manifests, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ObjectFinder {
    type Value = Manifests;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E>(self) -> Result<Manifests, E> {
        Ok(Manifests::default())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Manifests, E> {
        self.visit_scalar(de::Unexpected::Bool(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Manifests, E> {
        self.visit_scalar(de::Unexpected::Signed(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Manifests, E> {
        self.visit_scalar(de::Unexpected::Unsigned(value))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Manifests, E> {
        self.visit_scalar(de::Unexpected::Float(value))
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<Manifests, E> {
        self.visit_scalar(de::Unexpected::Other("plain text"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Manifests, A::Error> {
        let mut all = Manifests::default();
        while let Some(item) = items.next_element_seed(self)? {
            all.add(item);
        }
        Ok(all)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Manifests, A::Error> {
        let mut items = Manifests::default();
        let mut other_fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                items = map.next_value_seed(Self::InItems)?;
            } else {
                other_fields.insert(key, map.next_value()?);
            }
        }
        let is_list = other_fields.get("kind").and_then(Value::as_str).is_none_or(|kind| kind.ends_with("List"));
        Ok(if is_list { items } else { Manifests::of(other_fields.into()) })
    }
}
