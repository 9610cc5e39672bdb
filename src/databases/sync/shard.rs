//! One shard's replies, as an engine's rules get them, and what those rules find.

use super::AskedMember;
use crate::model::{Doubt, Lag, Role, SyncState, WhyUnknown};

pub(in crate::databases) struct ShardReplies<'a, Reply> {
    pub(super) answered: Vec<(&'a AskedMember, &'a Reply)>,
    /// How many members the shard has, whether or not they run.
    pub(super) size: usize,
    /// Whether a member that has answered before is silent now.
    pub(super) has_silent_member: bool,
    /// Whether a member that runs cannot be asked at all.
    pub(super) has_unknown_member: bool,
}

impl<'a, Reply> ShardReplies<'a, Reply> {
    pub fn replies(&self) -> impl Iterator<Item = &'a Reply> {
        self.answered.iter().map(|(_, reply)| *reply)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The state of a member that should be compared with a sibling which runs and did not answer. None if the shard
    /// has no such sibling.
    pub fn state_for_lack_of_a_sibling(&self) -> Option<SyncState> {
        if self.has_silent_member {
            Some(SyncState::Behind(Lag::Unconfirmed(Doubt::SiblingSilent)))
        } else if self.has_unknown_member {
            Some(SyncState::Unknown(WhyUnknown::NothingToCompareWith))
        } else {
            None
        }
    }
}

/// What one member's reply shows.
pub(in crate::databases) struct Finding {
    pub state: SyncState,
    pub role: Role,
    pub is_observer: bool,
    /// A hash of the names of the tables that it lacks, if it lacks any.
    pub table_fingerprint: Option<u32>,
}

impl Finding {
    pub fn new(state: SyncState, role: Role) -> Self {
        Self { state, role, is_observer: false, table_fingerprint: None }
    }
}
