//! Asks the servers of a Redis Cluster, or a Valkey one, which pods form which shard.
//!
//! A round has two questions. Every pod gets `CLUSTER MYID`, which tells us the server that runs in it. Then the pods
//! that answered get `CLUSTER NODES`, the last known primaries first, until most primaries agree. For three shards of
//! two, that takes six replies to the first question and two to the second. [`Poll`] weighs the replies.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use futures::StreamExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::connections::ConnectionLimits;
use super::resp::{RespConnection, RespError};
use super::secret::SecretReader;
use super::tls;
use crate::databases::redis::{MAX_SERVERS, Poll, Reply};
use crate::model::{ObservedShard, Pod, ReportedShards, Template};
use crate::workload::SecretKey;

/// How long one server has to accept a connection and answer. The message in `ask_server` repeats the figure.
const SERVER_DEADLINE: Duration = Duration::from_secs(2);
/// `CLUSTER NODES` has a line of some 150 bytes for each server. The message in `describe_error` repeats the figure.
const MAX_NODES_REPLY_BYTES: u32 = 1 << 20;
/// A node ID has 40 characters.
const MAX_ID_REPLY_BYTES: u32 = 64;

/// With `AUTH`, these are the only commands that we ever send.
#[derive(Clone, Copy)]
enum ClusterCommand {
    MyId,
    Nodes,
}

/// Asks one Redis Cluster, round after round.
pub struct LayoutProbe {
    secrets: SecretReader,
    /// The workload's `redis-secret`.
    secret: Option<SecretKey>,
    limits: ConnectionLimits,
    /// Kept until a round fails. The Secret is then read again, in case the password has changed.
    login: Option<Login>,
}

impl LayoutProbe {
    pub fn new(secrets: SecretReader, secret: Option<SecretKey>, limits: ConnectionLimits) -> Self {
        Self { secrets, secret, limits, login: None }
    }

    /// One round. If it fails, the layout has `last_shards` and says why they could not be confirmed.
    pub async fn ask(&mut self, pods: Vec<Arc<Pod>>, last_shards: Vec<ObservedShard>) -> ReportedShards {
        let kept_login = self.login.take();
        if pods.len() > MAX_SERVERS {
            return ReportedShards {
                shards: last_shards,
                fault: Some(format!("it has more than {MAX_SERVERS} pods").into()),
            };
        }
        let login = match kept_login {
            Some(login) => login,
            None => match Login::read(&self.secrets, self.secret.as_ref()).await {
                Ok(login) => login,
                Err(why) => return ReportedShards { shards: last_shards, fault: Some(why.into()) },
            },
        };
        let layout = ask_both_questions(&self.limits, &login, pods, &last_shards).await;
        if layout.fault.is_none() {
            self.login = Some(login);
        }
        layout
    }
}

async fn ask_both_questions(
    limits: &ConnectionLimits,
    login: &Login,
    mut pods: Vec<Arc<Pod>>,
    last_shards: &[ObservedShard],
) -> ReportedShards {
    // Time may run out before all are asked. So Ready pods go first, as they are likely to answer, and among them those
    // that are in no known shard. Ready only orders the questions, and decides nothing about a member.
    let pods_in_known_shards: HashSet<_> = last_shards.iter().flat_map(|shard| &shard.pods).collect();
    pods.sort_by_key(|pod| (!pod.is_ready(), pods_in_known_shards.contains(&pod.name)));
    let mut poll = Poll::new(last_shards, &pods);

    let ask_for_id = |address| ask_server(address, login, ClusterCommand::MyId, limits);
    let mut ids = pin!(limits.ask_pods(pods.iter().collect(), Template::redis_port, ask_for_id));
    while let Some((pod_name, reply)) = ids.next().await {
        poll.record_id_reply(pod_name, reply);
    }

    let ask_for_nodes = |address| ask_server(address, login, ClusterCommand::Nodes, limits);
    let mut node_lists = pin!(limits.ask_pods(poll.pods_that_answered(), Template::redis_port, ask_for_nodes));
    while !poll.is_settled()
        && let Some((pod_name, reply)) = node_lists.next().await
    {
        poll.record_nodes_reply(pod_name, reply);
    }
    poll.finish()
}

/// It has no `Debug`, so that the password cannot reach a log.
#[derive(Default)]
struct Login {
    /// None for Redis's default user.
    username: Option<String>,
    /// None if no password is needed.
    password: Option<String>,
    /// None unless the Secret has a `ca.crt`.
    tls: Option<TlsConnector>,
}

impl Login {
    /// Fails with a sentence that holds none of the Secret's data.
    async fn read(secrets: &SecretReader, secret: Option<&SecretKey>) -> Result<Self, String> {
        let Some(SecretKey { name, key }) = secret else { return Ok(Self::default()) };
        let data = secrets.read(name).await?;

        let Some(password) = data.line(key) else { return Err(format!("Secret {name} has no key {key}")) };
        let password = if password.is_empty() { None } else { Some(password) };
        let username = data.line("username").filter(|username| !username.is_empty());

        let Some(ca) = data.bytes("ca.crt") else { return Ok(Self { username, password, tls: None }) };
        match tls::connector(ca, data.bytes("tls.crt"), data.bytes("tls.key")) {
            Some(connector) => Ok(Self { username, password, tls: Some(connector) }),
            None => Err(format!("the ca.crt, tls.crt or tls.key of Secret {name} cannot be used")),
        }
    }
}

/// Only this address is dialled, whatever a reply says.
async fn ask_server(address: SocketAddr, login: &Login, command: ClusterCommand, limits: &ConnectionLimits) -> Reply {
    let asking = async {
        let Ok(stream) = TcpStream::connect(address).await else { return Err("cannot be reached") };
        let Some(tls) = &login.tls else { return send_command(stream, login, command, limits).await };
        match tls.connect(address.ip().into(), stream).await {
            Ok(tls_stream) => send_command(tls_stream, login, command, limits).await,
            Err(_) => Err("failed the TLS handshake under the Secret's ca.crt"),
        }
    };
    timeout(SERVER_DEADLINE, asking).await.unwrap_or(Err("did not answer in 2 seconds; check for a NetworkPolicy"))
}

async fn send_command(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    login: &Login,
    command: ClusterCommand,
    limits: &ConnectionLimits,
) -> Reply {
    let mut connection = RespConnection::new(stream);
    if let Some(password) = &login.password {
        let words: Vec<_> = ["AUTH"].into_iter().chain(login.username.as_deref()).chain([password.as_str()]).collect();
        match connection.expect_ok(&words).await {
            Ok(()) => {}
            Err(RespError::Refused(_)) => return Err("refused the password"),
            Err(error) => return Err(describe_error(&error)),
        }
    }
    let (subcommand, max_bytes) = match command {
        ClusterCommand::MyId => ("MYID", MAX_ID_REPLY_BYTES),
        ClusterCommand::Nodes => ("NODES", MAX_NODES_REPLY_BYTES),
    };
    connection.query_text(&["CLUSTER", subcommand], max_bytes, limits).await.map_err(|error| describe_error(&error))
}

/// Reads as the end of "cache-0 …". A server's own words are never passed on, since they can repeat the password.
fn describe_error(error: &RespError) -> &'static str {
    let RespError::Refused(code) = error else {
        return "closed the connection, or sent over 1 MiB or no Redis reply; does it need TLS?";
    };
    match code.as_str() {
        "NOAUTH" => "wants a password; set shardspread.io/redis-secret",
        "NOPERM" => "does not let this user run CLUSTER MYID and CLUSTER NODES",
        "LOADING" => "is still loading its data",
        _ => "answered with an error; is cluster mode on?",
    }
}
