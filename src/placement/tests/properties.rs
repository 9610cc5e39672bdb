//! The planner against brute force, on small random clusters.

use fastrand::Rng;

use super::*;
use crate::placement::tally::Tally;

const CASES: u64 = 600;

struct Case {
    nodes: Vec<String>,
    shards: String,
    policy: Policy,
    seed: u64,
}

impl Case {
    /// `started` is the chance, in percent, that a member runs or has a volume.
    fn random(seed: u64, started: u8) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let (zones, has_racks) = (rng.u8(1..=3), rng.u8(0..4) == 0);
        let names: Vec<_> =
            (0..rng.usize(2..=5)).map(|index| format!("{}{index}", char::from(b'a' + rng.u8(0..zones)))).collect();
        let nodes = names.iter().map(|name| {
            let rack = if has_racks { format!("/{}{}", &name[..1], rng.u8(0..2)) } else { String::new() };
            format!("{name}{rack}*{}{}", rng.usize(1..=4), if rng.u8(0..12) == 0 { "!" } else { "" })
        });
        let nodes = nodes.collect();
        let (count, members) = [(1, 3), (1, 5), (2, 2), (3, 2), (2, 3), (6, 1)][rng.usize(..6)];
        let mut member = || match (rng.u8(0..100) < started, rng.bool(), &names[rng.usize(..names.len())]) {
            (false, ..) => "?".to_owned(),
            (true, true, name) => name.clone(),
            (true, false, name) => format!("@{}", &name[..1]),
        };
        let shards = (0..count)
            .map(|_| (0..members).map(|_| member()).collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
            .join("|");
        let mut policy = if has_racks { racks() } else { Policy::default() };
        policy.node = [Mode::Required, Mode::Required, Mode::Balanced][rng.usize(..3)];
        policy.zone = [Mode::Balanced, Mode::Balanced, Mode::Required][rng.usize(..3)];
        Self { nodes, shards, policy, seed }
    }

    fn problem(&self) -> Problem {
        Problem { seed: self.seed, ..problem(&self.nodes.join(" "), &self.shards, &self.policy) }
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "seed {}: {} on {} ({:?}, {:?})",
            self.seed,
            self.shards,
            self.nodes.join(" "),
            self.policy.zone,
            self.policy.node
        )
    }
}

type Layout = Vec<(SlotId, NodeId)>;

/// Written apart from the planner's own counts. Only a member that had a choice can be at fault.
fn is_valid(problem: &Problem, layout: &Layout) -> bool {
    layout.iter().all(|(id, node)| {
        let slot = problem.slot(*id).unwrap();
        if let Some(fixed) = slot.fixed_node() {
            return fixed == *node;
        }
        let here = layout.iter().filter(|(_, other)| other == node).count();
        let levels = problem.topology.levels.iter().zip(problem.caps(id.shard)).enumerate();
        let mut chosen =
            levels.filter(|(depth, _)| slot.volume.as_ref().is_none_or(|volume| volume.pin(*depth).is_none()));
        problem.topology.ring.contains(*node)
            && i64::try_from(here).unwrap() * 1000 <= problem.node(*node).unwrap().allocatable.milli_cpu
            && slot.volume.as_ref().is_none_or(|volume| volume.contains(*node))
            && chosen.all(|(_, (level, cap))| {
                layout
                    .iter()
                    .filter(|(other, at)| other.shard == id.shard && level.domain(*at) == level.domain(*node))
                    .count()
                    <= cap
            })
    })
}

fn layouts(problem: &Problem, so_far: &mut Layout, found: &mut impl FnMut(&Layout)) {
    let Some((id, _)) = problem.slots().nth(so_far.len()) else { return found(so_far) };
    for (node, _) in problem.topology.nodes.iter() {
        so_far.push((id, node));
        if is_valid(problem, so_far) {
            layouts(problem, so_far, found);
        }
        so_far.pop();
    }
}

/// Lower is more even: nodes first, then zones, then whether a position is doubled on a node.
fn unevenness(problem: &Problem, layout: &Layout) -> (usize, usize, bool) {
    fn squares<K: Eq + std::hash::Hash>(keys: impl Iterator<Item = K>) -> usize {
        keys.collect::<Tally<_>>().iter().map(|(_, count)| count * count).sum()
    }
    let share = problem.shards.len().div_ceil(problem.topology.ring.len().max(1));
    let positions: Tally<_> = layout.iter().map(|(id, node)| (id.position, *node)).collect();
    let is_doubled = positions.iter().any(|(_, count)| count > share);
    (
        squares(layout.iter().map(|(_, node)| *node)),
        squares(layout.iter().map(|(_, node)| problem.topology.zone(*node))),
        is_doubled,
    )
}

fn whole(problem: &Problem) -> Option<Layout> {
    let plan = problem.plan();
    problem.slots().map(|(id, _)| Some((id, plan.node(id)?))).collect()
}

#[test]
fn a_layout_is_found_whenever_one_exists_and_none_is_more_even() {
    let mut solvable = 0;
    for case in (0..CASES).map(|seed| Case::random(seed, if seed % 2 == 0 { 0 } else { 30 })) {
        let (problem, mut best) = (case.problem(), None);
        layouts(&problem, &mut Vec::new(), &mut |layout| {
            best = best.into_iter().chain([unevenness(&problem, layout)]).min();
        });
        let planned = whole(&problem);
        assert_eq!(planned.as_ref().map(|layout| unevenness(&problem, layout)), best, "{case}");
        assert!(problem.quick_plan().is_none_or(|quick| quick == problem.plan()), "{case}");
        assert!(planned.is_none_or(|layout| is_valid(&problem, &layout)), "{case}");
        solvable += u64::from(best.is_some());
    }
    assert!((CASES / 3..CASES * 9 / 10).contains(&solvable), "{solvable} solvable cases do not try both outcomes");
}

#[test]
fn the_order_of_nodes_does_not_matter() {
    for mut case in (0..CASES).map(|seed| Case::random(seed, 30)) {
        let before = case.problem().plan();
        Rng::with_seed(case.seed).shuffle(&mut case.nodes);
        assert_eq!(case.problem().plan(), before, "{case}");
    }
}

/// Places the members `batch` at a time, in a random order.
fn assert_stable(mut problem: Problem, batch: usize, case: &dyn std::fmt::Display) {
    let Some(mut layout) = whole(&problem) else { return };
    let plan = problem.plan();
    Rng::with_seed(problem.seed).shuffle(&mut layout);
    for members in layout.chunks(batch) {
        for (id, node) in members {
            problem.rebind(*id, Some(*node));
        }
        assert_eq!(problem.plan(), plan, "{case}: after placing {members:?}");
    }
}

#[test]
fn placing_members_as_planned_leaves_the_rest_of_the_plan_alone() {
    for case in (0..CASES).map(|seed| Case::random(seed, if seed % 2 == 0 { 0 } else { 30 })) {
        assert_stable(case.problem(), 1, &case);
    }
}

#[test]
fn so_it_does_in_clusters_too_large_to_search_whole() {
    for seed in 0..6 {
        let rng = &mut Rng::with_seed(seed);
        let nodes: Vec<_> =
            (0..rng.usize(8..20)).map(|index| format!("{}{index}*{}", rng.char('a'..='c'), rng.usize(2..9))).collect();
        let (nodes, shards) = (nodes.join(" "), empty(rng.usize(8..24), 2));
        assert_stable(Problem { seed, ..problem(&nodes, &shards, &Policy::default()) }, 9, &format!("seed {seed}"));
    }
}
