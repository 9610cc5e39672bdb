//! What a planned switchover needs, and the ways in which it can go wrong, for any engine.

use crate::model::NoAnswer;

/// The engines that we can ask to move the primary's role.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SwitchoverEngine {
    Patroni,
    RedisCluster,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SwitchoverError {
    /// No command was sent, and another try may work.
    NotSent(NoAnswer),
    /// Nothing has changed, and another try would end the same way.
    Impossible(WhyImpossible),
    /// The command was sent, and the role was not seen to move.
    Unconfirmed,
}

/// Reads as the end of "orders-0 cannot hand over its role, as …".
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum WhyImpossible {
    #[error("Patroni is paused")]
    Paused,
    #[error("Patroni already has a switchover scheduled")]
    AlreadyScheduled,
    #[error("the servers do not say that they are this primary and its replicas")]
    OtherServers,
    #[error("the database would promote none of the siblings that are in sync")]
    NoEligibleCandidate,
    #[error("the database does not let shardspread ask for a switchover")]
    NotPermitted,
    #[error("the database refused the switchover")]
    Refused,
}

impl From<WhyImpossible> for SwitchoverError {
    fn from(why: WhyImpossible) -> Self {
        Self::Impossible(why)
    }
}

impl From<NoAnswer> for SwitchoverError {
    fn from(why: NoAnswer) -> Self {
        if why.is_about_login() { WhyImpossible::NotPermitted.into() } else { Self::NotSent(why) }
    }
}
