//! The flags of `explain`.

use super::json::ExplanationJson;
use super::text;
use crate::cli::flags::{ClusterFlags, TypedName};
use crate::cli::output::{CommandOutput, OutputFormat};
use crate::commands::explain::{self, ObjectName, WantedKind};

#[derive(clap::Args)]
pub struct ExplainArgs {
    /// A pod or a StatefulSet: NAME, pod/NAME or statefulset/NAME
    #[arg(value_name = "NAME")]
    object: String,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: OutputFormat,
}

impl ExplainArgs {
    pub async fn run(self) -> anyhow::Result<CommandOutput> {
        let client = self.cluster.connect().await?;
        let snapshot = self.cluster.read_namespace(&client).await?;
        let explanation = explain::run(&client, &snapshot, &parse_object_name(&self.object)).await?;
        let text = self.output.render(&ExplanationJson::new(&explanation), |out| text::draw(out, &explanation))?;
        Ok(CommandOutput::success(text))
    }
}

/// Takes each of kubectl's spellings of a StatefulSet. Any other kind is taken to mean a pod.
fn parse_object_name(typed: &str) -> ObjectName {
    let TypedName { kind, name } = TypedName::parse(typed);
    let kind = match kind.as_deref().map(|kind| kind.trim_end_matches(".apps")) {
        None => WantedKind::Either,
        Some("sts" | "statefulset" | "statefulsets") => WantedKind::StatefulSet,
        Some(_) => WantedKind::Pod,
    };
    ObjectName { kind, name }
}
