//! `serve`: turns the flags into the server's options, and runs the server until it is told to stop.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use super::flags::ConfigFlag;
use crate::model::Timings;
use crate::server::{self, CertificateLifetimes, CertificateSource, ServerOptions};
use crate::telemetry::{LogFormat, init_logs};
use crate::workload::duration;

const MIN_CERTIFICATE_LIFETIME: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(args_override_self = true)]
pub struct ServeArgs {
    /// Where to serve /mutate and /evict, over HTTPS
    #[arg(long, env = "SHARDSPREAD_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,
    /// Where to serve /healthz, /readyz and /metrics, over HTTP
    #[arg(long, env = "SHARDSPREAD_ADMIN_LISTEN", value_name = "ADDR", default_value = "0.0.0.0:8080")]
    admin_listen: SocketAddr,
    #[command(flatten)]
    config: ConfigFlag,
    /// How long a violation must stand, the pause between two moves in a workload, and the default of `wait`
    #[arg(long, env = "SHARDSPREAD_REPAIR_AFTER", value_name = "DURATION", default_value = "10m", value_parser = duration)]
    repair_after: Duration,
    /// Replaces one field of `Timings`, so that a test need not wait as long as a cluster does
    #[arg(long, hide = true, value_name = "FIELD=DURATION")]
    timing: Vec<String>,
    /// How long to keep serving after SIGTERM, while endpoints drain
    #[arg(long, env = "SHARDSPREAD_DRAIN", value_name = "DURATION", default_value = "10s", value_parser = duration)]
    drain: Duration,
    /// The name of the webhook configuration, the Service and the Lease; the Secret is NAME-ca and the ConfigMap NAME-waits
    #[arg(long, env = "SHARDSPREAD_NAME", default_value = "shardspread")]
    name: String,
    /// Namespaces besides kube-system whose pods may call the webhook, such as that of a proxy for the API server. * is all
    #[arg(long, env = "SHARDSPREAD_CALLER_NAMESPACES", value_name = "NAMES", value_delimiter = ',')]
    caller_namespaces: Vec<String>,
    /// Which logs to write, as in "info" or "warn,shardspread=debug"
    #[arg(long, env = "SHARDSPREAD_LOG_LEVEL", value_name = "FILTER", default_value = "info")]
    log_level: String,
    /// How to write them
    #[arg(long, env = "SHARDSPREAD_LOG_FORMAT", value_name = "FORMAT", default_value = "text", ignore_case = true)]
    log_format: LogFormat,

    /// Serve this certificate, and reload it. Without it the certificate is self-managed
    #[arg(long, env = "SHARDSPREAD_TLS_CERT", value_name = "FILE", requires = "tls_key", help_heading = "Certificate")]
    tls_cert: Option<PathBuf>,
    /// Its private key
    #[arg(long, env = "SHARDSPREAD_TLS_KEY", value_name = "FILE", requires = "tls_cert", help_heading = "Certificate")]
    tls_key: Option<PathBuf>,
    /// Its CA, to be kept in the webhook configuration's caBundle
    #[arg(long, env = "SHARDSPREAD_TLS_CA", value_name = "FILE", requires = "tls_cert", help_heading = "Certificate")]
    tls_ca: Option<PathBuf>,
    /// Of the self-managed CA, which is renewed at two thirds
    #[arg(long, env = "SHARDSPREAD_CA_LIFETIME", value_name = "DURATION", default_value = "8760h", value_parser = parse_lifetime, help_heading = "Certificate")]
    ca_lifetime: Duration,
    /// Of each replica's self-managed certificate, likewise
    #[arg(long, env = "SHARDSPREAD_LEAF_LIFETIME", value_name = "DURATION", default_value = "168h", value_parser = parse_lifetime, help_heading = "Certificate")]
    leaf_lifetime: Duration,
}

impl ServeArgs {
    pub async fn run(self) -> anyhow::Result<()> {
        init_logs(&self.log_level, self.log_format).context("--log-level")?;
        let timings = self.timings().context("--timing")?;
        let config = self.config.load()?;
        let mut client_config = kube::Config::infer().await.context("cannot find the cluster")?;
        // The client must not retry by itself. Every caller has a deadline and tries again in its own way, and a
        // refused eviction is an answer.
        client_config.default_retry = false;
        let options = ServerOptions {
            listen: self.listen,
            admin_listen: self.admin_listen,
            certificate: self.certificate_source(),
            config,
            timings,
            caller_namespaces: self
                .caller_namespaces
                .iter()
                .map(|name| name.trim().to_ascii_lowercase().into())
                .collect(),
            drain: self.drain,
            name: self.name,
            replica: own_pod_name(),
            namespace: non_empty_variable("POD_NAMESPACE").unwrap_or_else(|| "shardspread".into()),
        };
        server::serve(client_config.try_into().context("cannot make a client for the cluster")?, options).await
    }

    fn timings(&self) -> anyhow::Result<Timings> {
        let mut timings = Timings::new(self.repair_after);
        for replacement in &self.timing {
            let (field, value) = replacement.split_once('=').context("expected FIELD=DURATION")?;
            let value = duration(value).map_err(anyhow::Error::msg)?;
            timings = timings.with(field, value).with_context(|| format!("no timing is called {field}"))?;
        }
        timings.check()?;
        Ok(timings)
    }

    fn certificate_source(&self) -> CertificateSource {
        if let (Some(cert), Some(key)) = (&self.tls_cert, &self.tls_key) {
            return CertificateSource::Files { cert: cert.clone(), key: key.clone(), ca: self.tls_ca.clone() };
        }
        CertificateSource::Managed {
            secret: format!("{}-ca", self.name),
            service: self.name.clone(),
            lifetimes: CertificateLifetimes { ca: self.ca_lifetime, leaf: self.leaf_lifetime },
        }
    }
}

fn parse_lifetime(text: &str) -> Result<Duration, &'static str> {
    let lifetime = duration(text)?;
    if lifetime < MIN_CERTIFICATE_LIFETIME {
        return Err("a shorter life than 10s leaves no time to renew");
    }
    Ok(lifetime)
}

/// The name that this process has in the leader election. Outside a pod, the process id keeps two on one host apart.
fn own_pod_name() -> String {
    if let Some(name) = non_empty_variable("POD_NAME") {
        return name;
    }
    let host = non_empty_variable("HOSTNAME").unwrap_or_else(|| "shardspread".into());
    format!("{host}-{}", std::process::id())
}

fn non_empty_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
