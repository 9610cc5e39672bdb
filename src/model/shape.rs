//! How many shards and members an operator's custom resource asks for.

use std::sync::Arc;

use super::{ObservedShard, Text};

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub enum Shape {
    #[default]
    Unknown,
    /// The resource states its shards and their members. There is one grid for each database cluster in the resource.
    Grids(Vec<Grid>),
    /// The resource states how many primaries (leaders) and replicas (followers) there are in all.
    Followers { leaders: usize, followers: usize },
    /// The resource states the size, and the database divides the pods into shards after they have started.
    Later {
        shards: usize,
        /// In each shard.
        members: usize,
        /// The shards that the resource's status reports so far.
        observed: Vec<ObservedShard>,
    },
}

/// A number of shards, each with a number of members. No list of slots is made here, so a huge count costs nothing
/// until it has been checked.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Grid {
    pub cluster: Option<Text>,
    pub shards: usize,
    /// In each shard that is not in `spelt_out`.
    pub members: usize,
    /// The names of the first positions in each shard. The other positions are named by their number.
    pub positions: Arc<[Text]>,
    /// The first shards, where the resource lists shards one by one. The other shards are named by their number.
    pub spelt_out: Vec<GridShard>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct GridShard {
    pub name: Text,
    pub members: usize,
}

impl Grid {
    pub fn slots(&self) -> usize {
        let in_unlisted_shards = (self.shards - self.spelt_out.len()).saturating_mul(self.members.max(1));
        self.spelt_out.iter().fold(in_unlisted_shards, |sum, shard| sum.saturating_add(shard.members))
    }

    pub fn shards(&self) -> impl Iterator<Item = GridShard> {
        let unlisted_shard = |index: usize| GridShard { name: index.to_string().into(), members: self.members };
        self.spelt_out.iter().cloned().chain((self.spelt_out.len()..self.shards).map(unlisted_shard))
    }
}

impl Shape {
    pub fn grid(shards: usize, members: usize) -> Self {
        Self::Grids(vec![Grid { shards, members, ..Grid::default() }])
    }

    /// Whether the resource names the members of shards that the database has formed.
    pub fn has_members(&self) -> bool {
        matches!(self, Self::Later { observed, .. } if !observed.is_empty())
    }

    pub fn slots(&self) -> usize {
        match self {
            Self::Unknown => 0,
            Self::Grids(grids) => grids.iter().map(Grid::slots).fold(0, usize::saturating_add),
            Self::Followers { leaders, followers } => leaders + followers,
            // Even with no shard, a rolling update makes room for one shard.
            Self::Later { shards, members, .. } => (*shards).max(1).saturating_mul(*members),
        }
    }
}
