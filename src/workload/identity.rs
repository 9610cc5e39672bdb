//! Whether a pod is a member, of which workload, and under which settings.

use std::sync::Arc;

use super::kept_pairing::KeptPairing;
use super::operators::{FormulaInputs, Reader};
use super::settings::{Name, Settings};
use super::tenant::Tenant;
use super::unrelated::NotCopies;
use super::{Config, Preset, SettingError, ShardBy, Source, values};
use crate::model::{
    ADMITTED_LABEL, Kind, Labels, Owner, OwnerRef, Owners, Pod, SHARD_LABEL, Set, Template, Text, WORKLOAD_LABEL,
    split_ordinal,
};
use crate::placement::Quorum;

/// What a namespace and the configuration add to what a pod says itself.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub config: &'a Config,
    pub owners: &'a Owners,
    pub namespace_settings: &'a Labels,
    /// Whether vCluster has copied pods into the namespace.
    pub has_virtual_pods: bool,
}

/// The preset and the owners that a pod comes from.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub preset: Option<Arc<Preset>>,
    /// Its StatefulSet, Deployment or the like, whether or not that is known.
    pub set_key: Option<(Kind, Text)>,
    pub set: Option<Arc<Owner>>,
    /// The custom resource that its preset reads, likewise.
    pub resource_key: Option<(Kind, Text)>,
    pub resource: Option<Arc<Owner>>,
    pub tenant: Tenant,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub workload: Text,
    pub origin: Origin,
    pub settings: Settings,
    pub template: Arc<Template>,
    /// Set once its workload's pods have been looked at.
    pub pairing: Option<KeptPairing>,
    /// Set if its workload's sets show that pods with the same labels hold different data.
    pub not_copies: Option<NotCopies>,
}

pub enum Recognition {
    Member(Box<Identity>),
    /// With the annotations that may have been meant to make it a member.
    NonMember(Vec<SettingError>),
}

impl Identity {
    pub fn reader(&self) -> Option<Reader> {
        self.origin.preset.as_ref()?.reader
    }

    pub fn quorum(&self) -> Quorum {
        self.settings.quorum.unwrap_or_else(|| match (&self.settings.shard_by, &self.origin.preset) {
            _ if self.settings.is_live => Quorum::Primaries,
            (ShardBy::RedisCreate { .. } | ShardBy::RedisResized { .. }, _) => Quorum::Primaries,
            (_, preset) => preset.as_ref().map_or(Quorum::None, |preset| preset.quorum_of(&self.template)),
        })
    }

    /// Whether its shards come from its preset's formula, which Redis is free to depart from.
    pub fn is_pairing_assumed(&self) -> bool {
        self.settings.shard_by.is_by_ordinal() && self.reader().is_some() && !self.settings.states_sharding()
    }

    /// The name of the member that a pod is, or stands in for.
    pub fn member_name<'a>(&self, pod: &'a Pod) -> &'a Text {
        let key = self.origin.preset.as_ref().and_then(|preset| preset.member.as_ref());
        key.and_then(|key| pod.template.labels.get(key)).unwrap_or(&pod.name)
    }

    /// Whether two members may share a node while one replaces the other. A `node` that is set has the last word.
    pub fn adds_before_removing(&self) -> bool {
        self.origin.preset.as_ref().is_some_and(|preset| preset.adds_before_removing)
            && !self.settings.states_node_mode()
    }

    pub fn is_stand_in(&self, template: &Template) -> bool {
        self.origin.preset.as_ref().is_some_and(|preset| preset.is_stand_in(template))
    }
}

impl Origin {
    pub fn own_set(&self) -> Option<&Set> {
        self.set.as_ref()?.set.as_ref()
    }

    /// Where the owner of a workload looks for its Events.
    pub fn subject(&self, template: &Template) -> Option<Arc<OwnerRef>> {
        self.set
            .as_ref()
            .or(self.resource.as_ref())
            .map(|owner| owner.reference.clone())
            .or_else(|| template.owner.clone())
    }

    /// Whether its set's template has our labels. The set may select on them, and would then disown
    /// and replace, without end, every pod on which we changed them.
    pub fn claims_our_labels(&self) -> bool {
        let template = self.own_set().map(|set| &set.template);
        template.is_some_and(|template| {
            [WORKLOAD_LABEL, SHARD_LABEL, ADMITTED_LABEL].iter().any(|key| template.labels.get(key).is_some())
        })
    }

    /// The sources that can make a pod a member, strongest first.
    fn sources<'a>(&'a self, template: &'a Template) -> impl DoubleEndedIterator<Item = (Source, &'a Labels)> {
        let owners = self.set.iter().chain(&self.resource).map(|owner| {
            let OwnerRef { kind, name, .. } = &*owner.reference;
            (Source::Owner { kind: kind.clone(), name: name.clone() }, &owner.settings)
        });
        [(Source::Pod, &template.settings)].into_iter().chain(owners)
    }

    /// The preset's optional shard label, if the pod has it. A custom resource states its workload's shards itself.
    fn shard_label(&self, template: &Template) -> Option<Text> {
        let key = self.preset.as_ref()?.shard_label.as_ref()?;
        (template.labels.get(key).is_some() && self.resource.is_none()).then(|| key.text())
    }

    /// The name of the set or other controller that makes the pod.
    fn controller_name<'a>(&'a self, template: &'a Template) -> Option<&'a str> {
        match &self.set_key {
            Some((_, name)) => Some(name),
            None if template.is_copy_of_virtual_pod() => template.virtual_set_name(),
            None => template.owner.as_ref().map(|owner| owner.name.as_str()),
        }
    }

    fn workload(&self, name: &str, template: &Template) -> Option<Text> {
        self.workload_within_tenant(name, template).map(|workload| self.tenant.workload_name(workload))
    }

    fn workload_within_tenant(&self, name: &str, template: &Template) -> Option<Text> {
        let of_preset = self.preset.iter().map(|preset| &preset.settings.0);
        let mut settings =
            self.sources(template).map(|(_, settings)| settings).chain(of_preset).flat_map(Labels::iter).peekable();
        if self.preset.is_none() {
            settings.peek()?;
        }
        let mut has_setting = false;
        for (setting, value) in settings.filter_map(|(name, value)| Some((Name::find(name)?, value))) {
            has_setting = true;
            if let (Name::Group, Ok(group)) = (setting, values::group(value)) {
                return Some(group);
            }
        }
        let controller = self.controller_name(template);
        if let Some(preset) = &self.preset {
            let resource = self.resource_key.as_ref().map(|(_, name)| name.as_str());
            let substitute = resource.or_else(|| preset.substitute_for_instance_label(template, controller));
            return Some(preset.workload(&template.labels, substitute));
        }
        has_setting.then(|| controller.unwrap_or(name).into())
    }
}

impl Context<'_> {
    pub fn origin(&self, name: &str, template: &Template) -> Origin {
        let set_key = self.set_key(name, template);
        let find =
            |key: &Option<(Kind, Text)>| key.as_ref().and_then(|(kind, name)| self.owners.get(*kind, name)).cloned();
        let set = find(&set_key);
        let preset = self.config.preset_for(template).cloned();
        let set_name = set_key.as_ref().map(|(_, name)| name.as_str());
        // A custom resource in this namespace is not the one inside a virtual cluster that has the same name.
        let resource_key = if template.is_copy_of_virtual_pod() {
            None
        } else {
            preset.as_ref().and_then(|preset| preset.reader?.resource(&template.labels, set_name))
        };
        let resource_key = resource_key.map(|(kind, name)| (Kind::Custom(kind), name));
        let tenant = Tenant::of(&template.labels, self.has_virtual_pods);
        Origin { set, resource: find(&resource_key), preset, set_key, resource_key, tenant }
    }

    fn set_key(&self, name: &str, template: &Template) -> Option<(Kind, Text)> {
        let Some(owner) = &template.owner else {
            // A restored pod has lost its owner reference, and will be adopted.
            return split_ordinal(name)
                .filter(|_| template.is_numbered)
                .map(|(set, _)| (Kind::StatefulSet, set.into()));
        };
        let kind = Kind::find(&owner.api_version, &owner.kind)?;
        match (kind, template.deployment()) {
            (Kind::Custom(custom), _) if !custom.is_set() => None,
            (_, Some(deployment)) if self.owners.get(kind, &owner.name).is_none() => {
                Some((Kind::Deployment, deployment.into()))
            }
            _ => Some((kind, owner.name.clone())),
        }
    }

    /// The workload alone. It depends on no default, so the index can keep it.
    pub fn workload(&self, name: &str, template: &Template) -> Option<Text> {
        self.origin(name, template).workload(name, template)
    }

    pub fn identify(&self, name: &str, template: &Arc<Template>) -> Recognition {
        let origin = self.origin(name, template);
        let Some(workload) = origin.workload(name, template) else {
            return Recognition::NonMember(Settings::resolve(origin.sources(template).rev()).faults);
        };
        let preset = origin.preset.iter().map(|preset| (Source::Preset, &preset.settings.0));
        let defaults = [(Source::Config, &self.config.defaults), (Source::Namespace, self.namespace_settings)];
        let mut settings = Settings::resolve(preset.chain(defaults).chain(origin.sources(template).rev()));
        if !settings.states_sharding()
            && let Some(formula) = self.formula(template, &origin)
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
        let mut identity =
            Identity { workload, origin, settings, template: template.clone(), pairing: None, not_copies: None };
        // A namespace's default must not have a password sent to its Postgres.
        if identity.settings.is_live_by_default() {
            identity.settings.is_live = false;
            identity.settings.is_live = identity.quorum() == Quorum::Primaries;
        }
        if identity.settings.is_live && matches!(identity.settings.shard_by, ShardBy::None | ShardBy::Unknown(_)) {
            identity.settings.shard_by = ShardBy::Later;
        }
        Recognition::Member(identity.into())
    }

    fn formula(&self, template: &Template, origin: &Origin) -> Option<ShardBy> {
        origin.preset.as_ref()?.reader?.formula(&FormulaInputs {
            script: template.redis_script,
            set_name: origin.set_key.as_ref().map(|(_, name)| name.as_str()),
            resource_name: origin.resource_key.as_ref().map(|(_, name)| name.as_str()),
            shape: origin.resource.as_ref().map(|resource| &resource.shape),
            replicas_of: &|name| Some(self.owners.get(Kind::StatefulSet, name)?.set.as_ref()?.replicas.count()),
        })
    }

    /// The workload that a claim belongs to by its labels, for operators whose pods have no set.
    pub fn workload_of_claim(&self, labels: &Labels) -> Option<Text> {
        let names_member = |preset: &&Arc<Preset>| {
            preset.member.is_some() && preset.member.iter().chain(&preset.group).all(|key| labels.get(key).is_some())
        };
        let preset = self.config.presets.iter().find(names_member)?;
        Some(Tenant::of(labels, self.has_virtual_pods).workload_name(preset.workload(labels, None)))
    }
}
