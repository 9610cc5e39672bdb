//! Reads the bodies of reviews, within limits on their size and time.
//!
//! A small body is always read. Large bodies share one allowance of memory, so that many large or unfinished ones can
//! neither exhaust memory nor hold up ordinary reviews. While four bodies of 8 MiB are being held, a fifth gets a 503,
//! and a review of 5 KiB is answered as usual.

use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use futures::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

/// The API server takes objects of up to 3 MiB, and a review can hold two.
const MAX_BODY_BYTES: usize = 8 << 20;
/// Twice the chart's default timeout, after which the API server has stopped waiting.
const BODY_DEADLINE: Duration = Duration::from_secs(10);
/// Nearly every pod's review is smaller. Only what comes after this is taken from the shared allowance.
const SMALL_BODY_BYTES: usize = 48 << 10;
/// The chart's memory limit leaves room for this beside the cache.
const SHARED_ALLOWANCE_BYTES: usize = 32 << 20;

/// The status and the text of an answer to a request that failed.
pub type HttpError = (StatusCode, String);

pub struct BodyReader {
    /// One permit is one byte.
    shared_allowance: Semaphore,
}

/// Holds its part of the shared allowance until it is dropped.
#[derive(Default)]
pub struct ReceivedBody<'a> {
    pub bytes: Vec<u8>,
    permits: Vec<SemaphorePermit<'a>>,
}

impl BodyReader {
    pub fn new() -> Self {
        Self { shared_allowance: Semaphore::new(SHARED_ALLOWANCE_BYTES) }
    }

    pub async fn read(&self, body: Body) -> Result<ReceivedBody<'_>, HttpError> {
        match timeout(BODY_DEADLINE, self.read_to_end(body)).await {
            Ok(result) => result,
            Err(_elapsed) => Err((StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time\n".into())),
        }
    }

    /// Even a refused body is read to its end, and thrown away. Closing on a client that is still sending would reset
    /// the connection before the client saw why.
    async fn read_to_end(&self, body: Body) -> Result<ReceivedBody<'_>, HttpError> {
        // None once the body is refused.
        let mut received = Some(ReceivedBody::default());
        let mut total_bytes = 0;
        let mut chunks = body.into_data_stream();
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
            total_bytes += chunk.len();
            if let Some(so_far) = received {
                received = self.append(so_far, &chunk);
            }
        }
        match received {
            Some(received) => Ok(received),
            None if total_bytes > MAX_BODY_BYTES => {
                Err((StatusCode::PAYLOAD_TOO_LARGE, "the body is over 8 MiB\n".into()))
            }
            None => Err((StatusCode::SERVICE_UNAVAILABLE, "too many large reviews are under way\n".into())),
        }
    }

    /// None if the chunk makes the body too large, or the shared allowance has no room for the chunk.
    fn append<'a>(&'a self, mut body: ReceivedBody<'a>, chunk: &[u8]) -> Option<ReceivedBody<'a>> {
        let new_length = body.bytes.len() + chunk.len();
        if new_length > MAX_BODY_BYTES {
            return None;
        }
        if new_length > SMALL_BODY_BYTES {
            let chunk_bytes = u32::try_from(chunk.len()).ok()?;
            body.permits.push(self.shared_allowance.try_acquire_many(chunk_bytes).ok()?);
        }
        body.bytes.extend_from_slice(chunk);
        Some(body)
    }
}
