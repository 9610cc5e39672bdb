//! Namespace objects, of which only our labels and annotations matter.

use serde::de::IgnoredAny;

use super::common::{Manifest, MetaAndRecord};
use crate::model::{FAIL_CLOSED_VALUES, Labels, ON_FAILURE_LABEL, OPT_IN_LABEL, Text};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceRecord {
    pub has_opted_in: bool,
    pub on_failure: OnFailure,
    pub settings: Labels,
}

/// What the API server does with the namespace's new pods while shardspread is down.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum OnFailure {
    #[default]
    Admit,
    Reject,
    /// The label has this value, which means nothing to the chart. The pods are admitted.
    Misspelt(Text),
}

pub fn read(Manifest { metadata, .. }: Manifest<IgnoredAny>) -> MetaAndRecord<NamespaceRecord> {
    let on_failure = match metadata.label(ON_FAILURE_LABEL) {
        Some(value) if FAIL_CLOSED_VALUES.contains(&value) => OnFailure::Reject,
        Some(value) if !value.eq_ignore_ascii_case("ignore") => OnFailure::Misspelt(value.into()),
        _ => OnFailure::Admit,
    };
    let has_opted_in = metadata.label(OPT_IN_LABEL) == Some("true");
    let record = NamespaceRecord { has_opted_in, on_failure, settings: metadata.settings() };
    MetaAndRecord::kept(metadata, record)
}
