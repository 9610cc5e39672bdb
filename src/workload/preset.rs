//! How one operator or chart labels its pods.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::config::{LabelKey, PresetName, PresetSettings, Values};
use super::operators::Reader;
use super::patterns::{self, Patterns};
use super::unrelated::database_name;
use crate::model::{Labels, Operator, POD_NAME_LABEL, Requirement, Role, Selector, Template, Text, is_label_value};
use crate::placement::Quorum;

/// These say which database a pod runs, or which part of it, and not which installation it belongs to.
const KIND_LABELS: [&str; 2] = ["app.kubernetes.io/name", "app.kubernetes.io/component"];
const KUBEBLOCKS_COMPONENT_LABEL: &str = "apps.kubeblocks.io/component-name";
const PART_OF_LABEL: &str = "app.kubernetes.io/part-of";

/// For each label, the values that mark a pod. One such label is enough.
type Marks = BTreeMap<LabelKey, Values>;

fn is_marked(marks: &Marks, labels: &Labels) -> bool {
    marks.iter().any(|(key, values)| labels.get(key).is_some_and(|value| values.contains(value)))
}

/// How many StatefulSets a chart makes for one database.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SetsPerDatabase {
    One,
    Several,
}

/// What promotes a replica when the primary is lost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Failover {
    /// The database or its operator does, or the database has no primary.
    #[default]
    Automatic,
    /// Redis Sentinel does, if there is one.
    Sentinel,
    None,
}

impl Failover {
    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    fn is_automatic(&self) -> bool {
        *self == Self::Automatic
    }
}

impl Template {
    /// The labels' values and containers' names that may say which database the pod runs.
    pub(super) fn engine_names(&self) -> impl Iterator<Item = &Text> {
        let keys = KIND_LABELS.into_iter().chain([KUBEBLOCKS_COMPONENT_LABEL]);
        keys.filter_map(|key| self.labels.get(key)).chain(self.containers.iter().map(|container| &container.name))
    }
}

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
    /// Set for a chart whose labels are common words, which unrelated databases may have too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sets_per_database: Option<SetsPerDatabase>,
    /// A label that only some installations have, and that names a pod's shard where it is there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_label: Option<LabelKey>,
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
    pub primary: Marks,
    /// The values of those labels that mark neither a primary nor a replica.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub role_unknown: Marks,
    #[serde(default, skip_serializing_if = "Failover::is_automatic")]
    pub failover: Failover,
    /// The label values that mark a member which runs a sentinel, whatever its containers are called.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub has_sentinel: Marks,
    #[serde(default)]
    pub quorum: Quorum,
    /// For an operator of many databases: the quorum of those whose name begins with each word,
    /// or ends with it after a `*`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub quorum_by_engine: BTreeMap<Text, Quorum>,
    /// The label values that mark a member with no vote.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub non_voting: Marks,
    /// The label values that mark a member which holds no data.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub no_data: Marks,
    /// Whether its operator replaces members by starting the new ones beside the old.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_before_removing: bool,
    /// What a person must know before giving a member a new volume.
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

    /// Whether a chart's pod has none of the labels that would tell its installation from another.
    pub(super) fn lacks_instance_label(&self, labels: &Labels) -> bool {
        let mut instance_keys = self.group.iter().filter(|key| !KIND_LABELS.contains(&&***key));
        self.sets_per_database.is_some() && instance_keys.all(|key| labels.get(key).is_none())
    }

    /// What tells a pod's installation from others, if it lacks the label for that. The sets of an ensemble
    /// may have any names, so only `part-of` can tell two ensembles apart.
    pub(super) fn substitute_for_instance_label<'a>(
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

    /// `NAME.VALUE_VALUE`, so that two operators' clusters of one name stay two workloads. `substitute` takes the
    /// place of the first label of `group`, if the pod lacks it.
    pub fn workload(&self, labels: &Labels, substitute: Option<&str>) -> Text {
        let mut values = self.group.iter().map(|key| self.group_value(labels, key));
        let first = values.next().flatten().or(substitute).unwrap_or_default();
        let joined =
            values.fold(format!("{}.{first}", self.name), |name, value| name + "_" + value.unwrap_or_default());
        joined.trim_end_matches(['_', '.']).into()
    }

    pub fn role(&self, labels: &Labels) -> Role {
        let mut role = Role::Unknown;
        for (key, primary_values) in &self.primary {
            let Some(value) = labels.get(key) else { continue };
            if primary_values.contains(value) {
                return Role::Primary;
            }
            if self.role_unknown.get(key).is_none_or(|unknown| !unknown.contains(value)) {
                role = Role::Replica;
            }
        }
        role
    }

    pub fn has_vote(&self, labels: &Labels) -> bool {
        !is_marked(&self.non_voting, labels)
    }

    pub fn holds_data(&self, labels: &Labels) -> bool {
        !is_marked(&self.no_data, labels)
    }

    pub(super) fn marks_sentinel(&self, labels: &Labels) -> bool {
        is_marked(&self.has_sentinel, labels)
    }

    /// What a selector needs besides, to leave out the members that hold no data.
    pub(super) fn only_copies(&self) -> impl Iterator<Item = Requirement> {
        self.no_data.iter().map(|(key, values)| match values.listed() {
            Some(values) => Requirement::new(key.text(), Operator::NotIn, values.iter().cloned()),
            None => Requirement::new(key.text(), Operator::DoesNotExist, []),
        })
    }

    pub fn quorum_of(&self, template: &Template) -> Quorum {
        let is_named = |engine: &str| {
            let pattern = if engine.starts_with('*') { engine.into() } else { format!("{engine}*") };
            template.engine_names().any(|name| patterns::matches(&pattern, name))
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
        if self.lacks_instance_label(&template.labels) {
            // Its workload is then named after its set, which no label selects, or else after `part-of`.
            if self.quorum_of(template) != Quorum::Members {
                return None;
            }
            match template.labels.get(PART_OF_LABEL) {
                Some(value) => exact.push((PART_OF_LABEL.into(), value.clone())),
                None => expressions.push(Requirement::new(PART_OF_LABEL, Operator::DoesNotExist, [])),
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
