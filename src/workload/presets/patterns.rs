//! Names in a preset that may begin or end with `*`.

use serde::{Deserialize, Deserializer, Serialize, de::DeserializeSeed};

use super::checked::CheckedValue;
use crate::model::Text;

/// One pattern or a list, of which any may match. Letter case is ignored.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Patterns(Vec<Text>);

impl Patterns {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of the patterns is a bare `*`.
    pub fn matches_everything(&self) -> bool {
        self.0.iter().any(|pattern| pattern == "*")
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| matches(pattern, name))
    }
}

impl std::fmt::Display for Patterns {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.join("|"))
    }
}

/// This runs for every pod against many presets, so it compares bytes in place and allocates nothing.
pub fn matches(pattern: &str, name: &str) -> bool {
    let word = pattern.trim_matches('*').as_bytes();
    let Some(last_start) = name.len().checked_sub(word.len()) else { return false };
    let has_word_at = |start: usize| {
        name.as_bytes().get(start..start + word.len()).is_some_and(|part| part.eq_ignore_ascii_case(word))
    };
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => (0..=last_start).any(has_word_at),
        (true, false) => has_word_at(last_start),
        (false, true) => has_word_at(0),
        (false, false) => last_start == 0 && has_word_at(0),
    }
}

impl<'de> Deserialize<'de> for Patterns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let is_bad = |pattern: &&Text| pattern.is_empty() || pattern.trim_matches('*').contains('*');
        let check = |patterns: Vec<Text>| match patterns.iter().find(is_bad) {
            Some(bad) => Err(format!("{bad:?} is not a name, with * only at its start or end")),
            None => Ok(Self(patterns.iter().map(|pattern| pattern.trim().into()).collect())),
        };
        CheckedValue(check).deserialize(deserializer)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_star_stands_for_anything_at_either_end() {
        for (pattern, name, expected) in [
            ("cluster", "Cluster", true),
            ("cluster", "cluster-bus", false),
            ("*sentinel", "redis-sentinel", true),
            ("*sentinel", "sentinel-metrics", false),
            ("redis*", "redis-cluster", true),
            ("*proxy*", "redis-twemproxy-2", true),
            ("*proxy*", "prox", false),
            ("*", "anything", true),
        ] {
            assert_eq!(super::matches(pattern, name), expected, "{pattern} {name}");
        }
    }
}
