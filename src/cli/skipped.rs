//! How an object that may be a database, and is in no report, looks in each format.

use itertools::Itertools;
use serde::Serialize;

use super::terminal::{BOLD, PLAIN, StyledText, cell};
use super::words::group_by_key;
use crate::commands::{SkippedObject, WhySkipped};
use crate::model::Text;

const HOW_TO_ANNOTATE: &str = "with shardspread.io/shard-by=none if all of its pods hold the same data, and with shardspread.io/quorum=members if they vote";

#[derive(Serialize)]
pub struct SkippedJson<'a> {
    kind: &'a Text,
    namespace: &'a Text,
    name: &'a Text,
    reason: String,
}

pub fn json(objects: &[SkippedObject]) -> Vec<SkippedJson<'_>> {
    let documents = objects.iter().map(|SkippedObject { kind, namespace, name, why }| SkippedJson {
        kind,
        namespace,
        name,
        reason: reason(why),
    });
    documents.collect()
}

/// One table for each reason.
pub fn draw(out: &mut StyledText, objects: &[SkippedObject]) {
    for (reason, objects) in group_by_key(objects.iter().map(|object| (reason(&object.why), object))) {
        let mut rows = Vec::new();
        for SkippedObject { kind, namespace, name, .. } in objects {
            rows.push(vec![cell(PLAIN, kind), cell(PLAIN, &format!("{namespace}/{name}"))]);
        }
        out.line(BOLD, &format!("Skipped: {reason}"));
        out.table(2, &rows);
        out.blank_line();
    }
}

/// Why the object is skipped and, where the user can change that, how.
pub fn reason(why: &WhySkipped) -> String {
    match why {
        WhySkipped::NotRecognised(errors) if errors.is_empty() => {
            format!("no preset matches. Annotate it {HOW_TO_ANNOTATE}")
        }
        WhySkipped::NotRecognised(errors) => errors.iter().join("; "),
        WhySkipped::SwitchedOff => "shardspread.io/enabled is false".into(),
        WhySkipped::OldPods => "its pods were made before its template had these labels or settings".into(),
        WhySkipped::NoPods => {
            format!("no pod of it is recognised. If it has some, annotate their template {HOW_TO_ANNOTATE}")
        }
        WhySkipped::NoKind(place) => format!("{place}: the document has no kind"),
        WhySkipped::MisspeltKind { place, api_version, kind } => {
            format!("{place}: there is no such kind. Did you mean apiVersion: {api_version} and kind: {kind}?")
        }
        WhySkipped::UnknownController => {
            format!("its pods have volumes, and no preset matches them. Annotate them {HOW_TO_ANNOTATE}")
        }
        WhySkipped::UnknownKind => format!(
            "plan cannot make the pods of this kind. Give it the sets or pods instead and, unless a preset matches, \
             annotate them {HOW_TO_ANNOTATE}"
        ),
    }
}
