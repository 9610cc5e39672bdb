//! `AdmissionReview` on the wire.
//!
//! kube's own types are not used: they lose the uid when the pod does not parse, and write the
//! patch as an array of numbers.

use json_patch::Patch;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use crate::cluster::PodManifest;
use crate::placement::Text;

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
}

pub fn allow<'a>(uid: &str, patch: &Patch, warnings: impl Iterator<Item = &'a str>) -> Vec<u8> {
    let patch = serde_json::to_vec(patch).ok().filter(|_| !patch.is_empty()).map(ByteString);
    let clean = |warning: &str| {
        "shardspread: ".chars().chain(warning.chars().filter(|c| !c.is_control())).take(MAX_WARNING).collect()
    };
    let warnings = warnings.take(MAX_WARNINGS).map(clean).collect();
    let response = Response { uid, allowed: true, patch_type: patch.as_ref().map(|_| "JSONPatch"), patch, warnings };
    serde_json::to_vec(&Answer { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response })
        .unwrap_or_default()
}
