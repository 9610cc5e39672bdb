//! Reads the review of a pod's creation.

use serde::Deserialize;

use crate::cluster::PodManifest;
use crate::model::Text;
use crate::webhook::review::{self, NotAReview, ParsedRequest};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CreateFields {
    uid: String,
    kind: KindName,
    namespace: Text,
    operation: Text,
    sub_resource: Option<Text>,
    dry_run: Option<bool>,
    object: PodManifest,
}

#[derive(Deserialize)]
struct KindName {
    kind: Text,
}

/// A request to create a pod.
pub struct CreateRequest {
    pub namespace: Text,
    pub is_dry_run: bool,
    pub manifest: PodManifest,
}

/// What a review that was sent to `/mutate` asks about.
pub enum PodOperation {
    Create(Box<CreateRequest>),
    /// A pod's scheduling rules cannot be edited after it is created, so no other operation can be patched.
    Other,
    /// With the cause.
    Unreadable(String),
}

/// Returns the review's uid, and what the review asks about.
pub fn parse(body: &[u8]) -> Result<(String, PodOperation), NotAReview> {
    let fields: CreateFields = match review::parse(body)? {
        ParsedRequest::Readable(fields) => fields,
        ParsedRequest::Unreadable { uid, cause } => return Ok((uid, PodOperation::Unreadable(cause))),
    };
    let is_for_subresource = fields.sub_resource.is_some_and(|name| !name.is_empty());
    let operation = if fields.operation != *"CREATE" || is_for_subresource {
        PodOperation::Other
    } else if fields.kind.kind != *"Pod" || !fields.object.has_spec() {
        PodOperation::Unreadable("it is another kind of object, or has no spec".into())
    } else {
        PodOperation::Create(Box::new(CreateRequest {
            namespace: fields.namespace,
            is_dry_run: fields.dry_run == Some(true),
            manifest: fields.object,
        }))
    };
    Ok((fields.uid, operation))
}
