//! The database resources that no replica watches: those that `plan` expands, and those that it can only name.

use serde_json::{Value, json};

use super::definition::Unwatched;
use super::{opstree, percona, pravega, spotahome};

static ALL: &[&Unwatched] =
    &[&pravega::CLUSTER, &spotahome::FAILOVER, &opstree::REPLICATION, &opstree::SENTINEL, &percona::MONGODB];

/// A kind that ends in `Cluster` is a database if it, or its group, has one of these in its name.
const ENGINES: [&str; 24] = [
    "cassandra",
    "clickhouse",
    "cnpg",
    "cockroach",
    "couchbase",
    "crdb",
    "etcd",
    "innodb",
    "kafka",
    "kubeblocks",
    "mongo",
    "mysql",
    "opensearch",
    "percona",
    "pingcap",
    "postgres",
    "pulsar",
    "rabbitmq",
    "redis",
    "scylla",
    "stackgres",
    "valkey",
    "vitess",
    "zookeeper",
];
const OTHER_KINDS: [&str; 13] = [
    "CassandraDatacenter",
    "Dragonfly",
    "Elasticsearch",
    "Kafka",
    "KafkaNodePool",
    "Kubegres",
    "MariaDB",
    "MongoDB",
    "MongoDBCommunity",
    "MySQL",
    "PerconaServerMySQL",
    "Postgres",
    "Valkey",
];

/// The sets that a resource's operator would make. None for a kind that is not expanded.
pub fn sets_of_unwatched(resource: &Value) -> Option<Result<Vec<Value>, String>> {
    let text = |pointer: &str| resource.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (group, _) = text("/apiVersion").split_once('/')?;
    let known = ALL.iter().find(|known| (known.group, known.kind) == (group, text("/kind")))?;
    let annotations = resource.pointer("/metadata/annotations").filter(|_| known.copies_annotations);
    let mut inherited = json!({"metadata": {"namespace": text("/metadata/namespace")}});
    if let Some(annotations) = annotations {
        json_patch::merge(&mut inherited, &json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    }
    let sets = (known.sets)(text("/metadata/name"), resource.get("spec").unwrap_or(&Value::Null));
    Some(sets.map(|mut sets| {
        sets.iter_mut().for_each(|set| json_patch::merge(set, &inherited));
        sets
    }))
}

/// Whether a custom resource that is not read looks as if it makes database pods.
pub fn is_database_kind(api_version: &str, kind: &str) -> bool {
    let Some((group, _)) = api_version.split_once('/') else { return false };
    let names = format!("{kind}.{group}").to_ascii_lowercase();
    OTHER_KINDS.contains(&kind)
        || ALL.iter().any(|known| (known.group, known.kind) == (group, kind))
        || (kind.ends_with("Cluster") && ENGINES.iter().any(|engine| names.contains(engine)))
}
