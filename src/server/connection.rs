//! Serves one connection: the TLS handshake, and then HTTP/1.1 until the client leaves or the server closes.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::http::{HeaderValue, header};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::callers::CallerFilter;
use super::phase::{PhaseWatch, ServerPhase};

/// The API server allows its own handshakes as long.
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(10);
/// Longer than the API server's own 90 seconds, because it does not retry a call on a connection that we close.
const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// For each connection. With hyper's default of about 400 KiB, a full listener could outgrow the pod's memory limit.
const MAX_BUFFER_BYTES: usize = 16 * 1024;

/// Since when a client has kept us waiting, for a handshake, a request or the rest of a body. It is None while the
/// client waits for our answer. The listener reads it to choose which connection to close when it is full.
#[derive(Clone)]
pub struct IdleSince(Arc<Mutex<Option<Instant>>>);

impl IdleSince {
    pub fn now() -> Self {
        Self(Arc::new(Mutex::new(Some(Instant::now()))))
    }

    pub fn get(&self) -> Option<Instant> {
        *self.0.lock()
    }

    /// A route calls this once it has the whole request.
    pub fn begin_answer(&self) {
        *self.0.lock() = None;
    }

    fn end_answer(&self) {
        *self.0.lock() = Some(Instant::now());
    }
}

/// The other end of a connection.
pub struct Caller {
    pub address: IpAddr,
    /// None if anyone may call.
    pub filter: Option<Arc<CallerFilter>>,
}

impl Caller {
    pub fn is_turned_away(&self) -> bool {
        self.filter.as_ref().is_some_and(|filter| filter.turns_away(self.address))
    }
}

pub struct ClientConnection {
    pub routes: Router,
    pub caller: Caller,
    pub idle_since: IdleSince,
    pub phase: PhaseWatch,
}

impl ClientConnection {
    pub async fn serve(self, stream: TcpStream, tls: Option<TlsAcceptor>) {
        // Nagle's algorithm would hold the end of an answer for 40 ms.
        let _ = stream.set_nodelay(true);
        let Some(tls) = tls else { return self.serve_http(stream).await };
        match timeout(HANDSHAKE_DEADLINE, tls.accept(stream)).await {
            Ok(Ok(stream)) => self.serve_http(stream).await,
            Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
            Err(_elapsed) => {}
        }
    }

    async fn serve_http(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let routes = TowerToHyperService::new(self.routes);
        let idle_since = &self.idle_since;
        let phase = &self.phase;
        let caller = &self.caller;
        let service = service_fn(|mut request: hyper::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(idle_since.clone());
            // A new pod can connect before the cache knows its address, so the caller is checked at each request.
            let answering = if caller.is_turned_away() { None } else { Some(routes.call(request)) };
            async move {
                // An error closes the connection with no answer.
                let Some(answering) = answering else { return Err("the caller is a pod") };
                let Ok(mut response) = answering.await;
                idle_since.end_answer();
                // The API server keeps using its connection to this pod. Closing makes it dial the Service again.
                if phase.is_shutting_down() {
                    response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                Ok(response)
            }
        });
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_BUFFER_BYTES);
        let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
        let mut shutdown = phase.clone();
        tokio::select! {
            _ = &mut connection => {}
            () = shutdown.reached(ServerPhase::Closing) => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
    }
}
