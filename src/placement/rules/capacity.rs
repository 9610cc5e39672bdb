//! Finds the smallest cap at each level under which a number of alike members fit on their usable nodes.
//!
//! Take seven members, at most one on a node, and zones of 1, 4 and 4 nodes. A zone cap of 2 has places for
//! 1 + 2 + 2 members, and a cap of 3 for 1 + 3 + 3. So the zone cap is 3.
//!
//! Free room on the nodes plays no part: a member waits for a full zone, or an autoscaler adds a node there.

use crate::model::LevelKind;
use crate::placement::tally::{Tally, UNLIMITED};
use crate::placement::topology::{Guesses, Level, Mode, NodeGroup, UsableNodes, WhyDomainCounts};

/// One cap for each level, for `members` members that can all use the nodes of `usable`.
///
/// A `required` level has a cap of 1, except that `required` nodes have `required_node_cap`. The other levels are
/// worked out from the widest down, each given the caps above it and the `required` levels below it.
pub(super) fn smallest_caps(
    usable: &UsableNodes,
    levels: &[Level],
    members: usize,
    required_node_cap: usize,
    guesses: Guesses,
) -> Vec<usize> {
    let initial_cap = |level: &Level| match (level.mode, &level.kind) {
        (Mode::Required, LevelKind::Node) => required_node_cap,
        (Mode::Required, _) => 1,
        _ => UNLIMITED,
    };
    let mut caps: Vec<_> = levels.iter().map(initial_cap).collect();
    for (depth, level) in levels.iter().enumerate() {
        if matches!(level.mode, Mode::Required | Mode::Off) {
            continue;
        }
        // With one domain there is nothing to balance, and a cap from a stale shard size would leave members Pending.
        let domain_count = usable.domain_count(depth, level, guesses);
        if domain_count < 2 {
            continue;
        }
        let mut growing_zones = 0;
        if level.kind == LevelKind::Zone {
            let with_nodes_only =
                usable.domains(depth, guesses).filter(|(_, why)| **why == WhyDomainCounts::UsableNode);
            growing_zones = domain_count - with_nodes_only.count();
        }
        let search = CapSearch { usable, levels, caps_so_far: &caps, depth, level, members, growing_zones };
        // If the members fit under no cap, more nodes must come. Divide the members evenly among the domains.
        let cap = search.smallest_cap().unwrap_or_else(|| members.div_ceil(domain_count).max(1));
        if let Some(entry) = caps.get_mut(depth) {
            *entry = cap;
        }
    }
    caps
}

/// Whether nodes that lack a level's label are counted as places.
#[derive(Clone, Copy, PartialEq)]
enum UnlabelledNodes {
    Ignored,
    Counted,
}

/// The search for the cap of one level.
struct CapSearch<'a> {
    usable: &'a UsableNodes,
    levels: &'a [Level],
    caps_so_far: &'a [usize],
    depth: usize,
    level: &'a Level,
    members: usize,
    /// How many zones will get nodes. Each of those holds a full cap, however few nodes it has now.
    growing_zones: usize,
}

impl CapSearch<'_> {
    /// None if the members do not fit even with no cap. Unlabelled nodes are counted only if they are needed.
    fn smallest_cap(&self) -> Option<usize> {
        for unlabelled in [UnlabelledNodes::Ignored, UnlabelledNodes::Counted] {
            if self.members_fit(UNLIMITED, unlabelled) {
                return Some(bisect(self.members, |cap| self.members_fit(cap, unlabelled)));
            }
        }
        None
    }

    fn members_fit(&self, cap: usize, unlabelled: UnlabelledNodes) -> bool {
        let growing_zones = if cap == UNLIMITED { 0 } else { self.growing_zones };
        let groups = self.usable.groups.iter().filter(|group| {
            let is_counted_as_growing = growing_zones > 0 && group.can_grow;
            !is_counted_as_growing && (unlabelled == UnlabelledNodes::Counted || !group.path.contains(&None))
        });
        let groups: Vec<_> = groups.collect();
        capacity(&groups, &self.caps_with(cap)).saturating_add(growing_zones * cap) >= self.members
    }

    /// The caps of all levels, with `cap` at this level. A `preferred` level must not change a hard level's cap.
    fn caps_with(&self, cap: usize) -> Vec<usize> {
        let caps = self.caps_so_far.iter().zip(self.levels).enumerate().map(|(depth, (known_cap, other_level))| {
            if depth == self.depth {
                cap
            } else if self.level.mode.is_hard() && !other_level.mode.is_hard() {
                UNLIMITED
            } else {
                *known_cap
            }
        });
        caps.collect()
    }
}

/// How many members fit under these caps. This is exact where the levels nest, and an upper bound otherwise.
fn capacity(groups: &[&NodeGroup], caps: &[usize]) -> usize {
    let mut capacity = nested_capacity(groups, caps, 0);
    // Racks in different zones may have the same name, and the scheduler then sees one rack. So each level between
    // the widest and the node also holds no more than its cap for each distinct name.
    let middle_levels = caps.iter().enumerate().skip(1).take(caps.len().saturating_sub(2));
    for (depth, cap) in middle_levels {
        let domains: Tally<_> = groups.iter().map(|group| group.path.get(depth).copied().flatten()).collect();
        let has_unlabelled_nodes = domains.get(&None) > 0;
        if !has_unlabelled_nodes {
            capacity = capacity.min(domains.iter().count().saturating_mul(*cap));
        }
    }
    capacity
}

/// Each domain at `depth` holds as many members as the domains inside it do, up to its cap. `groups` are sorted by path.
fn nested_capacity(groups: &[&NodeGroup], caps: &[usize], depth: usize) -> usize {
    let cap = caps.get(depth).copied().unwrap_or(UNLIMITED);
    let is_node_level = depth + 1 >= caps.len();
    if is_node_level {
        return groups.iter().map(|group| group.node_count).sum::<usize>().saturating_mul(cap);
    }
    let mut total = 0_usize;
    for domain in groups.chunk_by(|a, b| a.path.get(depth) == b.path.get(depth)) {
        let is_labelled = domain.first().is_some_and(|group| group.path.get(depth) != Some(&None));
        let inside = nested_capacity(domain, caps, depth + 1);
        total = total.saturating_add(if is_labelled { inside.min(cap) } else { inside });
    }
    total
}

/// The least value from 1 to `most` that passes, for a test that all larger values pass too. `most` if none passes.
fn bisect(most: usize, passes: impl Fn(usize) -> bool) -> usize {
    let mut low = 1;
    let mut high = most;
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
