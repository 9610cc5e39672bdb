//! The most members of one shard that a domain may hold, at each level.

use super::tally::Tally;
use super::topology::Group;
use super::{Mode, Tier, Topology};

pub const UNLIMITED: usize = usize::MAX;

impl Topology {
    /// One cap for each level. Free room plays no part: a full zone is waited for, or scaled up.
    ///
    /// A cap is the smallest under which the members fit, given the caps above it and the `required`
    /// levels below it. Seven members over zones of 1, 4 and 4 nodes get a zone cap of 3.
    pub(super) fn caps(&self, members: usize) -> Vec<usize> {
        let mut caps: Vec<_> =
            self.levels.iter().map(|level| if level.mode == Mode::Required { 1 } else { UNLIMITED }).collect();
        for (depth, level) in self.levels.iter().enumerate() {
            let width = self.width(level);
            // With one domain there is nothing to balance, and a stale size would strand members.
            if matches!(level.mode, Mode::Required | Mode::Off) || width < 2 {
                continue;
            }
            let fits = |cap: usize, with_unlabelled: bool| {
                let trial = caps.iter().zip(&self.levels).enumerate().map(|(at, (known, other))| match at == depth {
                    true => cap,
                    false if level.mode.is_hard() && !other.mode.is_hard() => UNLIMITED,
                    false => *known,
                });
                let trial: Vec<_> = trial.collect();
                let awaited = if level.tier == Tier::Zone && cap != UNLIMITED { self.awaited_zones * cap } else { 0 };
                self.capacity(&trial, with_unlabelled).saturating_add(awaited) >= members
            };
            let cap = match [false, true].into_iter().find(|with_unlabelled| fits(UNLIMITED, *with_unlabelled)) {
                Some(with_unlabelled) => smallest(members, |cap| fits(cap, with_unlabelled)),
                None => members.div_ceil(width).max(1),
            };
            if let Some(entry) = caps.get_mut(depth) {
                *entry = cap;
            }
        }
        caps
    }

    /// How many members fit under these caps. Exact where levels nest, and an upper bound otherwise.
    fn capacity(&self, caps: &[usize], with_unlabelled: bool) -> usize {
        let groups: Vec<_> =
            self.groups.iter().filter(|group| with_unlabelled || !group.path.contains(&None)).collect();
        // Rack names may repeat across zones, and the scheduler then sees one rack.
        let by_names = caps.iter().enumerate().skip(1).take(caps.len().saturating_sub(2)).map(|(depth, cap)| {
            let domains: Tally<_> = groups.iter().map(|group| group.path.get(depth).copied().flatten()).collect();
            if domains.get(&None) > 0 { UNLIMITED } else { domains.iter().count().saturating_mul(*cap) }
        });
        by_names.fold(nested_capacity(&groups, caps, 0), usize::min)
    }
}

fn nested_capacity(groups: &[&Group], caps: &[usize], depth: usize) -> usize {
    let cap = caps.get(depth).copied().unwrap_or(UNLIMITED);
    if depth + 1 >= caps.len() {
        return groups.iter().map(|group| group.nodes).sum::<usize>().saturating_mul(cap);
    }
    let domains = groups.chunk_by(|a, b| a.path.get(depth) == b.path.get(depth)).map(|inside| {
        let is_labelled = inside.first().is_some_and(|group| group.path.get(depth) != Some(&None));
        nested_capacity(inside, caps, depth + 1).min(if is_labelled { cap } else { UNLIMITED })
    });
    domains.fold(0, usize::saturating_add)
}

/// The least value from 1 to `most` that passes, for a test that stays true once it is.
fn smallest(most: usize, passes: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (1, most);
    while low < high {
        let middle = low.midpoint(high);
        if passes(middle) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}
