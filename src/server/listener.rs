//! Accepts connections, and keeps slow or idle ones from crowding out the API server's.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{HeaderValue, header};
use foldhash::HashMap;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{self, AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Phase;

const HANDSHAKE: Duration = Duration::from_secs(10);
/// Above the API server's 90 seconds: it does not retry a call on a connection that we close.
const IDLE: Duration = Duration::from_mins(2);
/// When all places are taken, a connection that has done nothing for this long gives up its own.
const DISPLACEABLE: Duration = Duration::from_millis(250);
const BUFFER: usize = 16 * 1024;
const PAUSE: Duration = Duration::from_millis(10);

/// Since when a connection has kept us waiting. None while it is waiting for us.
#[derive(Clone)]
pub struct Activity(Arc<Mutex<Option<Instant>>>);

impl Activity {
    pub fn begin_answer(&self) {
        *self.0.lock() = None;
    }

    fn end_answer(&self) {
        *self.0.lock() = Some(Instant::now());
    }
}

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    limit: usize,
    phases: watch::Receiver<Phase>,
    tasks: JoinSet<()>,
    open: HashMap<task::Id, (Activity, AbortHandle)>,
}

impl Listener {
    pub fn new(socket: TcpListener, tls: Option<TlsAcceptor>, limit: usize, phases: watch::Receiver<Phase>) -> Self {
        Self { socket, tls, limit, phases, tasks: JoinSet::new(), open: HashMap::default() }
    }

    /// Returns once the server is closing and every answer under way has been sent.
    pub async fn serve(mut self, routes: Router) {
        let mut phases = self.phases.clone();
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                () = closing(&mut phases) => break,
            };
            match accepted {
                Ok((stream, _)) => {
                    self.make_room().await;
                    self.open(stream, routes.clone());
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(DISPLACEABLE).await;
                }
            }
        }
        drop(self.socket);
        while self.tasks.join_next().await.is_some() {}
    }

    async fn make_room(&mut self) {
        loop {
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.open.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            if self.open.len() < self.limit {
                return;
            }
            let waiting = self.open.iter().filter_map(|(id, (activity, _))| Some(((*activity.0.lock())?, *id)));
            let idlest = waiting.min_by_key(|(since, _)| *since).filter(|(since, _)| since.elapsed() > DISPLACEABLE);
            match idlest.and_then(|(_, id)| self.open.remove(&id)) {
                Some((_, task)) => task.abort(),
                None => sleep(PAUSE).await,
            }
        }
    }

    fn open(&mut self, stream: TcpStream, routes: Router) {
        // Nagle's algorithm would hold the end of an answer for 40 ms.
        let _ = stream.set_nodelay(true);
        let activity = Activity(Arc::new(Mutex::new(Some(Instant::now()))));
        let (tls, own, phases) = (self.tls.clone(), activity.clone(), self.phases.clone());
        let task = self.tasks.spawn(async move {
            match tls {
                None => serve_connection(stream, routes, own, phases).await,
                Some(tls) => match timeout(HANDSHAKE, tls.accept(stream)).await {
                    Ok(Ok(stream)) => serve_connection(stream, routes, own, phases).await,
                    Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                    Err(_) => {}
                },
            }
        });
        self.open.insert(task.id(), (activity, task));
    }
}

async fn closing(phases: &mut watch::Receiver<Phase>) {
    let _ = phases.wait_for(|phase| *phase == Phase::Closing).await;
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    activity: Activity,
    mut phases: watch::Receiver<Phase>,
) {
    let (routes, phase) = (TowerToHyperService::new(routes), phases.clone());
    let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(activity.clone());
        let (answer, activity, phase) = (routes.call(request), &activity, &phase);
        async move {
            let mut answer = answer.await;
            activity.end_answer();
            // The API server keeps a connection to one replica. This makes it dial the Service again.
            if let (Ok(answer), true) = (&mut answer, *phase.borrow() > Phase::Serving) {
                answer.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            answer
        }
    });
    let mut http = http1::Builder::new();
    let connection = http
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(BUFFER)
        .serve_connection(TokioIo::new(stream), service);
    let mut connection = std::pin::pin!(connection);
    tokio::select! {
        _ = &mut connection => {}
        () = closing(&mut phases) => {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
