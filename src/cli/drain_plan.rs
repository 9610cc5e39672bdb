//! `drain-plan`.

use anyhow::{Context, ensure};
use serde::Serialize;

use super::input::{ClusterFlags, Snapshot};
use super::output::{BOLD, DIM, Done, Format, PLAIN, Page, RED, YELLOW, cell, counted, grouped, kind_and_name};
use crate::cluster::{Cluster, Index, Resource};
use crate::model::{Selector, Text};
use crate::placement::NodeId;
use crate::view::{self, Group, OnNode, Until};

#[derive(clap::Args)]
pub struct DrainPlan {
    /// The nodes to drain, if not all
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// Only nodes that have these labels
    #[arg(short = 'l', long, value_parser = super::selector::parse)]
    selector: Option<Selector>,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Planned {
    waves: Vec<Vec<Text>>,
    is_fewest: bool,
    blocked: Vec<Entry>,
    pending: Vec<Entry>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Entry {
    node: Text,
    namespace: Text,
    pod: Text,
    reason: String,
}

impl Entry {
    fn new<T>(OnNode { node, namespace, pod, finding }: OnNode<T>, in_words: impl Fn(T) -> String) -> Self {
        Self { node, namespace, pod, reason: in_words(finding) }
    }

    fn name(&self) -> String {
        format!("{}/{}", self.namespace, self.pod)
    }
}

impl DrainPlan {
    pub async fn run(self) -> anyhow::Result<Done> {
        // A drain evicts the pods of every namespace, whatever `-n` says.
        let Snapshot { index, gaps, .. } = self.cluster.snapshot(&self.cluster.connect().await?, true).await?;
        ensure!(
            !gaps.unread.contains(&Resource::Budget),
            "no access: this needs permission to list {} across the cluster",
            Resource::Budget
        );
        let nodes = self.chosen(&index)?;
        let view::DrainPlan { waves, is_fewest, blocked, pending, bottlenecks } =
            Cluster::new(index, None).drain_plan(&nodes);
        let until = |until| match until {
            Until::NodeReturns => "Pending until its node returns".into(),
            Until::WaitEnds => "Pending until its node returns, or its wait ends and it doubles up".into(),
        };
        let bottlenecks = bottlenecks.into_iter().filter_map(|(namespace, group)| match group {
            Group::Budget(name) => Some(format!("Budget {namespace}/{name} allows no fewer waves.")),
            Group::Workload(name) => {
                Some(format!("The shards of {namespace}/{name} cannot be told, so its pods go one at a time."))
            }
            Group::Shard => None,
        });
        let planned = Planned {
            waves,
            is_fewest,
            blocked: blocked.into_iter().map(|found| Entry::new(found, |blocker| blocker.to_string())).collect(),
            pending: pending.into_iter().map(|found| Entry::new(found, until)).collect(),
            notes: bottlenecks.chain(gaps.warnings).collect(),
        };
        Ok(Done {
            text: self.output.render(&planned, |page| planned.draw(page))?,
            keeps_promises: planned.blocked.is_empty(),
        })
    }

    fn chosen(&self, index: &Index) -> anyhow::Result<Vec<NodeId>> {
        let nodes = &index.topologies().nodes;
        let named = self.nodes.iter().map(|typed| {
            let (_, name) = kind_and_name(typed);
            nodes.find(&name).with_context(|| format!("there is no node {name:?}"))
        });
        let mut named = named.collect::<anyhow::Result<Vec<_>>>()?;
        named.sort();
        let chosen = nodes.iter().filter(|(id, node)| {
            (named.is_empty() || named.binary_search(id).is_ok())
                && self.selector.as_ref().is_none_or(|selector| selector.matches(|key| node.labels.value(key)))
        });
        let chosen: Vec<_> = chosen.map(|(id, _)| id).collect();
        ensure!(!chosen.is_empty() || self.selector.is_none(), "no node has the labels given with -l");
        Ok(chosen)
    }
}

impl Planned {
    fn draw(&self, page: &mut Page) {
        for (number, wave) in (1..).zip(&self.waves) {
            page.line(BOLD, &format!("Wave {number}: {}", counted(wave.len(), "node")));
            page.line(PLAIN, &format!("  {}", wave.join(" ")));
            let pending = self.pending.iter().filter(|entry| wave.binary_search(&entry.node).is_ok());
            for (reason, pods) in grouped(pending.map(|entry| (&entry.reason, entry.name()))) {
                page.line(YELLOW, &format!("  {reason}: {pods}"));
            }
            page.gap();
        }
        if !self.blocked.is_empty() {
            page.line(BOLD, "Blocked");
            let row = |entry: &Entry| vec![cell(RED, &entry.node), (PLAIN, entry.name()), cell(PLAIN, &entry.reason)];
            page.table(2, &self.blocked.iter().map(row).collect::<Vec<_>>());
            page.gap();
        }
        self.notes.iter().for_each(|note| page.line(DIM, note));
        let (nodes, waves) =
            (counted(self.waves.iter().map(Vec::len).sum(), "node"), counted(self.waves.len(), "wave"));
        let caveat = if self.is_fewest { "" } else { ", the fewest that were found" };
        let blocked = match self.blocked.chunk_by(|a, b| a.node == b.node).count() {
            0 => String::new(),
            count => format!("; {count} blocked"),
        };
        page.line(
            BOLD,
            &format!("{nodes} in {waves}{caveat}{blocked}. Start a wave once the last one's pods are ready."),
        );
    }
}
