//! Checks a value while it is being read.
//!
//! The YAML parser adds a line number only to an error that is raised while it is still at the value. A check that
//! ran afterwards, as with `#[serde(try_from)]`, could not point at the line.

use std::fmt;

use serde::de::{self, DeserializeSeed, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::model::Text;

/// Reads a scalar or a list of scalars, and passes it to the function `F`, which checks and converts it. A scalar
/// is passed as a list of one.
pub(super) struct CheckedValue<F>(pub F);

impl<T, F: FnOnce(Vec<Text>) -> Result<T, String>> CheckedValue<F> {
    fn check_scalar<E: de::Error>(self, value: &dyn fmt::Display) -> Result<T, E> {
        let Self(check) = self;
        check(vec![value.to_string().trim().into()]).map_err(E::custom)
    }
}

impl<'de, T, F: FnOnce(Vec<Text>) -> Result<T, String>> DeserializeSeed<'de> for CheckedValue<F> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, T, F: FnOnce(Vec<Text>) -> Result<T, String>> Visitor<'de> for CheckedValue<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value or a list of values")
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<T, E> {
        self.check_scalar(&value)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.check_scalar(&value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.check_scalar(&value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.check_scalar(&value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        let Self(check) = self;
        let items = Vec::deserialize(de::value::SeqAccessDeserializer::new(items))?;
        check(items).map_err(de::Error::custom)
    }
}
