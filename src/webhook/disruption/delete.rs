//! Reads the review of a pod's delete, and tells a step of a rolling update from every other delete.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::request::{DisruptionRequest, Operation};
use crate::cluster::{ApiClient, Record, Resource};
use crate::model::{OwnerKind, Pod, Text, Uid};
use crate::view::Requester;
use crate::webhook::review::{self, NotAReview, ParsedRequest};

const STATEFUL_SET_CONTROLLER: &str = "system:serviceaccount:kube-system:statefulset-controller";
/// Without `--use-service-account-credentials`, every controller calls under this name.
const SHARED_ACCOUNT: &str = "system:kube-controller-manager";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeleteFields {
    uid: String,
    namespace: Text,
    name: Option<Text>,
    operation: Text,
    dry_run: Option<bool>,
    user_info: UserInfo,
    options: Option<DeleteOptions>,
    old_object: Option<DeletedPod>,
}

#[derive(Deserialize)]
struct UserInfo {
    username: Text,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    preconditions: Option<IgnoredAny>,
    propagation_policy: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DeletedPod {
    metadata: PodMeta,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
struct PodMeta {
    uid: Option<Uid>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    conditions: Vec<Condition>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: Text,
    status: Text,
}

/// Returns the review's uid, and what the review asks about.
pub fn parse_delete(body: &[u8]) -> Result<(String, Operation), NotAReview> {
    let fields: DeleteFields = match review::parse(body)? {
        ParsedRequest::Readable(fields) => fields,
        // It may be a person's, which is never held.
        ParsedRequest::Unreadable { uid, .. } => return Ok((uid, Operation::Other)),
    };
    let pod = fields.old_object.unwrap_or_default();
    let is_from_shared_account = fields.user_info.username == *SHARED_ACCOUNT;
    let may_be_rollout = fields.user_info.username == *STATEFUL_SET_CONTROLLER
        || (is_from_shared_account && !shows_other_controller(&fields.options.unwrap_or_default(), &pod));
    let pod_name = match fields.name {
        Some(name) if may_be_rollout && fields.operation == *"DELETE" && !name.is_empty() => name,
        _ => return Ok((fields.uid, Operation::Other)),
    };
    let request = DisruptionRequest {
        namespace: fields.namespace,
        pod_name,
        pod_uid: pod.metadata.uid,
        is_dry_run: fields.dry_run == Some(true),
        requester: Requester::Rollout,
        is_from_shared_account,
    };
    Ok((fields.uid, Operation::Disrupt(request)))
}

/// A StatefulSet's controller deletes with no options. The garbage collector and the controller of namespaces set some,
/// and the controllers that clear pods off a tainted or missing node mark each pod first.
fn shows_other_controller(options: &DeleteOptions, pod: &DeletedPod) -> bool {
    let is_mark = |condition: &Condition| condition.r#type == *"DisruptionTarget" && condition.status == *"True";
    options.preconditions.is_some() || options.propagation_policy.is_some() || pod.status.conditions.iter().any(is_mark)
}

/// How a pod's StatefulSet stands, by a fresh read.
#[derive(Clone, Copy, PartialEq)]
pub enum SetState {
    /// It is gone, is going, or has been scaled down below this pod.
    DoesNotWantPod,
    AtRest,
    Rolling,
}

pub async fn read_set_state(api: &impl ApiClient, namespace: &str, pod: &Pod) -> anyhow::Result<SetState> {
    let (Some((name, _)), Some(owner)) = (pod.ordinal(), &pod.template.owner) else {
        return Ok(SetState::DoesNotWantPod);
    };
    let Some(json) = api.stateful_set(namespace, name).await? else { return Ok(SetState::DoesNotWantPod) };
    let is_being_deleted = json.pointer("/metadata/deletionTimestamp").is_some_and(Value::is_string);
    let set = match Resource::Owner(OwnerKind::StatefulSet).read(&json)?.record {
        Some(Record::Owner(found)) if found.reference.uid == owner.uid && !is_being_deleted => found.set,
        _ => None,
    };
    let is_replaced_by_hand = json.pointer("/spec/updateStrategy/type").is_some_and(|kind| kind == "OnDelete");
    Ok(match set.filter(|set| set.claims_of_declared_pod(&pod.name).is_some()) {
        Some(set) if set.is_rolling && !is_replaced_by_hand => SetState::Rolling,
        Some(_) => SetState::AtRest,
        None => SetState::DoesNotWantPod,
    })
}
