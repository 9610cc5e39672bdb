//! The client for single objects, where the cache is not enough or something must be written.

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, GetParams, ListParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Api, Client, Resource as _};
use serde_json::{Value, json};

use super::{Cluster, Record, Resource};
use crate::model::{self, OwnerRef, UnixMillis};

/// The calls that the review of an eviction makes, to the API server or to a test's model of it. Objects are JSON, and
/// None stands for an object that does not exist.
pub trait ApiClient {
    fn pod(&self, namespace: &str, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;

    /// A Lease in shardspread's own namespace.
    fn lease(&self, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;

    /// Compare-and-swap: creates a Lease that has no resource version, and replaces one that has. Returns the Lease as
    /// it was stored, or None if another write came first.
    fn swap_lease(&self, name: &str, lease: Value) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;
}

/// The real API server.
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
    /// Lists the pods of that name, so that the permission which fills the cache is enough, and `get` is not needed.
    async fn pod(&self, namespace: &str, name: &str) -> anyhow::Result<Option<Value>> {
        let params = ListParams::default().fields(&format!("metadata.name={name}"));
        let request = Request::new(Pod::url_path(&(), Some(namespace))).list(&params)?;
        let Some(mut list) = self.request_json(request).await? else { return Ok(None) };
        Ok(list.pointer_mut("/items/0").map(Value::take))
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

/// Reads a pod from the API server, and not from the cache. None if the pod does not exist, or has finished.
pub async fn read_pod(api: &impl ApiClient, namespace: &str, name: &str) -> anyhow::Result<Option<model::Pod>> {
    let Some(json) = api.pod(namespace, name).await? else { return Ok(None) };
    match Resource::Pod.read(&json)?.record {
        Some(Record::Pod(pod)) => Ok(Some(pod)),
        _ => Ok(None),
    }
}

impl Cluster {
    /// Puts one of our Leases into the cache as the API server just returned it, ahead of the watch. If the watch then
    /// puts an older version in its place, the next swap only fails and reads the Lease again.
    pub fn learn_lease(&self, name: &str, lease: Option<Value>) -> anyhow::Result<()> {
        let record = match lease {
            Some(lease) => Resource::Leases.read(&lease)?.record,
            None => None,
        };
        self.index.write().set(Resource::Leases, &"".into(), &name.into(), record);
        Ok(())
    }
}
