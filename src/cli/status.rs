//! `status`: its flags, and how its result looks.

use serde::Serialize;

use super::flags::ClusterFlags;
use super::output::{CommandOutput, OutputFormat};
use super::terminal::{GREEN, PLAIN, RED, StyledText, YELLOW, cell};
use crate::commands::status::{self, StatusResult};

#[derive(clap::Args)]
pub struct StatusArgs {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: OutputFormat,
}

/// What cannot be read is null.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StatusJson<'a> {
    namespace: &'a str,
    gets_rules: Option<bool>,
    cause: Option<String>,
    call_error: Option<&'a str>,
    webhook_installed: Option<bool>,
    eviction_webhook_installed: Option<bool>,
    ready_replicas: Option<usize>,
}

impl StatusArgs {
    pub async fn run(self) -> anyhow::Result<CommandOutput> {
        let client = self.cluster.connect().await?;
        let result = status::run(&client, self.cluster.namespace()).await;
        let document = StatusJson {
            namespace: &result.namespace,
            gets_rules: result.gets_rules(),
            cause: result.cause.as_ref().map(ToString::to_string),
            call_error: result.call_error.as_deref(),
            webhook_installed: result.installed.for_pods,
            eviction_webhook_installed: result.installed.for_evictions,
            ready_replicas: result.ready_pods,
        };
        let text = self.output.render(&document, |out| draw(out, &result))?;
        Ok(CommandOutput { text, exit_status: result.exit_status() })
    }
}

fn draw(out: &mut StyledText, result: &StatusResult) {
    let namespace = &result.namespace;
    match result.gets_rules() {
        Some(true) => out.line(GREEN, &format!("Database pods in namespace {namespace} get rules.")),
        Some(false) => out.line(RED, &format!("Database pods in namespace {namespace} get no rules.")),
        None => out.line(YELLOW, &format!("Cannot tell whether pods in namespace {namespace} get rules.")),
    }

    let mut rows = Vec::new();
    let mut add_row = |name: &str, value: &str| rows.push(vec![cell(PLAIN, name), cell(PLAIN, value)]);
    if let Some(cause) = &result.cause {
        add_row("likely cause:", &cause.to_string());
    }
    if let Some(error) = &result.call_error {
        add_row("API server:", error);
    }
    if let Some(is_installed) = result.installed.for_pods {
        add_row("pod webhook:", installed_or_not(is_installed));
    }
    if let Some(is_installed) = result.installed.for_evictions {
        add_row("eviction webhook:", installed_or_not(is_installed));
    }
    if let Some(count) = result.ready_pods {
        add_row("ready replicas:", &count.to_string());
    }
    out.table(2, &rows);
}

fn installed_or_not(is_installed: bool) -> &'static str {
    if is_installed { "installed" } else { "not installed" }
}
