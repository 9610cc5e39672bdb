//! The shape that a custom resource states.

use std::sync::Arc;

use super::{ObservedShard, Text};

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub enum Shape {
    #[default]
    Unknown,
    /// One for each cluster in the resource.
    Grids(Vec<Grid>),
    Followers {
        leaders: usize,
        followers: usize,
    },
    Later {
        shards: usize,
        members: usize,
        observed: Vec<ObservedShard>,
    },
}

/// Counts are kept as counts, so that a huge one costs nothing until it has been checked.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Grid {
    pub cluster: Option<Text>,
    pub shards: usize,
    pub members: usize,
    /// The names of the first positions in each shard. The others are named by their number.
    pub positions: Arc<[Text]>,
    /// The first shards, where the resource spells them out.
    pub spelt_out: Vec<GridShard>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct GridShard {
    pub name: Text,
    pub members: usize,
}

impl Grid {
    pub fn slots(&self) -> usize {
        let plain = (self.shards - self.spelt_out.len()).saturating_mul(self.members.max(1));
        self.spelt_out.iter().fold(plain, |sum, shard| sum.saturating_add(shard.members))
    }

    pub fn shards(&self) -> impl Iterator<Item = GridShard> {
        let plain = |index: usize| GridShard { name: index.to_string().into(), members: self.members };
        self.spelt_out.iter().cloned().chain((self.spelt_out.len()..self.shards).map(plain))
    }
}

impl Shape {
    pub fn grid(shards: usize, members: usize) -> Self {
        Self::Grids(vec![Grid { shards, members, ..Grid::default() }])
    }

    /// Whether it names the members of shards that the database has formed.
    pub fn has_members(&self) -> bool {
        matches!(self, Self::Later { observed, .. } if !observed.is_empty())
    }

    pub fn slots(&self) -> usize {
        match self {
            Self::Unknown => 0,
            Self::Grids(grids) => grids.iter().map(Grid::slots).fold(0, usize::saturating_add),
            Self::Followers { leaders, followers } => leaders + followers,
            // Even with no shard, a rolling update makes room for one.
            Self::Later { shards, members, .. } => (*shards).max(1).saturating_mul(*members),
        }
    }
}
