//! The preset and the owners that a pod comes from, and the name of the workload that follows from them.

use std::sync::Arc;

use crate::model::{
    ADMITTED_LABEL, Labels, Owner, OwnerKind, OwnerRef, SHARD_LABEL, Set, Shape, Template, Text, WORKLOAD_LABEL,
};
use crate::workload::presets::Preset;
use crate::workload::settings::{SettingName, SettingSource, values};
use crate::workload::tenant::Tenant;

#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub preset: Option<Arc<Preset>>,
    /// The kind and name of the pod's StatefulSet, Deployment or the like.
    pub set_key: Option<(OwnerKind, Text)>,
    /// That set, if the cache has it.
    pub set: Option<Arc<Owner>>,
    /// The kind and name of the custom resource that the preset reads.
    pub resource_key: Option<(OwnerKind, Text)>,
    /// That custom resource, if the cache has it.
    pub resource: Option<Arc<Owner>>,
    pub tenant: Tenant,
}

impl Origin {
    pub fn own_set(&self) -> Option<&Set> {
        self.set.as_ref()?.set.as_ref()
    }

    pub(super) fn set_name(&self) -> Option<&str> {
        self.set_key.as_ref().map(|(_, name)| name.as_str())
    }

    pub(super) fn resource_name(&self) -> Option<&str> {
        self.resource_key.as_ref().map(|(_, name)| name.as_str())
    }

    pub fn resource_shape(&self) -> Option<&Shape> {
        self.resource.as_ref().map(|resource| &resource.shape)
    }

    /// The object on which a person would look for the workload's Events.
    pub fn event_target(&self, template: &Template) -> Option<Arc<OwnerRef>> {
        match self.set.as_ref().or(self.resource.as_ref()) {
            Some(owner) => Some(owner.reference.clone()),
            None => template.owner.clone(),
        }
    }

    /// Whether the set's template has our labels. The set may select on those labels, and would then disown and
    /// replace, without end, every pod on which we changed them.
    pub fn claims_our_labels(&self) -> bool {
        let Some(set) = self.own_set() else { return false };
        [WORKLOAD_LABEL, SHARD_LABEL, ADMITTED_LABEL].iter().any(|key| set.template.labels.get(key).is_some())
    }

    /// The annotations of the pod, its set and its custom resource, strongest first. Unlike the defaults of a
    /// namespace, any of these settings makes the pod a member.
    pub(super) fn annotations<'a>(
        &'a self,
        template: &'a Template,
    ) -> impl DoubleEndedIterator<Item = (SettingSource, &'a Labels)> {
        let of_owners = self.set.iter().chain(&self.resource).map(|owner| {
            let OwnerRef { kind, name, .. } = &*owner.reference;
            (SettingSource::Owner { kind: kind.clone(), name: name.clone() }, &owner.settings)
        });
        [(SettingSource::Pod, &template.settings)].into_iter().chain(of_owners)
    }

    /// The preset's optional shard label, if the pod has it. A custom resource states its workload's shards itself.
    pub(super) fn shard_label(&self, template: &Template) -> Option<Text> {
        let key = self.preset.as_ref()?.shard_label.as_ref()?;
        (template.labels.get(key).is_some() && self.resource.is_none()).then(|| key.text())
    }

    /// The name of the set or other controller that makes the pod.
    pub(super) fn controller_name<'a>(&'a self, template: &'a Template) -> Option<&'a str> {
        match &self.set_key {
            Some((_, name)) => Some(name),
            None if template.is_copy_of_virtual_pod() => template.virtual_set_name(),
            None => template.owner.as_ref().map(|owner| owner.name.as_str()),
        }
    }

    /// None if the pod is no member: no preset matches it, and neither it nor its owners have any setting.
    pub(super) fn workload_name(&self, pod_name: &str, template: &Template) -> Option<Text> {
        self.workload_name_within_tenant(pod_name, template).map(|name| self.tenant.workload_name(name))
    }

    /// The `group` setting, or else the name that the preset gives, or else the controller's name, or else the pod's.
    fn workload_name_within_tenant(&self, pod_name: &str, template: &Template) -> Option<Text> {
        let of_preset = self.preset.iter().map(|preset| &preset.settings.0);
        let annotations = self.annotations(template).map(|(_, annotations)| annotations).chain(of_preset);
        let mut has_setting = false;
        for (key, value) in annotations.flat_map(Labels::iter) {
            let Some(setting) = SettingName::find(key) else { continue };
            has_setting = true;
            if setting == SettingName::Group
                && let Ok(group) = values::group(value)
            {
                return Some(group);
            }
        }
        if let Some(preset) = &self.preset {
            let substitute = self
                .resource_name()
                .or_else(|| preset.substitute_for_instance_label(template, self.controller_name(template)));
            return Some(preset.workload_name(&template.labels, substitute));
        }
        has_setting.then(|| self.controller_name(template).unwrap_or(pod_name).into())
    }
}
