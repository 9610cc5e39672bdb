//! Finds the objects in a file, and the line on which each begins. Lists are read an item at a time, so that a large
//! dump is never in memory as one JSON tree.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use super::files::{Manifests, PlaceInFile};

/// A document that has one of these keys twice is two objects that were joined without `---`.
const KEYS_OF_ONE_OBJECT: [&str; 3] = ["apiVersion", "kind", "metadata"];

/// Gives the line of each key in a JSON text, which `serde_json` tells only in its own errors.
pub(super) struct JsonLines<'a> {
    text: &'a str,
    /// The offset up to which the lines have been counted, and the line there.
    counted: Cell<(usize, usize)>,
}

impl<'a> JsonLines<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, counted: Cell::new((0, 1)) }
    }

    /// `part` must be a slice of the text that does not lie before the last one that was asked about.
    pub fn line_of(&self, part: &str) -> usize {
        let offset = part.as_ptr().addr().saturating_sub(self.text.as_ptr().addr());
        let (counted_to, line) = self.counted.get();
        let line = line + self.text.get(counted_to..offset).map_or(0, |between| between.matches('\n').count());
        self.counted.set((offset, line));
        line
    }
}

impl<'de> Deserialize<'de> for Manifests {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ObjectFinder { depth: Depth::InDocument, json_lines: None }.deserialize(deserializer)
    }
}

/// Walks one value of a file, and collects the objects in it.
#[derive(Clone, Copy)]
pub(super) struct ObjectFinder<'a> {
    depth: Depth,
    /// None for YAML.
    json_lines: Option<&'a JsonLines<'a>>,
}

#[derive(Clone, Copy)]
enum Depth {
    InDocument,
    /// Under the key `items`. That key comes before the `kind` which says whether the parent is a list of objects, so
    /// any value is accepted here.
    InItems,
}

impl<'a> ObjectFinder<'a> {
    pub fn for_json(lines: &'a JsonLines<'a>) -> Self {
        Self { depth: Depth::InDocument, json_lines: Some(lines) }
    }

    /// The map's next key, with its line.
    fn next_key<'de, A: MapAccess<'de>>(self, map: &mut A) -> Result<Option<(String, usize)>, A::Error> {
        let Some(lines) = self.json_lines else {
            let key = map.next_key::<Spanned<String>>()?;
            return Ok(key.map(|key| (key.value, key.referenced.line().try_into().unwrap_or(0))));
        };
        let Some(key) = map.next_key::<&RawValue>()? else { return Ok(None) };
        Ok(Some((String::deserialize(key).map_err(de::Error::custom)?, lines.line_of(key.get()))))
    }

    fn refuse_scalar(self, what: &str) -> Manifests {
        match self.depth {
            Depth::InDocument => {
                Manifests::refusal(None, format!("expected a Kubernetes object or a list, not {what}"))
            }
            Depth::InItems => Manifests::default(),
        }
    }
}

impl<'de> DeserializeSeed<'de> for ObjectFinder<'_> {
    type Value = Manifests;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Manifests, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for ObjectFinder<'_> {
    type Value = Manifests;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or a list of them")
    }

    fn visit_unit<E>(self) -> Result<Manifests, E> {
        Ok(Manifests::default())
    }

    fn visit_bool<E>(self, _: bool) -> Result<Manifests, E> {
        Ok(self.refuse_scalar("true or false"))
    }

    fn visit_i64<E>(self, _: i64) -> Result<Manifests, E> {
        Ok(self.refuse_scalar("a number"))
    }

    fn visit_u64<E>(self, _: u64) -> Result<Manifests, E> {
        Ok(self.refuse_scalar("a number"))
    }

    fn visit_f64<E>(self, _: f64) -> Result<Manifests, E> {
        Ok(self.refuse_scalar("a number"))
    }

    fn visit_str<E>(self, _: &str) -> Result<Manifests, E> {
        Ok(self.refuse_scalar("plain text"))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Manifests, A::Error> {
        let mut all = Manifests::default();
        while let Some(item) = items.next_element_seed(self)? {
            all.add(item);
        }
        Ok(all)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Manifests, A::Error> {
        let mut items = None;
        let mut other_fields = Map::new();
        let mut first_line = None;
        let mut repeated_key = None;
        while let Some((key, line)) = self.next_key(&mut map)? {
            first_line.get_or_insert(line);
            if KEYS_OF_ONE_OBJECT.contains(&key.as_str()) && other_fields.contains_key(&key) && repeated_key.is_none() {
                repeated_key = Some((key.clone(), line));
            }
            if key == "items" {
                items = Some(map.next_value_seed(Self { depth: Depth::InItems, ..self })?);
            } else {
                other_fields.insert(key, map.next_value()?);
            }
        }
        if let Some((key, line)) = repeated_key {
            return Ok(Manifests::refusal(
                Some(line),
                format!(
                    "this document has a second {key}, so one of its two objects would be lost. \
                 Put --- between them"
                ),
            ));
        }
        let is_list = other_fields.get("kind").and_then(Value::as_str).is_none_or(|kind| kind.ends_with("List"));
        let place = PlaceInFile { line: first_line.unwrap_or(0), ..PlaceInFile::default() };
        Ok(match items {
            Some(items) if is_list => items,
            _ => Manifests::of(other_fields.into(), place),
        })
    }
}
