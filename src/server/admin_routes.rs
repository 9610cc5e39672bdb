//! `/healthz` and `/readyz` for the kubelet, and `/metrics` for Prometheus.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;

use super::phase::PhaseWatch;
use super::tls::ServingCertificate;
use crate::cluster::Cluster;
use crate::telemetry::Metrics;
use crate::webhook::HeldEvictions;

pub struct AdminRoutes {
    pub cluster: Arc<Cluster>,
    pub certificate: Arc<ServingCertificate>,
    pub metrics: Arc<Metrics>,
    pub held_evictions: Arc<HeldEvictions>,
    pub phase: PhaseWatch,
    pub unready_cache_age: Duration,
}

impl AdminRoutes {
    pub fn into_router(self) -> Router {
        Router::new()
            .route("/healthz", get(async || "ok\n"))
            .route("/readyz", get(readiness))
            .route("/metrics", get(metrics))
            .with_state(Arc::new(self))
    }

    fn why_not_ready(&self) -> Option<String> {
        if self.phase.is_shutting_down() {
            return Some("shutting down".into());
        }
        if let Some(why_cache_is_unfilled) = self.cluster.not_ready_reason() {
            return Some(why_cache_is_unfilled);
        }
        // For some minutes an old cache gives better rules than none. But the replica refuses every member's eviction
        // meanwhile, so in the end it leaves the reviews to its peer, or to the PodDisruptionBudgets.
        let cache_age = self.cluster.age_of_essentials();
        if cache_age > self.unready_cache_age {
            return Some(format!("the cache is {} s old", cache_age.as_secs()));
        }
        if !self.certificate.is_installed() {
            return Some("waiting for a certificate".into());
        }
        None
    }
}

async fn readiness(State(routes): State<Arc<AdminRoutes>>) -> (StatusCode, String) {
    match routes.why_not_ready() {
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        None => (StatusCode::OK, format!("ok; the cache is {} s old\n", routes.cluster.age().as_secs())),
    }
}

async fn metrics(State(routes): State<Arc<AdminRoutes>>) -> Result<impl IntoResponse, StatusCode> {
    let longest_drain_held = routes.held_evictions.longest(Instant::now());
    let Ok(text) = routes.metrics.render(routes.cluster.age(), longest_drain_held) else {
        return Err(StatusCode::INTERNAL_SERVER_ERROR);
    };
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
