//! What a single failure would cost, and what given ones would leave.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::node_of;
use crate::cli::output::some_of;
use crate::cluster::Survey;
use crate::placement::{Loss, Node, Stake, Text, Tier};
use crate::workload::{Role, Stage};

#[derive(Serialize)]
pub struct Risk {
    pub level: String,
    /// None for the nodes that have no label at this level.
    pub domain: Option<Text>,
    pub loses: Vec<String>,
}

/// A domain that is supposed to be down.
#[derive(Clone)]
pub struct Failure {
    tier: Tier,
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
        let named = [Tier::Zone, Tier::Node].into_iter().find(|tier| tier.to_string().eq_ignore_ascii_case(level));
        Ok(Self { tier: named.unwrap_or_else(|| Tier::Other(level.into())), domain: domain.into() })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.tier, self.domain)
    }
}

impl Failure {
    /// None if the node has no label at this level. `rack` stands for `example.com/rack`.
    pub fn takes(&self, node: &Node) -> Option<bool> {
        let by_last_part = || {
            node.labels.iter().find(|(key, _)| {
                key.rsplit('/').next().is_some_and(|name| name.eq_ignore_ascii_case(&self.tier.to_string()))
            })
        };
        let domain = self.tier.of(node).or_else(|| by_last_part().map(|(_, value)| value))?;
        Some(domain.eq_ignore_ascii_case(&self.domain))
    }
}

fn losses(survey: &Survey, fails: impl Fn(&Node) -> bool) -> Vec<String> {
    let formed: Vec<_> =
        survey.roster.shards.iter().enumerate().filter(|(_, roll)| roll.stage == Stage::Formed).collect();
    let stakes = formed.iter().map(|(shard, roll)| {
        // With no role to read, the member that was primary at creation is taken to be it still.
        let primary = roll.seats.iter().position(|seat| seat.role == Role::Primary).unwrap_or(0);
        let nodes = survey.problem.slots_of(*shard).map(|(id, _)| (id.position, node_of(survey, id)));
        nodes
            .map(|(position, node)| Stake {
                runs: node.is_some(),
                fails: node.is_some_and(&fails),
                is_primary: position == primary,
            })
            .collect()
    });
    let name = |shard: usize| formed.get(shard).map_or("", |(_, roll)| roll.name.as_str());
    let (mut whole, mut majorities, mut found) = (Vec::new(), Vec::new(), Vec::new());
    for loss in survey.identity.quorum().losses(&stakes.collect::<Vec<_>>()) {
        match loss {
            Loss::Shard(shard) => whole.push(name(shard).to_owned()),
            Loss::Majority { shard, left, of } => majorities.push(format!("{} ({left} of {of} left)", name(shard))),
            Loss::Primaries { left, of } => found.push(format!("the majority of primaries ({left} of {of} left)")),
        }
    }
    let by_shard = [("all", whole), ("the majority", majorities)].into_iter().filter(|(_, shards)| !shards.is_empty());
    by_shard.map(|(part, shards)| format!("{part} of shard {}", some_of(shards))).chain(found).collect()
}

/// The single failures that cost something, and the levels that have none.
pub fn assess(survey: &Survey) -> (Vec<Risk>, Vec<String>) {
    let nodes: Vec<_> = survey.problem.slots().filter_map(|(id, _)| node_of(survey, id)).collect();
    let is_known = !nodes.is_empty() && survey.roster.shards.iter().all(|roll| roll.stage != Stage::Undivided);
    let others = survey.identity.settings.policy.levels.iter().map(|(key, _)| Tier::Other(key.clone()));
    let (mut risks, mut survives) = (Vec::new(), Vec::new());
    for tier in [Tier::Zone].into_iter().chain(others).chain([Tier::Node]) {
        let before = risks.len();
        for domain in nodes.iter().map(|node| tier.of(node)).collect::<BTreeSet<_>>() {
            let loses = losses(survey, |node| tier.of(node) == domain);
            // A node with no label could be in any domain, so its level is never called safe.
            if !loses.is_empty() || domain.is_none() {
                risks.push(Risk { level: tier.to_string(), domain: domain.cloned(), loses });
            }
        }
        survives.extend((is_known && risks.len() == before).then(|| tier.to_string()));
    }
    (risks, survives)
}

pub fn aftermath(survey: &Survey, failures: &[Failure]) -> Aftermath {
    let takes = |node: &Node| failures.iter().any(|failure| failure.takes(node) == Some(true));
    let shards = survey.roster.shards.iter().enumerate().map(|(shard, roll)| {
        let mut survivors =
            Survivors { name: roll.name.clone(), left: Vec::new(), lost: Vec::new(), uncertain: Vec::new() };
        for ((id, _), seat) in survey.problem.slots_of(shard).zip(&roll.seats) {
            let list = match node_of(survey, id) {
                None => continue,
                Some(node) if takes(node) => &mut survivors.lost,
                Some(node) if failures.iter().any(|failure| failure.takes(node).is_none()) => &mut survivors.uncertain,
                Some(_) => &mut survivors.left,
            };
            list.extend(seat.name.clone());
        }
        survivors
    });
    Aftermath {
        failed: failures.iter().map(ToString::to_string).collect(),
        shards: shards.collect(),
        loses: losses(survey, takes),
    }
}
