//! The `shard-by` setting: how a pod's shard follows from its name and labels.

use std::sync::Arc;

use foldhash::HashMap;

use super::values::{self, Parsed};
use crate::databases::database_name;
use crate::databases::redis::CreatedCluster;
use crate::model::{Labels, POD_INDEX_LABEL, POD_NAME_LABEL, Text, split_ordinal};
use crate::workload::tenant::original_pod_name;

const ACCEPTED: &str =
    "none, label:KEY, ordinal, ordinal-mod:N, ordinal-div:N, redis-create:N/R, list:0,2;1,3 or later";

/// The name of the shard of an unsharded database.
pub const ONLY_SHARD: &str = "0";

/// Users cannot write `RedisResized`, `Set`, `Followers` or `Unknown`. We choose those ourselves.
#[derive(Clone, Debug, PartialEq)]
pub enum ShardBy {
    /// All pods are one shard.
    None,
    /// The value of this label names the shard.
    Label(Text),
    /// Pods with the same ordinal, in different sets, are one shard.
    Ordinal,
    /// Takes the number of shards. With 3, the shards are {0,3} {1,4} {2,5}.
    OrdinalMod(usize),
    /// Takes the size of a shard. With 2, the shards are {0,1} {2,3} {4,5}.
    OrdinalDiv(usize),
    /// As `redis-cli --cluster create` pairs the pods.
    RedisCreate(CreatedCluster),
    /// Like `RedisCreate`, for a cluster that no longer has the size it was created with.
    RedisResized(CreatedCluster),
    /// The user lists each shard's ordinals.
    List(Arc<ShardList>),
    /// The database divides its pods into shards once they run, so no name or label tells a pod's shard.
    Later,
    /// Each StatefulSet is a shard, together with those whose names differ only by a role, such as `-replicas`.
    Set,
    /// A set of leaders and a set of followers, where follower `i` replicates leader `i mod leaders`.
    Followers { leaders: Option<usize>, before_resize: Option<SizeBeforeResize> },
    /// No pod's shard is known, for this reason.
    Unknown(&'static str),
}

/// The leaders and followers that there were before a resize. Those followers keep the leader that they had.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SizeBeforeResize {
    pub leaders: usize,
    pub followers: usize,
}

/// A pod's place in a shard that is named by a number.
#[derive(Clone, Copy, Debug, PartialEq)]
struct NumberedPlace {
    shard: usize,
    rank: usize,
}

impl ShardBy {
    pub fn parse(text: &str) -> Parsed<Self> {
        let (keyword, argument) = match text.split_once(':') {
            Some((keyword, argument)) => (keyword, Some(argument)),
            None => (text, None),
        };
        let parsed = match (keyword.trim().to_ascii_lowercase().as_str(), argument) {
            ("none", None) => Some(Self::None),
            ("ordinal", None) => Some(Self::Ordinal),
            ("later", None) => Some(Self::Later),
            ("label", Some(key)) => values::label_key(key).map(Self::Label),
            ("ordinal-mod", Some(count)) => values::count(count).ok().map(Self::OrdinalMod),
            ("ordinal-div", Some(count)) => values::count(count).ok().map(Self::OrdinalDiv),
            ("redis-create", Some(size)) => parse_created_cluster(size).map(Self::RedisCreate),
            ("list", Some(shards)) => ShardList::parse(shards).map(|list| Self::List(list.into())),
            _ => None,
        };
        parsed.ok_or(ACCEPTED)
    }

    pub fn is_by_ordinal(&self) -> bool {
        !matches!(self, Self::None | Self::Label(_) | Self::Set | Self::Later | Self::Unknown(_))
    }

    /// The distance from one ordinal of a shard to the next. None unless a scale-up adds members to existing shards.
    pub fn ordinal_step(&self) -> Option<usize> {
        match self {
            // Each pod has another value of these labels, so a new pod starts a new shard.
            Self::Label(key) if key.eq_ignore_ascii_case(POD_INDEX_LABEL) => None,
            Self::Label(key) if key.eq_ignore_ascii_case(POD_NAME_LABEL) => None,
            Self::None | Self::Label(_) | Self::Set => Some(1),
            Self::OrdinalMod(shards) => Some(*shards),
            _ => None,
        }
    }

    /// A pod's position in its shard, where its ordinal tells that.
    pub fn position(&self, pod_name: &str) -> Option<usize> {
        let (_, ordinal) = split_ordinal(pod_name)?;
        match self {
            Self::OrdinalMod(shards) => Some(ordinal / shards),
            Self::OrdinalDiv(members) => Some(ordinal % members),
            _ => None,
        }
    }

    /// The name of a pod's shard and the pod's rank there, or why the shard cannot be told. A shard's slots are
    /// sorted by rank. The first primary has rank 0, and so has every pod where the formula does not tell roles.
    pub fn locate(&self, pod_name: &str, labels: &Labels) -> Result<(Text, usize), String> {
        let pod_name = original_pod_name(labels).unwrap_or(pod_name);
        let set_and_ordinal =
            || split_ordinal(pod_name).ok_or("shard-by needs an ordinal, and the pod's name ends in none");
        let ordinal = || set_and_ordinal().map(|(_, ordinal)| ordinal);
        let NumberedPlace { shard, rank } = match self {
            Self::None | Self::Later => return Ok((ONLY_SHARD.into(), 0)),
            Self::Unknown(why) => return Err((*why).into()),
            Self::Label(key) => return Ok((shard_by_label(key, pod_name, labels)?, 0)),
            Self::Set => {
                let (set, _) = set_and_ordinal()?;
                return Ok((database_name(set).into(), 0));
            }
            Self::Ordinal => NumberedPlace { shard: ordinal()?, rank: 0 },
            Self::OrdinalMod(shards) => NumberedPlace { shard: ordinal()? % shards, rank: 0 },
            Self::OrdinalDiv(members) => NumberedPlace { shard: ordinal()? / members, rank: 0 },
            Self::RedisCreate(cluster) => {
                let Some(server) = cluster.pair(ordinal()?) else {
                    return Err(format!("its ordinal is past the {} nodes", cluster.servers()));
                };
                NumberedPlace { shard: server.shard, rank: server.rank }
            }
            Self::RedisResized(cluster) => {
                let server = cluster.pair_after_resize(ordinal()?);
                NumberedPlace { shard: server.shard, rank: server.rank }
            }
            Self::List(list) => {
                let (set, ordinal) = set_and_ordinal()?;
                list.find(set, ordinal).ok_or("its ordinal is not in the shard-by list")?
            }
            Self::Followers { leaders, before_resize } => {
                let (set, ordinal) = set_and_ordinal()?;
                place_leader_or_follower(set, ordinal, *leaders, *before_resize)?
            }
        };
        Ok((shard.to_string().into(), rank))
    }
}

/// Reads the `6/1` of `redis-create:6/1`.
fn parse_created_cluster(text: &str) -> Option<CreatedCluster> {
    let (servers, replicas) = text.split_once('/')?;
    CreatedCluster::new(values::count(servers).ok()?, replicas.trim().parse().ok()?)
}

fn shard_by_label(key: &str, pod_name: &str, labels: &Labels) -> Result<Text, String> {
    let key_as_spelt = labels.spelling(key);
    // Our templates leave out the two labels that repeat a StatefulSet pod's name, so the name stands in for them.
    if key_as_spelt.is_none()
        && let Some((_, ordinal)) = split_ordinal(pod_name)
    {
        if key.eq_ignore_ascii_case(POD_INDEX_LABEL) {
            return Ok(ordinal.to_string().into());
        }
        if key.eq_ignore_ascii_case(POD_NAME_LABEL) {
            return Ok(pod_name.into());
        }
    }
    match key_as_spelt.and_then(|key| labels.get(key)) {
        Some(shard) if !shard.is_empty() => Ok(shard.clone()),
        _ => Err(format!("it has no label {key}")),
    }
}

fn place_leader_or_follower(
    set: &str,
    ordinal: usize,
    leaders_now: Option<usize>,
    before_resize: Option<SizeBeforeResize>,
) -> Result<NumberedPlace, &'static str> {
    if set.ends_with("-leader") {
        return Ok(NumberedPlace { shard: ordinal, rank: 0 });
    }
    let leaders_when_paired = match before_resize {
        Some(before) if ordinal < before.followers => Some(before.leaders),
        _ => leaders_now,
    };
    match leaders_when_paired {
        Some(leaders) if leaders > 0 => Ok(NumberedPlace { shard: ordinal % leaders, rank: 1 }),
        _ => Err("the number of leaders is not known"),
    }
}

/// The shards of `list:0,4;1,5`, or of `list:leader-0,follower-1;leader-1,follower-0`.
#[derive(Debug, PartialEq)]
pub struct ShardList(HashMap<ListedPod, NumberedPlace>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct ListedPod {
    /// The last word of the set's name, such as `leader`. Empty for a pod of any set.
    set_suffix: Text,
    ordinal: usize,
}

impl ShardList {
    /// None if the list is empty, is malformed, or has a pod twice.
    fn parse(text: &str) -> Option<Self> {
        let mut places = HashMap::default();
        for (shard, members) in values::items(text, ';').enumerate() {
            for (rank, member) in values::items(members, ',').enumerate() {
                let (set_suffix, ordinal) = member.rsplit_once('-').unwrap_or(("", member));
                if member.starts_with('-') || !set_suffix.chars().all(|c| c.is_ascii_alphanumeric()) {
                    return None;
                }
                let pod =
                    ListedPod { set_suffix: set_suffix.to_ascii_lowercase().into(), ordinal: ordinal.parse().ok()? };
                if places.insert(pod, NumberedPlace { shard, rank }).is_some() {
                    return None;
                }
            }
        }
        if places.is_empty() { None } else { Some(Self(places)) }
    }

    /// An entry that names the pod's set wins over a bare ordinal.
    fn find(&self, set: &str, ordinal: usize) -> Option<NumberedPlace> {
        let with_suffix = |suffix: &str| self.0.get(&ListedPod { set_suffix: suffix.into(), ordinal }).copied();
        set.rsplit('-').next().and_then(with_suffix).or_else(|| with_suffix(""))
    }
}
