//! `AdmissionReview` on the wire.
//!
//! kube's own types are not used: they lose the uid when the pod does not parse, and write the
//! patch as an array of numbers.

use json_patch::Patch;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use crate::cluster::PodManifest;
use crate::model;
use crate::model::Text;

/// The API server cuts warnings to this once there are many, and drops one with a control character.
const MAX_WARNING: usize = 256;
const MAX_WARNINGS: usize = 8;

#[derive(Debug, thiserror::Error)]
#[error("the body is not an AdmissionReview with a request and a uid: {0}")]
pub struct NotAReview(#[from] serde_json::Error);

#[derive(Deserialize)]
struct Review<T> {
    request: T,
}

#[derive(Deserialize)]
struct Uid {
    uid: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields {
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

pub struct Creation {
    pub namespace: Text,
    pub is_dry_run: bool,
    pub manifest: PodManifest,
}

pub enum Request {
    Create(Box<Creation>),
    /// A pod's spec is frozen after it is created, so no other operation can be patched.
    Other,
    Unreadable(String),
}

/// The request and its uid.
pub fn parse(body: &[u8]) -> Result<(String, Request), NotAReview> {
    let fields = match serde_json::from_slice::<Review<Fields>>(body) {
        Ok(review) => review.request,
        Err(error) => {
            return Ok((
                serde_json::from_slice::<Review<Uid>>(body)?.request.uid,
                Request::Unreadable(error.to_string()),
            ));
        }
    };
    let request = if fields.operation != *"CREATE" || fields.sub_resource.is_some_and(|name| !name.is_empty()) {
        Request::Other
    } else if fields.kind.kind != *"Pod" || !fields.object.has_spec() {
        Request::Unreadable("it is another kind of object, or has no spec".into())
    } else {
        Request::Create(Box::new(Creation {
            namespace: fields.namespace,
            is_dry_run: fields.dry_run == Some(true),
            manifest: fields.object,
        }))
    };
    Ok((fields.uid, request))
}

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
    uid: Option<model::Uid>,
}

pub struct Eviction {
    pub namespace: Text,
    pub pod: Text,
    /// The pod that the caller means, if it says.
    pub uid: Option<model::Uid>,
    pub is_dry_run: bool,
}

/// The review's uid, and the eviction or why it is none.
pub fn parse_eviction(body: &[u8]) -> Result<(String, Result<Eviction, String>), NotAReview> {
    let fields = match serde_json::from_slice::<Review<EvictionFields>>(body) {
        Ok(review) => review.request,
        Err(error) => return Ok((serde_json::from_slice::<Review<Uid>>(body)?.request.uid, Err(error.to_string()))),
    };
    let options = fields.object.delete_options.unwrap_or_default();
    let name = fields.name.filter(|name| !name.is_empty()).or(fields.object.metadata.and_then(|meta| meta.name));
    let name = name.filter(|_| fields.operation == *"CREATE" && fields.sub_resource == *"eviction");
    let eviction = name.map(|pod| Eviction {
        namespace: fields.namespace,
        pod,
        uid: options.preconditions.and_then(|meant| meant.uid),
        // `kubectl drain --dry-run=server` says so only in the body.
        is_dry_run: fields.dry_run == Some(true) || options.dry_run.is_some_and(|stages| !stages.is_empty()),
    });
    Ok((fields.uid, eviction.ok_or_else(|| "it does not evict a named pod".into())))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: Response<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<ByteString>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

pub fn allow<'a>(uid: &str, patch: &Patch, warnings: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let patch = serde_json::to_vec(patch).ok().filter(|_| !patch.is_empty()).map(ByteString);
    let clean = |warning: &str| {
        "shardspread: ".chars().chain(warning.chars().filter(|c| !c.is_control())).take(MAX_WARNING).collect()
    };
    let warnings = warnings.take(MAX_WARNINGS).map(clean).collect();
    let patch_type = patch.as_ref().map(|_| "JSONPatch");
    answer(Response { uid, allowed: true, patch_type, patch, warnings, status: None })
}

/// Only 429 makes every drainer try again. With `retryAfterSeconds`, client-go would retry unseen, and
/// hide the message.
pub fn refuse_for_now(uid: &str, why: &str) -> Vec<u8> {
    let status = Some(Status { code: 429, reason: "TooManyRequests", message: why.into() });
    answer(Response { uid, allowed: false, patch_type: None, patch: None, warnings: Vec::new(), status })
}

fn answer(response: Response<'_>) -> Vec<u8> {
    serde_json::to_vec(&Answer { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
        .unwrap_or_default()
}
