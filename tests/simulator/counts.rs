//! How often each check was evaluated, and how it came out.

use std::collections::BTreeMap;
use std::fmt;

use super::checks::{Check, Reason};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    evaluated: BTreeMap<Check, u64>,
    violated: BTreeMap<Check, BTreeMap<Reason, u64>>,
}

impl Counts {
    /// `reason` is None if the check held.
    pub fn count(&mut self, check: Check, reason: Option<Reason>) {
        *self.evaluated.entry(check).or_default() += 1;
        if let Some(reason) = reason {
            *self.violated.entry(check).or_default().entry(reason).or_default() += 1;
        }
    }

    pub fn add(&mut self, other: &Self) {
        for (check, count) in &other.evaluated {
            *self.evaluated.entry(*check).or_default() += count;
        }
        for (check, reasons) in &other.violated {
            for (reason, count) in reasons {
                *self.violated.entry(*check).or_default().entry(*reason).or_default() += count;
            }
        }
    }

    pub fn evaluated(&self, check: Check) -> u64 {
        self.evaluated.get(&check).copied().unwrap_or(0)
    }

    pub fn excused(&self, check: Check) -> u64 {
        let reasons = self.violated.get(&check).into_iter().flatten();
        reasons.filter(|(reason, _)| matches!(reason, Reason::Excused(_))).map(|(_, count)| count).sum()
    }

    /// The checks that prove too little over this many histories: those that were evaluated without an excuse less
    /// than once in ten histories, and those that were excused more often than not.
    pub fn neglected_checks(&self, histories: u64) -> Vec<Check> {
        let is_neglected = |check: &Check| {
            let excused = self.excused(*check);
            let judged = self.evaluated(*check) - excused;
            judged * 10 < histories || excused > judged
        };
        Check::ALL.into_iter().filter(is_neglected).collect()
    }
}

impl fmt::Display for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:<42}{:>10}{:>9}", "check", "evaluated", "excused")?;
        for check in Check::ALL {
            let name = format!("{check:?}");
            writeln!(f, "{name:<42}{:>10}{:>9}", self.evaluated(check), self.excused(check))?;
            for (reason, count) in self.violated.get(&check).into_iter().flatten() {
                match reason {
                    Reason::Excused(excuse) => writeln!(f, "    {:<48}{count:>9}", format!("{excuse:?}"))?,
                    Reason::Unexplained => writeln!(f, "    FAILED {count} times")?,
                }
            }
        }
        Ok(())
    }
}
