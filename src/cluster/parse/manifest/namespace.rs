//! Namespace objects, of which only our labels and annotations matter.

use serde::de::IgnoredAny;

use super::common::{Manifest, MetaAndRecord};
use crate::model::{Labels, ON_FAILURE_LABEL, OPT_IN_LABEL};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceRecord {
    pub has_opted_in: bool,
    /// Whether the API server rejects the namespace's new pods while shardspread is down.
    pub fails_closed: bool,
    pub settings: Labels,
}

pub fn read(Manifest { metadata, .. }: Manifest<IgnoredAny>) -> MetaAndRecord<NamespaceRecord> {
    let record = NamespaceRecord {
        has_opted_in: metadata.label(OPT_IN_LABEL) == Some("true"),
        fails_closed: metadata.label(ON_FAILURE_LABEL) == Some("fail"),
        settings: metadata.settings(),
    };
    MetaAndRecord::kept(metadata, record)
}
