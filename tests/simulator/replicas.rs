//! Two real replicas of the product, and the admission of a pod by one of them.

use std::rc::Rc;
use std::time::Duration;

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use shardspread::Offline;
use tokio::runtime::{Builder, Runtime};

use super::checks::{Broken, Check, Violation};
use super::cluster::{Cluster, Slot};
use super::objects::NAMESPACE;
use super::watches::{Kind, Watches};
use super::world::World;

/// `--repair-after`. This is the least value that shortens none of the product's other timers that bear on a promise.
pub const REPAIR_AFTER: Duration = Duration::from_mins(1);

thread_local! {
    pub static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
}

/// A fault of an earlier release, put back into each admitted pod to show that the simulator finds it.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Anti-affinity selects every sibling, and so binds the pods that come later.
    TwoWayAntiAffinity,
    /// The place of a sibling's volume is kept only while that sibling does not run.
    RunningVolumesUnseen,
}

pub struct Replica {
    pub product: Rc<Offline>,
    pub watches: Watches,
}

impl Replica {
    pub fn new() -> Self {
        Self { product: Offline::new("", "").unwrap().into(), watches: Watches::default() }
    }

    /// Hands the product up to `most` changes of one kind that are due.
    pub fn deliver(&mut self, cluster: &Cluster, kind: Kind, most: usize) {
        for _ in 0..most {
            let Some(change) = self.watches.take(cluster, kind) else { return };
            self.product.observe(kind.api_version(), kind.api_name(), &change.json, change.is_deleted).unwrap();
        }
    }
}

impl World {
    /// The pod as the API server would store it after this replica's review.
    pub fn admit(&mut self, replica: usize, slot: Slot, pod: &Value) -> Result<Value, Broken> {
        let Replica { product, watches } = &self.replicas[replica];
        // The product decides for itself whether to read the pod's StatefulSet from the API server.
        let kind = Kind::StatefulSet;
        let name = &self.cluster.set(slot).name;
        let current = self.cluster.changes[&kind].iter().rfind(|change| change.name == *name).unwrap();
        product.set_readable_owner(kind.api_version(), kind.api_name(), &current.json).unwrap();
        product.set_cache_age(Duration::from_secs(watches.believed_age(self.cluster.second)));
        product.set_time(Duration::from_secs(self.cluster.second));
        let admitted = review(product, pod);
        self.record(Check::NoPodIsHarmed, admitted.as_ref().err().cloned().map(Violation::unexplained))?;
        Ok(admitted.unwrap())
    }
}

/// Fails with the harm that the review did.
fn review(product: &Offline, pod: &Value) -> Result<Value, String> {
    let kind = json!({"group": "", "version": "v1", "kind": "Pod"});
    let request = json!({"uid": "1", "kind": kind, "operation": "CREATE", "namespace": NAMESPACE, "object": pod});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    let answer = RUNTIME.with(|runtime| runtime.block_on(product.review(review.to_string().as_bytes())));
    let response = serde_json::from_slice::<Value>(&answer.unwrap()).unwrap()["response"].take();
    if response["allowed"] != true {
        return Err(format!("a pod was refused: {response}"));
    }
    let mut admitted = pod.clone();
    if let Some(patch) = serde_json::from_value::<Option<ByteString>>(response["patch"].clone()).unwrap() {
        let patch: json_patch::Patch = serde_json::from_slice(&patch.0).unwrap();
        json_patch::patch(&mut admitted, &patch).map_err(|error| format!("a patch does not apply: {error}"))?;
    }
    if has_repeated_spread(&admitted) || !contains(&admitted, pod) {
        return Err(format!("{pod} became {admitted}"));
    }
    Ok(admitted)
}

/// The API server refuses a pod with two spreads of one strength on one key.
fn has_repeated_spread(pod: &Value) -> bool {
    let spreads = pod["spec"]["topologySpreadConstraints"].as_array().into_iter().flatten();
    let keys: Vec<_> = spreads.map(|spread| [&spread["topologyKey"], &spread["whenUnsatisfiable"]]).collect();
    keys.iter().enumerate().any(|(index, key)| keys[..index].contains(key))
}

fn contains(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, part)| contains(&whole[name], part)),
        (Value::Array(all), Value::Array(parts)) => {
            parts.iter().all(|part| all.iter().any(|whole| contains(whole, part)))
        }
        _ => whole == part,
    }
}

impl Fault {
    pub fn put_back(self, cluster: &Cluster, pod: &mut Value) {
        const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
        let path = match self {
            Self::TwoWayAntiAffinity => format!("podAntiAffinity/{REQUIRED}/0/labelSelector/matchExpressions"),
            Self::RunningVolumesUnseen => format!("nodeAffinity/{REQUIRED}/nodeSelectorTerms/0/matchExpressions"),
        };
        let Some(Value::Array(rules)) = pod.pointer_mut(&format!("/spec/affinity/{path}")) else { return };
        let running = || cluster.pods.keys().filter(|pod| cluster.node_of(pod).is_some());
        let is_in_use =
            |domain: &Value| running().filter_map(|pod| cluster.volume(pod)).any(|volume| *domain == volume.domain);
        match self {
            Self::TwoWayAntiAffinity => rules.retain(|rule| rule["operator"] != "DoesNotExist"),
            Self::RunningVolumesUnseen => {
                for rule in rules.iter_mut() {
                    rule["values"].as_array_mut().unwrap().retain(|domain| !is_in_use(domain));
                }
            }
        }
    }
}
