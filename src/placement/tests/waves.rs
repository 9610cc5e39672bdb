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

#[test]
fn primaries_go_late_and_every_limit_still_holds() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let count = rng.usize(2..12);
        let mut limit = |_| PodsDownLimit { nodes: rng.choose_multiple(0..count, 3), at_once: 1 };
        let limits: Vec<_> = (0..count / 2).map(&mut limit).collect();
        let primaries: Vec<_> = (0..count).map(|_| rng.usize(..2)).collect();
        let mut waves = Waves::new(&vec![0; count], &limits);
        let lateness =
            |waves: &Waves| waves.of_node.iter().zip(&primaries).map(|(wave, count)| wave * count).sum::<usize>();
        let (last_wave, lateness_before) = (waves.of_node.iter().max().copied(), lateness(&waves));
        waves.put_primaries_late(&limits, &primaries, usize::MAX);
        assert!(waves.of_node.iter().max().copied() == last_wave && lateness(&waves) >= lateness_before);
        for limit in &limits {
            assert!(itertools::Itertools::all_unique(&mut limit.nodes.iter().map(|node| waves.of_node[*node])));
        }
    }
    // Three databases on nodes of their own have their primaries in three different zones.
    let limits = [0, 3, 6].map(|first| PodsDownLimit { nodes: vec![first, first + 1, first + 2], at_once: 1 });
    let mut waves = Waves::new(&[0, 1, 2, 0, 1, 2, 0, 1, 2], &limits);
    waves.put_primaries_late(&limits, &[1, 0, 0, 0, 1, 0, 0, 0, 1], usize::MAX);
    assert_eq!([0, 4, 8].map(|node| waves.of_node[node]), [2, 2, 2]);
}
