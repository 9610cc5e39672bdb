//! Reads a user's manifests and dumps.

use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeSeed;
use serde_json::Value;
use serde_json::value::RawValue;
use serde_saphyr::Spanned;

use super::finder::{JsonLines, ObjectFinder};
use super::manifest::{Object, Record, without_nulls};
use super::other_kinds::OtherKind;
use crate::cluster::resource::Resource;
use crate::model::Text;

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
    #[error("line {}: {}", .0.line.unwrap_or(1), .0.cause)]
    Object(Refusal),
}

/// Why a part of a file cannot be read.
#[derive(Debug)]
pub struct Refusal {
    /// None for a value that is no object. It gets the line of its document.
    pub line: Option<usize>,
    pub cause: String,
}

/// Decodes text as editors and shells save it: UTF-8 or UTF-16, with or without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Where an object begins.
#[derive(Clone, Default)]
pub struct PlaceInFile {
    pub file: Text,
    pub line: usize,
}

impl fmt::Display for PlaceInFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: line {}", self.file, self.line)
    }
}

/// An object of a kind that we read.
pub struct ObjectInFile {
    pub object: Object,
    /// The whole JSON, if `plan` may need that to make pods from the object or to place it.
    pub manifest: Option<Value>,
    pub place: PlaceInFile,
}

/// An object of a kind that the server does not watch, and that may be a database all the same.
pub struct OtherObject {
    pub manifest: Value,
    pub kind: OtherKind,
    pub place: PlaceInFile,
}

/// What matters of some files. Services, Secrets and the like are dropped.
#[derive(Default)]
pub struct Manifests {
    pub objects: Vec<ObjectInFile>,
    pub others: Vec<OtherObject>,
    /// One line for each NodePool or node class that could not be read.
    pub warnings: Vec<String>,
    /// Why the first unreadable object of any other kind could not be read.
    first_error: Option<Refusal>,
}

impl Manifests {
    /// Reads a stream of JSON values, or of YAML documents.
    pub fn parse(text: &str) -> Result<Self, FileError> {
        let mut all = Self::default();
        if let Some(documents) = json_documents(text) {
            let lines = JsonLines::new(text);
            for document in documents {
                let line = lines.line_of(document.get());
                all.add(ObjectFinder::for_json(&lines).deserialize(document)?.checked(line)?);
            }
        } else {
            let documents = serde_saphyr::from_multiple_with_options::<Spanned<Self>>(text, yaml_options(text.len()));
            for document in documents.map_err(|error| FileError::Yaml(error.into()))? {
                all.add(document.value.checked(document.referenced.line().try_into().unwrap_or(0))?);
            }
        }
        Ok(all)
    }

    /// Notes the name of the file, for the messages about its objects.
    #[must_use]
    pub fn in_file(mut self, name: &Text) -> Self {
        let places = self.objects.iter_mut().map(|object| &mut object.place);
        for place in places.chain(self.others.iter_mut().map(|other| &mut other.place)) {
            place.file = name.clone();
        }
        self
    }

    /// Fails if an object that cannot be done without was unreadable.
    fn checked(mut self, document_line: usize) -> Result<Self, FileError> {
        match self.first_error.take() {
            Some(refusal) => Err(FileError::Object(Refusal { line: refusal.line.or(Some(document_line)), ..refusal })),
            None => Ok(self),
        }
    }

    pub(super) fn refusal(line: Option<usize>, cause: String) -> Self {
        Self { first_error: Some(Refusal { line, cause }), ..Self::default() }
    }

    pub fn add(&mut self, other: Self) {
        self.warnings.extend(other.warnings);
        self.objects.extend(other.objects);
        self.others.extend(other.others);
        if self.first_error.is_none() {
            self.first_error = other.first_error;
        }
    }

    /// Reads one object that we have made ourselves, from the object at this place.
    pub fn of_sample(json: Value, place: &PlaceInFile) -> Result<Vec<ObjectInFile>, FileError> {
        Ok(Self::of(json, place.clone()).checked(place.line)?.objects)
    }

    /// An error is kept in the result, for the caller to check.
    pub(super) fn of(json: Value, place: PlaceInFile) -> Self {
        let json = without_nulls(json);
        let text_at = |pointer: &str| json.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let kind = text_at("/kind");
        let name = text_at("/metadata/name");
        let line = Some(place.line);

        let mut manifests = Self::default();
        let Some(resource) = Resource::find(text_at("/apiVersion"), kind) else {
            manifests.others.extend(OtherKind::of(&json).map(|kind| OtherObject { manifest: json, kind, place }));
            return manifests;
        };
        match resource.read(&json) {
            // A chart's hook pod may have only `generateName`, and is skipped. Nothing else can go without a name.
            Ok(object) if object.name.is_empty() && resource == Resource::Pod => {}
            Ok(object) if object.name.is_empty() => {
                return Self::refusal(line, format!("a {kind} has no name"));
            }
            Ok(object) => {
                let manifest = needs_whole_json(&object).then_some(json);
                manifests.objects = vec![ObjectInFile { object, manifest, place }];
            }
            Err(error) if matches!(resource, Resource::NodePool | Resource::NodeClass(_)) => {
                manifests.warnings = vec![format!("{kind} {name:?} is skipped: {error}")];
            }
            Err(error) => return Self::refusal(line, format!("{kind} {name:?}: {error}")),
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

/// None for a text that is no JSON. YAML may begin with a brace too, so the whole text has to be tried.
fn json_documents(text: &str) -> Option<Vec<&RawValue>> {
    if !text.trim_start().starts_with(['{', '[']) {
        return None;
    }
    serde_json::Deserializer::from_str(text).into_iter().collect::<Result<_, _>>().ok()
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
