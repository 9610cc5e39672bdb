//! How a pod was recognised as a member or, if it was not, which presets come closest.

use crate::model::{Template, Text};
use crate::workload::{Config, Identity, Preset};

pub enum HowRecognised {
    /// With the pod's labels that the preset matched, each as `key=value`.
    ByPreset {
        preset: Text,
        labels: Vec<String>,
    },
    /// No preset matches, and the pod or its owner carries a setting.
    BySetting,
    NotAMember(Vec<NearMiss>),
}

/// A preset that matches a pod in part.
pub struct NearMiss {
    pub preset: Text,
    pub mismatch: PresetMismatch,
}

pub enum PresetMismatch {
    /// The labels that the pod lacks, each as `key=values`.
    Labels(Vec<String>),
    /// The labels match, and the pod's spec has no container or port (`part`) with one of these names.
    NameInSpec { part: &'static str, names: String },
    /// The labels match, and the preset leaves out pods like this one, which only look like members.
    LookAlike,
    /// The labels match, and the preset does not take the pods of this kind of owner.
    OwnerKind(Text),
}

impl HowRecognised {
    pub(super) fn of_member(identity: &Identity) -> Self {
        let Some(preset) = &identity.origin.preset else { return Self::BySetting };
        let pod_labels = &identity.template.labels;
        let mut labels = Vec::new();
        for key in preset.matched_labels(pod_labels).unwrap_or(&preset.labels).keys() {
            if let Some(value) = pod_labels.get(key) {
                labels.push(format!("{}={value}", &**key));
            }
        }
        Self::ByPreset { preset: preset.name.text().clone(), labels }
    }

    pub(super) fn of_non_member(config: &Config, template: &Template) -> Self {
        let mut near_misses = Vec::new();
        for preset in &config.presets {
            if let Some(mismatch) = near_mismatch(preset, template) {
                near_misses.push(NearMiss { preset: preset.name.text().clone(), mismatch });
            }
        }
        Self::NotAMember(near_misses)
    }
}

/// None for a preset that is not worth naming, as when the pod has none of its labels.
fn near_mismatch(preset: &Preset, template: &Template) -> Option<PresetMismatch> {
    let missing: Vec<_> = preset.unmet(&template.labels).map(|(key, values)| format!("{}={values}", &**key)).collect();
    if !missing.is_empty() {
        return if missing.len() < preset.labels.len() { Some(PresetMismatch::Labels(missing)) } else { None };
    }
    if let Some((part, names)) = preset.unmet_in_spec(template) {
        return Some(PresetMismatch::NameInSpec { part, names: names.to_string() });
    }
    if preset.leaves_out(template) {
        return Some(PresetMismatch::LookAlike);
    }
    Some(PresetMismatch::OwnerKind(template.owner.as_ref()?.kind.clone()))
}
