//! `drain-plan`: its flags, and how its result looks.

use std::num::NonZeroUsize;

use serde::Serialize;

use super::flags::{ClusterFlags, TypedName};
use super::output::{CommandOutput, OutputFormat};
use super::terminal::{BOLD, DIM, PLAIN, RED, StyledText, YELLOW, cell};
use super::words::{counted, group_by_key, short_list};
use crate::commands::drain_plan::{self, DrainPlanResult, NodesToDrain};
use crate::model::{Selector, Text};
use crate::view::{Group, OnNode, Outage, Switchover, UnknownWorkload, Until};

#[derive(clap::Args)]
pub struct DrainPlanArgs {
    /// The nodes to drain, if not all
    #[arg(value_name = "NODE")]
    nodes: Vec<String>,
    /// Only nodes that have these labels
    #[arg(short = 'l', long, value_parser = super::selector::parse)]
    selector: Option<Selector>,
    /// Put at most this many nodes in a wave
    #[arg(long, value_name = "N")]
    max_nodes: Option<NonZeroUsize>,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: OutputFormat,
}

/// The result in words. The text for a terminal is drawn from this too.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DrainPlanJson<'a> {
    /// Each wave's nodes, sorted by name.
    waves: &'a [Vec<Text>],
    is_fewest: bool,
    /// Sorted by node.
    blocked: Vec<DrainedPodJson<'a>>,
    pending: Vec<DrainedPodJson<'a>>,
    primaries: Vec<DrainedPodJson<'a>>,
    outages: Vec<DrainedPodJson<'a>>,
    notes: Vec<String>,
}

/// A pod about whose eviction there is something to say.
#[derive(Serialize)]
struct DrainedPodJson<'a> {
    node: &'a Text,
    namespace: &'a Text,
    pod: &'a Text,
    reason: String,
}

impl DrainPlanArgs {
    pub async fn run(self) -> anyhow::Result<CommandOutput> {
        let client = self.cluster.connect().await?;
        // A drain evicts the pods of every namespace, whatever `-n` says.
        let snapshot = self.cluster.read_all_namespaces(&client).await?;
        let names = self.nodes.iter().map(|typed| TypedName::parse(typed).name).collect();
        let nodes = NodesToDrain { names, selector: self.selector };
        let result = drain_plan::run(snapshot, &nodes, self.max_nodes.map(NonZeroUsize::get))?;
        let document = DrainPlanJson::new(&result);
        let text = self.output.render(&document, |out| document.draw(out))?;
        Ok(CommandOutput { text, exit_status: result.exit_status() })
    }
}

impl<'a> DrainedPodJson<'a> {
    fn new<T>(pod: &'a OnNode<T>, reason: String) -> Self {
        Self { node: &pod.node, namespace: &pod.namespace, pod: &pod.pod, reason }
    }

    fn qualified_name(&self) -> String {
        format!("{}/{}", self.namespace, self.pod)
    }
}

impl<'a> DrainPlanJson<'a> {
    fn new(DrainPlanResult { plan, unreadable_objects }: &'a DrainPlanResult) -> Self {
        let bottlenecks = plan.bottlenecks.iter().filter_map(|(namespace, group)| bottleneck_note(namespace, group));
        Self {
            waves: &plan.waves,
            is_fewest: plan.is_fewest,
            blocked: plan.blocked.iter().map(|pod| DrainedPodJson::new(pod, pod.finding.to_string())).collect(),
            pending: plan.pending.iter().map(|pod| DrainedPodJson::new(pod, pending_until(pod.finding))).collect(),
            primaries: plan.primaries.iter().map(|pod| DrainedPodJson::new(pod, switchover(&pod.finding))).collect(),
            outages: plan.outages.iter().map(|pod| DrainedPodJson::new(pod, outage(pod.finding).into())).collect(),
            notes: bottlenecks
                .chain(plan.unknown_workloads.iter().map(unknown_workload_note))
                .chain(unreadable_objects.iter().cloned())
                .collect(),
        }
    }

    fn draw(&self, out: &mut StyledText) {
        for (number, nodes) in (1..).zip(self.waves) {
            self.draw_wave(out, number, nodes);
        }
        if !self.blocked.is_empty() {
            let mut rows = Vec::new();
            for pod in &self.blocked {
                rows.push(vec![cell(RED, pod.node), cell(PLAIN, &pod.qualified_name()), cell(PLAIN, &pod.reason)]);
            }
            out.line(BOLD, "Blocked");
            out.table(2, &rows);
            out.blank_line();
        }
        for note in &self.notes {
            out.line(DIM, note);
        }
        out.line(BOLD, &self.summary());
    }

    fn draw_wave(&self, out: &mut StyledText, number: usize, nodes: &[Text]) {
        out.line(BOLD, &format!("Wave {number}: {}", counted(nodes.len(), "node")));
        out.line(PLAIN, &format!("  {}", nodes.join(" ")));
        for (style, findings) in [(PLAIN, &self.primaries), (YELLOW, &self.pending), (RED, &self.outages)] {
            let in_wave = findings.iter().filter(|pod| nodes.binary_search(pod.node).is_ok());
            for (reason, pods) in group_by_key(in_wave.map(|pod| (&pod.reason, pod.qualified_name()))) {
                out.line(style, &format!("  {reason}: {}", short_list(&pods)));
            }
        }
        out.blank_line();
    }

    fn summary(&self) -> String {
        let nodes = counted(self.waves.iter().map(Vec::len).sum(), "node");
        let waves = counted(self.waves.len(), "wave");
        let caveat = if self.is_fewest { "" } else { ", the fewest that were found" };
        let blocked = match self.blocked.chunk_by(|a, b| a.node == b.node).count() {
            0 => String::new(),
            blocked_nodes => format!("; {blocked_nodes} blocked"),
        };
        format!("{nodes} in {waves}{caveat}{blocked}. Between two waves, run: shardspread audit -A --wait 15m")
    }
}

fn switchover(switchover: &Switchover) -> String {
    match switchover {
        Switchover::ByShardspread => "Primary, which shardspread hands over".into(),
        Switchover::ByOperator => "Primary, which its operator hands over".into(),
        Switchover::Unplanned => "Primary, which nothing hands over, so its database fails over".into(),
        Switchover::ByHand { budget, command: Some(command) } => {
            format!("Primary, which budget {budget} holds until you run `{command}`")
        }
        Switchover::ByHand { budget, command: None } => {
            format!("Primary, which budget {budget} holds until you switch its database over")
        }
    }
}

fn outage(outage: Outage) -> &'static str {
    match outage {
        Outage::EveryCopyAway => "Takes its database down, as it is the only instance with its data",
        Outage::MajorityAway => "Takes its database down, as the other members are no majority",
        Outage::FixedPrimary => "Stops its database's writes, as nothing promotes a replica",
    }
}

fn unknown_workload_note(UnknownWorkload { namespace, owner, pods, wave }: &UnknownWorkload) -> String {
    let pods = if *pods == 1 { "the only pod".into() } else { format!("all {pods} pods") };
    format!(
        "Wave {wave} takes {pods} of {} {namespace}/{}, which shardspread does not recognise.",
        owner.kind, owner.name
    )
}

fn pending_until(until: Until) -> String {
    match until {
        Until::NodeReturns => "Pending until its node returns".into(),
        Until::WaitEnds => "Pending until its node returns, or its wait ends and it doubles up".into(),
    }
}

fn bottleneck_note(namespace: &str, group: &Group) -> Option<String> {
    match group {
        Group::Budget(name) => Some(format!("Budget {namespace}/{name} allows no fewer waves.")),
        Group::Workload(name) => {
            Some(format!("The shards of {namespace}/{name} cannot be told, so its pods go one at a time."))
        }
        Group::AssumedPairing(name) => {
            Some(format!("The pairing of {namespace}/{name} is only assumed, so its nodes go one at a time."))
        }
        Group::LonePrimaries(name) => {
            Some(format!("The primaries of {namespace}/{name} have no replicas, so they go one at a time."))
        }
        Group::Shard => None,
    }
}
