//! The steps from a pod to its `Identity`.

use std::sync::Arc;

use super::member::Identity;
use super::origin::Origin;
use crate::model::{Labels, Owner, OwnerKind, Owners, Template, Text, split_ordinal};
use crate::placement::Quorum;
use crate::workload::presets::{Config, FormulaInputs, Preset};
use crate::workload::settings::{MembershipSetting, SettingError, SettingName, SettingSource, Settings, ShardBy};
use crate::workload::tenant::Tenant;

/// What a namespace and the configuration add to what a pod says itself.
#[derive(Clone, Copy)]
pub struct IdentityContext<'a> {
    pub config: &'a Config,
    pub owners: &'a Owners,
    pub namespace_settings: &'a Labels,
    /// Whether vCluster has copied pods into the namespace.
    pub has_virtual_pods: bool,
}

pub enum Recognition {
    Member(Box<Identity>),
    /// With the bad annotations, which may have been meant to make the pod a member.
    NonMember(Vec<SettingError>),
}

impl IdentityContext<'_> {
    pub fn identify(&self, pod_name: &str, template: &Arc<Template>) -> Recognition {
        let origin = self.origin(pod_name, template);
        let Some(workload) = origin.workload_name(pod_name, template) else {
            return Recognition::NonMember(Settings::resolve(origin.annotations(template).rev()).errors);
        };
        let mut settings = self.resolve_settings(&origin, template);
        self.complete_shard_by(&mut settings, &origin, template);
        let mut identity =
            Identity { workload, origin, settings, template: template.clone(), pairing: None, not_copies: None };
        apply_live_membership(&mut identity);
        Recognition::Member(identity.into())
    }

    /// Only the name of the pod's workload. The name depends on no default, so the index can keep it.
    pub fn workload(&self, pod_name: &str, template: &Template) -> Option<Text> {
        self.origin(pod_name, template).workload_name(pod_name, template)
    }

    /// The workload that a claim belongs to by its labels, for operators whose pods have no set.
    pub fn workload_of_claim(&self, labels: &Labels) -> Option<Text> {
        let describes_claim = |preset: &&Arc<Preset>| {
            preset.member.is_some() && preset.member.iter().chain(&preset.group).all(|key| labels.get(key).is_some())
        };
        let preset = self.config.presets.iter().find(describes_claim)?;
        Some(Tenant::of(labels, self.has_virtual_pods).workload_name(preset.workload_name(labels, None)))
    }

    pub fn origin(&self, pod_name: &str, template: &Template) -> Origin {
        let preset = self.config.preset_for(template).cloned();
        let set_key = self.set_key(pod_name, template);
        let set_name = set_key.as_ref().map(|(_, name)| name.as_str());
        let resource_key = preset.as_ref().and_then(|preset| resource_key(preset, template, set_name));
        Origin {
            set: self.find_owner(set_key.as_ref()),
            resource: self.find_owner(resource_key.as_ref()),
            preset,
            set_key,
            resource_key,
            tenant: Tenant::of(&template.labels, self.has_virtual_pods),
        }
    }

    fn find_owner(&self, key: Option<&(OwnerKind, Text)>) -> Option<Arc<Owner>> {
        let (kind, name) = key?;
        self.owners.get(*kind, name).cloned()
    }

    fn set_key(&self, pod_name: &str, template: &Template) -> Option<(OwnerKind, Text)> {
        let Some(owner) = &template.owner else {
            if !template.is_numbered {
                return None;
            }
            // A pod that was restored from a backup has lost its owner reference, and its StatefulSet will adopt it.
            let (set_name, _) = split_ordinal(pod_name)?;
            return Some((OwnerKind::StatefulSet, set_name.into()));
        };
        let kind = OwnerKind::find(&owner.api_version, &owner.kind)?;
        if matches!(kind, OwnerKind::Custom(custom) if !custom.is_set()) {
            return None;
        }
        // A Deployment's pod is owned by a ReplicaSet. Unless the cache has that ReplicaSet, use the Deployment.
        if let Some(deployment) = template.deployment()
            && self.owners.get(kind, &owner.name).is_none()
        {
            return Some((OwnerKind::Deployment, deployment.into()));
        }
        Some((kind, owner.name.clone()))
    }

    fn resolve_settings(&self, origin: &Origin, template: &Template) -> Settings {
        let of_preset = origin.preset.iter().map(|preset| (SettingSource::Preset, &preset.settings.0));
        let defaults =
            [(SettingSource::Config, &self.config.defaults), (SettingSource::Namespace, self.namespace_settings)];
        Settings::resolve(of_preset.chain(defaults).chain(origin.annotations(template).rev()))
    }

    /// Adds to `shard_by` what no annotation says: the operator's formula, the preset's optional shard label, or that
    /// the pod's siblings cannot be found.
    fn complete_shard_by(&self, settings: &mut Settings, origin: &Origin, template: &Template) {
        if !settings.user_sets_shard_by()
            && let Some(formula) = self.operator_formula(origin, template)
        {
            settings.shard_by = formula;
        }
        if settings.shard_by == ShardBy::None
            && let Some(key) = origin.shard_label(template)
        {
            settings.shard_by = ShardBy::Label(key);
        }
        if origin.preset.is_none() && origin.controller_name(template).is_none() && settings.group.is_none() {
            settings.shard_by = ShardBy::Unknown(if template.is_copy_of_virtual_pod() {
                "its owner is inside a virtual cluster and it has no shardspread.io/group, so its siblings are not known"
            } else {
                "it has no owner and no shardspread.io/group, so it has no siblings"
            });
        }
    }

    fn operator_formula(&self, origin: &Origin, template: &Template) -> Option<ShardBy> {
        let reader = origin.preset.as_ref()?.reader?;
        reader.formula(&FormulaInputs {
            script: template.redis_script,
            set_name: origin.set_name(),
            resource_name: origin.resource_name(),
            shape: origin.resource_shape(),
            replicas_of: &|name| Some(self.owners.get(OwnerKind::StatefulSet, name)?.set.as_ref()?.replicas.count()),
        })
    }
}

fn resource_key(preset: &Preset, template: &Template, set_name: Option<&str>) -> Option<(OwnerKind, Text)> {
    // A custom resource in this namespace is not the resource of the same name inside a virtual cluster.
    if template.is_copy_of_virtual_pod() {
        return None;
    }
    let (kind, name) = preset.reader?.resource_of(&template.labels, set_name)?;
    Some((OwnerKind::Custom(kind), name))
}

/// Decides whether `membership: live` holds for this workload, and if so leaves its shards to the database.
fn apply_live_membership(identity: &mut Identity) {
    if identity.settings.membership != MembershipSetting::Live {
        return;
    }
    // A namespace's default must not have a password sent to the namespace's Postgres. So a default holds only for a
    // database that needs most of its primaries anyway. `quorum` reads the setting, which is why it is cleared first.
    if identity.settings.is_default_for_many(SettingName::Membership) {
        identity.settings.membership = MembershipSetting::Auto;
        if identity.quorum() != Quorum::Primaries {
            return;
        }
        identity.settings.membership = MembershipSetting::Live;
    }
    if matches!(identity.settings.shard_by, ShardBy::None | ShardBy::Unknown(_)) {
        identity.settings.shard_by = ShardBy::Later;
    }
}
