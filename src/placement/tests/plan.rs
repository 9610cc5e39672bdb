//! Caps, plans and shortages, on clusters that are small enough to check by eye.

use super::*;
use crate::placement::tally::UNLIMITED;

#[test]
fn a_cap_is_the_smallest_under_which_the_members_fit() {
    let default = Policy::default();
    let declared = with(|policy| policy.zones = vec!["a".into(), "b".into(), "c".into()]);
    for (nodes, members, policy, caps) in [
        ("a1 b1 c1", 3, &default, vec![1, 1]),
        ("a1 a2 b1 b2 c1 c2", 5, &default, vec![2, 1]),
        ("a1 b1 b2 b3 b4 b5 b6", 6, &default, vec![5, 1]),
        ("a1 b1 b2 b3 b4 c1 c2 c3 c4", 7, &default, vec![3, 1]),
        ("a1 b1", 5, &default, vec![3, 1]),
        ("a1 a2 b1 b2 c1!", 3, &default, vec![1, 1]),
        ("a1 a2 b1 b2 c1#", 3, &default, vec![2, 1]),
        ("a1# b1# c1#", 3, &default, vec![1, 1]),
        ("a1 a2 a3", 3, &default, vec![UNLIMITED, 1]),
        ("x1 x2 x3", 3, &default, vec![1]),
        ("a1 a2 a3 a4 b1 x1", 6, &default, vec![4, 1]),
        ("a1 a2 b1 b2", 3, &declared, vec![1, 1]),
        ("a1 a2 b1 b2 d1", 3, &declared, vec![1, 1]),
        ("a1 b1 c1", 4, &with(|policy| policy.zone = Mode::Required), vec![1, 1]),
        ("a1 b1", 5, &with(|policy| policy.node = Mode::Balanced), vec![3, 3]),
        ("a1/p a2/p a3/q b1/r b2/r b3/s", 4, &racks(), vec![2, 1, 1]),
        ("a1/p a2/p b1/q b2/r b3/s", 4, &racks(), vec![2, 2, 1]),
        ("a1/p a2/q b1/p b2/q", 4, &racks(), vec![2, 2, 1]),
    ] {
        let problem = problem(nodes, &empty(1, members), policy);
        assert_eq!(problem.caps(last(&problem)), caps, "{members} on {nodes}");
    }
}

#[test]
fn members_go_where_only_they_can() {
    let default = Policy::default();
    for (why, nodes, shards, policy, expected) in [
        ("the free zone", "a1 a2 b1 c1", "a1 b1 ?", &default, "a1 b1 c1"),
        ("a volume holds its zone", "a1 a2 b1", "? @a", &default, "b1 a"),
        ("and its node", "a1 a2", "? @a1", &default, "a2 a1"),
        ("even a cordoned one", "a1! a2 b1", "? @a1", &default, "b1 a1"),
        ("a volume whose node is gone fixes nothing", "a1 b1", "a1 @c1", &default, "a1 b1"),
        ("volumes that sit together both start", "a1 a2 b1 c1", "@a @a ?", &default, "a a"),
        ("a leftover is avoided", "a1 b1 c1", "a1 ? ~b", &default, "a1 c1"),
        ("but forbids nothing", "a1 b1", "a1 ? ~b", &default, "a1 b1"),
        ("a cordoned zone is waited for", "a1 a2 b1!", "a1 ?", &default, "a1 ?"),
        ("unless zones are preferred", "a1 a2 b1!", "a1 ?", &with(|policy| policy.zone = Mode::Preferred), "a1 a2"),
        ("a full node is passed over", "a1 b1*0 b2", "a1 ?", &default, "a1 b2"),
        ("a node with no zone comes last", "a1 a2 b1 x1", "a1 b1 ?", &default, "a1 b1 a2"),
        ("but is used", "a1 b1 x1", "a1 b1 ?", &default, "a1 b1 x1"),
        ("a laptop holds them all", "x1", "? ? ?", &with(|policy| policy.node = Mode::Preferred), "x1 x1 x1"),
        ("max-per-node is hard", "a1 b1", "a1 b1 | ? ?", &with(|policy| policy.max_per_node = Some(1)), "a1 b1 ? ?"),
        ("racks part a zone", "a1/p a2/p a3/q", "a1 ?", &racks(), "a1 a3"),
        ("the emptiest node", "a1 a2 a3", "a1 | a1 | a2 | ?", &default, "a1 a1 a2 a3"),
    ] {
        for seed in 0..6 {
            let problem = Problem { seed, ..problem(nodes, shards, policy) };
            let plan = problem.plan();
            let names: Vec<_> = problem.slots().map(|(id, _)| name(&problem, plan.node(id))).collect();
            assert!(
                names.iter().zip(expected.split(' ')).all(|(name, start)| name.starts_with(start)),
                "{why}: {names:?}"
            );
        }
    }
}

fn nodes_in_zones(zones: &[usize], room: usize) -> String {
    let names =
        zones.iter().zip('a'..).flat_map(|(size, zone)| (0..*size).map(move |index| format!("{zone}{index}*{room}")));
    names.collect::<Vec<_>>().join(" ")
}

#[test]
fn full_and_large_clusters_are_planned_whole_and_evenly() {
    // Zone sizes, room on a node, shards, members, then the most on a node and the most of one position there.
    for (zones, room, shards, members, load, most_at_one_position) in [
        (&[3][..], 2, 3, 2, 2, 1),
        (&[1, 1, 1], 2, 3, 2, 2, 1),
        (&[2, 2], 2, 4, 2, 2, 1),
        (&[3, 3, 3], 3, 9, 3, 3, 1),
        (&[3, 2, 2, 2], 9, 6, 3, 2, 1),
        (&[4, 3, 3], 6, 30, 2, 6, 3),
        (&[20, 10, 10], 4, 80, 2, 4, 3),
        (&[334, 333, 333], 9, 500, 3, 2, 1),
        (&[34, 33, 33], 99, 500, 3, 16, 6),
    ] {
        let problem = problem(&nodes_in_zones(zones, room), &empty(shards, members), &Policy::default());
        let plan = problem.plan();
        let mut placed = problem.clone();
        let nodes: Vec<_> = problem.slots().map(|(id, _)| (id, plan.node(id).expect("a node"))).collect();
        for (id, node) in &nodes {
            placed.slot_mut(*id).unwrap().node = Some(*node);
        }
        let most = |counts: Tally<(usize, NodeId)>| counts.iter().map(|(_, count)| count).max().unwrap();
        assert_eq!((0..shards).map(|shard| placed.excess(shard)).sum::<usize>(), 0, "{zones:?}");
        assert_eq!(most(nodes.iter().map(|(_, node)| (0, *node)).collect()), load, "{zones:?}");
        assert!(
            most(nodes.iter().map(|(id, node)| (id.position, *node)).collect()) <= most_at_one_position,
            "{zones:?}"
        );
    }
}

#[test]
fn what_is_lacking_is_named() {
    let default = Policy::default();
    for (nodes, shards, policy, expected) in [
        ("a1 b1", "a1 b1 ?", &default, "has 3 members and 2 usable nodes"),
        ("a1 a2 b1", "a1 b1 ?", &with(|policy| policy.zone = Mode::Required), "has 3 members and 2 usable zones"),
        ("a1 b1 c1!", "a1 b1 ?", &default, "waits for a node in zone c"),
        ("a1 a2 a3!", "a1 a2 ?", &default, "has no free place while 1 node is cordoned or not ready"),
        ("a1 a2 a3*0", "a1 a2 ?", &default, "has no node left with room for a member that keeps it apart"),
    ] {
        assert_eq!(problem(nodes, shards, policy).shortage(SlotId { shard: 0, position: 2 }).to_string(), expected);
    }
}
