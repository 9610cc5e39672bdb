//! Fills an index once, for the commands. They run with the user's own permissions, and do without what they can.

use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, Resource as _, ResourceExt};
use serde_json::Value;

use super::installed::our_webhooks;
use super::pages::{PageError, Pages};
use crate::cluster::parse::{RECORD_LABEL, RawObject};
use crate::cluster::{Index, Resource};
use crate::model::{DECISION_ANNOTATION, Decision, OwnerKind};

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("no access: this needs permission to {verb} {resource} {scope}")]
    Forbidden { verb: &'static str, resource: Resource, scope: String },
    #[error("namespace {0:?} does not exist")]
    NoNamespace(String),
    #[error("cannot list {0}")]
    Failed(Resource, #[source] PageError),
}

/// What a listing did without.
#[derive(Default)]
pub struct ListingGaps {
    /// The kinds that the user may not list. `Pod` here stands for the pods of other namespaces.
    pub unread: Vec<Resource>,
    /// One line for each thing that could not be read.
    pub warnings: Vec<String>,
}

/// Reads one namespace, or every namespace if given None.
pub async fn list_once(client: &Client, namespace: Option<&str>, index: &mut Index) -> Result<ListingGaps, ListError> {
    let mut lister = Lister { client, index, gaps: ListingGaps::default() };
    for resource in Resource::all() {
        let result = match (resource, namespace) {
            (Resource::Namespace, Some(name)) => lister.get_namespace(name).await,
            (Resource::Pod, Some(name)) => lister.list_all_pods_or_those_of(name).await,
            _ if resource.is_namespaced() => lister.list(resource, namespace).await,
            _ => lister.list(resource, None).await,
        };
        let can_do_without = resource.is_custom() || matches!(resource, Resource::StorageClass | Resource::Budget);
        match result {
            Ok(()) => {}
            Err(ListError::Forbidden { .. }) if can_do_without => lister.gaps.unread.push(resource),
            Err(error) => return Err(error),
        }
    }
    Ok(lister.gaps)
}

struct Lister<'a> {
    client: &'a Client,
    index: &'a mut Index,
    gaps: ListingGaps,
}

impl Lister<'_> {
    async fn get_namespace(&mut self, name: &str) -> Result<(), ListError> {
        let resource = Resource::Namespace;
        for api in resource.apis() {
            let answer = Api::<RawObject>::all_with(self.client.clone(), &api).get(name).await;
            let raw = answer.map_err(PageError::from).map_err(|error| match error.http_status() {
                Some(403) => ListError::Forbidden { verb: "get", resource, scope: format!("for {name}") },
                Some(404) => ListError::NoNamespace(name.into()),
                _ => ListError::Failed(resource, error),
            })?;
            if let Ok(object) = raw.read_as(resource) {
                self.index.apply(object);
            }
        }
        Ok(())
    }

    /// The pods of every namespace take room on the nodes, so all are listed if the user may do that.
    async fn list_all_pods_or_those_of(&mut self, namespace: &str) -> Result<(), ListError> {
        let result = self.list(Resource::Pod, None).await;
        if !matches!(result, Err(ListError::Forbidden { .. })) {
            return result;
        }
        self.gaps.unread.push(Resource::Pod);
        self.list(Resource::Pod, Some(namespace)).await
    }

    /// Lists the first version of the kind that the cluster serves. A custom kind that the cluster lacks is no error.
    async fn list(&mut self, resource: Resource, namespace: Option<&str>) -> Result<(), ListError> {
        for api in resource.apis() {
            let Err(error) = self.list_at(resource, &RawObject::url_path(&api, namespace)).await else { return Ok(()) };
            match error.http_status() {
                Some(404) if resource.is_custom() => {}
                Some(403) => {
                    let scope = namespace.map_or("across the cluster".into(), |name| format!("in namespace {name}"));
                    return Err(ListError::Forbidden { verb: "list", resource, scope });
                }
                _ => return Err(ListError::Failed(resource, error)),
            }
        }
        Ok(())
    }

    async fn list_at(&mut self, resource: Resource, path: &str) -> Result<(), PageError> {
        let params = ListParams { field_selector: resource.field_selector(), ..ListParams::default() };
        let mut pages = Pages::new(self.client, path, params);
        while let Some(page) = pages.next().await? {
            for raw in &page {
                match raw.read_as(resource) {
                    Ok(object) => self.index.apply(object),
                    Err(error) => self.gaps.warnings.push(format!("{resource} {:?} is skipped: {error}", raw.name())),
                }
            }
        }
        Ok(())
    }
}

/// The whole manifests of one kind of owner in one namespace. The index keeps too little of them to tell an edit by.
pub async fn list_owner_manifests(client: &Client, kind: OwnerKind, namespace: &str) -> Result<Vec<Value>, ListError> {
    let resource = Resource::Owner(kind);
    for api in resource.apis() {
        let listed =
            Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &api).list(&ListParams::default()).await;
        match listed.map_err(PageError::from) {
            Ok(list) => return Ok(list.iter().filter_map(|object| serde_json::to_value(object).ok()).collect()),
            Err(error) if error.http_status() == Some(404) => {}
            Err(error) => return Err(ListError::Failed(resource, error)),
        }
    }
    Ok(Vec::new())
}

/// Reads a pod's whole decision annotation. The index keeps only what a decision means for placement, not its words.
pub async fn read_decision(client: &Client, namespace: &str, pod: &str) -> Result<Option<Decision>, ListError> {
    // This is a list and not a get, so that the permission that filled the index is enough.
    let params = ListParams::default().fields(&format!("metadata.name={pod}"));
    let answer = Api::<Pod>::namespaced(client.clone(), namespace).list_metadata(&params).await;
    let pods = answer.map_err(|error| ListError::Failed(Resource::Pod, error.into()))?;
    Ok(pods.iter().find_map(|pod| serde_json::from_str(pod.annotations().get(DECISION_ANNOTATION)?).ok()))
}

/// Adds the records of databases that the leader keeps, if the user may read them.
pub async fn read_database_records(client: &Client, index: &mut Index) {
    for raw in list_layout_leases(client).await.unwrap_or_default() {
        if let Ok(object) = raw.read_as(Resource::Leases) {
            index.apply(object);
        }
    }
}

/// None if shardspread is not installed, or the user may not look. Any tenant can make a Lease that looks like ours, so
/// they are read only from the namespace of the webhook's Service, where the webhook has a Service.
async fn list_layout_leases(client: &Client) -> Option<Vec<RawObject>> {
    let webhook = our_webhooks(client).await.ok()?.into_iter().next()?;
    let leases = Resource::Leases.apis().next()?;
    let api = match webhook.client_config.service {
        Some(service) => Api::<RawObject>::namespaced_with(client.clone(), &service.namespace, &leases),
        None => Api::all_with(client.clone(), &leases),
    };
    let list = api.list(&ListParams::default().labels(&format!("{RECORD_LABEL}=layout"))).await.ok()?;
    Some(list.items)
}
