//! Logs in to one Redis or Valkey server, and sends it a command.
//!
//! Besides `AUTH`, we send only `INFO replication`, `CLUSTER INFO`, `CLUSTER MYID` and `CLUSTER NODES`,
//! and `CLUSTER FAILOVER` for a handover.

use std::net::SocketAddr;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::limits::NamespaceLimits;
use super::resp::{RespConnection, RespError};
use super::secret::{SecretData, SecretFault, SecretReader};
use super::tls;
use crate::databases::redis::ClusterState;
use crate::model::NoAnswer;
use crate::workload::{RedisSecrets, SecretKey};

/// `CLUSTER NODES` has a line of some 150 bytes for each server.
const MAX_NODES_REPLY_BYTES: u32 = 1 << 20;
/// A node ID has 40 characters.
const MAX_ID_REPLY_BYTES: u32 = 64;
/// `INFO replication` has some 500 bytes, and a line for each replica.
const MAX_INFO_REPLY_BYTES: u32 = 16 << 10;

#[derive(Clone, Copy)]
pub(super) enum ClusterCommand {
    MyId,
    Nodes,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// It has no `Debug`, so that the password cannot reach a log.
#[derive(Default)]
pub(super) struct Login {
    /// None for Redis's default user.
    username: Option<String>,
    /// None if no password is needed.
    password: Option<String>,
    /// None unless a Secret has a `ca.crt`.
    tls: Option<TlsConnector>,
}

impl Login {
    pub async fn read(reader: &SecretReader<'_>, secrets: &RedisSecrets) -> Result<Self, SecretFault> {
        let mut login = Self::default();
        if let Some(SecretKey { name, key }) = &secrets.password {
            let data = reader.read(name).await?;
            let password =
                data.line(key).ok_or_else(|| SecretFault::unusable(format!("Secret {name} has no key {key}")))?;
            login.password = Some(password).filter(|password| !password.is_empty());
            login.username = data.line("username").filter(|username| !username.is_empty());
            if secrets.tls.is_none() && data.bytes("ca.crt").is_some() {
                login.tls = Some(tls_client(name, &data)?);
            }
        }
        if let Some(name) = &secrets.tls {
            login.tls = Some(tls_client(name, &reader.read(name).await?)?);
        }
        Ok(login)
    }

    pub async fn ask_about_cluster(
        &self,
        address: SocketAddr,
        command: ClusterCommand,
        limits: &NamespaceLimits,
    ) -> Result<String, NoAnswer> {
        let (subcommand, max_bytes) = match command {
            ClusterCommand::MyId => ("MYID", MAX_ID_REPLY_BYTES),
            ClusterCommand::Nodes => ("NODES", MAX_NODES_REPLY_BYTES),
        };
        let reply = self.connect(address).await?.query_text(&["CLUSTER", subcommand], max_bytes, limits).await;
        reply.map_err(|error| explain(&error, NoAnswer::NotACluster))
    }

    /// The reply to `INFO replication` and, for a server of a cluster that will say, the state of that cluster.
    pub async fn ask_about_replication(
        &self,
        address: SocketAddr,
        is_cluster: bool,
        limits: &NamespaceLimits,
    ) -> Result<(String, Option<ClusterState>), NoAnswer> {
        let mut connection = self.connect(address).await?;
        let reply = connection.query_text(&["INFO", "replication"], MAX_INFO_REPLY_BYTES, limits).await;
        let replication = reply.map_err(|error| explain(&error, NoAnswer::Failed))?;
        if !is_cluster {
            return Ok((replication, None));
        }
        let cluster_info = connection.query_text(&["CLUSTER", "INFO"], MAX_INFO_REPLY_BYTES, limits).await;
        Ok((replication, cluster_info.ok().and_then(|text| ClusterState::parse(&text))))
    }

    /// Asks a replica to take its primary's role. The inner error is the server's refusal.
    pub async fn begin_failover(&self, address: SocketAddr) -> Result<Result<(), RespError>, NoAnswer> {
        Ok(self.connect(address).await?.expect_ok(&["CLUSTER", "FAILOVER"]).await)
    }

    /// Only this address is dialled, whatever a reply says.
    async fn connect(&self, address: SocketAddr) -> Result<RespConnection<Box<dyn Stream>>, NoAnswer> {
        let stream = TcpStream::connect(address).await.map_err(|_| NoAnswer::Unreachable)?;
        let stream: Box<dyn Stream> = match &self.tls {
            Some(connector) => Box::new(tls::connect(connector, address, stream).await?),
            None => Box::new(stream),
        };
        let mut connection = RespConnection::new(stream);
        if let Some(password) = &self.password {
            let words: Vec<_> =
                ["AUTH"].into_iter().chain(self.username.as_deref()).chain([password.as_str()]).collect();
            connection.expect_ok(&words).await.map_err(|error| match error {
                RespError::Refused(_) => NoAnswer::WrongPassword,
                RespError::Unreadable => NoAnswer::Unreadable,
            })?;
        }
        Ok(connection)
    }
}

fn tls_client(secret_name: &str, data: &SecretData) -> Result<TlsConnector, SecretFault> {
    let ca = data.bytes("ca.crt").unwrap_or_default();
    tls::connector(ca, data.bytes("tls.crt"), data.bytes("tls.key"))
        .map_err(|why| SecretFault::unusable(format!("in Secret {secret_name}, {why}")))
}

/// `otherwise` stands for an error that has no code of its own.
fn explain(error: &RespError, otherwise: NoAnswer) -> NoAnswer {
    let RespError::Refused(code) = error else { return NoAnswer::Unreadable };
    match code.as_str() {
        "NOAUTH" => NoAnswer::WantsPassword,
        "NOPERM" => NoAnswer::NotPermitted,
        "LOADING" => NoAnswer::Loading,
        _ => otherwise,
    }
}
