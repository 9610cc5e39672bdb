//! `status`.

use serde::Serialize;

use super::input::ClusterFlags;
use super::output::{Done, Format, GREEN, PLAIN, Page, RED, YELLOW, cell};
use crate::cluster::Installed;
use crate::commands::{Cause, Probe, likely_namespace};

#[derive(clap::Args)]
pub struct Status {
    #[command(flatten)]
    cluster: ClusterFlags,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
}

/// Each option is None where it cannot be read.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Found {
    namespace: String,
    gets_rules: Option<bool>,
    cause: Option<String>,
    call_error: Option<String>,
    webhook_installed: Option<bool>,
    eviction_webhook_installed: Option<bool>,
    ready_replicas: Option<usize>,
}

impl Status {
    pub async fn run(self) -> anyhow::Result<Done> {
        let client = self.cluster.connect().await?;
        let namespace = match self.cluster.namespace() {
            Some(named) => named,
            None => likely_namespace(&client).await,
        };
        let (Probe { namespace, ready_replicas, call_error, cause }, installed) =
            tokio::join!(Probe::run(&client, namespace), Installed::read(&client));
        let found = Found {
            namespace,
            gets_rules: (!matches!(cause, Some(Cause::Unknown(_)))).then_some(cause.is_none()),
            cause: cause.as_ref().map(ToString::to_string),
            call_error,
            webhook_installed: installed.for_pods,
            eviction_webhook_installed: installed.for_evictions,
            ready_replicas,
        };
        Ok(Done { text: self.output.render(&found, |page| found.draw(page))?, keeps_promises: found.cause.is_none() })
    }
}

impl Found {
    fn draw(&self, page: &mut Page) {
        let Self { namespace, .. } = self;
        match self.gets_rules {
            Some(true) => page.line(GREEN, &format!("Database pods in namespace {namespace} get rules.")),
            Some(false) => page.line(RED, &format!("Database pods in namespace {namespace} get no rules.")),
            None => page.line(YELLOW, &format!("Cannot tell whether pods in namespace {namespace} get rules.")),
        }
        let installed = |found: Option<bool>| found.map(|is| if is { "installed" } else { "not installed" }.to_owned());
        let rows = [
            ("likely cause:", self.cause.clone()),
            ("API server:", self.call_error.clone()),
            ("pod webhook:", installed(self.webhook_installed)),
            ("eviction webhook:", installed(self.eviction_webhook_installed)),
            ("ready replicas:", self.ready_replicas.map(|count| count.to_string())),
        ];
        let rows = rows.into_iter().filter_map(|(name, value)| Some(vec![cell(PLAIN, name), (PLAIN, value?)]));
        page.table(2, &rows.collect::<Vec<_>>());
    }
}
