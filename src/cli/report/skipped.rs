//! What may be a database and is in no report, with what would change that.

use serde::Serialize;

use crate::cli::output::{BOLD, PLAIN, Page, cell};
use crate::commands::WhySkipped;
use crate::model::{Owner, Text};

#[derive(Serialize)]
pub struct Skipped {
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
    pub reason: String,
}

const ANNOTATE: &str = "with shardspread.io/shard-by=none if all of its pods hold the same data, and with shardspread.io/quorum=members if they vote";

impl Skipped {
    pub fn new(namespace: &Text, owner: &Owner, why: WhySkipped) -> Self {
        let reason = match why {
            WhySkipped::NotRecognised(faults) if faults.is_empty() => {
                format!("no preset matches. Annotate it {ANNOTATE}")
            }
            WhySkipped::NotRecognised(faults) => faults.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "),
            WhySkipped::SwitchedOff => "shardspread.io/enabled is false".into(),
            WhySkipped::OldPods => "its pods were made before its template had these labels or settings".into(),
            WhySkipped::NoPods => {
                format!("no pod of it is recognised. If it has some, annotate their template {ANNOTATE}")
            }
        };
        Self {
            kind: owner.reference.kind.clone(),
            namespace: namespace.clone(),
            name: owner.reference.name.clone(),
            reason,
        }
    }

    /// For a resource in a file, whose operator's pods cannot be foreseen.
    pub fn unknown_kind(kind: Text, namespace: Text, name: Text) -> Self {
        let reason = format!(
            "plan cannot make the pods of this kind. Give it the sets or pods instead and, unless a preset matches, annotate them {ANNOTATE}"
        );
        Self { kind, namespace, name, reason }
    }

    pub fn draw(page: &mut Page, all: &[Self]) {
        let mut reasons: Vec<_> = all.iter().map(|skipped| &skipped.reason).collect();
        reasons.sort();
        reasons.dedup();
        for reason in reasons {
            page.line(BOLD, &format!("Skipped: {reason}"));
            let row = |it: &Self| vec![cell(PLAIN, &it.kind), (PLAIN, format!("{}/{}", it.namespace, it.name))];
            page.table(2, &all.iter().filter(|skipped| skipped.reason == *reason).map(row).collect::<Vec<_>>());
            page.gap();
        }
    }
}
