//! Reads the envelope of an `AdmissionReview`, and writes the answer.
//!
//! kube's own types are not used: they lose the uid when the pod does not parse, and write the patch as an array of
//! numbers.

use json_patch::Patch;
use k8s_openapi::ByteString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The API server cuts warnings to this length once there are many.
const MAX_WARNING_CHARS: usize = 256;
/// Keeps an answer short however many of a pod's settings are wrong.
const MAX_WARNINGS: usize = 8;

/// A body that cannot be answered at all, since an answer must repeat the request's uid.
#[derive(Debug, thiserror::Error)]
#[error("the body is not an AdmissionReview with a request and a uid: {0}")]
pub struct NotAReview(#[from] serde_json::Error);

/// What to send back for a review.
pub enum Answer {
    /// The body of an `AdmissionReview`.
    Decided(Vec<u8>),
    /// The body of a refusal by a replica that could not check. The connection must then be closed, since the API
    /// server would otherwise send the retry to the same replica.
    RefusedInDoubt(Vec<u8>),
    /// With the reason. The call must fail, so that the webhook's `failurePolicy` decides what becomes of the pod.
    Unavailable(&'static str),
}

// `expecting` is the wording in the message of `NotAReview`, which clients see.
#[derive(Deserialize)]
#[serde(expecting = "struct Review")]
struct IncomingReview<Fields> {
    request: Fields,
}

#[derive(Deserialize)]
#[serde(expecting = "struct Uid")]
struct UidField {
    uid: String,
}

/// The `request` of a review.
pub enum ParsedRequest<Fields> {
    Readable(Fields),
    /// Only the uid could be read, which is enough to allow the request.
    Unreadable {
        uid: String,
        cause: String,
    },
}

pub fn parse<Fields: DeserializeOwned>(body: &[u8]) -> Result<ParsedRequest<Fields>, NotAReview> {
    match serde_json::from_slice::<IncomingReview<Fields>>(body) {
        Ok(review) => Ok(ParsedRequest::Readable(review.request)),
        Err(error) => {
            let review: IncomingReview<UidField> = serde_json::from_slice(body)?;
            Ok(ParsedRequest::Unreadable { uid: review.request.uid, cause: error.to_string() })
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct OutgoingReview<'a> {
    api_version: &'static str,
    kind: &'static str,
    response: AdmissionResponse<'a>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct AdmissionResponse<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<ByteString>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<RefusalStatus>,
}

/// The error that the API server passes on to its caller.
#[derive(Serialize)]
struct RefusalStatus {
    code: u16,
    reason: &'static str,
    message: String,
}

impl AdmissionResponse<'_> {
    fn into_body(self) -> Vec<u8> {
        let review = OutgoingReview { api_version: "admission.k8s.io/v1", kind: "AdmissionReview", response: self };
        serde_json::to_vec(&review).unwrap_or_default()
    }
}

/// The body of an answer that allows the request.
pub fn allow<'a>(uid: &str, patch: &Patch, warnings: impl IntoIterator<Item = &'a str>) -> Vec<u8> {
    let warnings = warnings.into_iter().take(MAX_WARNINGS).map(format_warning).collect();
    let mut response = AdmissionResponse { uid, allowed: true, warnings, ..AdmissionResponse::default() };
    if !patch.is_empty()
        && let Ok(json) = serde_json::to_vec(patch)
    {
        response.patch_type = Some("JSONPatch");
        response.patch = Some(ByteString(json));
    }
    response.into_body()
}

/// The API server drops a warning that has a control character.
fn format_warning(warning: &str) -> String {
    let printable = warning.chars().filter(|character| !character.is_control());
    "shardspread: ".chars().chain(printable).take(MAX_WARNING_CHARS).collect()
}

/// The body of an answer that tells the caller to try again.
///
/// Only the status 429 makes every drainer retry. `retryAfterSeconds` is left out, because client-go would then retry
/// by itself, and the user would never see the message.
pub fn refuse_for_now(uid: &str, why: &str) -> Vec<u8> {
    let status = RefusalStatus { code: 429, reason: "TooManyRequests", message: why.into() };
    AdmissionResponse { uid, allowed: false, status: Some(status), ..AdmissionResponse::default() }.into_body()
}
