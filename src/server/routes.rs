//! `/mutate` and `/evict` on one listener; health and metrics on the other.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Extension, Router};
use futures::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::timeout;

use super::Phase;
use super::listener::Activity;
use super::tls::Serving;
use crate::cluster::{ApiServer, Cluster, now};
use crate::telemetry::Metrics;
use crate::webhook::{Admitter, Evictor, NotAReview};

const MAX_BODY: usize = 8 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(10);
/// Nearly every pod's review is smaller. Bytes beyond it come from a shared allowance, so that many
/// large or unfinished bodies can neither exhaust memory nor hold up ordinary ones.
const FREE_BODY: usize = 48 << 10;
const SHARED_BODIES: usize = 32 << 20;

type Refusal = (StatusCode, String);

struct Webhook {
    admitter: Admitter,
    evictor: Evictor,
    api: ApiServer,
    allowance: Semaphore,
}

pub fn webhook(admitter: Admitter, evictor: Evictor, api: ApiServer) -> Router {
    let webhook = Webhook { admitter, evictor, api, allowance: Semaphore::new(SHARED_BODIES) };
    Router::new().route("/mutate", post(mutate)).route("/evict", post(evict)).with_state(Arc::new(webhook))
}

async fn mutate(
    State(webhook): State<Arc<Webhook>>,
    Extension(activity): Extension<Activity>,
    body: Body,
) -> Result<impl IntoResponse, Refusal> {
    let (body, _held) = webhook.receive(&activity, body).await?;
    as_json(webhook.admitter.review(&body).await)
}

async fn evict(
    State(webhook): State<Arc<Webhook>>,
    Extension(activity): Extension<Activity>,
    body: Body,
) -> Result<impl IntoResponse, Refusal> {
    let (body, _held) = webhook.receive(&activity, body).await?;
    as_json(webhook.evictor.review(&body, &webhook.api, now).await)
}

fn as_json(answer: Result<Vec<u8>, NotAReview>) -> Result<impl IntoResponse, Refusal> {
    let answer = answer.map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
    Ok(([(header::CONTENT_TYPE, "application/json")], answer))
}

impl Webhook {
    async fn receive(&self, activity: &Activity, body: Body) -> Result<(Vec<u8>, Vec<SemaphorePermit<'_>>), Refusal> {
        let late = |_| (StatusCode::REQUEST_TIMEOUT, "the body did not arrive in time\n".into());
        let received = timeout(BODY_DEADLINE, read(body, &self.allowance)).await.map_err(late)??;
        activity.begin_answer();
        Ok(received)
    }
}

async fn read(body: Body, allowance: &Semaphore) -> Result<(Vec<u8>, Vec<SemaphorePermit<'_>>), Refusal> {
    let (mut kept, mut total) = (Some((Vec::new(), Vec::new())), 0);
    let mut chunks = body.into_data_stream();
    // A refused body is read to its end and dropped. Closing on a client that is still sending
    // would reset the connection before it saw why.
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
        total += chunk.len();
        kept = kept.filter(|_| total <= MAX_BODY).and_then(|(mut bytes, mut held)| {
            if total > FREE_BODY {
                held.push(allowance.try_acquire_many(chunk.len().try_into().ok()?).ok()?);
            }
            bytes.extend_from_slice(&chunk);
            Some((bytes, held))
        });
    }
    kept.ok_or_else(|| match total > MAX_BODY {
        true => (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 8 MiB\n".into()),
        false => (StatusCode::SERVICE_UNAVAILABLE, "too many large reviews are under way\n".into()),
    })
}

pub struct Health {
    pub cluster: Arc<Cluster>,
    pub serving: Arc<Serving>,
    pub metrics: Arc<Metrics>,
    pub phases: watch::Receiver<Phase>,
}

pub fn admin(health: Health) -> Router {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    routes.with_state(Arc::new(health))
}

async fn ready(State(health): State<Arc<Health>>) -> Result<String, Refusal> {
    let is_draining = *health.phases.borrow() > Phase::Serving;
    let draining = is_draining.then(|| "shutting down".to_owned());
    let uncertified = || (!health.serving.is_ready()).then(|| "waiting for a certificate".to_owned());
    match draining.or_else(|| health.cluster.awaited()).or_else(uncertified) {
        Some(why) => Err((StatusCode::SERVICE_UNAVAILABLE, why + "\n")),
        None => Ok(format!("ok; the cache is {} s old\n", health.cluster.age().as_secs())),
    }
}

async fn metrics(State(health): State<Arc<Health>>) -> Result<impl IntoResponse, StatusCode> {
    let text = health.metrics.render(health.cluster.age()).or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
