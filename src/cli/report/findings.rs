//! A report as sentences, for the terminal and the page alike.

use serde::Serialize;

use super::{Before, Change, Command, Fate, Membership, Obstructed, Report};
use crate::cli::output::{counted, grouped, some_of};
use crate::model::Text;
use crate::view::Health;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Broken,
    Risk,
    Fine,
    Note,
}

#[derive(Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub label: &'static str,
    pub text: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, severity: Severity, label: &'static str, text: String) {
        self.0.push(Finding { severity, label, text });
    }
}

fn by_reason(pods: &[Obstructed]) -> impl Iterator<Item = (&String, String)> {
    grouped(pods.iter().map(|found| (&found.reason, found.pod.as_str())))
}

impl Report {
    pub fn heading(&self) -> String {
        let members = counted(self.members().count(), "member");
        match self.membership {
            _ if self.shards.is_empty() => "shards not known".into(),
            Membership::Unknown => format!("{members}, shards not known yet"),
            Membership::Assumed => format!("{}, {members}, pairing assumed", counted(self.shards.len(), "shard")),
            _ if !self.sharded => members,
            _ => format!("{}, {members}", counted(self.shards.len(), "shard")),
        }
    }

    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Findings::default();
        self.find_faults(&mut findings);
        self.find_risks(&mut findings);
        self.find_notes(&mut findings);
        self.before.iter().for_each(|before| find_changes(before, &mut findings));
        self.find_aftermath(&mut findings);
        findings.0
    }

    fn find_faults(&self, findings: &mut Findings) {
        if self.health == Health::Down {
            findings.add(Severity::Broken, "down", format!("it has lost {}", self.lost.join(" and ")));
            findings.add(Severity::Note, "remedy", self.recovery());
        }
        for violation in &self.violations {
            findings.add(Severity::Broken, "crowded", violation.message.clone());
        }
        for (reason, pods) in by_reason(&self.unplaced) {
            findings.add(Severity::Broken, "no node", format!("{pods}: {reason}"));
        }
    }

    fn find_risks(&self, findings: &mut Findings) {
        let named = self.risks.iter().filter_map(|risk| {
            Some(((risk.level != "zone", &risk.level, &risk.remedy, &risk.loses), risk.domain.as_deref()?))
        });
        let mut named = grouped(named).peekable();
        while let Some(((_, level, remedy, loses), domains)) = named.next() {
            let which = if domains.contains(',') { format!("any one {level} of") } else { level.clone() };
            findings.add(Severity::Risk, "at risk", format!("losing {which} {domains} loses {}", loses.join(" and ")));
            if named.peek().is_none_or(|((_, _, next, _), _)| *next != remedy) {
                findings.add(Severity::Note, "remedy", remedy.clone());
            }
        }
        for risk in self.risks.iter().filter(|risk| risk.domain.is_none()) {
            let worst =
                if risk.loses.is_empty() { String::new() } else { format!("; they hold {}", risk.loses.join(" and ")) };
            let text = format!("some of its nodes have no {0} label, and may all be in one {0}{worst}", risk.level);
            findings.add(Severity::Risk, "unknown", text);
            findings.add(Severity::Note, "remedy", risk.remedy.clone());
        }
        if !self.survives.is_empty() {
            let levels = self.survives.join(" or ");
            match self.membership {
                Membership::Stated => {
                    findings.add(Severity::Fine, "safe", format!("it survives the loss of any one {levels}"));
                }
                _ => findings.add(
                    Severity::Note,
                    "assumed",
                    format!("it survives the loss of any one {levels}, if the pairing is as shown"),
                ),
            }
        }
    }

    fn find_notes(&self, findings: &mut Findings) {
        let mut note = |label, text| findings.add(Severity::Note, label, text);
        if self.zones.iter().any(|zone| !zone.is_plain) {
            let named = self.zones.iter().map(|zone| (&zone.why, zone.name.as_deref().unwrap_or("one more")));
            note("zones", grouped(named).map(|(why, zones)| format!("{zones} ({why})")).collect::<Vec<_>>().join("; "));
        }
        let guards = self.shards.iter().filter_map(|shard| Some((&shard.guard.as_ref()?.summary, shard.name.as_str())));
        let guards: Vec<_> = grouped(guards).collect();
        for (summary, shards) in &guards {
            let which = if guards.len() == 1 { String::new() } else { format!("shard {shards}: ") };
            note("guard", format!("{which}{summary}"));
        }
        if !self.without_rules.is_empty() {
            note("no rules", some_of(self.without_rules.iter().map(Text::as_str)));
        }
        let typed = |Command { pod, command }: &Command| {
            format!("kubectl -n {} exec {pod} -- redis-cli {command}", self.namespace)
        };
        self.replications.iter().for_each(|command| note("pair", typed(command)));
        for next in &self.moves {
            let cost = if next.needs_new_volume { " (needs a new volume: explain says why)" } else { "" };
            note("move", format!("{} from {} to {}{cost}", next.pod, next.from, next.to));
        }
        self.failovers.iter().for_each(|command| note("promote", typed(command)));
        self.shard_by.iter().for_each(|value| note("annotate", format!("shardspread.io/shard-by: \"{value}\"")));
        for (reason, pods) in by_reason(&self.would_not_start) {
            findings.add(Severity::Risk, "restart", format!("{pods} would not start again with our rules: {reason}"));
        }
        if !self.unmodelled.is_empty() {
            findings.add(Severity::Risk, "not modelled", self.unmodelled.join(", "));
        }
        self.warnings.iter().for_each(|warning| findings.add(Severity::Risk, "warning", warning.clone()));
    }

    fn find_aftermath(&self, findings: &mut Findings) {
        let Some(after) = &self.after_loss else { return };
        let (severity, cost) = match self.health_after_loss() {
            Health::Down if after.loses.is_empty() => (Severity::Broken, "it stays down".into()),
            Health::Down => (Severity::Broken, format!("it loses {}", after.loses.join(" and "))),
            Health::Safe => (Severity::Fine, "it keeps working".into()),
            _ if self.membership == Membership::Assumed => {
                (Severity::Risk, "it keeps working only if the pairing is as shown".into())
            }
            _ => (Severity::Risk, "the cost is not known".into()),
        };
        findings.add(severity, "if lost", format!("without {} {cost}", after.failed.join(" and ")));
        let listed =
            |pods: &[Text]| if pods.is_empty() { "nothing".into() } else { some_of(pods.iter().map(Text::as_str)) };
        for shard in &after.shards {
            let perhaps = if shard.uncertain.is_empty() {
                String::new()
            } else {
                format!(", and perhaps {}", listed(&shard.uncertain))
            };
            let whose = if self.sharded || after.shards.len() > 1 {
                format!("shard {} keeps ", shard.name)
            } else {
                String::new()
            };
            findings.add(Severity::Note, "left", format!("{whose}{}{perhaps}", listed(&shard.left)));
        }
    }
}

fn find_changes(Before { health, keeps_promises, changes }: &Before, findings: &mut Findings) {
    let to_mend = if *keeps_promises { "" } else { ", and to mend" };
    let unchanged = if changes.is_empty() { "; no pod changes" } else { "" };
    findings.add(Severity::Note, "before", format!("{}{to_mend}{unchanged}", health.name()));
    for Change { pod, fate, from, to } in changes {
        let [from, to] = [from, to].map(|node| node.as_deref().unwrap_or("no node"));
        let (label, text) = match fate {
            Fate::Added => ("added", format!("{pod} on {to}")),
            Fate::Removed => ("removed", format!("{pod} from {from}")),
            Fate::Recreated if from == to => ("recreated", format!("{pod}, on {to} as before")),
            Fate::Recreated => ("recreated", format!("{pod}, from {from} to {to}")),
        };
        findings.add(Severity::Note, label, text);
    }
}
