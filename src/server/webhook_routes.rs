//! `/mutate`, `/evict` and `/delete`, which the API server calls.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};

use super::body::{BodyReader, HttpError};
use super::connection::IdleSince;
use crate::cluster::ApiServer;
use crate::probes::OnDemandProbes;
use crate::webhook::{Admitter, Answer, Evictor, NotAReview, Route, TimeLimit};

pub struct WebhookRoutes {
    admitter: Admitter,
    evictor: Arc<Evictor>,
    api: ApiServer,
    databases: OnDemandProbes,
    body_reader: BodyReader,
}

impl WebhookRoutes {
    pub fn new(admitter: Admitter, evictor: Arc<Evictor>, api: ApiServer, databases: OnDemandProbes) -> Self {
        Self { admitter, evictor, api, databases, body_reader: BodyReader::new() }
    }

    pub fn into_router(self) -> Router {
        Router::new()
            .route("/mutate", post(mutate))
            .route("/evict", post(validate).layer(Extension(Route::Evict)))
            .route("/delete", post(validate).layer(Extension(Route::Delete)))
            .with_state(Arc::new(self))
    }
}

async fn mutate(
    State(routes): State<Arc<WebhookRoutes>>,
    Extension(idle_since): Extension<IdleSince>,
    uri: Uri,
    body: Body,
) -> Result<Response, HttpError> {
    let body = routes.body_reader.read(body).await?;
    idle_since.begin_answer();
    http_response(routes.admitter.review(&body.bytes, time_limit(&uri)).await)
}

async fn validate(
    State(routes): State<Arc<WebhookRoutes>>,
    Extension(route): Extension<Route>,
    Extension(idle_since): Extension<IdleSince>,
    uri: Uri,
    body: Body,
) -> Result<Response, HttpError> {
    let body = routes.body_reader.read(body).await?;
    idle_since.begin_answer();
    http_response(routes.evictor.review(route, &body.bytes, time_limit(&uri), &routes.api, &routes.databases).await)
}

fn time_limit(uri: &Uri) -> TimeLimit {
    TimeLimit::from_query(uri.query().unwrap_or_default())
}

fn http_response(answer: Result<Answer, NotAReview>) -> Result<Response, HttpError> {
    let json = (header::CONTENT_TYPE, "application/json");
    let close = (header::CONNECTION, "close");
    match answer {
        Ok(Answer::Decided(body)) => Ok(([json], body).into_response()),
        Ok(Answer::RefusedInDoubt(body)) => Ok(([json, close], body).into_response()),
        Ok(Answer::Unavailable(why)) => {
            Ok((StatusCode::SERVICE_UNAVAILABLE, [close], format!("{why}\n")).into_response())
        }
        Err(error) => Err((StatusCode::BAD_REQUEST, format!("{error}\n"))),
    }
}
