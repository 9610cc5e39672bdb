//! Reads single fields of a custom resource, which may hold anything. A `pointer` is a JSON pointer, such as
//! `/layout/shardsCount`.

use serde_json::Value;

use crate::model::Text;

/// Empty if the field is missing, or is no list.
pub fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Takes a number, or a string that holds a number. `default` is for a field that is missing or null.
pub fn count_or(value: &Value, pointer: &str, default: usize) -> Result<usize, String> {
    let number = match value.pointer(pointer) {
        None | Some(Value::Null) => return Ok(default),
        Some(Value::String(text)) => text.trim().parse::<u32>().ok(),
        Some(other) => other.as_u64().and_then(|number| u32::try_from(number).ok()),
    };
    let field = pointer.rsplit('/').next().unwrap_or_default();
    number.map(|number| number as usize).ok_or_else(|| format!("its {field} is not a count"))
}

/// The object's `name` field, which unquoted YAML may have turned into a number.
pub fn name_or(value: &Value, fallback: &dyn ToString) -> Text {
    let name = value.get("name").and_then(|name| serde::Deserialize::deserialize(name).ok());
    name.unwrap_or_else(|| fallback.to_string().into())
}

/// None if the field is missing or empty, or is no string.
pub fn text<'a>(value: &'a Value, pointer: &str) -> Option<&'a str> {
    value.pointer(pointer).and_then(Value::as_str).filter(|text| !text.is_empty())
}

pub fn is_true(value: &Value, pointer: &str) -> bool {
    value.pointer(pointer) == Some(&Value::Bool(true))
}
