//! How one operator or chart labels its pods.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::config::{LabelKey, PresetName, PresetSettings, Values};
use super::operators::Reader;
use super::{POD_NAME_LABEL, Role, Template};
use crate::placement::{Labels, Operator, Quorum, Requirement, Selector, Text};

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
    /// A pod with any other kind of controller is a look-alike.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<Text>,
    /// The labels whose values tell one workload from another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub group: Vec<LabelKey>,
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
    /// For an operator of many databases: the quorum of those whose name begins with each word.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub quorum_by_engine: BTreeMap<Text, Quorum>,
    /// The label values that mark a member with no vote.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub non_voting: BTreeMap<LabelKey, Values>,
    /// Whether its operator replaces members by starting the new ones beside the old.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_before_removing: bool,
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

    pub fn is_stand_in(&self, template: &Template) -> bool {
        self.stand_in.as_ref().is_some_and(|key| template.labels.get(key).is_some())
    }

    pub fn matches(&self, template: &Template) -> bool {
        let has_script = self.reader.is_some_and(Reader::is_recognised_by_script) && template.redis_script.is_some();
        (has_script || self.unmet(&template.labels).next().is_none())
            && (!template.is_owned_by("Job") || self.is_stand_in(template))
            && self
                .owner
                .as_ref()
                .zip(template.owner.as_ref())
                .is_none_or(|(kind, owner)| kind.eq_ignore_ascii_case(&owner.kind))
    }

    /// `NAME.VALUE_VALUE`. Two operators' clusters of one name stay two workloads.
    pub fn workload(&self, labels: &Labels, resource: Option<&str>) -> Text {
        let mut values = self.group.iter().map(|key| labels.value(key));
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
            names().any(|name| name.get(..engine.len()).is_some_and(|start| start.eq_ignore_ascii_case(engine)))
        };
        self.quorum_by_engine.iter().find(|(engine, _)| is_named(engine)).map_or(self.quorum, |(_, quorum)| *quorum)
    }

    /// Selects a pod's workload by the labels that it sets itself, if they suffice.
    pub(super) fn selector(&self, template: &Template) -> Option<Selector> {
        let (mut exact, mut expressions) = (Vec::new(), Vec::new());
        let is_grouping = |key: &LabelKey| self.group.contains(key);
        for (key, values) in self.labels.iter().filter(|(key, _)| !is_grouping(key)) {
            match values.listed() {
                None => expressions.push(Requirement::new(key.text(), Operator::Exists, [])),
                Some([value]) => exact.push((key.text(), value.clone())),
                Some(values) => expressions.push(Requirement::new(key.text(), Operator::In, values.iter().cloned())),
            }
        }
        for key in &self.group {
            match template.labels.get(key) {
                Some(value) => exact.push((key.text(), value.clone())),
                None if self.reader.is_some() => return None,
                None => expressions.push(Requirement::new(key.text(), Operator::DoesNotExist, [])),
            }
        }
        if self.owner.is_some() && template.is_numbered {
            expressions.push(Requirement::new(POD_NAME_LABEL, Operator::Exists, []));
        }
        let selector = Selector { match_labels: exact.into_iter().collect(), match_expressions: expressions };
        Some(selector).filter(|_| self.unmet(&template.labels).next().is_none())
    }
}
