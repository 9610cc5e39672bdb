//! A blocking client for JSON over HTTP, which serves for the API server and for the webhook.

use std::sync::LazyLock;

use kube::client::Body;
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::text;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    Runtime::new().unwrap()
});

pub const CLUSTER_SCOPED: [&str; 14] = [
    "Node",
    "NodePool",
    "EC2NodeClass",
    "Namespace",
    "PersistentVolume",
    "StorageClass",
    "PriorityClass",
    "CustomResourceDefinition",
    "ClusterRole",
    "ClusterRoleBinding",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
];

/// Where objects like this one are created.
pub fn collection(namespace: &str, object: &Value) -> String {
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]));
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk("", "", kind)).plural;
    let root = if api_version == "v1" { "api" } else { "apis" };
    let scope = if CLUSTER_SCOPED.contains(&kind) { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{api_version}{scope}/{plural}")
}

#[derive(Clone)]
pub struct Api(pub kube::Client);

impl Api {
    pub fn new(url: &str, ca_pem: &str, token: Option<&str>) -> Self {
        Self::with(url, ca_pem, |config| config.auth_info.token = token.map(|token| token.to_owned().into()))
    }

    /// For a replica, which must have the Service's name in its certificate.
    pub fn webhook(port: u16, ca_pem: &str) -> Self {
        Self::with(&format!("https://127.0.0.1:{port}"), ca_pem, |config| {
            config.tls_server_name = Some("shardspread.shardspread.svc".into());
        })
    }

    fn with(url: &str, ca_pem: &str, change: impl FnOnce(&mut kube::Config)) -> Self {
        let _entered = RUNTIME.enter();
        let mut config = kube::Config::new(url.parse().unwrap());
        config.root_cert = Some(pem::parse_many(ca_pem).unwrap().into_iter().map(pem::Pem::into_contents).collect());
        change(&mut config);
        config.default_retry = false;
        Self(config.try_into().unwrap())
    }

    /// The status and body. The status is 0 if there was no answer.
    pub async fn send(&self, method: &str, path: &str, body: Vec<u8>) -> (u16, String) {
        let kind = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = hyper::Request::builder().method(method).uri(path).header("content-type", kind);
        self.exchange(request.body(Body::from(body)).unwrap()).await
    }

    async fn exchange(&self, request: hyper::Request<Body>) -> (u16, String) {
        match self.0.send(request).await {
            Ok(answer) => (
                answer.status().as_u16(),
                String::from_utf8_lossy(&answer.into_body().collect_bytes().await.unwrap_or_default()).into(),
            ),
            Err(error) => (0, format!("{error:?}")),
        }
    }

    pub fn raw(&self, method: &str, path: &str, body: impl Into<Vec<u8>>) -> (u16, String) {
        RUNTIME.block_on(self.send(method, path, body.into()))
    }

    pub fn try_call(&self, method: &str, path: &str, body: &Value) -> Result<Value, (u16, String)> {
        match self.raw(method, path, if body.is_null() { String::new() } else { body.to_string() }) {
            (200..300, answer) => Ok(serde_json::from_str(&answer).unwrap_or_default()),
            refusal => Err(refusal),
        }
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Value {
        match self.try_call(method, path, body) {
            Ok(answer) => answer,
            Err((status, answer)) => panic!("{method} {path}: {status} {answer}"),
        }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null)
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        serde_json::from_value(self.get(path)["items"].take()).unwrap()
    }

    /// Of each object in a list. Only the metadata is fetched.
    #[track_caller]
    pub fn resource_versions(&self, path: &str) -> Vec<u64> {
        let metadata_only = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        let request = hyper::Request::get(path).header("accept", metadata_only).body(Body::empty()).unwrap();
        let (status, answer) = RUNTIME.block_on(self.exchange(request));
        assert_eq!(status, 200, "GET {path}: {answer}");
        let list: Value = serde_json::from_str(&answer).unwrap();
        let items = list["items"].as_array().into_iter().flatten();
        items.map(|item| text(&item["metadata"]["resourceVersion"]).parse().unwrap()).collect()
    }

    #[track_caller]
    pub fn create(&self, namespace: &str, object: &Value) -> Value {
        self.call("POST", &collection(namespace, object), object)
    }

    #[track_caller]
    pub fn patch(&self, path: &str, change: &Value) -> Value {
        self.call("PATCH", path, change)
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        self.call("DELETE", path, &json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"}));
    }
}
