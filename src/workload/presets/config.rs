//! Reads the `--config` file and the built-in presets, which have the same format.

use std::sync::Arc;

use serde::Deserialize;

use super::field_types::{LabelKey, deserialize_defaults};
use super::preset::Preset;
use crate::model::{Labels, Template, Text};

const BUILT_IN_PRESETS: &str = include_str!("presets.yaml");

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.render_with_formatter(&serde_saphyr::UserMessageFormatter))]
pub struct ConfigError(Box<serde_saphyr::Error>);

#[derive(Clone, Debug, Default)]
pub struct Config {
    /// Settings for every workload of the cluster.
    pub defaults: Labels,
    /// In the order in which they are tried.
    pub presets: Vec<Arc<Preset>>,
    /// The keys of further taints that a node has only for a while.
    pub temporary_taints: Vec<Text>,
}

/// One YAML document. A file may hold several, separated by `---`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct ConfigDocument {
    #[serde(default, deserialize_with = "deserialize_defaults")]
    defaults: Labels,
    presets: Option<Vec<Arc<Preset>>>,
    temporary_taints: Option<Vec<LabelKey>>,
}

impl Config {
    /// The user's presets come before the built-in presets, and replace any of the same name.
    pub fn parse(user_yaml: &str) -> Result<Self, ConfigError> {
        let mut config = Self::default();
        for yaml in [user_yaml, BUILT_IN_PRESETS] {
            let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
            let documents = serde_saphyr::from_multiple_with_options::<Option<ConfigDocument>>(yaml, options)
                .map_err(|error| ConfigError(error.into()))?;
            for document in documents.into_iter().flatten() {
                config.add(document);
            }
        }
        Ok(config)
    }

    /// Where two documents have a default or a preset of the same name, the earlier document wins.
    fn add(&mut self, document: ConfigDocument) {
        let defaults = self.defaults.iter().chain(document.defaults.iter());
        self.defaults = defaults.map(|(name, value)| (name.clone(), value.clone())).collect();
        self.temporary_taints.extend(document.temporary_taints.iter().flatten().map(LabelKey::text));
        for preset in document.presets.unwrap_or_default() {
            if !self.presets.iter().any(|earlier| earlier.name == preset.name) {
                self.presets.push(preset);
            }
        }
    }

    /// The first preset that takes the pod for a member.
    pub fn preset_for(&self, template: &Template) -> Option<&Arc<Preset>> {
        self.presets.iter().find(|preset| preset.matches(template) && !preset.leaves_out(template))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_error_has_its_line_and_cause() {
        for (yaml, line, cause) in [
            ("defaults:\n  node: off\n  zone: sometimes\n", 3, "accepted: required, balanced"),
            ("defaults:\n  zoen: required\n", 2, "did you mean zone"),
            ("defaults:\n  shard-by: none\n", 2, "only on a pod, its owner or a preset"),
            ("presets:\n  - name: x\n    match: {app: x}\n    grop: [a]\n", 4, "grop"),
            ("presets:\n  - name: x\n    match:\n      app: a b\n", 4, "not a label value"),
            ("presets:\n  - name: x\n    match: {}\n", 3, "an empty match"),
            ("defaults:\n  zone: [\n", 2, ""),
        ] {
            let error = Config::parse(yaml).unwrap_err().to_string();
            assert!(error.contains(&format!("line {line}")) && error.contains(cause), "{yaml:?}: {error}");
        }
    }

    #[test]
    fn a_config_reads_as_people_write_it() {
        let yaml = "---\r\n# ours\r\ndefaults:\r\n  Repair: on\r\n  shardspread.io/node: off\r\n  max-per-node: 2\r\n  zones: [a, b]\r\npresets:\r\n---\r\n";
        let expected: Labels =
            [("repair", "on"), ("node", "off"), ("max-per-node", "2"), ("zones", "a,b")].into_iter().collect();
        assert_eq!(Config::parse(yaml).unwrap().defaults, expected);
        assert!(Config::parse("defaults:\npresets: []\n").unwrap().defaults.is_empty());
    }
}
