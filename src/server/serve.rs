//! Starts every part of the process, waits for a signal or a failure, and shuts down.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use kube::Client;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use super::admin_routes::AdminRoutes;
use super::callers::CallerFilter;
use super::election::Election;
use super::listener::Listener;
use super::phase::{PhaseWatch, ServerPhase};
use super::tasks::BackgroundTasks;
use super::tls::{CertificateSource, ServingCertificate};
use super::webhook_routes::WebhookRoutes;
use crate::cluster::{ApiServer, Cluster, EndedWaitsLocation, Index, Resource};
use crate::leader::Leader;
use crate::model::{Text, Timings};
use crate::probes::{Loopback, OnDemandProbes, Prober};
use crate::telemetry::{Events, Metrics};
use crate::webhook::{Admitter, Evictor};
use crate::workload::Config;

// Together these stay under the usual limit of 1,024 open files.
const MAX_WEBHOOK_CONNECTIONS: usize = 880;
const MAX_ADMIN_CONNECTIONS: usize = 48;
/// The time for the reviews that are under way when the listener closes. It is the chart's default timeout for one.
const CLOSING_DEADLINE: Duration = Duration::from_secs(5);

/// What the flags and the environment of `serve` say.
pub struct ServerOptions {
    /// For `/mutate`, `/evict` and `/delete`.
    pub listen: SocketAddr,
    /// For `/healthz`, `/readyz` and `/metrics`.
    pub admin_listen: SocketAddr,
    pub certificate: CertificateSource,
    pub config: Config,
    pub timings: Timings,
    /// The namespaces besides `kube-system` whose pods may call the webhook.
    pub caller_namespaces: Vec<Text>,
    /// How long to keep serving after SIGTERM.
    pub drain: Duration,
    /// The name of the webhook configurations and the election's Lease. Our other objects' names begin with it.
    pub name: String,
    /// The name of this shardspread pod.
    pub replica: String,
    /// The namespace that shardspread runs in.
    pub namespace: String,
}

/// Returns after SIGTERM or SIGINT, and fails if any task ends before that.
pub async fn serve(client: Client, options: ServerOptions) -> anyhow::Result<()> {
    let ServerOptions {
        listen,
        admin_listen,
        certificate: source,
        config,
        timings,
        caller_namespaces,
        drain,
        name,
        replica,
        namespace,
    } = options;
    let mut sigterm = signal(SignalKind::terminate())?;
    let mut sigint = signal(SignalKind::interrupt())?;
    let (phase_sender, phase) = PhaseWatch::new();
    let mut tasks = BackgroundTasks::default();
    let metrics = Arc::new(Metrics::default());

    // The certificate.
    let certificate = Arc::new(ServingCertificate::new(metrics.clone()));
    let renewal = source.renewal_task(certificate.clone(), client.clone(), &namespace, &name, &timings)?;
    tasks.spawn("keeps the certificate", renewal);

    // The cache.
    let cluster = Cluster::new(Index::new(config).with_trusted_callers(caller_namespaces), Some(client.clone()));
    let waits = EndedWaitsLocation { namespace: namespace.clone(), name: format!("{name}-waits") };
    let mut watches = Vec::new();
    for resource in Resource::watched() {
        let progress = metrics.watch_progress(resource.to_string());
        watches.push(cluster.clone().watch(client.clone(), resource, waits.clone(), timings.into(), progress).boxed());
    }
    watches.push(cluster.clone().probe_and_sweep(client.clone(), timings.into()).boxed());
    // A watch blocks its thread while it waits for the index's lock. As one task they can block only one of the
    // threads that answer reviews, and the cache cannot be called fresh while they are blocked.
    tasks.spawn("keeps the cache", FuturesUnordered::from_iter(watches).into_future());

    // Events.
    let (events, event_writer) = Events::new(client.clone(), replica.clone());
    let events = Arc::new(events);
    tasks.spawn("writes Events", event_writer);

    // The webhook's listener. It and the election are not among `tasks`, since the shutdown waits for both to end.
    let admitter = Admitter::new(cluster.clone(), metrics.clone(), events.clone());
    let evictor = Arc::new(Evictor::new(cluster.clone(), metrics.clone(), events.clone(), &name, timings));
    let held_evictions = evictor.held_evictions();
    let api = ApiServer { client: client.clone(), namespace: namespace.clone() };
    let loopback = Loopback::when_listening_on(listen);
    let prober = Arc::new(Prober::new(cluster.clone(), api.clone(), name.clone(), loopback, &timings));
    let databases = OnDemandProbes::new(prober.clone());
    let callers = CallerFilter::new(cluster.clone(), metrics.clone(), timings.eviction_max_cache_age);
    let socket = bind(listen).await?;
    let listener = Listener::new(socket, Some(certificate.acceptor()?), MAX_WEBHOOK_CONNECTIONS, phase.clone());
    let routes = WebhookRoutes::new(admitter, evictor.clone(), api, databases);
    let mut webhook = tokio::spawn(listener.with_caller_filter(callers).serve(routes.into_router()));

    // The listener for health and metrics.
    let admin_routes = AdminRoutes {
        cluster: cluster.clone(),
        certificate: certificate.clone(),
        metrics: metrics.clone(),
        held_evictions,
        phase: phase.clone(),
        unready_cache_age: timings.unready_cache_age,
    };
    let admin_listener = Listener::new(bind(admin_listen).await?, None, MAX_ADMIN_CONNECTIONS, phase.clone());
    tasks.spawn("serves health", admin_listener.serve(admin_routes.into_router()));

    // The election, which runs the leader's loops while this pod holds the Lease.
    let election = Election::new(client.clone(), &namespace, name.clone(), &replica, &timings);
    let has_certificate = Box::new(move || certificate.is_installed());
    let leader = Leader {
        cluster,
        client,
        prober,
        evictor,
        metrics,
        events,
        timings,
        waits,
        webhook_name: name,
        has_certificate,
    };
    let mut election = tokio::spawn(election.run(Arc::new(leader), phase));
    tracing::info!(%listen, %admin_listen, replica, version = env!("CARGO_PKG_VERSION"), "started");

    tokio::select! {
        failure = tasks.first_failure() => return Err(failure),
        ended = &mut webhook => {
            ended?;
            return Err(anyhow!("the listener ended"));
        }
        ended = &mut election => {
            ended??;
            return Err(anyhow!("the election ended"));
        }
        _ = sigint.recv() => {}
        _ = sigterm.recv() => {
            tracing::info!(?drain, "draining");
            phase_sender.send_replace(ServerPhase::Draining);
            sleep(drain).await;
        }
    }
    phase_sender.send_replace(ServerPhase::Closing);
    let _ = timeout(CLOSING_DEADLINE, futures::future::join(webhook, election)).await;
    tracing::info!("stopped");
    Ok(())
}

async fn bind(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))
}
