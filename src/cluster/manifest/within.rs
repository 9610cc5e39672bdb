//! Parts of an object that are read only if they are small enough.
//!
//! A value of two bytes can take a hundred times that once it is parsed, so values are counted first.

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A part with at most `VALUES` values in it, or else its default, marked as such.
#[derive(Default)]
pub struct Within<T, const VALUES: usize> {
    kept: T,
    pub is_over: bool,
}

impl<T, const VALUES: usize> Within<T, VALUES> {
    pub fn into_inner(self) -> T {
        self.kept
    }
}

impl<T, const VALUES: usize> std::ops::Deref for Within<T, VALUES> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.kept
    }
}

/// Each value but the first in a list or a map follows a comma. Commas inside strings do not count.
fn values_in(json: &str) -> usize {
    let (mut values, mut is_in_string, mut is_escaped) = (1, false, false);
    for byte in json.bytes() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => is_in_string = !is_in_string,
            b',' | b'[' | b'{' if !is_in_string => values += 1,
            _ => {}
        }
    }
    values
}

impl<'de, T: Default + DeserializeOwned, const VALUES: usize> Deserialize<'de> for Within<T, VALUES> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        if raw.get().len() > VALUES && values_in(raw.get()) > VALUES {
            return Ok(Self { kept: T::default(), is_over: true });
        }
        let kept = serde_json::from_str(raw.get()).map_err(|error| {
            // Its position would be one in this part, and not in the whole.
            let text = error.to_string();
            de::Error::custom(text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause))
        })?;
        Ok(Self { kept, is_over: false })
    }
}

/// For a part without which the object cannot be understood, or patched.
pub fn or_unreadable<'de, D: Deserializer<'de>, T: Default + DeserializeOwned, const VALUES: usize>(
    deserializer: D,
) -> Result<T, D::Error> {
    match Within::<T, VALUES>::deserialize(deserializer)? {
        Within { is_over: true, .. } => {
            Err(de::Error::custom(format!("a part of it has more than the limit of {VALUES} values")))
        }
        Within { kept, .. } => Ok(kept),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn values_are_counted_outside_strings() {
        for (json, expected) in
            [("1", 1), ("[1,2]", 3), (r#"{"a":[1,2],"b":3}"#, 5), (r#"["a,[{\",",2]"#, 3), (r#"["\\",2]"#, 3)]
        {
            assert_eq!(super::values_in(json), expected, "{json}");
        }
    }
}
