use proptest::collection::vec;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{Exchange, Place, Roles};

/// `ab ac` is two shards with their primaries in zone a. Each member has a node of its own.
fn roles(shards: &str) -> Roles {
    let mut nodes = 0..;
    let mut place = |zone: u8| Place { zone: zone.into(), node: nodes.next().unwrap() };
    Roles(shards.split(' ').map(|shard| shard.bytes().map(&mut place).collect()).collect())
}

#[test]
fn failovers_spread_the_primaries() {
    for (shards, failovers, most_in_a_zone) in
        [("ab bc ca", 0, 1), ("ab ac ba", 1, 1), ("ab ab bc", 2, 1), ("ab ab ba", 0, 2), ("abc abc abc", 2, 1)]
    {
        let (found, most) = roles(shards).spread_primaries();
        assert_eq!(
            (found.iter().filter(|position| **position > 0).count(), most),
            (failovers, most_in_a_zone),
            "{shards}"
        );
    }
}

#[test]
fn no_fewer_failovers_would_do() {
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(300) };
    let checked = TestRunner::new(config).run(&vec("[abc]{2}", 3..7), |shards| {
        let roles = roles(&shards.join(" "));
        let cost = |choice: &[usize]| {
            let zones: Vec<_> = roles.0.iter().zip(choice).map(|(members, at)| members[*at].zone).collect();
            (
                zones.iter().map(|zone| zones.iter().filter(|other| *other == zone).count()).max(),
                choice.iter().sum::<usize>(),
            )
        };
        let all = (0..1 << shards.len()).map(|bits| (0..shards.len()).map(|at| bits >> at & 1).collect::<Vec<_>>());
        assert_eq!(Some(cost(&roles.spread_primaries().0)), all.map(|choice| cost(&choice)).min());
        Ok(())
    });
    checked.unwrap();
}

#[test]
fn exchanges_part_the_pairs_and_leave_the_fewest_primaries_alone() {
    for (shards, count, most_alone, crowded) in [
        ("ab bc ca", 0, 0, 0),
        ("aa bb ca", 2, 1, 0),
        ("aa bb cc", 3, 1, 0),
        ("aaa bbb ccc", 6, 0, 0),
        ("aa bcb", 2, 0, 0),
        ("aa ab ac", 0, 0, 1),
    ] {
        let Roles(before) = roles(shards);
        let (exchanges, mut after, mut alone) = (roles(shards).exchange_replicas(|_| 1), before.clone(), 0);
        for &Exchange { shard, position, to } in &exchanges {
            after[shard].retain(|place| *place != before[shard][position]);
            after[to].push(before[shard][position]);
            alone = alone.max(after.iter().filter(|members| members.len() == 1).count());
        }
        let shares = |members: &&Vec<Place>| members.iter().any(|a| members.iter().any(|b| a != b && a.zone == b.zone));
        assert_eq!(
            (exchanges.len(), alone, after.iter().filter(shares).count()),
            (count, most_alone, crowded),
            "{shards}"
        );
    }
}
