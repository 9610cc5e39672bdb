//! Whether a workload's new volumes would be made before the scheduler has chosen a node.
//!
//! A class that binds `Immediate` makes each volume in a zone of its own choice, and the pod then has to follow it. No
//! rule of ours has a say in that, so the planned layout is only a guess.

use serde_json::Value;

use super::expand::DesiredPod;
use crate::cluster::Index;
use crate::model::Text;

/// The keys under which sets and the operators' resources describe a claim.
const CLAIM_KEYS: [&str; 9] = [
    "volumeClaimTemplates",
    "volumeClaimTemplate",
    "dataVolumeClaimSpec",
    "walVolumeClaimSpec",
    "volumeSpec",
    "volume",
    "storage",
    "walStorage",
    "persistence",
];
const CLASS_KEYS: [&str; 3] = ["storageClassName", "storageClass", "class"];

/// A class that binds `Immediate`, and from which one of these new pods would get a volume that may be zonal.
pub(super) fn immediate_class(index: &Index, namespace: &str, owner: &Value, added: &[DesiredPod]) -> Option<Text> {
    let storage = index.storage(namespace);
    let is_bound = |claim: &Text| storage.claims.get(claim).is_some_and(|claim| claim.volume.is_some());
    // The sample of an operator's pod shows no claims.
    if added.iter().all(|DesiredPod { pod, .. }| !pod.claims.is_empty() && pod.claims.iter().all(is_bound)) {
        return None;
    }
    let mut claims = Vec::new();
    collect_values(owner.get("spec")?, &CLAIM_KEYS, &mut claims);
    let claims =
        claims.into_iter().flat_map(|claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice));
    let mut classes = claims.filter(|claim| claim.is_object()).filter_map(|claim| {
        let mut names = Vec::new();
        collect_values(claim, &CLASS_KEYS, &mut names);
        names.first().map_or_else(|| storage.default_class().cloned(), |name| name.as_str().map(Text::from))
    });
    classes.find(|name| {
        storage.classes.get(name).is_some_and(|class| class.binds_immediately)
            && !index.namespaces().any(|(namespace, _)| index.storage(namespace).has_unconfined_volume_of(name))
    })
}

/// The value of each of these keys, at any depth.
fn collect_values<'a>(value: &'a Value, keys: &[&str], found: &mut Vec<&'a Value>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_values(item, keys, found)),
        Value::Object(fields) => {
            for (key, value) in fields {
                if keys.contains(&key.as_str()) {
                    found.push(value);
                } else {
                    collect_values(value, keys, found);
                }
            }
        }
        _ => {}
    }
}
