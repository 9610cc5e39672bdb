//! Whether one zone or node holds so many of a database's primaries that its loss would stop every failover.
//!
//! A Redis Cluster promotes a replica only while most primaries are up. So if a node with two of three primaries dies,
//! neither is replaced, although both have a replica elsewhere.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::{LevelKind, Role, Text};
use crate::placement::{MinimumNeeded, Quorum};
use crate::view::{Member, WorkloadView};
use crate::workload::ShardStage;

/// Displays as a sentence about the database.
#[derive(Clone, Debug, PartialEq)]
pub enum PrimaryPile {
    InDomain {
        kind: LevelKind,
        domain: Text,
        primaries: usize,
        of: usize,
    },
    /// The roles are not known, but the members are in so few domains that any choice of primaries is piled.
    TooFewDomains {
        kind: LevelKind,
        of: usize,
    },
}

impl fmt::Display for PrimaryPile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InDomain { kind, domain, primaries, of } => write!(
                f,
                "{kind} {domain} holds {primaries} of the {of} primaries, so its loss would stop every failover"
            ),
            Self::TooFewDomains { kind, of } => write!(
                f,
                "the members are in so few {kind}s that one holds at least half of the {of} primaries, so its loss \
                 would stop every failover"
            ),
        }
    }
}

impl WorkloadView {
    /// The worst pile that another layout could end. That of a zone comes before that of a node.
    pub fn primary_pile(&self) -> Option<PrimaryPile> {
        self.primary_pile_at(&LevelKind::Zone).or_else(|| self.primary_pile_at(&LevelKind::Node))
    }

    /// The most primaries that one domain may hold. None if the database needs no majority of them, or if no layout in
    /// this cluster could keep to that.
    pub(in crate::view) fn primary_cap(&self, kind: &LevelKind) -> Option<usize> {
        if self.quorum() != Quorum::Primaries || self.is_level_off(kind) || self.has_only_lone_primaries() {
            return None;
        }
        let shards = self.formed_shard_count();
        let first = self.membership.shards.iter().position(|shard| shard.stage == ShardStage::Formed)?;
        let needs_majority = true;
        let lacks = MinimumNeeded::of(shards, self.problem.domain_count(first, kind), needs_majority);
        lacks.is_none().then_some((shards - 1) / 2)
    }

    pub(in crate::view) fn primary_pile_at(&self, kind: &LevelKind) -> Option<PrimaryPile> {
        let cap = self.primary_cap(kind)?;
        let of = self.formed_shard_count();
        let formed = self.membership.shards.iter().filter(|shard| shard.stage == ShardStage::Formed);
        let mut by_domain = BTreeMap::<&Text, Vec<&Member>>::new();
        let mut is_every_place_known = true;
        for member in formed.flat_map(|shard| &shard.members) {
            match member.node.and_then(|node| kind.of(self.node(node)?)) {
                Some(domain) if member.is_serving() => by_domain.entry(domain).or_default().push(member),
                _ => is_every_place_known = false,
            }
        }

        for (domain, members) in &by_domain {
            let primaries = members.iter().filter(|member| member.last_known_role() == Role::Primary).count();
            if primaries > cap {
                return Some(PrimaryPile::InDomain { kind: kind.clone(), domain: (*domain).clone(), primaries, of });
            }
        }
        let places_for_primaries: usize = by_domain.values().map(|members| members.len().min(cap)).sum();
        (is_every_place_known && places_for_primaries < of)
            .then(|| PrimaryPile::TooFewDomains { kind: kind.clone(), of })
    }
}
