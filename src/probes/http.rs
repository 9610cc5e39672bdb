//! One request, over a connection of its own. hyper's plain connection uses no proxy and follows no redirect.

use std::net::SocketAddr;
use std::pin::pin;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1;
use hyper::header::{CONNECTION, CONTENT_TYPE, HOST, USER_AGENT};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::limits::{NamespaceLimits, Reservation, SMALL_REPLY_BYTES};
use super::tls;
use crate::model::NoAnswer;

#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    pub path: &'a str,
    /// With this JSON the request is a POST, and without it a GET.
    pub posted: Option<&'a str>,
    pub uses_tls: bool,
    /// With zero, the body is not read.
    pub max_body_bytes: u32,
}

pub(super) struct Reply {
    pub status: u16,
    pub body: String,
    /// To be kept for as long as the body, or what is parsed from it.
    pub memory: Reservation,
}

pub(super) async fn send(
    address: SocketAddr,
    request: Request<'_>,
    limits: &NamespaceLimits,
) -> Result<Reply, NoAnswer> {
    let stream = TcpStream::connect(address).await.map_err(|_| NoAnswer::Unreachable)?;
    let reply = if request.uses_tls {
        let connector = tls::unverified_connector().ok_or(NoAnswer::TlsFailed)?;
        exchange(Box::new(tls::connect(connector, address, stream).await?), address, request, limits).await
    } else {
        exchange(stream, address, request, limits).await
    };
    reply.ok_or(NoAnswer::Unreadable)
}

/// None if the server does not speak HTTP, or its reply is over a limit.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    address: SocketAddr,
    request: Request<'_>,
    limits: &NamespaceLimits,
) -> Option<Reply> {
    let head = match request.posted {
        Some(_) => hyper::Request::post(request.path).header(CONTENT_TYPE, "application/json"),
        None => hyper::Request::get(request.path),
    };
    let head = head.header(HOST, address.to_string()).header(USER_AGENT, "shardspread").header(CONNECTION, "close");
    let outgoing = head.body(Full::new(Bytes::from(request.posted.unwrap_or_default().to_owned()))).ok()?;
    let handshake = http1::Builder::new().max_buf_size(SMALL_REPLY_BYTES).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.ok()?;
    let mut reading = pin!(async {
        let response = sender.send_request(outgoing).await.ok()?;
        let status = response.status().as_u16();
        let (body, memory) = read_body(response.into_body(), request.max_body_bytes, limits).await?;
        Some(Reply { status, body: String::from_utf8_lossy(&body).into_owned(), memory })
    });
    // The connection moves the bytes, and may end before the last of them have been taken.
    tokio::select! {
        reply = &mut reading => reply,
        _ = connection => reading.await,
    }
}

async fn read_body(mut incoming: Incoming, max_bytes: u32, limits: &NamespaceLimits) -> Option<(Vec<u8>, Reservation)> {
    let mut body = Vec::new();
    let mut memory = None;
    while max_bytes > 0
        && let Some(frame) = incoming.frame().await
    {
        let Ok(data) = frame.ok()?.into_data() else { continue };
        let length = body.len() + data.len();
        if length > max_bytes as usize {
            return None;
        }
        // The length may not be stated, so a reply that turns out to be large reserves the most that it can need.
        if length > SMALL_REPLY_BYTES && memory.is_none() {
            memory = Some(limits.reserve_reply(max_bytes).await);
        }
        body.extend_from_slice(&data);
    }
    let mut memory = memory.unwrap_or_default();
    memory.shrink_to(body.len());
    Some((body, memory))
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;
    use crate::probes::limits::Limits;

    /// The status and the body's length, from a server that sends this and then closes.
    async fn reply_to(sent: String, max_body_bytes: u32) -> Option<(u16, usize)> {
        let (client, mut server) = duplex(1 << 20);
        let serving = async move {
            let _ = server.read(&mut [0; 1000]).await;
            let _ = server.write_all(sent.as_bytes()).await;
        };
        let limits = Limits::new(1).of_namespace(&"shop".into());
        let request = Request { path: "/", posted: None, uses_tls: false, max_body_bytes };
        let (reply, ()) = tokio::join!(exchange(client, ([127, 0, 0, 1], 1).into(), request, &limits), serving);
        reply.map(|reply| (reply.status, reply.body.len()))
    }

    #[tokio::test]
    async fn a_reply_is_read_within_its_limits_and_a_redirect_is_only_a_status() {
        let long = "x".repeat(50_000);
        for (sent, max_bytes, expected) in [
            ("HTTP/1.0 200 OK\r\n\r\nabc".to_owned(), 3, Some((200, 3))),
            ("HTTP/1.0 200 OK\r\n\r\nabcd".to_owned(), 3, None),
            (format!("HTTP/1.0 503 Late\r\n\r\n{long}"), 60_000, Some((503, 50_000))),
            (format!("HTTP/1.0 200 OK\r\n\r\n{long}"), 0, Some((200, 0))),
            (format!("HTTP/1.0 200 OK\r\nX: {long}\r\n\r\n"), 60_000, None),
            ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut".to_owned(), 100, None),
            ("HTTP/1.1 302 Found\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n".to_owned(), 100, Some((302, 0))),
            ("-ERR unknown command\r\n".to_owned(), 100, None),
            (String::new(), 100, None),
        ] {
            assert_eq!(reply_to(sent.clone(), max_bytes).await, expected, "{sent:.40}");
        }
    }
}
