//! Whether a pod matches a preset and, for `explain`, what it lacks if it does not.

use super::field_types::{AcceptedValues, LabelConditions, LabelKey};
use super::operators::OperatorReader;
use super::patterns::Patterns;
use super::preset::Preset;
use crate::model::{Labels, Template};

impl Preset {
    /// Whether the pod has the labels, containers, ports and owner of a member. `unless` may still leave it out.
    pub fn matches(&self, template: &Template) -> bool {
        let is_recognised_by_script =
            self.reader.is_some_and(OperatorReader::is_recognised_by_script) && template.redis_script.is_some();
        (is_recognised_by_script || self.matched_labels(&template.labels).is_some())
            && self.unmet_in_spec(template).is_none()
            && self.accepts_owner_of(template)
    }

    /// A Job's pod matches only as a stand-in. A pod that has no owner is not held to `owner`.
    fn accepts_owner_of(&self, template: &Template) -> bool {
        if template.is_owned_by("Job") && !self.is_stand_in(template) {
            return false;
        }
        match (&self.owner, &template.owner) {
            (Some(wanted_kind), Some(owner)) => wanted_kind.eq_ignore_ascii_case(&owner.kind),
            _ => true,
        }
    }

    /// Whether `unless` says that the pod is no member.
    pub fn leaves_out(&self, template: &Template) -> bool {
        self.unless.iter().any(|(key, patterns)| template.labels.get(key).is_some_and(|value| patterns.matches(value)))
    }

    /// `match` or `or-match`, whichever the pod's labels meet first.
    pub fn matched_labels(&self, labels: &Labels) -> Option<&LabelConditions> {
        [&self.labels, &self.or_match].into_iter().find(|conditions| {
            !conditions.is_empty() && conditions.iter().all(|(key, values)| values.accepts(labels.get(key)))
        })
    }

    /// The labels of `match` that a pod lacks, or has with another value.
    pub fn unmet<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = (&'a LabelKey, &'a AcceptedValues)> {
        self.labels.iter().filter(|(key, values)| !values.accepts(labels.get(key)))
    }

    /// What the pod's spec lacks: the word "container" or "port", and the names that would do.
    pub fn unmet_in_spec(&self, template: &Template) -> Option<(&'static str, &Patterns)> {
        if !self.containers.is_empty() && !self.has_wanted_container(template) {
            return Some(("container", &self.containers));
        }
        if !self.ports.is_empty() && !self.has_wanted_port(template) {
            return Some(("port", &self.ports));
        }
        None
    }

    fn has_wanted_container(&self, template: &Template) -> bool {
        template.containers.iter().any(|container| self.containers.matches(&container.name))
    }

    fn has_wanted_port(&self, template: &Template) -> bool {
        let mut ports = template.containers.iter().flat_map(|container| &container.ports);
        ports.any(|(name, number)| self.ports.matches(name) || self.ports.matches(&number.to_string()))
    }
}
