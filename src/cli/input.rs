//! The files and the cluster that commands read.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use kube::Client;
use kube::config::{KubeConfigOptions, Kubeconfig};

use super::output::printable;
use crate::cluster::{Gaps, Index, Manifests, decode, list_once, read_layouts};
use crate::workload::Config;

const MIB: u64 = 1 << 20;
const MAX_SMALL_FILE: u64 = MIB;
const MAX_MANIFESTS: u64 = 1024 * MIB;
const SHOW_PROGRESS_FROM: usize = 4 << 20;
const MAX_FOLDER_DEPTH: usize = 16;
const LIST_DEADLINE: std::time::Duration = std::time::Duration::from_mins(1);

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn shown(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

fn read_bytes(path: &Path, limit: u64) -> anyhow::Result<Vec<u8>> {
    let too_large = || format!("it is over the limit of {} MiB", limit / MIB);
    let source: Box<dyn Read> = if is_stdin(path) {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= limit, too_large());
        Box::new(file)
    };
    let mut bytes = Vec::new();
    ensure!(source.take(limit + 1).read_to_end(&mut bytes)? as u64 <= limit, too_large());
    Ok(bytes)
}

pub fn parse_file<T, E: Into<anyhow::Error>>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> anyhow::Result<T> {
    read_bytes(path, MAX_SMALL_FILE)
        .and_then(|bytes| parse(&decode(&bytes)).map_err(Into::into))
        .with_context(|| shown(path))
}

/// Reads a file, standard input, or every YAML and JSON file under a folder.
pub fn read_manifests(path: &Path) -> anyhow::Result<Manifests> {
    let mut all = Manifests::default();
    for file in files_under(path, MAX_FOLDER_DEPTH)? {
        let bytes = read_bytes(&file, MAX_MANIFESTS).with_context(|| shown(&file))?;
        let text = decode(&bytes);
        if text.len() >= SHOW_PROGRESS_FROM && io::stderr().is_terminal() {
            eprintln!("reading {} ({} MiB)", printable(&shown(&file)), text.len() >> 20);
        }
        all.add(Manifests::parse(&text).with_context(|| shown(&file))?);
    }
    Ok(all)
}

fn files_under(path: &Path, depth: usize) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let Some(depth) = depth.checked_sub(1) else {
        bail!("{}: folders are nested more than {MAX_FOLDER_DEPTH} deep", shown(path))
    };
    let entries =
        path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut entries = entries.with_context(|| shown(path))?;
    let is_manifest = |entry: &Path| {
        entry
            .extension()
            .is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
    };
    let is_hidden = |entry: &Path| entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    entries.retain(|entry| !is_hidden(entry) && (entry.is_dir() || is_manifest(entry)));
    entries.sort();
    Ok(entries.iter().map(|entry| files_under(entry, depth)).collect::<anyhow::Result<Vec<_>>>()?.concat())
}

#[derive(clap::Args)]
pub struct ConfigFlag {
    /// Cluster-wide defaults and further presets, in YAML
    #[arg(long, env = "SHARDSPREAD_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigFlag {
    pub fn load(&self) -> anyhow::Result<Config> {
        match &self.config {
            Some(path) => parse_file(path, Config::parse),
            None => Ok(Config::parse("")?),
        }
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
    config: ConfigFlag,
}

/// A cluster as it was read once.
pub struct Snapshot {
    pub index: Index,
    /// None if all were read.
    pub namespace: Option<String>,
    pub gaps: Gaps,
}

impl ClusterFlags {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let mut cluster = match (&self.kubeconfig, &self.context) {
            (Some(path), _) => kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await?,
            (None, Some(_)) => kube::Config::from_kubeconfig(&options).await?,
            (None, None) => kube::Config::infer().await.context("cannot find a cluster")?,
        };
        cluster.read_timeout = Some(LIST_DEADLINE);
        Ok(cluster.try_into()?)
    }

    pub fn namespace(&self) -> Option<String> {
        self.namespace.as_ref().map(|typed| typed.trim().to_ascii_lowercase())
    }

    /// The context's name, which is what people call a cluster.
    pub fn name(&self) -> String {
        let current =
            || self.kubeconfig.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).ok()?.current_context;
        self.context.clone().or_else(current).unwrap_or_else(|| "with no name".into())
    }

    pub async fn snapshot(&self, client: &Client, all_namespaces: bool) -> anyhow::Result<Snapshot> {
        let mut index = Index::new(self.config.load()?);
        let namespace =
            (!all_namespaces).then(|| self.namespace().unwrap_or_else(|| client.default_namespace().into()));
        let gaps = list_once(client, namespace.as_deref(), &mut index).await?;
        read_layouts(client, &mut index).await;
        Ok(Snapshot { index, namespace, gaps })
    }
}
