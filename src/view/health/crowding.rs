//! Puts a broken cap in words: "orders-0 and orders-1 share zone a; zone b is free".

use std::fmt;

use itertools::Itertools;

use crate::model::{LevelKind, Text};
use crate::placement::{SlotId, Violation};
use crate::view::WorkloadView;

/// The most pods, and the most free domains, that are named. A longer sentence says no more.
const MAX_NAMED: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Crowding {
    pub violation: Violation,
    /// None for a database that is one shard by nature.
    shard_name: Option<Text>,
    pods: Vec<Text>,
    /// Domains that count and are below the cap. Those that hold no member at all are preferred.
    with_room: Vec<Text>,
    are_those_empty: bool,
}

impl WorkloadView {
    /// In the order of `violations`.
    pub fn crowdings(&self, shard: usize) -> Vec<Crowding> {
        self.violations(shard).into_iter().map(|violation| self.crowding(violation)).collect()
    }

    fn crowding(&self, violation: Violation) -> Crowding {
        let Violation { shard, kind, domain, cap, .. } = &violation;
        let domain_of = |id: SlotId| kind.of(self.node_of(id)?);
        let slots = || self.membership.members_of(*shard).map(|(id, _)| id);
        let crowded: Vec<_> = slots().filter(|id| domain_of(*id) == Some(domain)).collect();
        let members_in = slots().filter_map(domain_of).counts();
        let candidates = || crowded.last().into_iter().flat_map(|id| self.problem.open_domains(*id, kind));
        let below = |limit: usize| -> Vec<_> {
            let with_room = candidates().filter(|name| members_in.get(name).copied().unwrap_or(0) < limit);
            with_room.take(if *kind == LevelKind::Node { 1 } else { MAX_NAMED }).cloned().collect()
        };
        let empty = below(1);
        Crowding {
            shard_name: if self.is_sharded() {
                self.membership.shards.get(*shard).map(|it| it.name.clone())
            } else {
                None
            },
            pods: crowded.iter().filter_map(|id| Some(self.pod(*id)?.name.clone())).collect(),
            are_those_empty: !empty.is_empty(),
            with_room: if empty.is_empty() { below(*cap) } else { empty },
            violation,
        }
    }
}

/// As in "a, b and c", or "a, b, c, d and 2 more".
fn list_with_and(names: &[Text]) -> String {
    match names.split_last() {
        _ if names.len() > MAX_NAMED => {
            format!("{} and {} more", names.iter().take(MAX_NAMED).join(", "), names.len() - MAX_NAMED)
        }
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.iter().join(", ")),
        _ => names.iter().join(""),
    }
}

impl fmt::Display for Crowding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Violation { kind, domain, .. } = &self.violation;
        f.write_str(&list_with_and(&self.pods))?;
        if let Some(shard) = &self.shard_name {
            write!(f, " of shard {shard}")?;
        }
        write!(f, " share {kind} {domain}")?;
        let free = list_with_and(&self.with_room);
        match (self.with_room.len(), self.are_those_empty) {
            (0, _) => write!(f, "; no other {kind} has a place for one of them"),
            (1, true) => write!(f, "; {kind} {free} is free"),
            (1, false) => write!(f, "; {kind} {free} has fewer"),
            (_, true) => write!(f, "; {kind}s {free} are free"),
            (_, false) => write!(f, "; {kind}s {free} have fewer"),
        }
    }
}
