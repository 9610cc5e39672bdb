//! The calls that the review of an eviction, and the keeper of a layout, make to the API server itself.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use kube::api::{GetParams, ListParams, PostParams};
use kube::core::Request;
use kube::{Client, Resource as _};
use serde_json::Value;

use super::{Cluster, Record, Resource};
use crate::model;
use crate::model::UnixMillis;

/// The API server, or the simulator's model of it. Objects are JSON, and None is one that does not exist.
pub trait ApiClient {
    fn pod(&self, namespace: &str, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;

    /// From our own namespace.
    fn lease(&self, name: &str) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;

    /// Creates a Lease that has no resource version, and replaces one that has. None if another write came first.
    fn swap_lease(&self, name: &str, lease: Value) -> impl Future<Output = anyhow::Result<Option<Value>>> + Send;
}

pub struct ApiServer {
    pub client: Client,
    /// Our own.
    pub namespace: String,
}

impl ApiServer {
    fn leases(&self) -> Request {
        Request::new(Lease::url_path(&(), Some(&self.namespace)))
    }

    async fn send(&self, request: hyper::Request<Vec<u8>>) -> anyhow::Result<Option<Value>> {
        match self.client.request(request).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
            answer => Ok(Some(answer?)),
        }
    }
}

impl ApiClient for ApiServer {
    /// A list, so that the permission that fills the cache is enough.
    async fn pod(&self, namespace: &str, name: &str) -> anyhow::Result<Option<Value>> {
        let params = ListParams::default().fields(&format!("metadata.name={name}"));
        let list = self.send(Request::new(Pod::url_path(&(), Some(namespace))).list(&params)?).await?;
        Ok(list.and_then(|mut list| Some(list.pointer_mut("/items/0")?.take())))
    }

    async fn lease(&self, name: &str) -> anyhow::Result<Option<Value>> {
        self.send(self.leases().get(name, &GetParams::default())?).await
    }

    async fn swap_lease(&self, name: &str, lease: Value) -> anyhow::Result<Option<Value>> {
        let (params, body) = (PostParams::default(), lease.to_string().into_bytes());
        self.send(match lease.pointer("/metadata/resourceVersion").and_then(Value::as_str) {
            Some(_) => self.leases().replace(name, &params, body)?,
            None => self.leases().create(&params, body)?,
        })
        .await
    }
}

/// The time that shared records are stamped with.
pub fn now() -> UnixMillis {
    UnixMillis(Timestamp::now().as_millisecond().unsigned_abs())
}

/// None if it does not exist, or has finished.
pub async fn read_pod(api: &impl ApiClient, namespace: &str, name: &str) -> anyhow::Result<Option<model::Pod>> {
    let object = api.pod(namespace, name).await?.map(|pod| Resource::Pod.read(&pod)).transpose()?;
    Ok(if let Some(Record::Pod(pod)) = object.and_then(|object| object.record) { Some(pod) } else { None })
}

impl Cluster {
    /// Takes one of our Leases from an answer, ahead of the watch. Should the watch then put an older one in
    /// its place, the next swap only fails and reads again.
    pub fn learn_lease(&self, name: &str, lease: Option<Value>) -> anyhow::Result<()> {
        let record = lease.map(|lease| Resource::Leases.read(&lease)).transpose()?.and_then(|object| object.record);
        self.index.write().set(Resource::Leases, &"".into(), &name.into(), record);
        Ok(())
    }
}
