//! Objects from manifests and dumps. Lists are read an item at a time, so a large dump is never one tree.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::Resource;
use super::manifest::{Object, Record, without_nulls};

const MAX_DEPTH: usize = 100;
/// Aliases can multiply a small file, so what they repeat is limited by the file's own size.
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
    /// Of the optional objects that could not be read.
    pub warnings: Vec<String>,
    fault: Option<String>,
}

impl Manifests {
    /// Calls `progress` with the number of bytes read so far.
    pub fn parse(text: &str, progress: impl FnMut(usize)) -> Result<Self, FileError> {
        let is_json = text.trim_start().starts_with(['{', '['])
            && serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().all(|value| value.is_ok());
        let mut reader = BufReader::with_capacity(1 << 20, Counted { rest: text.as_bytes(), read: 0, progress });
        let mut all = Self::default();
        if is_json {
            for document in serde_json::Deserializer::from_reader(reader).into_iter() {
                all.add(document?);
            }
        } else {
            let most = text.len() + SPARE_NODES;
            let budget = serde_saphyr::budget! {
                max_reader_input_bytes: None, max_depth: MAX_DEPTH, max_documents: most, max_events: 2 * most, max_nodes: most,
                max_total_scalar_bytes: 2 * text.len() + 64 * SPARE_NODES, max_total_comment_bytes: most,
            };
            let options = serde_saphyr::options! {
                budget: budget, strict_booleans: true, legacy_octal_numbers: true, with_snippet: false,
                duplicate_keys: serde_saphyr::options::DuplicateKeyPolicy::LastWins,
            };
            for document in serde_saphyr::read_with_options(&mut reader, options) {
                all.add(document.map_err(|error| FileError::Yaml(error.into()))?);
            }
        }
        all.checked()
    }

    /// Fails on the first object of a kind that we read which could not be read.
    pub fn checked(mut self) -> Result<Self, FileError> {
        self.fault.take().map_or(Ok(self), |fault| Err(FileError::Object(fault)))
    }

    pub fn add(&mut self, other: Self) {
        self.warnings.extend(other.warnings);
        self.objects.extend(other.objects);
        self.fault = self.fault.take().or(other.fault);
    }

    pub fn of(value: Value) -> Self {
        let value = without_nulls(value);
        let text = |pointer: &str| value.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let Some(resource) = Resource::find(text("/apiVersion"), text("/kind")) else { return Self::default() };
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

impl<'de> Deserialize<'de> for Manifests {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Manifests {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            self.add(item);
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                self.add(map.next_value()?);
            } else {
                fields.insert(key, map.next_value()?);
            }
        }
        self.add(Self::of(fields.into()));
        Ok(self)
    }
}

struct Counted<'a, F> {
    rest: &'a [u8],
    read: usize,
    progress: F,
}

impl<F: FnMut(usize)> Read for Counted<'_, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.rest.read(buffer)?;
        self.read += count;
        (self.progress)(self.read);
        Ok(count)
    }
}
