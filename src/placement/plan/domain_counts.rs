//! Counts the workload's members on each node, or in each zone, in a form that shows how even the layout is.
//!
//! Take three nodes that hold 2, 1 and 0 members. Two nodes hold more than 0, and one node holds more than 1, so
//! `domains_above` is {0: 2, 1: 1}. Two layouts with the same such numbers are equally even.
//!
//! Positions are counted too. With three shards on three nodes, a node's fair share of the members at position 0 is
//! one. A second such member on the same node adds one to `position_excess`.

use std::hash::Hash;

use crate::placement::tally::Tally;

/// `K` identifies a domain: it is a node, or a zone.
#[derive(Clone)]
pub struct DomainCounts<K> {
    pub members: Tally<K>,
    /// For each count, how many domains hold more members than that count.
    pub domains_above: Tally<usize>,
    members_by_position: Tally<(usize, K)>,
    /// A domain's fair share of the members at one position.
    fair_share: usize,
    /// The members beyond the fair share, summed over all positions and domains.
    pub position_excess: usize,
}

impl<K: Copy + Eq + Hash> DomainCounts<K> {
    pub fn new(shard_count: usize, domain_count: usize) -> Self {
        Self {
            members: Tally::default(),
            domains_above: Tally::default(),
            members_by_position: Tally::default(),
            fair_share: shard_count.div_ceil(domain_count.max(1)),
            position_excess: 0,
        }
    }

    pub fn exceeds_share(&self, position: usize, domain: K) -> bool {
        self.members_by_position.get(&(position, domain)) > self.fair_share
    }

    /// Whether one more member at this position would be beyond the domain's fair share.
    pub fn would_exceed_share(&self, position: usize, domain: K) -> bool {
        self.members_by_position.get(&(position, domain)) >= self.fair_share
    }

    pub fn add(&mut self, position: usize, domain: K) {
        let members_before = self.members.add(domain);
        self.domains_above.add(members_before);
        let at_position_before = self.members_by_position.add((position, domain));
        if at_position_before >= self.fair_share {
            self.position_excess += 1;
        }
    }

    pub fn remove(&mut self, position: usize, domain: K) {
        let members_after = self.members.remove(domain);
        self.domains_above.remove(members_after);
        let at_position_after = self.members_by_position.remove((position, domain));
        if at_position_after >= self.fair_share {
            self.position_excess -= 1;
        }
    }
}
