//! The running webhook: its listeners, certificate, election and shutdown.

mod election;
mod listener;
mod offline;
mod routes;
mod tls;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use kube::Client;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::election::Election;
use self::listener::Listener;
pub use self::offline::Offline;
use self::routes::Health;
use self::tls::Serving;
pub use self::tls::{CertificateSource, Lifetimes};
use crate::cluster::{ApiServer, Cluster, Index, RecordName, Resource};
use crate::leader::Leader;
use crate::model::Timings;
use crate::telemetry::{Events, Metrics};
use crate::webhook::{Admitter, Evictor};
use crate::workload::Config;

/// Together they stay under the usual limit of 1,024 open files.
const WEBHOOK_CONNECTIONS: usize = 880;
const ADMIN_CONNECTIONS: usize = 48;
/// For the reviews that are under way when the drain ends.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

pub struct Options {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub certificate: CertificateSource,
    pub config: Config,
    pub timings: Timings,
    pub drain: Duration,
    /// Of the webhook configuration and the Lease, and the start of our other objects' names.
    pub name: String,
    pub replica: String,
    pub namespace: String,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Phase {
    Serving,
    /// No longer ready, but still called until every endpoint list has caught up.
    Draining,
    Closing,
}

/// Tasks that must run for as long as the process does.
#[derive(Default)]
struct Tasks(JoinSet<anyhow::Error>);

impl Tasks {
    fn spawn<T>(&mut self, name: impl Into<String>, task: impl Future<Output = T> + Send + 'static) {
        let name = name.into();
        self.0.spawn(async move {
            task.await;
            anyhow!("the task that {name} ended")
        });
    }

    async fn first_death(&mut self) -> anyhow::Error {
        self.0.join_next().await.map_or_else(|| anyhow!("no task is running"), |ended| ended.unwrap_or_else(Into::into))
    }
}

pub async fn serve(client: Client, options: Options) -> anyhow::Result<()> {
    let Options { listen, admin_listen, certificate, config, timings, drain, name, replica, namespace } = options;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (phase, phases) = watch::channel(Phase::Serving);
    let mut tasks = Tasks::default();

    let metrics = Arc::new(Metrics::default());
    let serving = Arc::new(Serving::new(metrics.clone()));
    tasks.spawn(
        "keeps the certificate",
        certificate.keep(serving.clone(), client.clone(), &namespace, &name, &timings)?,
    );

    let cluster = Cluster::new(Index::new(config), Some(client.clone()));
    let waits = RecordName { namespace: namespace.clone(), name: format!("{name}-waits") };
    for resource in Resource::watched() {
        let progress = metrics.watch_progress(resource.to_string());
        let watching = cluster.clone().watch(client.clone(), resource, waits.clone(), timings.into(), progress);
        tasks.spawn(format!("watches {resource}"), watching);
    }
    tasks.spawn("tends the cache", cluster.clone().tend(client.clone(), timings.into()));
    let (events, writer) = Events::new(client.clone(), replica.clone());
    let events = Arc::new(events);
    tasks.spawn("writes Events", writer);

    let bind = async |address| TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"));
    let admitter = Admitter::new(cluster.clone(), metrics.clone(), events.clone());
    let evictor = Evictor::new(cluster.clone(), metrics.clone(), events.clone(), &name, timings);
    let api = ApiServer { client: client.clone(), namespace: namespace.clone() };
    let webhook = Listener::new(bind(listen).await?, Some(serving.acceptor()?), WEBHOOK_CONNECTIONS, phases.clone());
    let mut webhook = tokio::spawn(webhook.serve(routes::webhook(admitter, evictor, api)));
    let health =
        Health { cluster: cluster.clone(), serving: serving.clone(), metrics: metrics.clone(), phases: phases.clone() };
    let admin = Listener::new(bind(admin_listen).await?, None, ADMIN_CONNECTIONS, phases.clone());
    tasks.spawn("serves health", admin.serve(routes::admin(health)));

    let election = Election::new(client.clone(), &namespace, name.clone(), &replica, &timings);
    let has_certificate = Box::new(move || serving.is_ready());
    let guard =
        Arc::new(Leader { cluster, client, metrics, events, timings, waits, webhook_name: name, has_certificate });
    let mut election = tokio::spawn(election.run(guard, phases));
    tracing::info!(%listen, %admin_listen, replica, version = env!("CARGO_PKG_VERSION"), "started");

    tokio::select! {
        death = tasks.first_death() => return Err(death),
        ended = &mut webhook => return Err(ended.map_or_else(Into::into, |()| anyhow!("the listener ended"))),
        ended = &mut election => return Err(ended?.err().map_or_else(|| anyhow!("the election ended"), Into::into)),
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {
            tracing::info!(?drain, "draining");
            phase.send_replace(Phase::Draining);
            sleep(drain).await;
        }
    }
    phase.send_replace(Phase::Closing);
    let _ = timeout(LAST_ANSWERS, futures::future::join(webhook, election)).await;
    tracing::info!("stopped");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_task_that_ends_or_panics_is_noticed() {
        let mut tasks = Tasks::default();
        tasks.spawn("lives", std::future::pending::<()>());
        tasks.spawn("writes", async {});
        assert_eq!(tasks.first_death().await.to_string(), "the task that writes ended");
        tasks.spawn("fails", async { panic!("on purpose") });
        assert!(tasks.first_death().await.to_string().contains("on purpose"));
    }
}
