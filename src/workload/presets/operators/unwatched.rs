//! The databases' custom resources that the server does not watch. `plan` expands some into the sets that their
//! operators would make. The others it can only recognise, and say that it did not check them.

use serde_json::{Value, json};

use super::definition::UnwatchedResource;
use super::fields::text;
use super::{opstree, percona, pravega, spotahome};

static EXPANDED_RESOURCES: &[&UnwatchedResource] =
    &[&pravega::CLUSTER, &spotahome::FAILOVER, &opstree::REPLICATION, &opstree::SENTINEL, &percona::MONGODB];

/// A kind that ends in `Cluster` is a database if its name, or its API group, contains one of these words.
const DATABASE_WORDS: [&str; 24] = [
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
/// Kinds of database whose names do not end in `Cluster`.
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

fn find_expanded(group: &str, kind: &str) -> Option<&'static UnwatchedResource> {
    EXPANDED_RESOURCES.iter().copied().find(|resource| resource.group == group && resource.kind == kind)
}

/// The sets that a resource's operator would make. None for a kind that is not expanded.
pub fn sets_of_unwatched(resource: &Value) -> Option<Result<Vec<Value>, String>> {
    let field = |pointer: &str| text(resource, pointer).unwrap_or_default();
    let (group, _) = field("/apiVersion").split_once('/')?;
    let definition = find_expanded(group, field("/kind"))?;
    let mut sets = match (definition.sets)(field("/metadata/name"), resource.get("spec").unwrap_or(&Value::Null)) {
        Ok(sets) => sets,
        Err(cause) => return Some(Err(cause)),
    };

    let mut inherited = json!({"metadata": {"namespace": field("/metadata/namespace")}});
    if definition.copies_annotations
        && let Some(annotations) = resource.pointer("/metadata/annotations")
    {
        json_patch::merge(&mut inherited, &json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    }
    for set in &mut sets {
        json_patch::merge(set, &inherited);
    }
    Some(Ok(sets))
}

/// Whether a custom resource that is not read looks as if it makes database pods.
pub fn is_database_kind(api_version: &str, kind: &str) -> bool {
    let Some((group, _)) = api_version.split_once('/') else { return false };
    let full_name = format!("{kind}.{group}").to_ascii_lowercase();
    OTHER_KINDS.contains(&kind)
        || find_expanded(group, kind).is_some()
        || (kind.ends_with("Cluster") && DATABASE_WORDS.iter().any(|word| full_name.contains(word)))
}
