//! The shape that a custom resource states.

use serde_json::Value;

use super::CustomKind;
use super::ibm::{self, LiveShard};
use crate::placement::Text;

#[derive(Clone, Debug, Default, PartialEq)]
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
        live: Option<Vec<LiveShard>>,
    },
}

/// Counts are kept as counts, so that a huge one costs nothing until it has been checked.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grid {
    pub cluster: Option<Text>,
    shards: usize,
    members: usize,
    positions: Vec<Text>,
    /// The first shards, where the resource spells them out.
    spelt_out: Vec<GridShard>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GridShard {
    pub name: Text,
    pub members: usize,
    /// The names of the first positions. The others are named by their number.
    pub positions: Vec<Text>,
}

impl Grid {
    pub fn slots(&self) -> usize {
        let plain = (self.shards - self.spelt_out.len()).saturating_mul(self.members.max(1));
        self.spelt_out.iter().fold(plain, |sum, shard| sum.saturating_add(shard.members))
    }

    pub fn shards(&self) -> impl Iterator<Item = GridShard> {
        let plain = |index: usize| GridShard {
            name: index.to_string().into(),
            members: self.members,
            positions: self.positions.clone(),
        };
        self.spelt_out.iter().cloned().chain((self.spelt_out.len()..self.shards).map(plain))
    }
}

pub(super) fn list<'a>(value: &'a Value, pointer: &str) -> &'a [Value] {
    value.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn count(value: &Value, pointer: &str) -> Result<Option<usize>, String> {
    let number = match value.pointer(pointer) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) => text.trim().parse::<u32>().ok(),
        Some(other) => other.as_u64().and_then(|number| u32::try_from(number).ok()),
    };
    let field = pointer.rsplit('/').next().unwrap_or_default();
    number.map(|number| Some(number as usize)).ok_or_else(|| format!("its {field} is not a count"))
}

pub(super) fn name_or(value: &Value, fallback: &dyn ToString) -> Text {
    let name = value.get("name").and_then(|name| serde::Deserialize::deserialize(name).ok());
    name.unwrap_or_else(|| fallback.to_string().into())
}

fn names(values: &[Value]) -> Vec<Text> {
    values.iter().enumerate().map(|(index, value)| name_or(value, &index)).collect()
}

fn plain(shards: usize, members: usize) -> Shape {
    Shape::Grids(vec![Grid { shards, members, ..Grid::default() }])
}

/// A layout may count shards and replicas, or list them by shard, by replica, or both.
fn altinity(cluster: &Value) -> Result<Grid, String> {
    let (shards, replicas) = (list(cluster, "/layout/shards"), list(cluster, "/layout/replicas"));
    let members = count(cluster, "/layout/replicasCount")?.unwrap_or(0).max(replicas.len()).max(1);
    let mut total = count(cluster, "/layout/shardsCount")?.unwrap_or(0).max(shards.len()).max(1);
    for replica in replicas {
        total = total.max(count(replica, "/shardsCount")?.unwrap_or(0)).max(list(replica, "/shards").len());
    }
    let spelt_out = shards.iter().enumerate().map(|(index, shard)| {
        let hosts = list(shard, "/replicas");
        let own = count(shard, "/replicasCount")?.unwrap_or(0).max(hosts.len());
        Ok(GridShard {
            name: name_or(shard, &index),
            members: if own > 0 { own } else { members },
            positions: names(replicas),
        })
    });
    let spelt_out = spelt_out.collect::<Result<_, String>>()?;
    Ok(Grid {
        cluster: Some(name_or(cluster, &"cluster")),
        shards: total,
        members,
        positions: names(replicas),
        spelt_out,
    })
}

impl CustomKind {
    /// The shape, or what makes no sense. Defaults are each operator's own.
    pub fn shape(self, spec: &Value, status: &Value) -> Result<Shape, String> {
        let or = |pointer: &str, default: usize| count(spec, pointer).map(|count| count.unwrap_or(default));
        Ok(match self {
            Self::AltinityClickhouse | Self::AltinityKeeper => {
                Shape::Grids(list(spec, "/configuration/clusters").iter().map(altinity).collect::<Result<_, _>>()?)
            }
            Self::Clickhouse => plain(or("/shards", 1)?, or("/replicas", 3)?),
            Self::ClickhouseKeeper => plain(1, or("/replicas", 3)?),
            Self::Zalando => plain(1, or("/numberOfInstances", 1)?),
            Self::CloudnativePg => plain(1, or("/instances", 1)?),
            Self::Valkey => plain(or("/shards", 1)?, or("/replicas", 0)? + 1),
            Self::Crunchy => {
                let sets =
                    list(spec, "/instances").iter().map(|set| count(set, "/replicas").map(|count| count.unwrap_or(1)));
                plain(1, sets.sum::<Result<_, _>>()?)
            }
            Self::OtRedisCluster => {
                let size = or("/clusterSize", 3)?;
                Shape::Followers {
                    leaders: or("/redisLeader/replicas", size)?,
                    followers: or("/redisFollower/replicas", size)?,
                }
            }
            Self::IbmRedis => Shape::Later {
                shards: or("/numberOfPrimaries", 3)?,
                members: or("/replicationFactor", 1)? + 1,
                live: ibm::live_shards(status)?,
            },
            Self::StrimziPodSet | Self::InstanceSet => Shape::Unknown,
        })
    }
}

impl Shape {
    /// Whether it names the members of shards that the database has formed.
    pub fn has_members(&self) -> bool {
        matches!(self, Self::Later { live: Some(live), .. } if !live.is_empty())
    }

    pub fn slots(&self) -> usize {
        match self {
            Self::Unknown => 0,
            Self::Grids(grids) => grids.iter().map(Grid::slots).fold(0, usize::saturating_add),
            Self::Followers { leaders, followers } => leaders + followers,
            Self::Later { shards, members, .. } => shards.saturating_mul(*members),
        }
    }
}
