//! What a single failure would cost, and what given ones would leave.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::Report;
use crate::cli::output::some_of;
use crate::placement::{LevelKind, Node, Text};
use crate::view::{Health, Losses, WorkloadView};

#[derive(Serialize)]
pub struct Risk {
    pub level: String,
    /// None for the nodes that have no label at this level.
    pub domain: Option<Text>,
    pub loses: Vec<String>,
}

#[derive(clap::Args)]
pub struct FailOn {
    /// Also exit 1 for a workload whose health is this, or worse
    #[arg(long, value_name = "HEALTH", ignore_case = true)]
    fail_on: Option<Threshold>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Threshold {
    AtRisk,
    Down,
}

impl FailOn {
    pub fn passes(&self, reports: &[Report]) -> bool {
        let least = self.fail_on.map(|threshold| match threshold {
            Threshold::AtRisk => Health::AtRisk,
            Threshold::Down => Health::Down,
        });
        least.is_none_or(|least| reports.iter().all(|report| report.health < least))
    }
}

/// A domain that is supposed to be down.
#[derive(Clone)]
pub struct Failure {
    kind: LevelKind,
    domain: String,
}

#[derive(Serialize)]
pub struct Aftermath {
    pub failed: Vec<String>,
    pub shards: Vec<Survivors>,
    pub loses: Vec<String>,
}

#[derive(Serialize)]
pub struct Survivors {
    pub name: Text,
    pub left: Vec<Text>,
    pub lost: Vec<Text>,
    /// Members on nodes with no label at a failed level.
    pub uncertain: Vec<Text>,
}

impl FromStr for Failure {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('=').map(|(level, domain)| (level.trim(), domain.trim()));
        let (level, domain) = parts
            .filter(|(level, domain)| !level.is_empty() && !domain.is_empty())
            .ok_or("expected zone=NAME, node=NAME or LABEL=VALUE")?;
        let named =
            [LevelKind::Zone, LevelKind::Node].into_iter().find(|kind| kind.to_string().eq_ignore_ascii_case(level));
        Ok(Self { kind: named.unwrap_or_else(|| LevelKind::Other(level.into())), domain: domain.into() })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.domain)
    }
}

impl Failure {
    /// None if the node has no label at this level. `rack` stands for `example.com/rack`.
    pub fn takes(&self, node: &Node) -> Option<bool> {
        let by_last_part = || {
            node.labels.iter().find(|(key, _)| {
                key.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(&self.kind.to_string()))
            })
        };
        let domain = self.kind.of(node).or_else(|| by_last_part().map(|(_, value)| value))?;
        Some(domain.eq_ignore_ascii_case(&self.domain))
    }
}

fn in_words(Losses { shards, majorities, primaries }: Losses) -> Vec<String> {
    let whole: Vec<_> = shards.iter().map(ToString::to_string).collect();
    let majorities = majorities.iter().map(|(shard, left, of)| format!("{shard} ({left} of {of} left)")).collect();
    let by_shard = [("all", whole), ("the majority", majorities)].into_iter().filter(|(_, shards)| !shards.is_empty());
    let primaries = primaries.map(|(left, of)| format!("the majority of primaries ({left} of {of} left)"));
    by_shard.map(|(part, shards)| format!("{part} of shard {}", some_of(shards))).chain(primaries).collect()
}

/// The single failures that cost something, and the levels that have none.
pub fn assess(view: &WorkloadView) -> (Vec<Risk>, Vec<String>) {
    let (risks, survives) = view.risks();
    let risks = risks.into_iter().map(|risk| Risk {
        level: risk.kind.to_string(),
        domain: risk.domain,
        loses: in_words(risk.losses),
    });
    (risks.collect(), survives.iter().map(ToString::to_string).collect())
}

pub fn aftermath(view: &WorkloadView, failures: &[Failure]) -> Aftermath {
    let takes = |node: &Node| failures.iter().any(|failure| failure.takes(node) == Some(true));
    let shards = view.membership().shards.iter().enumerate().map(|(index, shard)| {
        let mut survivors =
            Survivors { name: shard.name.clone(), left: Vec::new(), lost: Vec::new(), uncertain: Vec::new() };
        for (id, _) in view.membership().slots_of(index) {
            let list = match view.node_of(id).filter(|_| view.is_slot_serving(id)) {
                None => continue,
                Some(node) if takes(node) => &mut survivors.lost,
                Some(node) if failures.iter().any(|failure| failure.takes(node).is_none()) => &mut survivors.uncertain,
                Some(_) => &mut survivors.left,
            };
            list.extend(view.serving_pod(id).map(|pod| pod.name.clone()));
        }
        survivors
    });
    Aftermath {
        failed: failures.iter().map(ToString::to_string).collect(),
        shards: shards.collect(),
        loses: in_words(view.losses(takes)),
    }
}
