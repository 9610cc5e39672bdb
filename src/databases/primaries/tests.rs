use proptest::collection::vec;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::{MemberLocation, ReplicaExchange, ShardLocations};

/// `ab ac` is two shards with their primaries in zone a. Each member has a node of its own.
fn roles(shards: &str) -> ShardLocations {
    let mut nodes = 0..;
    let mut place = |zone: u8| MemberLocation { zone: zone.into(), node: nodes.next().unwrap() };
    ShardLocations(shards.split(' ').map(|shard| shard.bytes().map(&mut place).collect()).collect())
}

#[test]
fn failovers_spread_the_primaries() {
    for (shards, expected_failovers, expected_most_in_a_zone) in
        [("ab bc ca", 0, 1), ("ab ac ba", 1, 1), ("ab ab bc", 2, 1), ("ab ab ba", 0, 2), ("abc abc abc", 2, 1)]
    {
        let (primaries, most_in_a_zone) = roles(shards).spread_primaries();
        let failovers = primaries.iter().filter(|position| **position > 0).count();
        assert_eq!((failovers, most_in_a_zone), (expected_failovers, expected_most_in_a_zone), "{shards}");
    }
}

/// Compares the result with every possible choice of primaries, for shards of two.
#[test]
fn no_fewer_failovers_would_do() {
    let config = Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::with_cases(300) };
    let checked = TestRunner::new(config).run(&vec("[abc]{2}", 3..7), |shards| {
        let roles = roles(&shards.join(" "));
        let cost = |primaries: &[usize]| {
            let zones: Vec<_> =
                roles.0.iter().zip(primaries).map(|(members, position)| members[*position].zone).collect();
            let most_in_a_zone = zones.iter().map(|zone| zones.iter().filter(|other| *other == zone).count()).max();
            let failovers: usize = primaries.iter().sum();
            (most_in_a_zone, failovers)
        };
        let every_choice =
            (0..1 << shards.len()).map(|bits| (0..shards.len()).map(|shard| bits >> shard & 1).collect::<Vec<_>>());
        assert_eq!(Some(cost(&roles.spread_primaries().0)), every_choice.map(|choice| cost(&choice)).min());
        Ok(())
    });
    checked.unwrap();
}

fn shares_a_zone(members: &[MemberLocation]) -> bool {
    members.iter().any(|a| members.iter().any(|b| a != b && a.zone == b.zone))
}

#[test]
fn exchanges_part_the_pairs_and_leave_the_fewest_primaries_alone() {
    for (shards, expected_exchanges, expected_most_alone, expected_crowded) in [
        ("ab bc ca", 0, 0, 0),
        ("aa bb ca", 2, 1, 0),
        ("aa bb cc", 3, 1, 0),
        ("aaa bbb ccc", 6, 0, 0),
        ("aa bcb", 2, 0, 0),
        ("aa ab ac", 0, 0, 1),
    ] {
        let ShardLocations(before) = roles(shards);
        let exchanges = roles(shards).exchange_replicas(|_| 1);
        let mut after = before.clone();
        let mut most_alone = 0;
        for &ReplicaExchange { shard, position, to } in &exchanges {
            after[shard].retain(|place| *place != before[shard][position]);
            after[to].push(before[shard][position]);
            most_alone = most_alone.max(after.iter().filter(|members| members.len() == 1).count());
        }
        let crowded = after.iter().filter(|members| shares_a_zone(members)).count();
        assert_eq!(
            (exchanges.len(), most_alone, crowded),
            (expected_exchanges, expected_most_alone, expected_crowded),
            "{shards}"
        );
    }
}
