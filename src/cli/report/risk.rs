//! What a single failure would cost, and what given ones would leave.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::{Membership, Report};
use crate::cli::output::{counted, some_of};
use crate::model::{LevelKind, Node, Text};
use crate::placement::{Loss, MinimumNeeded};
use crate::view::{Assessment, Health, Losses, RiskFix, WorkloadView};

#[derive(Serialize)]
pub struct Risk {
    pub level: String,
    /// None for the nodes that have no label at this level.
    pub domain: Option<Text>,
    pub loses: Vec<String>,
    pub remedy: String,
    #[serde(skip)]
    cures: BTreeSet<RiskFix>,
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

fn in_words(view: &WorkloadView, Losses { shards, primaries }: &Losses) -> Vec<String> {
    let name = |index: &usize| view.membership().shards.get(*index).map_or("", |shard| shard.name.as_str());
    let (mut whole, mut majorities, mut fixed_primaries) = (Vec::new(), Vec::new(), Vec::new());
    let has_witness = view.membership().members().any(|(_, slot)| !slot.slot.holds_data());
    let mut words = Vec::new();
    for (shard, loss) in shards {
        match (loss, view.is_sharded()) {
            (Loss::All, true) => whole.push(name(shard).to_owned()),
            (Loss::Majority { left, of }, true) => majorities.push(format!("{} ({left} of {of} left)", name(shard))),
            (Loss::FixedPrimary, true) => fixed_primaries.push(name(shard).to_owned()),
            (Loss::FixedPrimary, false) => words.push("the primary, which nothing replaces".into()),
            (Loss::All, false) if has_witness => words.push("every member that holds data".into()),
            (Loss::All, false) => words.push("every member".into()),
            (Loss::Majority { left, of }, false) => words.push(format!("the majority ({left} of {of} left)")),
        }
    }
    let by_shard = [("all", whole), ("the majority", majorities), ("the primary", fixed_primaries)]
        .into_iter()
        .filter(|(_, shards)| !shards.is_empty());
    words.extend(by_shard.map(|(part, shards)| format!("{part} of shard {}", some_of(shards))));
    words.extend(primaries.map(|(left, of)| format!("the majority of primaries ({left} of {of} left)")));
    words
}

impl Report {
    pub(super) fn add_assessment(
        &mut self,
        view: &WorkloadView,
        Assessment { health, lost, risks, survives }: Assessment,
    ) {
        let risks = risks.into_iter().map(|risk| Risk {
            level: risk.kind.to_string(),
            domain: risk.domain,
            loses: in_words(view, &risk.losses),
            remedy: String::new(),
            cures: risk.cures,
        });
        (self.health, self.lost, self.risks) = (health, in_words(view, &lost), risks.collect());
        if health == Health::Down && self.lost.is_empty() {
            self.lost.push("every member".into());
        }
        self.survives = survives.iter().map(ToString::to_string).collect();
        self.word_remedies();
    }

    /// The words depend on the moves and commands that are listed.
    pub(super) fn word_remedies(&mut self) {
        let mut risks = std::mem::take(&mut self.risks);
        let recovery = self.recovery();
        for risk in &mut risks {
            let words =
                risk.cures.iter().map(|cure| self.remedy(*cure, &risk.level).unwrap_or_else(|| recovery.clone()));
            risk.remedy = words.collect::<Vec<_>>().join("; ");
        }
        self.risks = risks;
    }

    pub(super) fn recovery(&self) -> String {
        let down: Vec<_> =
            self.members().filter(|member| !member.ready).filter_map(|member| member.pod.as_deref()).collect();
        format!("bring back {}", if down.is_empty() { "the members that are down".into() } else { some_of(down) })
    }

    /// None where it is the members' recovery.
    fn remedy(&self, cure: RiskFix, level: &str) -> Option<String> {
        let has_steps = !(self.moves.is_empty() && self.replications.is_empty());
        Some(match cure {
            RiskFix::Recovery => return None,
            RiskFix::Layout if has_steps => "make the changes below".into(),
            RiskFix::Layout => format!("spread its members over more {level}s; no move does so now, for lack of a free node or while a member is down"),
            RiskFix::Failovers if self.failovers.is_empty() => "spread its primaries with CLUSTER FAILOVER, once every member is ready and apart".into(),
            RiskFix::Failovers => "promote the replicas below".into(),
            RiskFix::KnownRoles => "its primaries are assumed; with shardspread.io/membership=live or --redis-nodes, audit lists the failovers that spread them".into(),
            RiskFix::AutomaticFailover => "no layout helps: it takes something that promotes a replica, such as Redis Sentinel or Patroni".into(),
            RiskFix::Labels => format!("give every node a {level} label"),
            RiskFix::LevelIsOff => format!("none is sought, as its settings switch {level} off"),
            RiskFix::ShardLacks(MinimumNeeded::Domains(needed), domains) | RiskFix::PrimariesLack(MinimumNeeded::Domains(needed), domains) => {
                format!("none in {}: no layout survives this with fewer than {needed}", counted(domains, level))
            }
            RiskFix::ShardLacks(MinimumNeeded::Members(needed), _) => {
                format!("no layout helps: it takes {needed} members{}", if self.sharded { " in each shard" } else { "" })
            }
            RiskFix::PrimariesLack(MinimumNeeded::Members(needed), domains) => {
                format!("no layout in {} helps: it takes {needed} shards", counted(domains, level))
            }
        })
    }

    pub fn suffers_from_loss(&self) -> bool {
        self.after_loss.is_some() && self.health_after_loss() != Health::Safe
    }

    /// What comes of it under `--lose`: down, safe, or unknown.
    pub(super) fn health_after_loss(&self) -> Health {
        let Some(after) = &self.after_loss else { return Health::Unknown };
        if !after.loses.is_empty() || self.health == Health::Down {
            Health::Down
        } else if self.membership != Membership::Stated
            || self.facts.has_untold_pods
            || after.shards.iter().any(|shard| !shard.uncertain.is_empty())
        {
            Health::Unknown
        } else {
            Health::Safe
        }
    }
}

/// What `--lose` does to all of the workloads.
#[derive(Serialize)]
pub struct LossTotal {
    failed: Vec<String>,
    down: Vec<String>,
    unknown: Vec<String>,
    up: usize,
}

impl LossTotal {
    pub fn new(reports: &[Report], failures: &[Failure]) -> Option<Self> {
        let with = |health: Health| reports.iter().filter(move |report| report.health_after_loss() == health);
        (!failures.is_empty()).then(|| Self {
            failed: failures.iter().map(ToString::to_string).collect(),
            down: with(Health::Down).map(Report::title).collect(),
            unknown: with(Health::Unknown).map(Report::title).collect(),
            up: with(Health::Safe).count(),
        })
    }
}

impl fmt::Display for LossTotal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = counted(self.down.len() + self.unknown.len() + self.up, "workload");
        write!(f, "Without {}, of {all}: {} up, {} down", self.failed.join(" and "), self.up, self.down.len())?;
        if !self.down.is_empty() {
            write!(f, " ({})", some_of(&self.down))?;
        }
        if !self.unknown.is_empty() {
            write!(f, ", {} not known ({})", self.unknown.len(), some_of(&self.unknown))?;
        }
        f.write_str(".")
    }
}

pub fn aftermath(view: &WorkloadView, failures: &[Failure]) -> Aftermath {
    let takes = |node: &Node| failures.iter().any(|failure| failure.takes(node) == Some(true));
    let shards = view.membership().shards.iter().enumerate().map(|(index, shard)| {
        let mut survivors =
            Survivors { name: shard.name.clone(), left: Vec::new(), lost: Vec::new(), uncertain: Vec::new() };
        for (id, _) in view.membership().members_of(index) {
            let list = match view.node_of(id).filter(|_| view.is_member_serving(id)) {
                None => continue,
                Some(node) if takes(node) => &mut survivors.lost,
                Some(node) if failures.iter().any(|failure| failure.takes(node).is_none()) => &mut survivors.uncertain,
                Some(_) => &mut survivors.left,
            };
            list.extend(view.member(id).and_then(crate::view::Member::current_pod).map(|pod| pod.name.clone()));
        }
        survivors
    });
    Aftermath {
        failed: failures.iter().map(ToString::to_string).collect(),
        shards: shards.collect(),
        loses: in_words(view, &view.losses(takes)),
    }
}
