//! The client for single objects: for the reads where the cache is not enough, and for writes.
//!
//! [`ApiServer`] is the real client. Its calls are grouped in two traits, so that a test can stand in for the API
//! server: [`ApiClient`] for the review of an eviction, and [`ApiWriter`] for what the leader decides.

use std::time::Duration;

use foldhash::HashSet;
use futures::future::try_join_all;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, Secret};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Api, Client, Resource as _};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::watch::Pages;
use super::{Cluster, MANAGED_BY, NO_BACKUP, Record, Resource, waits_entry};
use crate::model::{
    self, EndedWait, Labels, OwnerRef, REBALANCE_ANNOTATION, REPAIR_ANNOTATION, Selector, Text, UnixMillis,
};
use crate::view::Requester;

/// Up to this many pods are read one by one. For more, one list of the namespace costs the API server less.
const MAX_PODS_READ_BY_NAME: usize = 32;
/// How long a review waits for the index's lock in order to store a Lease, which only saves a later review one read.
const WAIT_TO_LEARN_LEASE: Duration = Duration::from_millis(5);

/// The calls that the review of an eviction makes, to the API server or to a test's model of it. Objects other than
/// pods are JSON, and None stands for one that does not exist.
pub trait ApiClient {
    /// Those of the named pods that exist and have not finished, as they are now.
    fn pods(&self, namespace: &str, names: &[Text]) -> impl Future<Output = anyhow::Result<Vec<model::Pod>>> + Send;

    fn node(&self, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;

    fn stateful_set(&self, namespace: &str, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;

    /// A Lease in shardspread's own namespace.
    fn lease(&self, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;

    /// Compare-and-swap: creates a Lease that has no resource version, and replaces one that has. Returns the Lease as
    /// it was stored, or None if another write came first.
    fn swap_lease(&self, name: &str, lease: Value) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;
}

/// The leader's writes. One that changes or removes a pod, or removes a budget, names the uid that it means, so it
/// cannot hit a successor of the same name.
pub trait ApiWriter {
    /// What comes of a write.
    type Answer;

    async fn label_pod(&self, namespace: &str, change: LabelChange<'_>) -> Self::Answer;

    /// Through the Eviction API, so that PodDisruptionBudgets apply.
    async fn evict_pod(&self, namespace: &str, eviction: Eviction<'_>) -> Self::Answer;

    /// Creates or replaces a PodDisruptionBudget.
    async fn apply_budget(&self, namespace: &str, budget: BudgetToApply<'_>) -> Self::Answer;

    async fn delete_budget(&self, namespace: &str, name: &str, uid: &str) -> Self::Answer;

    /// Replaces one namespace's ended waits, and creates their ConfigMap if it does not exist yet.
    async fn store_ended_waits(&self, namespace: &str, update: EndedWaitsUpdate<'_>) -> Self::Answer;
}

pub struct LabelChange<'a> {
    pub pod: &'a model::Pod,
    /// Each key with its new value. None removes the label.
    pub labels: &'a [(&'static str, Option<Text>)],
}

impl LabelChange<'_> {
    /// A JSON merge patch.
    pub fn to_patch(&self) -> Value {
        let labels: Value = self.labels.iter().map(|(key, value)| (*key, json!(value))).collect();
        json!({"metadata": {"uid": self.pod.uid.to_string(), "labels": labels}})
    }
}

pub struct Eviction<'a> {
    pub pod: &'a model::Pod,
    /// The eviction webhook is stricter with a move of our own.
    pub requester: Requester,
}

impl Eviction<'_> {
    pub fn to_manifest(&self, namespace: &str) -> Value {
        let pod = self.pod;
        // A pod that was Pending must not have been scheduled since.
        let resource_version = pod.unscheduled.as_ref().map(|unscheduled| &unscheduled.resource_version);
        let annotations = match self.requester {
            Requester::Repair => json!({REPAIR_ANNOTATION: "true"}),
            Requester::Rebalance(terms) => json!({REBALANCE_ANNOTATION: json!(terms).to_string()}),
            Requester::Drainer | Requester::Rollout => json!({}),
        };
        json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": namespace, "annotations": annotations},
            "deleteOptions": {"preconditions": {"uid": pod.uid.to_string(), "resourceVersion": resource_version}},
        })
    }
}

pub struct BudgetToApply<'a> {
    pub name: &'a str,
    pub labels: &'a Labels,
    pub selector: &'a Selector,
    /// `maxUnavailable` would not do: it is measured against the whole StatefulSet, and would allow no eviction.
    pub min_available: usize,
    pub owner: &'a OwnerRef,
}

impl BudgetToApply<'_> {
    pub fn to_manifest(&self) -> Value {
        let labels: Labels = self.labels.pairs().chain([MANAGED_BY, NO_BACKUP]).collect();
        json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": self.name, "labels": labels, "ownerReferences": owner_references(Some(self.owner))},
            "spec": {
                "selector": self.selector,
                "minAvailable": self.min_available,
                "unhealthyPodEvictionPolicy": "AlwaysAllow",
            },
        })
    }
}

pub struct EndedWaitsUpdate<'a> {
    /// The name of the ConfigMap, in shardspread's own namespace, that has a key for each namespace.
    pub config_map: &'a str,
    /// The owner to give to that ConfigMap.
    pub owner: Option<&'a OwnerRef>,
    pub waits: &'a [EndedWait],
}

impl EndedWaitsUpdate<'_> {
    /// A JSON merge patch, which leaves the keys of other namespaces alone.
    pub fn to_patch(&self, namespace: &str) -> Value {
        json!({"data": {namespace: waits_entry(self.waits)}})
    }
}

/// The real API server.
#[derive(Clone)]
pub struct ApiServer {
    pub client: Client,
    /// The namespace that shardspread runs in.
    pub namespace: String,
}

impl ApiServer {
    /// A reference to the MutatingWebhookConfiguration, as an owner of other objects. None if it does not exist.
    pub async fn webhook_configuration_ref(&self, name: &str) -> kube::Result<Option<OwnerRef>> {
        let configurations = Api::<MutatingWebhookConfiguration>::all(self.client.clone());
        let Some(configuration) = configurations.get_metadata_opt(name).await? else { return Ok(None) };
        Ok(configuration.metadata.uid.map(|uid| OwnerRef {
            api_version: "admissionregistration.k8s.io/v1".into(),
            kind: "MutatingWebhookConfiguration".into(),
            name: name.into(),
            uid: uid.into(),
        }))
    }

    pub async fn secret(&self, namespace: &str, name: &str) -> kube::Result<Secret> {
        Api::namespaced(self.client.clone(), namespace).get(name).await
    }

    /// Deletes a Lease in shardspread's own namespace, unless it has changed since `resource_version`.
    pub async fn delete_lease(&self, name: &str, resource_version: Option<&str>) -> kube::Result<()> {
        let preconditions = Preconditions { resource_version: resource_version.map(Into::into), uid: None };
        let leases = Api::<Lease>::namespaced(self.client.clone(), &self.namespace);
        leases.delete(name, &DeleteParams::default().preconditions(preconditions)).await?;
        Ok(())
    }

    /// The pods of one list whose names are wanted, and that have not finished.
    async fn list_pods(
        &self,
        namespace: &str,
        params: ListParams,
        is_wanted: impl Fn(&str) -> bool,
    ) -> anyhow::Result<Vec<model::Pod>> {
        let mut pages = Pages::new(&self.client, &Pod::url_path(&(), Some(namespace)), params);
        let mut pods = Vec::new();
        while let Some(page) = pages.next().await? {
            for raw in page.iter().filter(|raw| is_wanted(raw.name())) {
                if let Some(Record::Pod(pod)) = raw.read_as(Resource::Pod)?.record {
                    pods.push(pod);
                }
            }
        }
        Ok(pods)
    }

    fn lease_requests(&self) -> Request {
        Request::new(Lease::url_path(&(), Some(&self.namespace)))
    }

    /// None if the answer is Not Found or Conflict.
    async fn request_json(&self, request: hyper::Request<Vec<u8>>) -> anyhow::Result<Option<Value>> {
        match self.client.request(request).await {
            Ok(object) => Ok(Some(object)),
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }
}

impl ApiClient for ApiServer {
    /// Even one pod is listed, so that the permission which fills the cache is enough, and `get` is not needed. A list
    /// that states no resource version is never answered from an API server's lagging cache.
    async fn pods(&self, namespace: &str, names: &[Text]) -> anyhow::Result<Vec<model::Pod>> {
        if names.len() > MAX_PODS_READ_BY_NAME {
            let wanted: HashSet<_> = names.iter().map(Text::as_str).collect();
            return self.list_pods(namespace, ListParams::default(), |name| wanted.contains(name)).await;
        }
        let mut reads = Vec::new();
        for name in names {
            let params = ListParams::default().fields(&format!("metadata.name={name}"));
            reads.push(self.list_pods(namespace, params, move |listed| listed == name.as_str()));
        }
        Ok(try_join_all(reads).await?.into_iter().flatten().collect())
    }

    /// It is listed for the same reason as a pod is.
    async fn node(&self, name: &str) -> anyhow::Result<Option<Value>> {
        let params = ListParams::default().fields(&format!("metadata.name={name}"));
        let list = self.request_json(Request::new(Node::url_path(&(), None)).list(&params)?).await?;
        Ok(list.and_then(|mut list| list.pointer_mut("/items/0").map(Value::take)))
    }

    async fn stateful_set(&self, namespace: &str, name: &str) -> anyhow::Result<Option<Value>> {
        let requests = Request::new(StatefulSet::url_path(&(), Some(namespace)));
        self.request_json(requests.get(name, &GetParams::default())?).await
    }

    async fn lease(&self, name: &str) -> anyhow::Result<Option<Value>> {
        self.request_json(self.lease_requests().get(name, &GetParams::default())?).await
    }

    async fn swap_lease(&self, name: &str, lease: Value) -> anyhow::Result<Option<Value>> {
        let body = lease.to_string().into_bytes();
        let request = if lease.pointer("/metadata/resourceVersion").is_some_and(Value::is_string) {
            self.lease_requests().replace(name, &PostParams::default(), body)?
        } else {
            self.lease_requests().create(&PostParams::default(), body)?
        };
        self.request_json(request).await
    }
}

impl ApiWriter for ApiServer {
    type Answer = kube::Result<()>;

    async fn label_pod(&self, namespace: &str, change: LabelChange<'_>) -> kube::Result<()> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        pods.patch_metadata(&change.pod.name, &merge_params(), &Patch::Merge(change.to_patch())).await?;
        Ok(())
    }

    async fn evict_pod(&self, namespace: &str, eviction: Eviction<'_>) -> kube::Result<()> {
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let name = &eviction.pod.name;
        let manifest = eviction.to_manifest(namespace);
        pods.create_subresource::<_, IgnoredAny>("eviction", name, &PostParams::default(), &manifest).await?;
        Ok(())
    }

    async fn apply_budget(&self, namespace: &str, budget: BudgetToApply<'_>) -> kube::Result<()> {
        let budgets = Api::<PodDisruptionBudget>::namespaced(self.client.clone(), namespace);
        budgets.patch_metadata(budget.name, &apply_params(), &Patch::Apply(budget.to_manifest())).await?;
        Ok(())
    }

    async fn delete_budget(&self, namespace: &str, name: &str, uid: &str) -> kube::Result<()> {
        let budgets = Api::<PodDisruptionBudget>::namespaced(self.client.clone(), namespace);
        let preconditions = Preconditions { uid: Some(uid.into()), resource_version: None };
        budgets.delete(name, &DeleteParams::default().preconditions(preconditions)).await?;
        Ok(())
    }

    async fn store_ended_waits(&self, namespace: &str, update: EndedWaitsUpdate<'_>) -> kube::Result<()> {
        let config_maps = Api::<ConfigMap>::namespaced(self.client.clone(), &self.namespace);
        let name = update.config_map;
        let without_data = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": name,
                "labels": {MANAGED_BY.0: MANAGED_BY.1},
                "ownerReferences": owner_references(update.owner),
            },
        });
        // Unlike a POST, an apply can create the ConfigMap under a permission that is limited to its name.
        config_maps.patch_metadata(name, &apply_params(), &Patch::Apply(without_data)).await?;
        config_maps.patch_metadata(name, &merge_params(), &Patch::Merge(update.to_patch(namespace))).await?;
        Ok(())
    }
}

fn merge_params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGED_BY.1.into()), ..PatchParams::default() }
}

/// A server-side apply that takes back any field of ours which someone else has changed.
fn apply_params() -> PatchParams {
    PatchParams::apply(MANAGED_BY.1).force()
}

/// The value of `metadata.ownerReferences`. It is an empty list if there is no owner.
pub fn owner_references(owner: Option<&OwnerRef>) -> Value {
    match owner {
        Some(OwnerRef { api_version, kind, name, uid }) => {
            json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}])
        }
        None => json!([]),
    }
}

/// The wall-clock time, which the records in our Leases are stamped with.
pub fn now() -> UnixMillis {
    UnixMillis(Timestamp::now().as_millisecond().unsigned_abs())
}

/// The record of a pod, for a test that stands in for the API server. None if the pod has finished.
pub fn parse_pod(json: &str) -> serde_json::Result<Option<model::Pod>> {
    match Resource::Pod.read(&mut serde_json::Deserializer::from_str(json))?.record {
        Some(Record::Pod(pod)) => Ok(Some(pod)),
        _ => Ok(None),
    }
}

impl Cluster {
    /// Puts one of our Leases into the cache as the API server just returned it, ahead of the watch. If the watch then
    /// puts an older version in its place, the next swap only fails and reads the Lease again.
    pub fn learn_lease(&self, name: &str, lease: Option<&Value>) -> anyhow::Result<()> {
        let record = match lease {
            Some(lease) => Resource::Leases.read(lease)?.record,
            None => None,
        };
        if let Some(mut index) = self.index.try_write_for(WAIT_TO_LEARN_LEASE) {
            index.set(Resource::Leases, &"".into(), &name.into(), record);
        }
        Ok(())
    }
}
