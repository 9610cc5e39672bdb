//! Fills an index once, for the commands that only look.

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhook, MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, Resource as _, ResourceExt};

use super::manifest::RECORD_LABEL;
use super::pages::{PageError, Pages};
use super::resource::Raw;
use super::{Index, Record, Resource, Stored, now};
use crate::model::{DECISION_ANNOTATION, Decision, Timings};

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
pub struct Gaps {
    /// The optional kinds that we had no access to.
    pub unread: Vec<Resource>,
    /// Of each object that could not be read.
    pub warnings: Vec<String>,
}

/// Reads one namespace, or all.
pub async fn list_once(client: &Client, namespace: Option<&str>, index: &mut Index) -> Result<Gaps, ListError> {
    let Gaps { mut unread, mut warnings } = Gaps::default();
    for resource in Resource::all() {
        let scope = namespace.filter(|_| resource.is_namespaced());
        let mut result = match (resource, namespace) {
            (Resource::Namespace, Some(name)) => get_namespace(client, name, index).await,
            // Every namespace's pods take room on the nodes.
            (Resource::Pod, _) => list(client, resource, None, index, &mut warnings).await,
            _ => list(client, resource, scope, index, &mut warnings).await,
        };
        if resource == Resource::Pod && scope.is_some() && matches!(result, Err(ListError::Forbidden { .. })) {
            unread.push(resource);
            result = list(client, resource, scope, index, &mut warnings).await;
        }
        let is_optional = resource.is_custom() || matches!(resource, Resource::StorageClass | Resource::Budget);
        match result {
            Err(ListError::Forbidden { .. }) if is_optional => unread.push(resource),
            other => other?,
        }
    }
    Ok(Gaps { unread, warnings })
}

/// The index keeps only what a decision means for placement, not its words.
pub async fn read_decision(client: &Client, namespace: &str, pod: &str) -> Result<Option<Decision>, ListError> {
    // A list, so that the permission that filled the index is enough.
    let params = ListParams::default().fields(&format!("metadata.name={pod}"));
    let found = Api::<Pod>::namespaced(client.clone(), namespace).list_metadata(&params).await;
    let found = found.map_err(|error| ListError::Failed(Resource::Pod, error.into()))?;
    Ok(found.iter().find_map(|pod| serde_json::from_str(pod.annotations().get(DECISION_ANNOTATION)?).ok()))
}

/// Adds the layouts that the leader keeps, if we may read them. Any tenant can make a Lease that looks like
/// one, so they are read from the namespace of the webhook's Service, where it has one.
pub async fn read_layouts(client: &Client, index: &mut Index) -> Option<()> {
    let hook = our_webhooks(client).await.ok()?.into_iter().next()?;
    let kind = Resource::Leases.apis().next()?;
    let api = match hook.client_config.service {
        Some(service) => Api::<Raw>::namespaced_with(client.clone(), &service.namespace, &kind),
        None => Api::all_with(client.clone(), &kind),
    };
    for raw in api.list(&ListParams::default().labels(&format!("{RECORD_LABEL}=layout"))).await.ok()? {
        let Ok(mut object) = Resource::Leases.read_raw(&raw) else { continue };
        if let Some(Record::Layout(Stored { record, .. })) = &mut object.record
            && record.asked_at.apart_from(now()) > Timings::default().layout_outdated_after
        {
            record.layout.fault = Some("shardspread has not asked the database for some minutes".into());
        }
        index.apply(object);
    }
    Some(())
}

/// Whether some configuration sends pods, and evictions, to us. None where those cannot be listed.
#[derive(Clone, Copy)]
pub struct Installed {
    pub for_pods: Option<bool>,
    pub for_evictions: Option<bool>,
}

impl Installed {
    pub async fn read(client: &Client) -> Self {
        let validating = Api::<ValidatingWebhookConfiguration>::all(client.clone()).list(&ListParams::default()).await;
        Self {
            for_pods: our_webhooks(client).await.ok().map(|hooks| !hooks.is_empty()),
            for_evictions: validating.ok().map(|all| {
                all.iter().flat_map(|found| found.webhooks.iter().flatten()).any(|hook| is_ours(&hook.name))
            }),
        }
    }
}

fn is_ours(webhook: &str) -> bool {
    webhook.ends_with(".shardspread.io")
}

pub async fn our_webhooks(client: &Client) -> kube::Result<Vec<MutatingWebhook>> {
    let all = Api::<MutatingWebhookConfiguration>::all(client.clone()).list(&ListParams::default()).await?;
    Ok(all.into_iter().filter_map(|found| found.webhooks).flatten().filter(|hook| is_ours(&hook.name)).collect())
}

async fn get_namespace(client: &Client, name: &str, index: &mut Index) -> Result<(), ListError> {
    let resource = Resource::Namespace;
    for api in resource.apis() {
        let raw =
            Api::<Raw>::all_with(client.clone(), &api).get(name).await.map_err(PageError::from).map_err(|error| {
                match error.code() {
                    Some(403) => ListError::Forbidden { verb: "get", resource, scope: format!("for {name}") },
                    Some(404) => ListError::NoNamespace(name.into()),
                    _ => ListError::Failed(resource, error),
                }
            })?;
        resource.read_raw(&raw).into_iter().for_each(|object| index.apply(object));
    }
    Ok(())
}

async fn list(
    client: &Client,
    resource: Resource,
    namespace: Option<&str>,
    index: &mut Index,
    warnings: &mut Vec<String>,
) -> Result<(), ListError> {
    'versions: for api in resource.apis() {
        let params = ListParams { field_selector: resource.fields().map(Into::into), ..ListParams::default() };
        let mut pages = Pages::new(client, &Raw::url_path(&api, namespace), params);
        loop {
            let page = match pages.next().await {
                Ok(Some(page)) => page,
                Ok(None) => return Ok(()),
                Err(error) if error.code() == Some(404) && resource.is_custom() => continue 'versions,
                Err(error) if error.code() == Some(403) => {
                    let scope = namespace.map_or("across the cluster".into(), |name| format!("in namespace {name}"));
                    return Err(ListError::Forbidden { verb: "list", resource, scope });
                }
                Err(error) => return Err(ListError::Failed(resource, error)),
            };
            for raw in &page {
                match resource.read_raw(raw) {
                    Ok(object) => index.apply(object),
                    Err(error) => warnings.push(format!("{resource} {:?} is skipped: {error}", raw.key().1)),
                }
            }
        }
    }
    Ok(())
}
