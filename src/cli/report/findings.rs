//! A report as sentences, for the terminal and the page alike.

use std::collections::BTreeMap;

use super::{Command, Membership, Obstructed, Report};
use crate::cli::output::{counted, some_of};
use crate::placement::Text;
use crate::view::Health;

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Broken,
    Risk,
    Fine,
    Note,
}

pub struct Finding {
    pub severity: Severity,
    pub label: &'static str,
    pub text: String,
}

/// Things that have one thing to be said of them, in one sentence.
fn grouped<'a, K: Ord>(items: impl Iterator<Item = (K, &'a str)>) -> impl Iterator<Item = (K, String)> {
    let mut groups = BTreeMap::<K, Vec<&str>>::new();
    for (key, name) in items {
        groups.entry(key).or_default().push(name);
    }
    groups.into_iter().map(|(key, names)| (key, some_of(names)))
}

fn by_reason(pods: &[Obstructed]) -> impl Iterator<Item = (&String, String)> {
    grouped(pods.iter().map(|found| (&found.reason, found.pod.as_str())))
}

impl Report {
    pub fn heading(&self) -> String {
        let members = counted(self.shards.iter().map(|shard| shard.members.len()).sum(), "member");
        match self.membership {
            Membership::Unknown if self.shards.is_empty() => "shards not known".into(),
            Membership::Unknown => format!("{members}, shards not known yet"),
            Membership::Assumed => format!("{}, {members}, pairing assumed", counted(self.shards.len(), "shard")),
            _ => format!("{}, {members}", counted(self.shards.len(), "shard")),
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        let mut add = |severity, label, text| findings.push(Finding { severity, label, text });
        if self.health == Health::Down {
            add(Severity::Broken, "down", "a shard has no ready member, or a needed majority is gone".into());
        }
        for violation in &self.violations {
            add(Severity::Broken, "crowded", violation.message.clone());
        }
        for (reason, pods) in by_reason(&self.unplaced) {
            add(Severity::Broken, "no node", format!("{pods}: {reason}"));
        }
        for risk in self.risks.iter().filter(|risk| risk.domain.is_none()) {
            let worst =
                if risk.loses.is_empty() { String::new() } else { format!("; they hold {}", risk.loses.join(" and ")) };
            add(
                Severity::Risk,
                "unknown",
                format!("some of its nodes have no {0} label, and may all be in one {0}{worst}", risk.level),
            );
        }
        let named = self
            .risks
            .iter()
            .filter_map(|risk| Some(((risk.level != "zone", &risk.level, &risk.loses), risk.domain.as_deref()?)));
        for ((_, level, loses), domains) in grouped(named) {
            let which = if domains.contains(',') { format!("any one {level} of") } else { level.clone() };
            add(Severity::Risk, "at risk", format!("losing {which} {domains} loses {}", loses.join(" and ")));
        }
        if !self.survives.is_empty() && self.health != Health::Down {
            let caveat = if self.membership == Membership::Stated { "" } else { ", if the pairing is as shown" };
            add(
                Severity::Fine,
                "safe",
                format!("it survives the loss of any one {}{caveat}", self.survives.join(" or ")),
            );
        }
        if self.zones.iter().any(|zone| !zone.is_plain) {
            let named = self.zones.iter().map(|zone| (&zone.why, zone.name.as_deref().unwrap_or("one more")));
            let parts: Vec<_> = grouped(named).map(|(why, zones)| format!("{zones} ({why})")).collect();
            add(Severity::Note, "zones", parts.join("; "));
        }
        let guards = self.shards.iter().filter_map(|shard| Some((&shard.guard.as_ref()?.summary, shard.name.as_str())));
        let guards: Vec<_> = grouped(guards).collect();
        for (summary, shards) in &guards {
            let which = if guards.len() == 1 { String::new() } else { format!("shard {shards}: ") };
            add(Severity::Note, "guard", format!("{which}{summary}"));
        }
        if !self.without_rules.is_empty() {
            add(Severity::Note, "no rules", some_of(self.without_rules.iter().map(Text::as_str)));
        }
        for (reason, pods) in by_reason(&self.would_not_start) {
            add(Severity::Risk, "restart", format!("{pods} would not start again with our rules: {reason}"));
        }
        let typed = |Command { pod, command }: &Command| {
            format!("kubectl -n {} exec {pod} -- redis-cli {command}", self.namespace)
        };
        self.replications.iter().for_each(|command| add(Severity::Note, "pair", typed(command)));
        for next in &self.moves {
            let cost = if next.needs_new_volume { " (needs a new volume)" } else { "" };
            add(Severity::Note, "move", format!("{} from {} to {}{cost}", next.pod, next.from, next.to));
        }
        self.failovers.iter().for_each(|command| add(Severity::Note, "promote", typed(command)));
        for warning in &self.warnings {
            add(Severity::Risk, "warning", warning.clone());
        }
        if let Some(value) = &self.shard_by {
            add(Severity::Note, "annotate", format!("shardspread.io/shard-by: \"{value}\""));
        }
        if let Some(after) = &self.after_loss {
            let is_unsure =
                self.membership == Membership::Unknown || after.shards.iter().any(|shard| !shard.uncertain.is_empty());
            let (severity, cost) = match after.loses.as_slice() {
                [] if is_unsure => (Severity::Risk, "the cost is not known".into()),
                [] => (Severity::Fine, "it keeps working".into()),
                loses => (Severity::Broken, format!("it loses {}", loses.join(" and "))),
            };
            add(severity, "if lost", format!("without {} {cost}", after.failed.join(" and ")));
            for shard in &after.shards {
                let listed = |pods: &[Text]| {
                    if pods.is_empty() { "nothing".into() } else { some_of(pods.iter().map(Text::as_str)) }
                };
                let perhaps = if shard.uncertain.is_empty() {
                    String::new()
                } else {
                    format!(", and perhaps {}", listed(&shard.uncertain))
                };
                add(Severity::Note, "left", format!("shard {} keeps {}{perhaps}", shard.name, listed(&shard.left)));
            }
        }
        findings
    }
}
