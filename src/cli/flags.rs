//! The flags and arguments that several subcommands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use kube::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::files::parse_small_file;
use crate::commands::{FailOn, Snapshot};
use crate::view::Health;
use crate::workload::Config;

/// The API server's own default limit for a request.
const READ_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(clap::Args)]
pub struct ConfigFlag {
    /// Cluster-wide defaults and further presets, in YAML
    #[arg(long, env = "SHARDSPREAD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFlag {
    /// None if the flag is not given.
    pub fn given(&self) -> anyhow::Result<Option<Config>> {
        self.config.as_ref().map(|path| parse_small_file(path, Config::parse)).transpose()
    }

    pub fn load(&self) -> anyhow::Result<Config> {
        self.given()?.map_or_else(|| Ok(Config::parse("")?), Ok)
    }
}

#[derive(clap::Args)]
pub struct ClusterFlags {
    /// The namespace, if not the context's own
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file, if not $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    pub config: ConfigFlag,
}

impl ClusterFlags {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        Ok(self.client_config().await?.try_into()?)
    }

    pub async fn client_config(&self) -> anyhow::Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut config = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await?,
            (None, None) => kube::Config::infer().await.context("cannot find a cluster")?,
        };
        config.read_timeout = Some(READ_TIMEOUT);
        Ok(config)
    }

    /// The namespace given with `-n`.
    pub fn namespace(&self) -> Option<String> {
        self.namespace.as_ref().map(|typed| typed.trim().to_ascii_lowercase())
    }

    /// The name of the kubeconfig context, which is what people call a cluster.
    pub fn cluster_name(&self) -> String {
        if let Some(context) = &self.context {
            return context.clone();
        }
        let kubeconfig = match &self.kubeconfig {
            Some(path) => Kubeconfig::read_from(path),
            None => Kubeconfig::read(),
        };
        kubeconfig.ok().and_then(|kubeconfig| kubeconfig.current_context).unwrap_or_else(|| "with no name".into())
    }

    /// Reads the namespace given with `-n`, or else the context's own.
    pub async fn read_namespace(&self, client: &Client) -> anyhow::Result<Snapshot> {
        let namespace = self.namespace().unwrap_or_else(|| client.default_namespace().into());
        Snapshot::read(client, self.config.given()?, Some(namespace)).await
    }

    /// Reads every namespace if `-A` is given, and otherwise one.
    pub async fn read(&self, client: &Client, all_namespaces: bool) -> anyhow::Result<Snapshot> {
        if all_namespaces { self.read_all_namespaces(client).await } else { self.read_namespace(client).await }
    }

    pub async fn read_all_namespaces(&self, client: &Client) -> anyhow::Result<Snapshot> {
        Snapshot::read(client, self.config.given()?, None).await
    }
}

#[derive(clap::Args)]
pub struct FailOnFlag {
    /// Also exit 1 for a workload whose health is this, or worse
    #[arg(long, value_name = "HEALTH", ignore_case = true)]
    fail_on: Option<FailingHealth>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailingHealth {
    AtRisk,
    Down,
}

impl FailOnFlag {
    pub fn value(&self) -> FailOn {
        FailOn(self.fail_on.map(|health| match health {
            FailingHealth::AtRisk => Health::AtRisk,
            FailingHealth::Down => Health::Down,
        }))
    }
}

/// An object's name as people type it, such as `node/a1` or ` Orders-0`, trimmed and in lower case.
pub struct TypedName {
    pub kind: Option<String>,
    pub name: String,
}

impl TypedName {
    pub fn parse(typed: &str) -> Self {
        let typed = typed.trim().to_ascii_lowercase();
        match typed.rsplit_once('/') {
            Some((kind, name)) => Self { kind: Some(kind.into()), name: name.into() },
            None => Self { kind: None, name: typed },
        }
    }
}
