//! Limits on the size of the parts of an object.
//!
//! A JSON value of two bytes can take a hundred times that once it is parsed. So the values in a part are counted while
//! the part is still text, and it is parsed only if they are few enough. Each limit is far above what real objects
//! have.

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::Text;

/// Longer than any name that the API server accepts. The API server checks a pod only after admission, and some names
/// never, so we have to limit them ourselves.
pub const MAX_NAME_BYTES: usize = 320;

/// Reads a string, and keeps at most its first `MAX_BYTES` bytes.
pub fn text_prefix<'de, D: Deserializer<'de>, const MAX_BYTES: usize>(deserializer: D) -> Result<Text, D::Error> {
    Text::deserialize(deserializer).map(|text| truncate_text(text, MAX_BYTES))
}

pub fn truncate_text(text: Text, max_bytes: usize) -> Text {
    if text.len() <= max_bytes {
        return text;
    }
    text.get(..text.floor_char_boundary(max_bytes)).unwrap_or_default().into()
}

/// A part of an object that may hold at most `MAX_VALUES` JSON values. A larger part reads as `T`'s default.
#[derive(Default)]
pub struct Limited<T, const MAX_VALUES: usize> {
    value: T,
    pub is_over_limit: bool,
}

impl<T, const MAX_VALUES: usize> Limited<T, MAX_VALUES> {
    pub fn into_inner(self) -> T {
        self.value
    }
}

impl<T, const MAX_VALUES: usize> std::ops::Deref for Limited<T, MAX_VALUES> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Counts one for the whole, and one for each comma or opening bracket outside a string: each value in a list or a map
/// follows one of those. `{"a":[1,2],"b":3}` has five values: the map, the list, 1, 2 and 3.
fn count_values(json: &str) -> usize {
    let mut values = 1;
    let mut is_in_string = false;
    let mut is_escaped = false;
    for byte in json.bytes() {
        if is_escaped {
            is_escaped = false;
            continue;
        }
        match byte {
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
    }
    values
}

impl<'de, T: Default + DeserializeOwned, const MAX_VALUES: usize> Deserialize<'de> for Limited<T, MAX_VALUES> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        // A text has no more values than bytes, so most parts need no counting.
        if raw.get().len() > MAX_VALUES && count_values(raw.get()) > MAX_VALUES {
            return Ok(Self { value: T::default(), is_over_limit: true });
        }
        let value = serde_json::from_str(raw.get()).map_err(|error| {
            // The error's line and column would count from the start of this part, not of the object, so drop them.
            let message = error.to_string();
            de::Error::custom(message.rsplit_once(" at line ").map_or(&*message, |(cause, _)| cause))
        })?;
        Ok(Self { value, is_over_limit: false })
    }
}

/// Reads a part without which the object cannot be understood or patched. If the part has more than `MAX_VALUES`
/// values, the whole object is unreadable.
pub fn fail_if_over<'de, D: Deserializer<'de>, T: Default + DeserializeOwned, const MAX_VALUES: usize>(
    deserializer: D,
) -> Result<T, D::Error> {
    let part = Limited::<T, MAX_VALUES>::deserialize(deserializer)?;
    if part.is_over_limit {
        return Err(de::Error::custom(format!("a part of it has more than the limit of {MAX_VALUES} values")));
    }
    Ok(part.value)
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_counted_outside_strings() {
        for (json, expected) in
            [("1", 1), ("[1,2]", 3), (r#"{"a":[1,2],"b":3}"#, 5), (r#"["a,[{\",",2]"#, 3), (r#"["\\",2]"#, 3)]
        {
            assert_eq!(super::count_values(json), expected, "{json}");
        }
    }
}
