//! One question to one Redis server.

use std::net::SocketAddr;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ErrorKind, RedisError};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::login::Login;
use crate::databases::redis::Reply;

const DEADLINE: Duration = Duration::from_secs(2);
const MAX_REPLY: u64 = 1 << 20;

/// With `AUTH`, these are all that we ever send.
#[derive(Clone, Copy)]
pub enum Question {
    MyId,
    Nodes,
}

/// The connection is made here, not by the client library, so that no reply can redirect it.
pub async fn ask(address: SocketAddr, login: &Login, question: Question) -> Reply {
    let asking = async {
        let stream = TcpStream::connect(address).await.or(Err("cannot be reached"))?;
        let Some(tls) = &login.tls else { return converse(stream, login, question).await };
        let stream = tls.connect(address.ip().into(), stream).await;
        converse(stream.or(Err("failed the TLS handshake under the Secret's ca.crt"))?, login, question).await
    };
    timeout(DEADLINE, asking).await.unwrap_or(Err("did not answer in 2 seconds; check for a NetworkPolicy"))
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Send + 'static, login: &Login, question: Question) -> Reply {
    let (reader, writer) = tokio::io::split(stream);
    let bounded = tokio::io::join(reader.take(MAX_REPLY), writer);
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let (mut connection, driver) =
        MultiplexedConnection::new_with_config(&login.info, bounded, config).await.map_err(|error| in_words(&error))?;
    let mut command = redis::cmd("CLUSTER");
    command.arg(match question {
        Question::MyId => "MYID",
        Question::Nodes => "NODES",
    });
    let asking = async move { command.query_async(&mut connection).await };
    tokio::join!(asking, driver).0.map_err(|error| in_words(&error))
}

/// A server's own words are never passed on: they can repeat the password.
fn in_words(error: &RedisError) -> &'static str {
    match (error.kind(), error.code()) {
        (ErrorKind::AuthenticationFailed, _) | (_, Some("WRONGPASS")) => "refused the password",
        (_, Some("NOAUTH")) => "wants a password; set shardspread.io/redis-secret",
        (_, Some("NOPERM")) => "does not let this user run CLUSTER MYID and CLUSTER NODES",
        (_, Some("LOADING")) => "is still loading its data",
        (_, Some(_)) => "answered with an error; is cluster mode on?",
        _ => "closed the connection, or sent over 1 MiB or no Redis reply; does it need TLS?",
    }
}
