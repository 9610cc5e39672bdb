//! The admission handler in process, over a cluster given as objects.

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use shardspread::Offline;

use crate::support::api::RUNTIME;
use crate::support::manifests::{merged, node, review};
use crate::support::text;

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub struct Webhook(pub Offline);

pub struct Admitted {
    pub pod: Value,
    pub patch: Vec<Value>,
    pub warnings: Vec<String>,
}

pub fn on(node: &str, pod: Value) -> Value {
    merged(pod, &json!({"spec": {"nodeName": node}}))
}

impl Webhook {
    /// On two nodes in each of three zones.
    pub fn new(objects: &[Value]) -> Self {
        Self::on("a1 a2 b1 b2 c1 c2", "", objects)
    }

    pub fn on(nodes: &str, config: &str, objects: &[Value]) -> Self {
        let objects = objects.iter().map(|object| merged(object.clone(), &json!({"metadata": {"namespace": "shop"}})));
        let all: Value = nodes.split_whitespace().map(|name| node(name, 16)).chain(objects).collect();
        Self(Offline::new(config, &all.to_string()).unwrap())
    }

    pub fn answer(&self, review: &Value) -> Value {
        let answer = RUNTIME.block_on(self.0.review(review.to_string().as_bytes())).unwrap();
        let response = serde_json::from_slice::<Value>(&answer).unwrap()["response"].take();
        assert_eq!((&response["uid"], &response["allowed"]), (&review["request"]["uid"], &json!(true)));
        response
    }

    pub fn admit(&self, pod: &Value) -> Admitted {
        let response = self.answer(&review("shop", pod));
        let patch = serde_json::from_value::<Option<ByteString>>(response["patch"].clone())
            .unwrap()
            .map_or(b"[]".to_vec(), |patch| patch.0);
        let mut pod = pod.clone();
        json_patch::patch(&mut pod, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
        Admitted {
            pod,
            patch: serde_json::from_slice(&patch).unwrap(),
            warnings: serde_json::from_value(response["warnings"].clone()).unwrap_or_default(),
        }
    }
}

impl Admitted {
    pub fn label(&self, name: &str) -> &str {
        text(&self.pod["metadata"]["labels"][format!("shardspread.io/{name}")])
    }

    pub fn rules(&self) -> Value {
        serde_json::from_str::<Value>(text(&self.pod["metadata"]["annotations"]["shardspread.io/decision"]))
            .unwrap_or_default()["rules"]
            .clone()
    }

    pub fn zone_cap(&self) -> Value {
        self.rules()["spread"][0]["maxSkew"].clone()
    }

    /// The zones or hosts that it may not use.
    pub fn excluded(&self) -> String {
        let rules = self.rules();
        let values = rules["nodeRequirements"]
            .as_array()
            .into_iter()
            .flatten()
            .flat_map(|rule| rule["values"].as_array().unwrap());
        values.map(text).collect::<Vec<_>>().join(" ")
    }

    /// Whether its required anti-affinity selects another pod, by kube's own reading of selectors.
    pub fn repels(&self, other: &Value) -> bool {
        let terms = self.pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED].as_array();
        terms.into_iter().flatten().any(|term| selects(&term["labelSelector"], other))
    }
}

pub fn selects(selector: &Value, pod: &Value) -> bool {
    use kube::core::{Selector, SelectorExt};
    let selector: k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector =
        serde_json::from_value(selector.clone()).unwrap();
    Selector::try_from(selector).unwrap().matches(&serde_json::from_value(pod["metadata"]["labels"].clone()).unwrap())
}
