//! Reads the review of an eviction.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::{Text, Uid};
use crate::view::Requester;
use crate::webhook::review::{self, NotAReview, ParsedRequest};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EvictionFields {
    uid: String,
    namespace: Text,
    name: Option<Text>,
    operation: Text,
    sub_resource: Option<Text>,
    dry_run: Option<bool>,
    object: Option<EvictionObject>,
}

/// The `Eviction` that the caller posted.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EvictionObject {
    metadata: Option<EvictionMeta>,
    delete_options: Option<DeleteOptions>,
}

#[derive(Default, Deserialize)]
struct EvictionMeta {
    name: Option<Text>,
    annotations: Option<EvictionAnnotations>,
}

#[derive(Default, Deserialize)]
struct EvictionAnnotations {
    /// `REPAIR_ANNOTATION`.
    #[serde(rename = "shardspread.io/repair")]
    repair: Option<IgnoredAny>,
    /// `REBALANCE_ANNOTATION`.
    #[serde(rename = "shardspread.io/rebalance")]
    rebalance: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    dry_run: Option<Vec<Text>>,
    preconditions: Option<Preconditions>,
}

#[derive(Deserialize)]
struct Preconditions {
    uid: Option<Uid>,
}

/// A request to evict a pod, or a controller's request to delete one.
pub struct DisruptionRequest {
    pub namespace: Text,
    pub pod_name: Text,
    /// Which pod of that name the caller means, if the caller says.
    pub pod_uid: Option<Uid>,
    pub is_dry_run: bool,
    /// Anyone can claim to be our repair or `rebalance`, and that only makes us stricter.
    pub requester: Requester,
    /// Whether a delete came from the account that every controller shares, so that it may be no rollout's.
    pub is_from_shared_account: bool,
}

/// What a review that was sent to `/evict` or `/delete` asks about.
pub enum Operation {
    Disrupt(DisruptionRequest),
    /// Anything that is not ours to judge.
    Other,
    /// With the cause.
    Unreadable(String),
}

/// Returns the review's uid, and what the review asks about.
pub fn parse_eviction(body: &[u8]) -> Result<(String, Operation), NotAReview> {
    let fields: EvictionFields = match review::parse(body)? {
        ParsedRequest::Readable(fields) => fields,
        ParsedRequest::Unreadable { uid, cause } => return Ok((uid, Operation::Unreadable(cause))),
    };
    let is_eviction = fields.operation == *"CREATE" && fields.sub_resource.is_some_and(|name| name == *"eviction");
    let object = fields.object.unwrap_or_default();
    let metadata = object.metadata.unwrap_or_default();
    let pod_name = match fields.name.filter(|name| !name.is_empty()).or(metadata.name) {
        Some(name) if is_eviction => name,
        _ => return Ok((fields.uid, Operation::Other)),
    };
    let options = object.delete_options.unwrap_or_default();
    let EvictionAnnotations { repair, rebalance } = metadata.annotations.unwrap_or_default();
    let requester = match rebalance.as_deref().map(serde_json::from_str) {
        Some(Ok(terms)) => Requester::Rebalance(terms),
        Some(Err(_)) => {
            return Ok((fields.uid, Operation::Unreadable("it is from another release of rebalance".into())));
        }
        None if repair.is_some() => Requester::Repair,
        None => Requester::Drainer,
    };
    let request = DisruptionRequest {
        namespace: fields.namespace,
        pod_name,
        pod_uid: options.preconditions.and_then(|preconditions| preconditions.uid),
        // `kubectl drain --dry-run=server` says so only in the Eviction's own options.
        is_dry_run: fields.dry_run == Some(true) || options.dry_run.is_some_and(|stages| !stages.is_empty()),
        requester,
        is_from_shared_account: false,
    };
    Ok((fields.uid, Operation::Disrupt(request)))
}
