//! How one operator or chart labels its pods.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::config::{LabelKey, PresetName, PresetSettings, Values};
use super::operators::Reader;
use super::patterns::{self, Patterns};
use super::{POD_NAME_LABEL, Role, Template};
use crate::placement::{Labels, Operator, Quorum, Requirement, Selector, Text, is_label_value};

/// With its containers' names, these say which database a pod runs.
const ENGINE_LABELS: [&str; 2] = ["app.kubernetes.io/name", "app.kubernetes.io/component"];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Preset {
    pub name: PresetName,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    #[serde(rename = "match", deserialize_with = "super::config::not_empty")]
    pub labels: BTreeMap<LabelKey, Values>,
    /// Other labels that do as well.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub or_match: BTreeMap<LabelKey, Values>,
    /// The label values that mark a look-alike, such as a proxy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unless: BTreeMap<LabelKey, Patterns>,
    /// A member has a container of one of these names.
    #[serde(default, skip_serializing_if = "Patterns::is_empty")]
    pub containers: Patterns,
    /// A member has a container port with one of these names or numbers.
    #[serde(default, skip_serializing_if = "Patterns::is_empty")]
    pub ports: Patterns,
    /// A pod with any other kind of controller is a look-alike.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Text>,
    /// The labels whose values tell one workload from another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub group: Vec<LabelKey>,
    /// An ending that some of a workload's pods add to the values of `group`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group_suffix: Option<Text>,
    /// Has no effect. Config files that were copied from `presets NAME` have this field, and must still load.
    #[serde(default, rename = "yields-to-settings", skip_serializing)]
    _yields_to_settings: bool,
    /// The label with a member's place in its shard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<LabelKey>,
    /// The label that names the member on its pod, its claims and its stand-ins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<LabelKey>,
    /// The label of a Job's pod that binds a member's volume before the member exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stand_in: Option<LabelKey>,
    /// The label values that mark a primary.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub primary: BTreeMap<LabelKey, Values>,
    #[serde(default)]
    pub quorum: Quorum,
    /// For an operator of many databases: the quorum of those whose name begins with each word,
    /// or ends with it after a `*`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub quorum_by_engine: BTreeMap<Text, Quorum>,
    /// The label values that mark a member with no vote.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub non_voting: BTreeMap<LabelKey, Values>,
    /// Whether its operator replaces members by starting the new ones beside the old.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_before_removing: bool,
    /// What a member needs besides, once it has been given a new volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_new_volume: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader: Option<Reader>,
    #[serde(default, skip_serializing_if = "PresetSettings::is_empty")]
    pub settings: PresetSettings,
}

impl Preset {
    /// The labels of `match` that a pod lacks, or has with another value.
    pub fn unmet<'a>(&'a self, labels: &'a Labels) -> impl Iterator<Item = (&'a LabelKey, &'a Values)> {
        self.labels.iter().filter(|(key, values)| !labels.get(key).is_some_and(|value| values.contains(value)))
    }

    /// `match` or `or-match`, whichever a pod meets.
    pub fn matched_labels(&self, labels: &Labels) -> Option<&BTreeMap<LabelKey, Values>> {
        let is_met = |(key, values): (&LabelKey, &Values)| labels.get(key).is_some_and(|value| values.contains(value));
        [&self.labels, &self.or_match].into_iter().find(|wanted| !wanted.is_empty() && wanted.iter().all(is_met))
    }

    /// The container or the port that a pod lacks.
    pub fn unmet_in_spec(&self, template: &Template) -> Option<(&'static str, &Patterns)> {
        let has_container = || template.containers.iter().any(|container| self.containers.matches(&container.name));
        let mut ports = template.containers.iter().flat_map(|container| &container.ports);
        let is_wanted =
            |(name, number): &(Text, u16)| self.ports.matches(name) || self.ports.matches(&number.to_string());
        if !self.containers.is_empty() && !has_container() {
            return Some(("container", &self.containers));
        }
        (!self.ports.is_empty() && !ports.any(is_wanted)).then_some(("port", &self.ports))
    }

    pub fn leaves_out(&self, template: &Template) -> bool {
        self.unless.iter().any(|(key, values)| template.labels.get(key).is_some_and(|value| values.matches(value)))
    }

    fn group_value<'a>(&self, labels: &'a Labels, key: &LabelKey) -> Option<&'a str> {
        let value = labels.value(key)?;
        Some(self.group_suffix.as_deref().and_then(|suffix| value.strip_suffix(suffix)).unwrap_or(value))
    }

    pub fn is_stand_in(&self, template: &Template) -> bool {
        self.stand_in.as_ref().is_some_and(|key| template.labels.get(key).is_some())
    }

    pub fn matches(&self, template: &Template) -> bool {
        let has_script = self.reader.is_some_and(Reader::is_recognised_by_script) && template.redis_script.is_some();
        (has_script || self.matched_labels(&template.labels).is_some())
            && self.unmet_in_spec(template).is_none()
            && (!template.is_owned_by("Job") || self.is_stand_in(template))
            && self
                .owner
                .as_ref()
                .zip(template.owner.as_ref())
                .is_none_or(|(kind, owner)| kind.eq_ignore_ascii_case(&owner.kind))
    }

    /// `NAME.VALUE_VALUE`. Two operators' clusters of one name stay two workloads.
    pub fn workload(&self, labels: &Labels, resource: Option<&str>) -> Text {
        let mut values = self.group.iter().map(|key| self.group_value(labels, key));
        let first = values.next().flatten().or(resource).unwrap_or_default();
        let joined =
            values.fold(format!("{}.{first}", self.name), |name, value| name + "_" + value.unwrap_or_default());
        joined.trim_end_matches(['_', '.']).into()
    }

    pub fn role(&self, labels: &Labels) -> Role {
        let marked = self.primary.iter().filter_map(|(key, values)| Some(values.contains(labels.get(key)?))).max();
        marked.map_or(Role::Unknown, |is_primary| if is_primary { Role::Primary } else { Role::Replica })
    }

    pub fn has_vote(&self, labels: &Labels) -> bool {
        !self.non_voting.iter().any(|(key, values)| labels.get(key).is_some_and(|value| values.contains(value)))
    }

    pub fn quorum_of(&self, template: &Template) -> Quorum {
        let names = || {
            let labelled = ENGINE_LABELS.iter().filter_map(|key| template.labels.get(key));
            labelled.chain(template.containers.iter().map(|container| &container.name))
        };
        let is_named = |engine: &str| {
            let pattern = if engine.starts_with('*') { engine.into() } else { format!("{engine}*") };
            names().any(|name| patterns::matches(&pattern, name))
        };
        self.quorum_by_engine.iter().find(|(engine, _)| is_named(engine)).map_or(self.quorum, |(_, quorum)| *quorum)
    }

    /// Selects a pod's workload by the labels that it sets itself, if they suffice.
    pub(super) fn selector(&self, template: &Template) -> Option<Selector> {
        let (mut exact, mut expressions) = (Vec::new(), Vec::new());
        let is_grouping = |key: &LabelKey| self.group.contains(key);
        for (key, values) in self.matched_labels(&template.labels)?.iter().filter(|(key, _)| !is_grouping(key)) {
            match values.listed() {
                None => expressions.push(Requirement::new(key.text(), Operator::Exists, [])),
                Some([value]) => exact.push((key.text(), value.clone())),
                Some(values) => expressions.push(Requirement::new(key.text(), Operator::In, values.iter().cloned())),
            }
        }
        for key in &self.group {
            match (self.group_value(&template.labels, key), &self.group_suffix) {
                (Some(value), None) => exact.push((key.text(), value.into())),
                (Some(value), Some(suffix)) => {
                    let both = [value.into(), format!("{value}{suffix}").into()];
                    let valid = both.into_iter().filter(|value: &Text| value.is_empty() || is_label_value(value));
                    expressions.push(Requirement::new(key.text(), Operator::In, valid));
                }
                (None, _) if self.reader.is_some() => return None,
                (None, _) => expressions.push(Requirement::new(key.text(), Operator::DoesNotExist, [])),
            }
        }
        let absent =
            self.unless.iter().filter(|(key, values)| values.matches_any() && template.labels.get(key).is_none());
        expressions.extend(absent.map(|(key, _)| Requirement::new(key.text(), Operator::DoesNotExist, [])));
        if self.owner.is_some() && template.is_numbered {
            expressions.push(Requirement::new(POD_NAME_LABEL, Operator::Exists, []));
        }
        Some(Selector { match_labels: exact.into_iter().collect(), match_expressions: expressions })
    }
}
