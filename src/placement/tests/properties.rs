//! The planner against brute force, on small random clusters.

use std::cell::Cell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

use super::*;

/// The same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.
fn config(cases: u32) -> ProptestConfig {
    let default = ProptestConfig::default();
    let rng_seed = if default.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { default.rng_seed };
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..default }
}

#[derive(Clone, Debug)]
struct PlanCase {
    nodes: Vec<String>,
    shards: String,
    policy: Policy,
    seed: u64,
}

impl PlanCase {
    fn problem(&self) -> Problem {
        Problem { seed: self.seed, ..problem(&self.nodes.join(" "), &self.shards, &self.policy) }
    }
}

prop_compose! {
    /// In half of the cases, some members run or have a volume.
    fn cases()(
        nodes in vec((0..3_u8, 0..2_u8, 1..=4_u8, prop::bool::weighted(0.08)), 2..=5),
        has_racks in prop::bool::weighted(0.25),
        (count, size) in select(&[(1, 3), (1, 5), (2, 2), (3, 2), (2, 3), (6, 1)][..]),
        is_started: bool,
        members in vec(prop::option::weighted(0.3, any::<(bool, Index)>()), 6),
        node in select(&[Mode::Required, Mode::Required, Mode::Balanced][..]),
        zone in select(&[Mode::Balanced, Mode::Balanced, Mode::Required][..]),
        seed in 0..1000_u64,
    ) -> PlanCase {
        let names: Vec<_> = nodes.iter().enumerate().map(|(index, (zone, ..))| format!("{}{index}", char::from(b'a' + zone))).collect();
        let nodes = names.iter().zip(nodes).map(|(name, (_, rack, room, is_cordoned))| {
            let rack = if has_racks { format!("/{}{rack}", &name[..1]) } else { String::new() };
            format!("{name}{rack}*{room}{}", if is_cordoned { "!" } else { "" })
        });
        let members = members.iter().take(count * size).map(|member| match member {
            Some((true, node)) if is_started => node.get(&names).clone(),
            Some((false, node)) if is_started => format!("@{}", &node.get(&names)[..1]),
            _ => "?".to_owned(),
        });
        let shards: Vec<_> = members.collect::<Vec<_>>().chunks(size).map(|shard| shard.join(" ")).collect();
        let policy = Policy { zone, node, ..if has_racks { racks() } else { Policy::default() } };
        PlanCase { nodes: nodes.collect(), shards: shards.join("|"), policy, seed }
    }
}

type NodeBySlot = Vec<(SlotId, NodeId)>;

/// Written apart from the planner's own counts. Only a member that had a choice can be at fault.
fn is_valid(problem: &Problem, layout: &NodeBySlot) -> bool {
    layout.iter().all(|(id, node)| {
        let slot = problem.slot(*id).unwrap();
        if let Some(fixed) = slot.fixed_node() {
            return fixed == *node;
        }
        let here = layout.iter().filter(|(_, other)| other == node).count();
        let levels = problem.topology.levels.iter().zip(problem.caps(*id)).enumerate();
        let mut chosen = levels
            .filter(|(depth, _)| slot.volume.as_ref().is_none_or(|volume| volume.pinned_domain(*depth).is_none()));
        problem.topology.ring.contains(*node)
            && i64::try_from(here).unwrap() * 1000 <= problem.node(*node).unwrap().allocatable.milli_cpu
            && slot.volume.as_ref().is_none_or(|volume| volume.contains(*node))
            && chosen.all(|(_, (level, cap))| {
                layout
                    .iter()
                    .filter(|(other, other_node)| {
                        other.shard == id.shard && level.domain(*other_node) == level.domain(*node)
                    })
                    .count()
                    <= cap
            })
    })
}

fn layouts(problem: &Problem, so_far: &mut NodeBySlot, visit: &mut impl FnMut(&NodeBySlot)) {
    let Some((id, _)) = problem.slots().nth(so_far.len()) else { return visit(so_far) };
    for (node, _) in problem.topology.nodes.iter() {
        so_far.push((id, node));
        if is_valid(problem, so_far) {
            layouts(problem, so_far, visit);
        }
        so_far.pop();
    }
}

/// Lower is more even: nodes first, then zones, then whether a node has more than its share of one position.
fn unevenness(problem: &Problem, layout: &NodeBySlot) -> (usize, usize, bool) {
    fn squares<K: Eq + std::hash::Hash>(keys: impl Iterator<Item = K>) -> usize {
        keys.collect::<Tally<_>>().iter().map(|(_, count)| count * count).sum()
    }
    let share = problem.shards.len().div_ceil(problem.topology.ring.len().max(1));
    let positions: Tally<_> = layout.iter().map(|(id, node)| (id.position, *node)).collect();
    let exceeds_share = positions.iter().any(|(_, count)| count > share);
    (
        squares(layout.iter().map(|(_, node)| *node)),
        squares(layout.iter().map(|(_, node)| problem.topology.zone(*node))),
        exceeds_share,
    )
}

fn whole(problem: &Problem) -> Option<NodeBySlot> {
    let plan = problem.plan();
    problem.slots().map(|(id, _)| Some((id, plan.node(id)?))).collect()
}

#[test]
fn a_layout_is_found_whenever_one_exists_and_none_is_more_even() {
    let solvable = Cell::new(0);
    let check = |case: PlanCase| {
        let problem = case.problem();
        let mut best = None;
        layouts(&problem, &mut Vec::new(), &mut |layout| {
            best = best.into_iter().chain([unevenness(&problem, layout)]).min();
        });
        let planned = whole(&problem);
        prop_assert_eq!(planned.as_ref().map(|layout| unevenness(&problem, layout)), best);
        prop_assert!(problem.quick_plan().is_none_or(|quick| quick == problem.plan()));
        prop_assert!(planned.is_none_or(|layout| is_valid(&problem, &layout)));
        solvable.update(|count| count + u32::from(best.is_some()));
        Ok(())
    };
    TestRunner::new(config(600)).run(&cases(), check).unwrap();
    assert!((200..540).contains(&solvable.get()), "{solvable:?} solvable cases do not try both outcomes");
}

/// Places the members `batch` at a time, in the order of `ranks`.
fn assert_stable(mut problem: Problem, batch: usize, ranks: &[u8]) {
    let Some(layout) = whole(&problem) else { return };
    let plan = problem.plan();
    let mut ranked: Vec<_> = ranks.iter().zip(layout).collect();
    ranked.sort();
    for members in ranked.chunks(batch) {
        for (_, (id, node)) in members {
            problem.rebind(*id, Some(*node));
        }
        assert_eq!(problem.plan(), plan, "after placing {members:?}");
    }
}

proptest! {
    #![proptest_config(config(600))]

    #[test]
    fn the_order_of_nodes_does_not_matter(
        (case, nodes) in cases().prop_flat_map(|case| (Just(case.clone()), Just(case.nodes).prop_shuffle())),
    ) {
        prop_assert_eq!(case.problem().plan(), PlanCase { nodes, ..case }.problem().plan());
    }

    #[test]
    fn placing_members_as_planned_leaves_the_rest_of_the_plan_alone(case in cases(), ranks: [u8; 6]) {
        assert_stable(case.problem(), 1, &ranks);
    }
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn the_plan_is_also_stable_in_clusters_too_large_to_search_whole(
        nodes in vec((select(&['a', 'b', 'c'][..]), 2..9), 8..20),
        shards in 8..24_usize,
        seed in 0..1000_u64,
        ranks in vec(any::<u8>(), 48),
    ) {
        let nodes: Vec<_> = nodes.iter().enumerate().map(|(index, (zone, room))| format!("{zone}{index}*{room}")).collect();
        assert_stable(Problem { seed, ..problem(&nodes.join(" "), &empty(shards, 2), &Policy::default()) }, 9, &ranks);
    }
}
