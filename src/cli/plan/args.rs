//! The flags of `plan`, and the code that reads the files they name, runs the command and formats its result.

use std::path::PathBuf;

use anyhow::Context;

use super::json::PlanJson;
use super::{markdown, text};
use crate::cli::files::{display_name, read_manifests};
use crate::cli::flags::{ClusterFlags, FailOnFlag};
use crate::cli::output::{CommandOutput, to_json, to_text, to_yaml};
use crate::cluster::Manifests;
use crate::commands::plan::{self, MadeUpNodes, PlanInput, PlanOptions, StartingCluster};
use crate::model::is_label_key;

#[derive(clap::Args)]
pub struct PlanArgs {
    /// Manifests in YAML or JSON: a file, a folder, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    nodes: NodeFlags,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// Also print each pod's JSON Patch
    #[arg(long)]
    show_patch: bool,
    #[command(flatten)]
    fail_on: FailOnFlag,
    /// Also exit 1 for a rule that was not modelled, or input with no workload
    #[arg(long)]
    strict: bool,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: PlanFormat,
}

#[derive(clap::Args)]
struct NodeFlags {
    /// Read no cluster, and make up this many zones
    #[arg(long, value_name = "N", requires = "nodes_per_zone", value_parser = clap::value_parser!(u32).range(1..))]
    zones: Option<u32>,
    /// Each with this many empty nodes of unlimited size
    #[arg(long, value_name = "N", requires = "zones", value_parser = clap::value_parser!(u32).range(1..))]
    nodes_per_zone: Option<u32>,
    /// Give the made-up nodes this label, for pods with a node selector. May be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "zones", value_parser = parse_label)]
    node_label: Vec<(String, String)>,
    /// Read no cluster, and use this dump of one, as from `kubectl get nodes,pods,statefulsets -A -o yaml`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["zones", "nodes_per_zone", "node_label"])]
    nodes: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PlanFormat {
    Text,
    Json,
    Yaml,
    Markdown,
}

impl PlanArgs {
    pub async fn run(self) -> anyhow::Result<CommandOutput> {
        let mut manifests = Manifests::default();
        for path in &self.files {
            manifests.add(read_manifests(path)?);
        }
        let (input, cluster) = self.read_cluster(manifests).await?;
        let options =
            PlanOptions { wants_patches: self.show_patch, fail_on: self.fail_on.value(), is_strict: self.strict };
        let result = plan::run(input, cluster, options)?;
        let text = match self.output {
            PlanFormat::Text => to_text(|out| text::draw(out, &result)),
            PlanFormat::Json => to_json(&PlanJson::new(&result))?,
            PlanFormat::Yaml => to_yaml(&PlanJson::new(&result))?,
            PlanFormat::Markdown => markdown::comment(&result)?,
        };
        Ok(CommandOutput { text, exit_status: result.exit_status })
    }

    async fn read_cluster(&self, manifests: Manifests) -> anyhow::Result<(PlanInput, StartingCluster)> {
        let Self { nodes: NodeFlags { zones, nodes_per_zone, node_label, nodes: dump }, cluster: flags, .. } = self;
        let input_in = |usual: &str| PlanInput::new(manifests, flags.namespace().as_deref().unwrap_or(usual).into());
        if let Some(path) = dump {
            let input = input_in("default")?;
            let cluster =
                StartingCluster::dumped(flags.config.load()?, &display_name(path), read_manifests(path)?, &input)?;
            return Ok((input, cluster));
        }
        if let Some((zones, nodes_per_zone)) = zones.zip(*nodes_per_zone) {
            let input = input_in("default")?;
            let nodes = MadeUpNodes { zones, nodes_per_zone, labels: node_label.clone() };
            let cluster = StartingCluster::made_up(flags.config.load()?, &nodes, &input)?;
            return Ok((input, cluster));
        }
        let client = flags.connect().await.context("plan needs a cluster, --nodes, or --zones and --nodes-per-zone")?;
        let input = input_in(client.default_namespace())?;
        let cluster = StartingCluster::live(&client, flags.config.given()?, &input).await?;
        Ok((input, cluster))
    }
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if is_label_key(key.trim()) => Ok((key.trim().into(), value.trim().into())),
        _ => Err("expected KEY=VALUE"),
    }
}
