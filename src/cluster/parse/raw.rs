//! An object from the API server, kept as text. Building a whole typed pod would cost far more than the fields we use.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::core::{ApiResource, DynamicResourceScope};
use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;

use super::manifest::Object;
use crate::cluster::resource::Resource;

#[derive(Clone, Debug)]
pub struct RawObject {
    /// Only the name, the namespace and the resource version are filled in.
    meta: ObjectMeta,
    json: Box<RawValue>,
}

impl RawObject {
    /// Empty for a kind that has no namespace.
    pub fn namespace(&self) -> &str {
        self.meta.namespace.as_deref().unwrap_or_default()
    }

    pub fn name(&self) -> &str {
        self.meta.name.as_deref().unwrap_or_default()
    }

    pub fn resource_version(&self) -> Option<String> {
        self.meta.resource_version.clone()
    }

    pub fn read_as(&self, resource: Resource) -> serde_json::Result<Object> {
        resource.read(&mut serde_json::Deserializer::from_str(self.json.get()))
    }
}

impl<'de> Deserialize<'de> for RawObject {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct NameAndVersion {
            name: Option<String>,
            namespace: Option<String>,
            resource_version: Option<String>,
        }
        #[derive(Deserialize)]
        struct MetadataOnly {
            metadata: NameAndVersion,
        }
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let MetadataOnly { metadata } = serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        let NameAndVersion { name, namespace, resource_version } = metadata;
        Ok(Self { meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() }, json })
    }
}

/// Lets kube's client get, list and watch any kind as `RawObject`s.
impl kube::Resource for RawObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(api: &ApiResource) -> Cow<'_, str> {
        (&api.kind).into()
    }

    fn group(api: &ApiResource) -> Cow<'_, str> {
        (&api.group).into()
    }

    fn version(api: &ApiResource) -> Cow<'_, str> {
        (&api.version).into()
    }

    fn plural(api: &ApiResource) -> Cow<'_, str> {
        (&api.plural).into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}
