//! Where each shard's members run.

/// The zone and the node of one member. The numbers only tell zones and nodes apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MemberLocation {
    pub zone: usize,
    pub node: usize,
}

/// For each shard, where its members run. The primary comes first.
pub struct ShardLocations(pub Vec<Vec<MemberLocation>>);
