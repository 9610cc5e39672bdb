//! The fields of a preset, and what they say about a pod that is a member.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::field_types::{LabelConditions, LabelKey, PresetName, PresetSettings, deserialize_match};
use super::operators::OperatorReader;
use super::patterns::{self, Patterns};
use crate::databases::Engine;
use crate::model::{Labels, Operator, Requirement, Role, Template, Text};
use crate::placement::Quorum;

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
    /// Redis Sentinel does, if one watches the database.
    Sentinel,
    /// Nothing does.
    None,
}

impl Failover {
    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde passes a reference")]
    fn is_automatic(&self) -> bool {
        *self == Self::Automatic
    }
}

/// What an operator does by itself when the primary's node is drained.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OperatorSwitchover {
    /// It switches over, so we never do.
    Always,
    /// It switches over if the node is cordoned, and not if the node only has a taint.
    OnCordon,
}

/// What an operator does when the rolling update of one of its StatefulSets is held.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnHeldRollout {
    Waits,
    Aborts,
}

/// For a database that needs more than an empty volume to take a member back. `rebalance` prints the steps, and runs none.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct NewVolumeByHand {
    /// If set, the steps apply only to a pod that has one of these labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub if_labelled: LabelConditions,
    /// If set, the steps apply only where a StatefulSet makes the claims, and not where the operator does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_set_makes_claims: bool,
    /// In order. `POD` stands for the member's name.
    pub steps: Vec<String>,
}

/// How one operator or chart labels its pods. Where a field's label values "mark" a pod, one such label is enough.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Preset {
    pub name: PresetName,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub description: String,
    /// A member has all of these labels.
    #[serde(rename = "match", deserialize_with = "deserialize_match")]
    pub labels: LabelConditions,
    /// A pod that has all of these labels matches too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub or_match: LabelConditions,
    /// The label values that mark a pod which matches and is no member, such as a proxy.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unless: BTreeMap<LabelKey, Patterns>,
    /// A member has a container of one of these names.
    #[serde(default, skip_serializing_if = "Patterns::is_empty")]
    pub containers: Patterns,
    /// A member has a container port with one of these names or numbers.
    #[serde(default, skip_serializing_if = "Patterns::is_empty")]
    pub ports: Patterns,
    /// A pod whose controller is of any other kind is no member.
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
    /// A label that names a pod's shard, and that only some installations have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard_label: Option<LabelKey>,
    /// Has no effect. Config files that were copied from `presets NAME` have this field, and must still load.
    #[serde(default, rename = "yields-to-settings", skip_serializing)]
    _yields_to_settings: bool,
    /// The label that gives a member's position in its shard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<LabelKey>,
    /// The label that names the member on its pod, its claims and its stand-ins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<LabelKey>,
    /// The label of a stand-in: a Job's pod that binds a member's volume before the member exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stand_in: Option<LabelKey>,
    /// The label values that mark a primary.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub primary: LabelConditions,
    /// The values of the `primary` labels that mark neither a primary nor a replica.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub role_unknown: LabelConditions,
    #[serde(default, skip_serializing_if = "Failover::is_automatic")]
    pub failover: Failover,
    /// The label values that mark a member which runs a sentinel, whatever its containers are called.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub has_sentinel: LabelConditions,
    /// What the database needs a majority of.
    #[serde(default)]
    pub quorum: Quorum,
    /// For an operator of many engines, in place of `quorum`. The key `mongo` is for an engine whose name begins
    /// with that word, and `*sentinel` for an engine whose name ends with that word.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub quorum_by_engine: BTreeMap<Text, Quorum>,
    /// How `sync-check: auto` asks whether a member is in sync.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine: Option<Engine>,
    /// For an operator of many engines, in place of `engine`. The key `redis` is for pods whose labels or containers
    /// have a name that begins with that word. The longest such key wins.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub engine_by_name: BTreeMap<Text, Engine>,
    /// Whether the engine's HTTP port speaks TLS.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub engine_uses_https: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_switches_over: Option<OperatorSwitchover>,
    /// Without this, a rollout is guarded only if its StatefulSet has no controller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_held_rollout: Option<OnHeldRollout>,
    /// The label values that mark a member with no vote.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub non_voting: LabelConditions,
    /// The label values that mark a member which holds no data.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub no_data: LabelConditions,
    /// Whether the operator replaces members by starting the new ones beside the old.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub adds_before_removing: bool,
    /// What a person must know before giving a member a new volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after_new_volume: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new_volume_by_hand: Option<NewVolumeByHand>,
    /// The code in `operators/` that reads what the labels do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reader: Option<OperatorReader>,
    /// Settings for every member. Any other source of settings is stronger.
    #[serde(default, skip_serializing_if = "PresetSettings::is_empty")]
    pub settings: PresetSettings,
}

impl Preset {
    pub fn is_stand_in(&self, template: &Template) -> bool {
        self.stand_in.as_ref().is_some_and(|key| template.labels.get(key).is_some())
    }

    /// A pod that has a `primary` label with some other value is a replica, unless that value is in `role-unknown`.
    pub fn role(&self, labels: &Labels) -> Role {
        let mut role = Role::Unknown;
        for (key, primary_values) in &self.primary {
            let Some(value) = labels.get(key) else { continue };
            if primary_values.contains(value) {
                return Role::Primary;
            }
            if self.role_unknown.get(key).is_none_or(|unknown_values| !unknown_values.contains(value)) {
                role = Role::Replica;
            }
        }
        role
    }

    /// Whether the pod has any of the `primary` labels, with any value.
    pub fn has_role_label(&self, labels: &Labels) -> bool {
        self.primary.keys().any(|key| labels.get(key).is_some())
    }

    pub fn engine_of(&self, template: &Template) -> Option<Engine> {
        let is_named = |start: &Text| template.engine_names().any(|name| name.starts_with(start.as_str()));
        let named = self.engine_by_name.iter().filter(|(start, _)| is_named(start));
        named.max_by_key(|(start, _)| start.len()).map(|(_, engine)| *engine).or(self.engine)
    }

    /// What a person must do to give this pod's member a new volume. None if an empty volume is enough.
    pub fn steps_for_new_volume(&self, labels: &Labels, does_set_make_claims: bool) -> Option<&[String]> {
        let NewVolumeByHand { if_labelled, if_set_makes_claims, steps } = self.new_volume_by_hand.as_ref()?;
        let applies = (if_labelled.is_empty() || meets_any(labels, if_labelled))
            && (does_set_make_claims || !if_set_makes_claims);
        applies.then_some(steps)
    }

    pub fn has_vote(&self, labels: &Labels) -> bool {
        !meets_any(labels, &self.non_voting)
    }

    pub fn holds_data(&self, labels: &Labels) -> bool {
        !meets_any(labels, &self.no_data)
    }

    pub fn is_labelled_with_sentinel(&self, labels: &Labels) -> bool {
        meets_any(labels, &self.has_sentinel)
    }

    /// The requirements to add to a selector, so that it leaves out the members that hold no data.
    pub fn exclude_witnesses(&self) -> impl Iterator<Item = Requirement> {
        self.no_data.iter().map(|(key, values)| match values.listed() {
            Some(values) => Requirement::new(key.text(), Operator::NotIn, values.iter().cloned()),
            None => Requirement::new(key.text(), Operator::DoesNotExist, []),
        })
    }

    pub fn quorum_of(&self, template: &Template) -> Quorum {
        for (engine, quorum) in &self.quorum_by_engine {
            let pattern = if engine.starts_with('*') { engine.as_str().into() } else { format!("{engine}*") };
            if template.engine_names().any(|name| patterns::matches(&pattern, name)) {
                return *quorum;
            }
        }
        self.quorum
    }
}

fn meets_any(labels: &Labels, conditions: &LabelConditions) -> bool {
    conditions.iter().any(|(key, values)| values.accepts(labels.get(key)))
}
