//! Accepts connections up to a limit, and keeps slow or idle clients from crowding out the API server.
//!
//! Say that a client opens as many connections as the limit allows, and sends nothing. When the API server then dials,
//! the connection that has been idle longest is closed to make room. A connection whose review is being answered is
//! never closed.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use foldhash::HashMap;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{self, AbortHandle, JoinSet};
use tokio::time::sleep;
use tokio_rustls::TlsAcceptor;

use super::callers::CallerFilter;
use super::connection::{Caller, ClientConnection, IdleSince};
use super::phase::{PhaseWatch, ServerPhase};

/// A connection is closed to make room only after it has been idle this long, so that a new one can send its request.
const MIN_IDLE_TO_CLOSE: Duration = Duration::from_millis(250);
/// How often a full listener looks again for a connection to close.
const PAUSE_WHILE_FULL: Duration = Duration::from_millis(10);
/// An error such as "too many open files" would come again at once.
const PAUSE_AFTER_ACCEPT_ERROR: Duration = Duration::from_millis(250);

pub struct Listener {
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    /// None if anyone may call.
    callers: Option<Arc<CallerFilter>>,
    max_connections: usize,
    phase: PhaseWatch,
    /// One task for each connection.
    tasks: JoinSet<()>,
    connections: HashMap<task::Id, ConnectionHandle>,
}

struct ConnectionHandle {
    idle_since: IdleSince,
    task: AbortHandle,
}

impl Listener {
    pub fn new(socket: TcpListener, tls: Option<TlsAcceptor>, max_connections: usize, phase: PhaseWatch) -> Self {
        Self {
            socket,
            tls,
            callers: None,
            max_connections,
            phase,
            tasks: JoinSet::new(),
            connections: HashMap::default(),
        }
    }

    #[must_use]
    pub fn with_caller_filter(self, callers: CallerFilter) -> Self {
        Self { callers: Some(Arc::new(callers)), ..self }
    }

    /// Returns once the server is closing and every answer that was under way has been sent.
    pub async fn serve(mut self, routes: Router) {
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                () = self.phase.reached(ServerPhase::Closing) => break,
            };
            match accepted {
                Ok((stream, address)) => {
                    let caller = Caller { address: address.ip(), filter: self.callers.clone() };
                    // A caller that is turned away must not take the place of another's connection.
                    if !caller.is_turned_away() {
                        self.make_room().await;
                        self.spawn_connection(stream, caller, routes.clone());
                    }
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(PAUSE_AFTER_ACCEPT_ERROR).await;
                }
            }
        }
        drop(self.socket);
        while self.tasks.join_next().await.is_some() {}
    }

    /// Returns once there is room for one more connection.
    async fn make_room(&mut self) {
        loop {
            self.forget_ended_connections();
            if self.connections.len() < self.max_connections {
                return;
            }
            match self.take_longest_idle() {
                Some(connection) => connection.task.abort(),
                None => sleep(PAUSE_WHILE_FULL).await,
            }
        }
    }

    fn forget_ended_connections(&mut self) {
        while let Some(ended) = self.tasks.try_join_next_with_id() {
            let id = match ended {
                Ok((id, ())) => id,
                Err(aborted_or_panicked) => aborted_or_panicked.id(),
            };
            self.connections.remove(&id);
        }
    }

    /// None if no connection has been idle for `MIN_IDLE_TO_CLOSE`.
    fn take_longest_idle(&mut self) -> Option<ConnectionHandle> {
        let idle = self.connections.iter().filter_map(|(id, connection)| Some((*id, connection.idle_since.get()?)));
        let (id, idle_since) = idle.min_by_key(|(_, idle_since)| *idle_since)?;
        if idle_since.elapsed() > MIN_IDLE_TO_CLOSE { self.connections.remove(&id) } else { None }
    }

    fn spawn_connection(&mut self, stream: TcpStream, caller: Caller, routes: Router) {
        let idle_since = IdleSince::now();
        let connection = ClientConnection { routes, caller, idle_since: idle_since.clone(), phase: self.phase.clone() };
        let task = self.tasks.spawn(connection.serve(stream, self.tls.clone()));
        self.connections.insert(task.id(), ConnectionHandle { idle_since, task });
    }
}
