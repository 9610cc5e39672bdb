//! What a failure costs a shard.

use crate::placement::{Loss, MemberAfterFailure, MinimumNeeded, Quorum};

#[test]
fn a_failure_costs_a_shard_or_a_majority() {
    // `x` is lost and `o` is left. `n` is left, and has no vote. `a` is left, and has no data.
    for (quorum, shard, expected) in [
        (Quorum::None, "xxo", None),
        (Quorum::None, "xxx", Some(Loss::All)),
        (Quorum::Members, "xxooo", None),
        (Quorum::Members, "xxoox", Some(Loss::Majority { left: 2, of: 5 })),
        (Quorum::Members, "xxoo", Some(Loss::Majority { left: 2, of: 4 })),
        (Quorum::Members, "xxonn", Some(Loss::Majority { left: 1, of: 3 })),
        (Quorum::Members, "xoa", None),
        (Quorum::Members, "xaa", Some(Loss::All)),
        (Quorum::None, "xxa", Some(Loss::All)),
        (Quorum::Primaries, "xxo", None),
    ] {
        assert_eq!(
            quorum.loss(shard.chars().map(|c| MemberAfterFailure {
                has_survived: c != 'x',
                has_vote: c != 'n',
                holds_data: c != 'a'
            })),
            expected,
            "{shard}"
        );
    }
}

#[test]
fn some_sizes_outlast_no_failure_in_any_layout() {
    for (members, domains, needs_majority, expected) in [
        (2, 2, false, None),
        (1, 3, false, Some(MinimumNeeded::Members(2))),
        (3, 1, false, Some(MinimumNeeded::Domains(2))),
        (3, 3, true, None),
        (3, 2, true, Some(MinimumNeeded::Domains(3))),
        (2, 3, true, Some(MinimumNeeded::Members(3))),
        (4, 3, true, Some(MinimumNeeded::Members(5))),
        (4, 4, true, None),
    ] {
        assert_eq!(MinimumNeeded::of(members, domains, needs_majority), expected, "{members} in {domains}");
    }
}
