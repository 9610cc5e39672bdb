//! The flags of `plan`, and the code that reads the files they name, runs the command and formats its result.

use std::path::PathBuf;

use super::json::PlanJson;
use super::{markdown, text};
use crate::cli::files::{display_name, read_manifests};
use crate::cli::flags::{ConfigFlag, FailOnFlag};
use crate::cli::output::{CommandOutput, to_json, to_text, to_yaml};
use crate::cluster::Manifests;
use crate::commands::plan::{self, MadeUpNodes, PlanInput, PlanNodes, PlanOptions};
use crate::model::is_label_key;

#[derive(clap::Args)]
pub struct PlanArgs {
    /// Manifests in YAML or JSON: a file, a folder, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    nodes: NodeFlags,
    /// The namespace of objects that name none. It decides which of several equal nodes are chosen
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// Also print each pod's JSON Patch
    #[arg(long)]
    show_patch: bool,
    #[command(flatten)]
    fail_on: FailOnFlag,
    /// Also exit 1 for a bad setting, a rule that was not modelled, or input with no workload
    #[arg(long)]
    strict: bool,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: PlanFormat,
    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(clap::Args)]
struct NodeFlags {
    /// Make up this many zones
    #[arg(long, value_name = "N", requires = "nodes_per_zone", required_unless_present = "nodes", value_parser = clap::value_parser!(u32).range(1..))]
    zones: Option<u32>,
    /// Each with this many empty nodes of unlimited size
    #[arg(long, value_name = "N", requires = "zones", value_parser = clap::value_parser!(u32).range(1..))]
    nodes_per_zone: Option<u32>,
    /// Give the made-up nodes this label, for pods with a node selector. May be repeated
    #[arg(long, value_name = "KEY=VALUE", requires = "zones", value_parser = parse_label)]
    node_label: Vec<(String, String)>,
    /// Use these nodes instead, as from `kubectl get nodes -o yaml`. Pods, volumes and NodePools in the file count too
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
    pub fn run(self) -> anyhow::Result<CommandOutput> {
        let config = self.config.load()?;
        let mut manifests = Manifests::default();
        for path in &self.files {
            manifests.add(read_manifests(path)?);
        }
        let input = PlanInput::new(manifests, self.namespace.trim().into())?;
        let options =
            PlanOptions { wants_patches: self.show_patch, fail_on: self.fail_on.value(), is_strict: self.strict };
        let result = plan::run(config, input, self.nodes.read()?, options)?;
        let text = match self.output {
            PlanFormat::Text => to_text(|out| text::draw(out, &result)),
            PlanFormat::Json => to_json(&PlanJson::new(&result))?,
            PlanFormat::Yaml => to_yaml(&PlanJson::new(&result))?,
            PlanFormat::Markdown => markdown::comment(&result)?,
        };
        Ok(CommandOutput { text, exit_status: result.exit_status })
    }
}

impl NodeFlags {
    fn read(self) -> anyhow::Result<PlanNodes> {
        if let Some(path) = &self.nodes {
            return Ok(PlanNodes::Dump { file_name: display_name(path), manifests: read_manifests(path)? });
        }
        // Without `--nodes`, clap has already required both numbers, so the fallback of 1 is never used.
        Ok(PlanNodes::MadeUp(MadeUpNodes {
            zones: self.zones.unwrap_or(1),
            nodes_per_zone: self.nodes_per_zone.unwrap_or(1),
            labels: self.node_label,
        }))
    }
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, value)) if is_label_key(key.trim()) => Ok((key.trim().into(), value.trim().into())),
        _ => Err("expected KEY=VALUE"),
    }
}
