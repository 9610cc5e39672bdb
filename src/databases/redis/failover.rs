//! Checks that a server of a Redis Cluster may be sent `CLUSTER FAILOVER`.
//!
//! With no further word, that command has the primary pause its clients until the replica has every write. `FORCE` and
//! `TAKEOVER` skip that, and are never sent.

use crate::databases::WhyImpossible;

/// Takes the candidate's own reply to `CLUSTER NODES`, and the primary's reply to `CLUSTER MYID`.
pub fn check_failover_candidate(cluster_nodes: &str, primary_id: &str) -> Result<(), WhyImpossible> {
    for line in cluster_nodes.lines() {
        let fields: Vec<_> = line.split_whitespace().take(4).collect();
        let [_id, _address, flags, follows] = fields.as_slice() else { continue };
        let has_flag = |wanted| flags.split(',').any(|flag| flag == wanted);
        if has_flag("myself") && has_flag("slave") && *follows == primary_id {
            // Redis would obey all the same, but its administrator has said that this one must never be promoted.
            return if has_flag("nofailover") { Err(WhyImpossible::NoEligibleCandidate) } else { Ok(()) };
        }
    }
    Err(WhyImpossible::OtherServers)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_replica_of_this_primary_that_may_be_promoted_passes() {
        for (own_line, expected) in [
            ("myself,slave a", Ok(())),
            ("myself,slave,nofailover a", Err(WhyImpossible::NoEligibleCandidate)),
            ("myself,slave b", Err(WhyImpossible::OtherServers)),
            ("myself,master -", Err(WhyImpossible::OtherServers)),
        ] {
            let reply = format!("c 127.0.0.3:1@2 slave a 0 0 1 connected\nd 127.0.0.4:1@2 {own_line} 0 0 1 connected");
            assert_eq!(check_failover_candidate(&reply, "a"), expected, "{own_line}");
        }
    }
}
