//! What labels cannot say: pairing formulas, and the custom resources that state a shape.

mod bitnami;
mod ibm;
mod samples;
mod shape;

use serde::{Deserialize, Serialize};

pub use self::bitnami::RedisScript;
pub use self::ibm::LiveShard;
pub use self::shape::{Grid, Shape};
use super::identity::Lineage;
use super::{Kind, Owners, ShardBy, Template};
use crate::placement::{Labels, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CustomKind {
    AltinityClickhouse,
    AltinityKeeper,
    Clickhouse,
    ClickhouseKeeper,
    Zalando,
    CloudnativePg,
    Crunchy,
    IbmRedis,
    OtRedisCluster,
    Valkey,
    StrimziPodSet,
    InstanceSet,
}

pub struct Api {
    pub group: &'static str,
    /// Tried in this order. The fields that are read are the same in each.
    pub versions: &'static [&'static str],
    pub kind: &'static str,
}

impl CustomKind {
    pub const ALL: [Self; 12] = [
        Self::AltinityClickhouse,
        Self::AltinityKeeper,
        Self::Clickhouse,
        Self::ClickhouseKeeper,
        Self::Zalando,
        Self::CloudnativePg,
        Self::Crunchy,
        Self::IbmRedis,
        Self::OtRedisCluster,
        Self::Valkey,
        Self::StrimziPodSet,
        Self::InstanceSet,
    ];

    pub fn api(self) -> Api {
        let (group, versions, kind): (_, &[_], _) = match self {
            Self::AltinityClickhouse => ("clickhouse.altinity.com", &["v1"], "ClickHouseInstallation"),
            Self::AltinityKeeper => ("clickhouse-keeper.altinity.com", &["v1"], "ClickHouseKeeperInstallation"),
            Self::Clickhouse => ("clickhouse.com", &["v1alpha1"], "ClickHouseCluster"),
            Self::ClickhouseKeeper => ("clickhouse.com", &["v1alpha1"], "KeeperCluster"),
            Self::Zalando => ("acid.zalan.do", &["v1"], "postgresql"),
            Self::CloudnativePg => ("postgresql.cnpg.io", &["v1"], "Cluster"),
            Self::Crunchy => ("postgres-operator.crunchydata.com", &["v1beta1", "v1"], "PostgresCluster"),
            Self::IbmRedis => ("db.ibm.com", &["v1alpha1"], "RedisCluster"),
            Self::OtRedisCluster => ("redis.redis.opstreelabs.in", &["v1beta2", "v1beta1"], "RedisCluster"),
            Self::Valkey => ("valkey.io", &["v1alpha1"], "ValkeyCluster"),
            Self::StrimziPodSet => ("core.strimzi.io", &["v1", "v1beta2"], "StrimziPodSet"),
            Self::InstanceSet => ("workloads.kubeblocks.io", &["v1", "v1alpha1"], "InstanceSet"),
        };
        Api { group, versions, kind }
    }

    /// Whether it is its operator's own kind of StatefulSet.
    pub fn is_set(self) -> bool {
        matches!(self, Self::StrimziPodSet | Self::InstanceSet)
    }
}

/// The code behind a preset.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reader {
    AltinityClickhouse,
    AltinityKeeper,
    Clickhouse,
    ClickhouseKeeper,
    Zalando,
    CloudnativePg,
    Crunchy,
    IbmRedis,
    OtRedisCluster,
    Valkey,
    BitnamiRedisCluster,
}

impl Reader {
    /// The custom resource behind a pod.
    pub fn resource(self, labels: &Labels, set: Option<&str>) -> Option<(Kind, Text)> {
        let (kind, name) = match self {
            Self::AltinityClickhouse => (CustomKind::AltinityClickhouse, labels.value("clickhouse.altinity.com/chi")),
            Self::AltinityKeeper => (CustomKind::AltinityKeeper, labels.value("clickhouse-keeper.altinity.com/chk")),
            Self::Clickhouse => (CustomKind::Clickhouse, labels.value("app")?.strip_suffix("-clickhouse")),
            Self::ClickhouseKeeper => (CustomKind::ClickhouseKeeper, labels.value("app")?.strip_suffix("-keeper")),
            Self::Zalando => (CustomKind::Zalando, labels.value("cluster-name")),
            Self::CloudnativePg => (CustomKind::CloudnativePg, labels.value("cnpg.io/cluster")),
            Self::Crunchy => (CustomKind::Crunchy, labels.value("postgres-operator.crunchydata.com/cluster")),
            Self::IbmRedis => (CustomKind::IbmRedis, labels.value("redis-operator.k8s.io/cluster-name")),
            Self::Valkey => (CustomKind::Valkey, labels.value("valkey.io/cluster")),
            // The resource's own labels can overwrite those on its pods, but not the sets' names.
            Self::OtRedisCluster => {
                let by_set = set.and_then(|set| set.strip_suffix("-leader").or(set.strip_suffix("-follower")));
                (CustomKind::OtRedisCluster, by_set.or(labels.value("cluster")))
            }
            Self::BitnamiRedisCluster => return None,
        };
        Some((Kind::Custom(kind), name?.into()))
    }

    /// Which of its resource's clusters a pod is in, where a resource holds several.
    pub fn cluster(self, labels: &Labels) -> Option<&Text> {
        match self {
            Self::AltinityClickhouse => labels.get("clickhouse.altinity.com/cluster"),
            Self::AltinityKeeper => labels.get("clickhouse-keeper.altinity.com/cluster"),
            _ => None,
        }
    }

    /// The pairing that the database is given at creation. Redis may since have changed it.
    pub fn formula(self, template: &Template, lineage: &Lineage, owners: &Owners) -> Option<ShardBy> {
        let replicas = |name: &str| Some(owners.get(Kind::StatefulSet, name)?.set.as_ref()?.replicas.count());
        match self {
            Self::BitnamiRedisCluster => {
                let nodes = |script: RedisScript| script.nodes.or_else(|| replicas(&lineage.set_key.as_ref()?.1));
                let formula =
                    template.redis_script.and_then(|script| ShardBy::redis_create(nodes(script)?, script.replicas));
                Some(formula.unwrap_or(ShardBy::Unknown(
                    "its start script gives no replica count; set shardspread.io/shard-by",
                )))
            }
            Self::OtRedisCluster => {
                let leaders = match lineage.resource.as_ref().map(|resource| &resource.shape) {
                    Some(Shape::Followers { leaders, .. }) => Some(*leaders),
                    _ => lineage.resource_key.as_ref().and_then(|(_, name)| replicas(&format!("{name}-leader"))),
                };
                Some(ShardBy::Followers { leaders })
            }
            _ => None,
        }
    }
}
