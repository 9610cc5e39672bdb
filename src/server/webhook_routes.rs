//! `/mutate` and `/evict`, which the API server calls.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Extension, Router};

use super::body::{BodyReader, HttpError};
use super::connection::IdleSince;
use crate::cluster::{ApiServer, now};
use crate::webhook::{Admitter, Evictor, NotAReview};

pub struct WebhookRoutes {
    admitter: Admitter,
    evictor: Evictor,
    api: ApiServer,
    body_reader: BodyReader,
}

impl WebhookRoutes {
    pub fn new(admitter: Admitter, evictor: Evictor, api: ApiServer) -> Self {
        Self { admitter, evictor, api, body_reader: BodyReader::new() }
    }

    pub fn into_router(self) -> Router {
        Router::new().route("/mutate", post(mutate)).route("/evict", post(evict)).with_state(Arc::new(self))
    }
}

async fn mutate(
    State(routes): State<Arc<WebhookRoutes>>,
    Extension(idle_since): Extension<IdleSince>,
    body: Body,
) -> Result<impl IntoResponse, HttpError> {
    let body = routes.body_reader.read(body).await?;
    idle_since.begin_answer();
    json_response(routes.admitter.review(&body.bytes).await)
}

async fn evict(
    State(routes): State<Arc<WebhookRoutes>>,
    Extension(idle_since): Extension<IdleSince>,
    body: Body,
) -> Result<impl IntoResponse, HttpError> {
    let body = routes.body_reader.read(body).await?;
    idle_since.begin_answer();
    json_response(routes.evictor.review(&body.bytes, &routes.api, now).await)
}

fn json_response(answer: Result<Vec<u8>, NotAReview>) -> Result<impl IntoResponse, HttpError> {
    let answer = answer.map_err(|error| (StatusCode::BAD_REQUEST, format!("{error}\n")))?;
    Ok(([(header::CONTENT_TYPE, "application/json")], answer))
}
