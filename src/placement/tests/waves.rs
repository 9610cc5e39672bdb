//! Waves keep every limit, and are as few as can be.

use proptest::collection::vec;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::placement::{PodsDownLimit, Waves};

fn keeps_limits(of_node: &[usize], limits: &[PodsDownLimit]) -> bool {
    limits.iter().all(|limit| {
        limit.nodes.iter().all(|node| {
            let together: Vec<_> = limit.nodes.iter().filter(|other| of_node[**other] == of_node[*node]).collect();
            together.len() <= limit.at_once || together.iter().all(|other| *other == node)
        })
    })
}

#[test]
fn waves_follow_the_zones_where_that_is_no_worse() {
    for (zones, shards, expected) in [
        (&[0, 0, 1, 1, 2, 2][..], &[&[0, 2, 4][..]][..], &[0, 0, 1, 1, 2, 2][..]),
        (&[0, 0, 1, 1], &[&[0, 1], &[2, 3]], &[0, 1, 1, 0]),
        (&[0, 0, 0, 0], &[&[0, 2], &[2, 3], &[3, 1]], &[0, 1, 1, 0]),
        (&[0, 1], &[&[0, 0]], &[0, 0]),
        (&[], &[], &[]),
    ] {
        let limits: Vec<_> = shards.iter().map(|nodes| PodsDownLimit { nodes: nodes.to_vec(), at_once: 1 }).collect();
        assert_eq!(Waves::new(zones, &limits).of_node, expected, "{shards:?}");
    }
}

#[test]
fn no_fewer_waves_would_do() {
    const NODES: u32 = 6;
    let cases = (vec(0..3_usize, NODES as usize), vec((vec(0..NODES as usize, 2..4), 1..3_usize), 0..12));
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(300) };
    let checked = TestRunner::new(config).run(&cases, |(zones, limits)| {
        let limits: Vec<_> = limits.into_iter().map(|(nodes, at_once)| PodsDownLimit { nodes, at_once }).collect();
        let Waves { of_node, is_fewest } = Waves::new(&zones, &limits);
        let fewer = *of_node.iter().max().unwrap();
        assert!(keeps_limits(&of_node, &limits) && is_fewest && (0..fewer).all(|wave| of_node.contains(&wave)));
        let spelt = |number: usize| (0..NODES).map(|node| number / fewer.pow(node) % fewer).collect::<Vec<_>>();
        assert!(!(0..fewer.pow(NODES)).any(|number| keeps_limits(&spelt(number), &limits)));
        Ok(())
    });
    checked.unwrap();
}
