//! Stands in for databases that answer one GET: a user's own check, CloudNativePG, or a thousand Patronis.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use crate::support::api::RUNTIME;
use crate::support::plane::certificates;

#[derive(Clone)]
pub enum Page {
    /// The status and the body.
    Reply(u16, String),
    /// It takes connections and says nothing, as a server behind a NetworkPolicy seems to.
    Hang,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scheme {
    Http,
    Https,
}

struct Server {
    path: &'static str,
    page: Mutex<Page>,
    requests: AtomicUsize,
}

/// They answer until this is dropped.
pub struct StatusPages {
    servers: Vec<Arc<Server>>,
    _tasks: JoinSet<()>,
}

impl StatusPages {
    /// Each answers 200 at first. Any other path gets 404.
    pub fn start(scheme: Scheme, addresses: &[String], port: u16, path: &'static str) -> Self {
        let tls = (scheme == Scheme::Https).then(acceptor);
        let mut tasks = JoinSet::new();
        let mut servers = Vec::new();
        for address in addresses {
            let listener = RUNTIME.block_on(TcpListener::bind((address.as_str(), port))).unwrap();
            let page = Mutex::new(Page::Reply(200, String::new()));
            let server = Arc::new(Server { path, page, requests: AtomicUsize::new(0) });
            tasks.spawn_on(server.clone().serve(listener, tls.clone()), RUNTIME.handle());
            servers.push(server);
        }
        Self { servers, _tasks: tasks }
    }

    pub fn set(&self, server: usize, page: Page) {
        *self.servers[server].page.lock() = page;
    }

    pub fn requests(&self, server: usize) -> usize {
        self.servers[server].requests.load(Ordering::Relaxed)
    }
}

fn acceptor() -> TlsAcceptor {
    let [_, cert, key] = certificates();
    let chain = vec![CertificateDer::from_pem_slice(cert.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
    let builder = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    Arc::new(
        builder
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap(),
    )
    .into()
}

impl Server {
    async fn serve(self: Arc<Self>, listener: TcpListener, tls: Option<TlsAcceptor>) {
        while let Ok((stream, _)) = listener.accept().await {
            let (server, tls) = (self.clone(), tls.clone());
            tokio::spawn(async move {
                match tls {
                    Some(tls) => server.answer(tls.accept(stream).await?).await,
                    None => server.answer(stream).await,
                }
            });
        }
    }

    async fn answer(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> std::io::Result<()> {
        let mut request = [0; 1024];
        let length = stream.read(&mut request).await?;
        self.requests.fetch_add(1, Ordering::Relaxed);
        let is_right_path = request[..length].starts_with(format!("GET {} ", self.path).as_bytes());
        let page = if is_right_path { self.page.lock().clone() } else { Page::Reply(404, String::new()) };
        let Page::Reply(status, body) = page else { return stream.read(&mut request).await.map(drop) };
        stream
            .write_all(format!("HTTP/1.1 {status} X\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
            .await?;
        stream.shutdown().await
    }
}
