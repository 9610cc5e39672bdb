//! Which of the pods that match a preset are one workload: those with the same values of its `group` labels.
//!
//! Zalando's preset has `group: [cluster-name]`. A pod with `cluster-name=orders` is therefore in the workload
//! `zalando-postgres.orders`, which the selector `application=spilo,cluster-name=orders` picks out.

use super::field_types::{LabelConditions, LabelKey};
use super::preset::Preset;
use crate::databases::{KIND_LABELS, database_name};
use crate::model::{Labels, Operator, POD_NAME_LABEL, Requirement, Selector, Template, Text, is_label_value};
use crate::placement::Quorum;

const PART_OF_LABEL: &str = "app.kubernetes.io/part-of";

impl Preset {
    /// The pod's value of one `group` label, without the `group-suffix`.
    fn group_value<'a>(&self, labels: &'a Labels, key: &LabelKey) -> Option<&'a str> {
        let value = labels.value(key)?;
        Some(self.group_suffix.as_deref().and_then(|suffix| value.strip_suffix(suffix)).unwrap_or(value))
    }

    /// Whether a chart's pod has none of the labels that would tell its installation from another.
    pub fn lacks_instance_label(&self, labels: &Labels) -> bool {
        let is_kind_label = |key: &str| KIND_LABELS.contains(&key);
        let mut instance_keys = self.group.iter().filter(|key| !is_kind_label(key));
        self.sets_per_database.is_some() && instance_keys.all(|key| labels.get(key).is_none())
    }

    /// What tells a pod's installation from others, if the pod lacks the label for that. It is usually the name of the
    /// pod's set. But the sets of an ensemble may have any names, so only `part-of` can tell two ensembles apart.
    pub fn substitute_for_instance_label<'a>(
        &self,
        template: &'a Template,
        set_name: Option<&'a str>,
    ) -> Option<&'a str> {
        if !self.lacks_instance_label(&template.labels) {
            None
        } else if self.quorum_of(template) == Quorum::Members {
            template.labels.value(PART_OF_LABEL)
        } else {
            set_name.map(database_name)
        }
    }

    /// `PRESET.VALUE_VALUE`, with one value for each `group` label. The preset's name keeps apart two operators'
    /// clusters of the same name. `substitute` takes the place of the first label, if the pod lacks that label.
    pub fn workload_name(&self, labels: &Labels, substitute: Option<&str>) -> Text {
        let mut values = self.group.iter().map(|key| self.group_value(labels, key));
        let first_value = values.next().flatten().or(substitute).unwrap_or_default();
        let mut name = format!("{}.{first_value}", self.name);
        for value in values {
            name.push('_');
            name.push_str(value.unwrap_or_default());
        }
        name.trim_end_matches(['_', '.']).into()
    }

    /// Selects a pod's workload by the labels that its operator or chart sets. None if those do not suffice.
    pub fn workload_selector(&self, template: &Template) -> Option<Selector> {
        let labels = &template.labels;
        let mut selector = SelectorBuilder::default();
        self.require_match_labels(&mut selector, self.matched_labels(labels)?);

        for key in &self.group {
            match self.group_value(labels, key) {
                Some(value) => self.require_group_value(&mut selector, key, value),
                // The workload may then be named after its custom resource, which no label selects.
                None if self.reader.is_some() => return None,
                None => selector.require_absent(key.text()),
            }
        }

        if self.lacks_instance_label(labels) {
            // The workload is then named after its set, which no label selects, or for an ensemble after `part-of`.
            if self.quorum_of(template) != Quorum::Members {
                return None;
            }
            match labels.get(PART_OF_LABEL) {
                Some(value) => selector.require_value(PART_OF_LABEL.into(), value.clone()),
                None => selector.require_absent(PART_OF_LABEL.into()),
            }
        }

        // A selector has no wildcards, so of all `unless` patterns it can express only "any value".
        for (key, patterns) in &self.unless {
            if patterns.matches_everything() && labels.get(key).is_none() {
                selector.require_absent(key.text());
            }
        }
        // A selector cannot ask for a kind of owner, but only a StatefulSet's pods have this label.
        if self.owner.is_some() && template.is_numbered {
            selector.require_present(POD_NAME_LABEL.into());
        }
        Some(selector.finish())
    }

    /// Leaves out the `group` labels, for which the pod's own values are required.
    fn require_match_labels(&self, selector: &mut SelectorBuilder, conditions: &LabelConditions) {
        for (key, values) in conditions.iter().filter(|(key, _)| !self.group.contains(key)) {
            match values.listed() {
                None => selector.require_present(key.text()),
                Some([value]) => selector.require_value(key.text(), value.clone()),
                Some(values) => selector.require_one_of(key.text(), values.iter().cloned()),
            }
        }
    }

    fn require_group_value(&self, selector: &mut SelectorBuilder, key: &LabelKey, value: &str) {
        match &self.group_suffix {
            None => selector.require_value(key.text(), value.into()),
            Some(suffix) => {
                let spellings: [Text; 2] = [value.into(), format!("{value}{suffix}").into()];
                let valid = spellings.into_iter().filter(|value| value.is_empty() || is_label_value(value));
                selector.require_one_of(key.text(), valid);
            }
        }
    }
}

#[derive(Default)]
struct SelectorBuilder {
    match_labels: Vec<(Text, Text)>,
    match_expressions: Vec<Requirement>,
}

impl SelectorBuilder {
    fn require_value(&mut self, key: Text, value: Text) {
        self.match_labels.push((key, value));
    }

    fn require_one_of(&mut self, key: Text, values: impl Iterator<Item = Text>) {
        self.match_expressions.push(Requirement::new(key, Operator::In, values));
    }

    fn require_present(&mut self, key: Text) {
        self.match_expressions.push(Requirement::new(key, Operator::Exists, []));
    }

    fn require_absent(&mut self, key: Text) {
        self.match_expressions.push(Requirement::new(key, Operator::DoesNotExist, []));
    }

    fn finish(self) -> Selector {
        Selector { match_labels: self.match_labels.into_iter().collect(), match_expressions: self.match_expressions }
    }
}
