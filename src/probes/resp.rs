//! The little of Redis's protocol that our questions need: a command goes out, and one line or one string comes back.
//!
//! A client library is not used, because it builds whatever reply a server sends. One MiB of a nested array becomes
//! twenty in memory. Here a reply states its length first, and any other kind of reply is refused at its first line.

use std::io;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use super::limits::NamespaceLimits;

/// Longer than any status, error or length that Redis sends.
const MAX_LINE_BYTES: u64 = 1024;

#[derive(Debug, PartialEq)]
pub(super) enum RespError {
    /// With the error's first word, such as `NOAUTH`. The rest is dropped, since it can repeat the password.
    Refused(String),
    /// The connection failed, or the reply was not of the kind and size that the command has.
    Unreadable,
}

impl From<io::Error> for RespError {
    fn from(_: io::Error) -> Self {
        Self::Unreadable
    }
}

pub(super) struct RespConnection<Stream>(BufReader<Stream>);

impl<Stream: AsyncRead + AsyncWrite + Unpin> RespConnection<Stream> {
    pub fn new(stream: Stream) -> Self {
        Self(BufReader::new(stream))
    }

    /// For a command whose reply is `OK`.
    pub async fn expect_ok(&mut self, command: &[&str]) -> Result<(), RespError> {
        if self.first_line_of_reply(command).await? == "+OK" { Ok(()) } else { Err(RespError::Unreadable) }
    }

    /// For a command whose reply is one string.
    pub async fn query_text(
        &mut self,
        command: &[&str],
        max_bytes: u32,
        limits: &NamespaceLimits,
    ) -> Result<String, RespError> {
        let line = self.first_line_of_reply(command).await?;
        let length = line.strip_prefix('$').and_then(|digits| digits.parse::<u32>().ok());
        let length = length.filter(|length| *length <= max_bytes).ok_or(RespError::Unreadable)?;
        let _memory = limits.reserve_reply(length).await;
        let mut text = vec![0; length as usize];
        self.0.read_exact(&mut text).await?;
        // The string is followed by a line break, which must not be taken for the start of the next reply.
        self.0.read_exact(&mut [0; 2]).await?;
        String::from_utf8(text).map_err(|_| RespError::Unreadable)
    }

    async fn first_line_of_reply(&mut self, command: &[&str]) -> Result<String, RespError> {
        let words = command.iter().map(|word| format!("${}\r\n{word}\r\n", word.len()));
        let request = format!("*{}\r\n{}", command.len(), itertools::join(words, ""));
        self.0.write_all(request.as_bytes()).await?;
        self.0.flush().await?;

        let mut line = String::new();
        (&mut self.0).take(MAX_LINE_BYTES).read_line(&mut line).await?;
        let line = line.strip_suffix("\r\n").ok_or(RespError::Unreadable)?;
        match line.strip_prefix('-') {
            Some(error) => Err(RespError::Refused(error.split(' ').next().unwrap_or_default().into())),
            None => Ok(line.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures::FutureExt;
    use tokio::io::{DuplexStream, duplex};

    use super::*;
    use crate::probes::limits::Limits;

    const MIB: u32 = 1 << 20;

    /// A connection whose server has sent this much, and stays open for as long as the second value is kept.
    async fn after(sent: &str) -> (RespConnection<DuplexStream>, DuplexStream) {
        let (client, mut server) = duplex(1 << 16);
        server.write_all(sent.as_bytes()).await.unwrap();
        (RespConnection::new(client), server)
    }

    #[tokio::test]
    async fn only_one_string_within_the_limit_is_read_and_all_else_is_refused_at_once() {
        let limits = Limits::new(1).of_namespace(&"shop".into());
        let endless_line = "+".repeat(2000);
        for (sent, expected) in [
            ("$2\r\nab\r\n", Ok("ab".to_owned())),
            ("-NOAUTH secret\r\n", Err(RespError::Refused("NOAUTH".into()))),
            ("*262144\r\n:1\r\n", Err(RespError::Unreadable)),
            ("%1\r\n", Err(RespError::Unreadable)),
            ("$65\r\n", Err(RespError::Unreadable)),
            ("$-1\r\n", Err(RespError::Unreadable)),
            (&endless_line, Err(RespError::Unreadable)),
        ] {
            let (mut connection, _server) = after(sent).await;
            let reply = connection.query_text(&["CLUSTER", "MYID"], 64, &limits).now_or_never();
            assert_eq!(reply, Some(expected), "{sent:.20}");
        }
    }

    #[tokio::test]
    async fn a_namespaces_unfinished_large_replies_share_four_mib_and_hold_up_no_small_one() {
        let limits = Limits::new(1).of_namespace(&"shop".into());
        let mut hanging = Vec::new();
        for _ in 0..4 {
            let mut reading = Box::pin(async {
                let (mut connection, _server) = after("$1048576\r\nx").await;
                connection.query_text(&["X"], MIB, &limits).await
            });
            assert!(reading.as_mut().now_or_never().is_none());
            hanging.push(reading);
        }

        let (mut small, _server) = after("$1\r\nx\r\n").await;
        assert_eq!(small.query_text(&["X"], MIB, &limits).now_or_never(), Some(Ok("x".into())));
        let (mut large, _server) = after(&format!("$20000\r\n{}\r\n", "x".repeat(20_000))).await;
        let mut waiting = pin!(large.query_text(&["X"], MIB, &limits));
        assert!(waiting.as_mut().now_or_never().is_none());
        hanging.pop();
        assert_eq!(waiting.await.unwrap().len(), 20_000);
    }
}
