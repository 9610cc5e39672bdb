//! From a pod's name and labels to its shard.

use std::sync::Arc;

use foldhash::HashMap;

use super::tenant::original_pod_name;
use super::unrelated::database_name;
use super::values::{self, Parsed};
use crate::model::{Labels, POD_INDEX_LABEL, POD_NAME_LABEL, Text, split_ordinal};

const ACCEPTED: &str =
    "none, label:KEY, ordinal, ordinal-mod:N, ordinal-div:N, redis-create:N/R, list:0,2;1,3 or later";

/// The shard of an unsharded database.
pub const ONLY_SHARD: &str = "0";

/// For the last word of a set's name (empty for any set) and an ordinal: a shard and a rank.
type Listing = HashMap<(Text, usize), (usize, usize)>;

#[derive(Clone, Debug, PartialEq)]
pub enum ShardBy {
    None,
    Label(Text),
    Ordinal,
    OrdinalMod(usize),
    OrdinalDiv(usize),
    RedisCreate {
        nodes: usize,
        replicas: usize,
    },
    /// As it was created. Further ordinals are taken to form new shards of the same size, in order.
    RedisResized {
        nodes: usize,
        replicas: usize,
    },
    List(Arc<Listing>),
    Later,
    /// Each StatefulSet is a shard, together with those whose names differ only by a role, such as `-replicas`.
    Set,
    /// Follower `i` replicates leader `i mod leaders`.
    Followers {
        leaders: Option<usize>,
        /// The leaders and followers before a resize. Those followers keep their leader.
        before: Option<(usize, usize)>,
    },
    /// Why no pod's shard can be told.
    Unknown(&'static str),
}

impl ShardBy {
    pub fn parse(text: &str) -> Parsed<Self> {
        let (word, argument) = text.split_once(':').map_or((text, None), |(word, rest)| (word, Some(rest)));
        let parsed = match (word.trim().to_ascii_lowercase().as_str(), argument) {
            ("none", None) => Some(Self::None),
            ("ordinal", None) => Some(Self::Ordinal),
            ("later", None) => Some(Self::Later),
            ("label", Some(key)) => values::label_key(key).map(Self::Label),
            ("ordinal-mod", Some(count)) => values::count(count).ok().map(Self::OrdinalMod),
            ("ordinal-div", Some(count)) => values::count(count).ok().map(Self::OrdinalDiv),
            ("redis-create", Some(counts)) => (counts.split_once('/')).and_then(|(nodes, replicas)| {
                Self::redis_create(values::count(nodes).ok()?, replicas.trim().parse().ok()?)
            }),
            ("list", Some(shards)) => listing(shards).map(|listing| Self::List(listing.into())),
            _ => None,
        };
        parsed.ok_or(ACCEPTED)
    }

    pub fn redis_create(nodes: usize, replicas: usize) -> Option<Self> {
        (replicas < nodes).then_some(Self::RedisCreate { nodes, replicas })
    }

    pub fn is_by_ordinal(&self) -> bool {
        !matches!(self, Self::None | Self::Label(_) | Self::Set | Self::Later | Self::Unknown(_))
    }

    /// The distance between two ordinals of one shard, where a scale-up adds members to it.
    pub fn stride(&self) -> Option<usize> {
        match self {
            Self::Label(key) if [POD_INDEX_LABEL, POD_NAME_LABEL].iter().any(|own| own.eq_ignore_ascii_case(key)) => {
                None
            }
            Self::None | Self::Label(_) | Self::Set => Some(1),
            Self::OrdinalMod(shards) => Some(*shards),
            _ => None,
        }
    }

    /// A pod's position in its shard, where its ordinal tells that.
    pub fn position(&self, name: &str) -> Option<usize> {
        let (_, ordinal) = split_ordinal(name)?;
        match self {
            Self::OrdinalMod(shards) => Some(ordinal / shards),
            Self::OrdinalDiv(members) => Some(ordinal % members),
            _ => None,
        }
    }

    /// A pod's shard and its rank there (the first primary is 0), or why that cannot be told.
    pub fn locate(&self, name: &str, labels: &Labels) -> Result<(Text, usize), String> {
        let name = original_pod_name(labels).unwrap_or(name);
        let numbered = || split_ordinal(name).ok_or("shard-by needs an ordinal, and the pod's name ends in none");
        let (shard, rank) = match self {
            Self::None | Self::Later => return Ok((ONLY_SHARD.into(), 0)),
            Self::Unknown(why) => return Err((*why).into()),
            Self::Label(key) => {
                // Templates leave out the two labels that repeat a StatefulSet pod's name.
                if labels.spelling(key).is_none() && split_ordinal(name).is_some() {
                    if key.eq_ignore_ascii_case(POD_INDEX_LABEL) {
                        return Ok((numbered()?.1.to_string().into(), 0));
                    } else if key.eq_ignore_ascii_case(POD_NAME_LABEL) {
                        return Ok((name.into(), 0));
                    }
                }
                let value = labels.spelling(key).and_then(|key| labels.get(key)).filter(|value| !value.is_empty());
                return value.map(|shard| (shard.clone(), 0)).ok_or_else(|| format!("it has no label {key}"));
            }
            Self::Set => return Ok((database_name(numbered()?.0).into(), 0)),
            Self::Ordinal => (numbered()?.1, 0),
            Self::OrdinalMod(shards) => (numbered()?.1 % shards, 0),
            Self::OrdinalDiv(members) => (numbered()?.1 / members, 0),
            Self::RedisCreate { nodes, replicas } => redis_create(numbered()?.1, *nodes, *replicas)
                .ok_or_else(|| format!("its ordinal is past the {nodes} nodes"))?,
            Self::RedisResized { nodes, replicas } => {
                let (ordinal, size) = (numbered()?.1, replicas + 1);
                let added = ordinal.saturating_sub(*nodes);
                redis_create(ordinal, *nodes, *replicas).unwrap_or((nodes / size + added / size, added % size))
            }
            Self::List(listing) => {
                let (set, ordinal) = numbered()?;
                let find = |word: &str| listing.get(&(word.into(), ordinal));
                *set.rsplit('-')
                    .next()
                    .and_then(find)
                    .or_else(|| find(""))
                    .ok_or("its ordinal is not in the shard-by list")?
            }
            Self::Followers { leaders, before } => match numbered()? {
                (set, ordinal) if set.ends_with("-leader") => (ordinal, 0),
                (_, ordinal) => {
                    let kept = before.filter(|(_, followers)| ordinal < *followers).map(|(leaders, _)| leaders);
                    (
                        ordinal
                            % kept
                                .or(*leaders)
                                .filter(|count| *count > 0)
                                .ok_or("the number of leaders is not known")?,
                        1,
                    )
                }
            },
        };
        Ok((shard.to_string().into(), rank))
    }
}

/// The pairing that `redis-cli --cluster create` gives to servers on distinct addresses.
///
/// The first ordinals are the primaries. The rest are rotated by one and handed out `replicas` at a
/// time, then one to each shard: six nodes with one replica give {0,4} {1,5} {2,3}.
fn redis_create(ordinal: usize, nodes: usize, replicas: usize) -> Option<(usize, usize)> {
    let primaries = nodes / (replicas + 1);
    if ordinal < primaries {
        return Some((ordinal, 0));
    }
    let spare = nodes - primaries;
    let turn = (ordinal < nodes).then(|| (ordinal - primaries + spare - 1) % spare)?;
    Some((turn.checked_sub(primaries * replicas).map_or_else(|| turn / replicas, |extra| extra % primaries), 1))
}

fn listing(text: &str) -> Option<Listing> {
    let mut listing = Listing::default();
    for (shard, members) in values::items(text, ';').enumerate() {
        for (rank, member) in values::items(members, ',').enumerate() {
            let (word, ordinal) = member.rsplit_once('-').unwrap_or(("", member));
            let is_word = word.chars().all(|c| c.is_ascii_alphanumeric()) && !member.starts_with('-');
            let key = (word.to_ascii_lowercase().into(), ordinal.parse().ok().filter(|_| is_word)?);
            if listing.insert(key, (shard, rank)).is_some() {
                return None;
            }
        }
    }
    Some(listing).filter(|listing| !listing.is_empty())
}
