//! Reads the review of an eviction.

use serde::Deserialize;

use crate::model::{Text, Uid};
use crate::webhook::review::{self, NotAReview, ParsedRequest};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct EvictionFields {
    uid: String,
    namespace: Text,
    name: Option<Text>,
    operation: Text,
    sub_resource: Text,
    dry_run: Option<bool>,
    object: EvictionObject,
}

/// The `Eviction` that the caller posted.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct EvictionObject {
    metadata: Option<Named>,
    delete_options: Option<DeleteOptions>,
}

#[derive(Deserialize)]
struct Named {
    name: Option<Text>,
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

/// A request to evict a pod.
pub struct EvictionRequest {
    pub namespace: Text,
    pub pod_name: Text,
    /// Which pod of that name the caller means, if the caller says.
    pub pod_uid: Option<Uid>,
    pub is_dry_run: bool,
}

/// Returns the review's uid, and either the request or the reason why the review is not of an eviction.
pub fn parse(body: &[u8]) -> Result<(String, Result<EvictionRequest, String>), NotAReview> {
    let fields: EvictionFields = match review::parse(body)? {
        ParsedRequest::Readable(fields) => fields,
        ParsedRequest::Unreadable { uid, cause } => return Ok((uid, Err(cause))),
    };
    let is_eviction = fields.operation == *"CREATE" && fields.sub_resource == *"eviction";
    let name_in_object = fields.object.metadata.and_then(|metadata| metadata.name);
    let pod_name = match fields.name.filter(|name| !name.is_empty()).or(name_in_object) {
        Some(name) if is_eviction => name,
        _ => return Ok((fields.uid, Err("it does not evict a named pod".into()))),
    };
    let options = fields.object.delete_options.unwrap_or_default();
    let request = EvictionRequest {
        namespace: fields.namespace,
        pod_name,
        pod_uid: options.preconditions.and_then(|preconditions| preconditions.uid),
        // `kubectl drain --dry-run=server` says so only in the Eviction's own options.
        is_dry_run: fields.dry_run == Some(true) || options.dry_run.is_some_and(|stages| !stages.is_empty()),
    };
    Ok((fields.uid, Ok(request)))
}
