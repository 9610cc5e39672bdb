//! The pods that an operator would make from a custom resource, for planning before it has.

use serde_json::{Value, json};

use super::shape::{GridShard, list, name_or};
use super::{CustomKind, Shape};
use crate::workload::POD_NAME_LABEL;

/// A pod spec from the scheduling fields that operators copy from `source`.
fn pod_spec(resources: Option<&Value>, source: Option<&Value>) -> Value {
    let field = |name: &str| source.and_then(|source| source.get(name));
    let affinity = field("affinity").cloned().unwrap_or_else(|| json!({"nodeAffinity": field("nodeAffinity")}));
    json!({
        "containers": [{"name": "database", "resources": resources}],
        "nodeSelector": field("nodeSelector"), "tolerations": field("tolerations"), "affinity": affinity,
    })
}

fn pod(name: &str, labels: &Value, spec: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec})
}

/// A pod that its operator keeps through a StatefulSet.
fn numbered(name: &str, mut labels: Value, spec: &Value) -> Value {
    if let Some(labels) = labels.as_object_mut() {
        labels.insert(POD_NAME_LABEL.into(), name.into());
    }
    pod(name, &labels, spec)
}

impl CustomKind {
    /// The caller has checked the shape against the limit on slots.
    pub fn sample_pods(self, name: &str, spec: &Value, shape: &Shape) -> Vec<Value> {
        let mut pods = Vec::new();
        match shape {
            Shape::Unknown => {}
            Shape::Grids(_) if self == Self::Crunchy => {
                for (index, set) in list(spec, "/instances").iter().enumerate() {
                    for member in 0..set.get("replicas").and_then(Value::as_u64).unwrap_or(1) {
                        let instance = format!("{name}-{}-{member:04}", name_or(set, &format!("{index:02}")));
                        let key = |key: &str| format!("postgres-operator.crunchydata.com/{key}");
                        let labels = json!({key("cluster"): name, key("data"): "postgres", key("instance"): instance});
                        pods.push(numbered(
                            &format!("{instance}-0"),
                            labels,
                            &pod_spec(set.get("resources"), Some(set)),
                        ));
                    }
                }
            }
            Shape::Grids(grids) => {
                for (grid, cluster) in grids.iter().map(|grid| (grid, grid.cluster.as_deref().unwrap_or_default())) {
                    for shard in grid.shards() {
                        pods.extend(
                            (0..shard.members).map(|position| self.grid_pod(name, spec, cluster, &shard, position)),
                        );
                    }
                }
            }
            Shape::Followers { leaders, followers } => {
                for (role, section, count) in
                    [("leader", "redisLeader", leaders), ("follower", "redisFollower", followers)]
                {
                    let resources =
                        spec.pointer(&format!("/{section}/resources")).or(spec.pointer("/kubernetesConfig/resources"));
                    let (labels, spec) = (
                        json!({"redis_setup_type": "cluster", "cluster": name}),
                        pod_spec(resources, spec.get(section)),
                    );
                    pods.extend(
                        (0..*count).map(|ordinal| numbered(&format!("{name}-{role}-{ordinal}"), labels.clone(), &spec)),
                    );
                }
            }
            Shape::Later { .. } => {
                let labels = json!({"redis-operator.k8s.io/cluster-name": name});
                let spec = spec.pointer("/podTemplate/spec").cloned().unwrap_or_else(|| json!({}));
                pods.extend(
                    (0..shape.slots()).map(|index| pod(&format!("rediscluster-{name}-{index}"), &labels, &spec)),
                );
            }
        }
        pods
    }

    fn grid_pod(self, name: &str, spec: &Value, cluster: &str, shard: &GridShard, position: usize) -> Value {
        let replica = shard.positions.get(position).map_or_else(|| position.to_string(), ToString::to_string);
        let shard = &shard.name;
        let official = || pod_spec(spec.pointer("/containerTemplate/resources"), spec.get("podTemplate"));
        let flat = || pod_spec(spec.get("resources"), Some(spec));
        match self {
            Self::AltinityClickhouse | Self::AltinityKeeper => {
                let short = if self == Self::AltinityKeeper { "chk" } else { "chi" };
                let key = |key: &str| format!("{}/{key}", self.api().group);
                let labels = json!({key("app"): "chop", key(short): name, key("cluster"): cluster, key("shard"): shard, key("replica"): replica});
                numbered(
                    &format!("{short}-{name}-{cluster}-{shard}-{replica}-0"),
                    labels,
                    &altinity_spec(spec, cluster, position),
                )
            }
            Self::Clickhouse => {
                let labels = json!({
                    "app": format!("{name}-clickhouse"), "clickhouse.com/role": "clickhouse-server",
                    "clickhouse.com/shard-id": shard, "clickhouse.com/replica-id": replica,
                });
                numbered(&format!("{name}-clickhouse-{shard}-{replica}-0"), labels, &official())
            }
            Self::ClickhouseKeeper => {
                let labels = json!({"app": format!("{name}-keeper"), "clickhouse.com/role": "clickhouse-keeper"});
                numbered(&format!("{name}-keeper-{replica}-0"), labels, &official())
            }
            Self::Valkey => {
                let labels = json!({
                    "app.kubernetes.io/component": "valkey-node", "valkey.io/cluster": name,
                    "valkey.io/shard-index": shard, "valkey.io/node-index": replica,
                });
                numbered(&format!("valkey-{name}-{shard}-{replica}-0"), labels, &flat())
            }
            Self::CloudnativePg => {
                let instance = format!("{name}-{}", position + 1);
                let labels =
                    json!({"cnpg.io/cluster": name, "cnpg.io/podRole": "instance", "cnpg.io/instanceName": instance});
                pod(&instance, &labels, &pod_spec(spec.get("resources"), spec.get("affinity")))
            }
            _ => {
                numbered(&format!("{name}-{position}"), json!({"application": "spilo", "cluster-name": name}), &flat())
            }
        }
    }
}

/// The pod template named by the replica, the cluster or the defaults, in that order.
fn altinity_spec(spec: &Value, cluster: &str, position: usize) -> Value {
    let cluster = list(spec, "/configuration/clusters").iter().find(|known| name_or(known, &"cluster") == *cluster);
    let replica = cluster.and_then(|cluster| list(cluster, "/layout/replicas").get(position));
    let chosen =
        [replica, cluster, spec.get("defaults")].into_iter().find_map(|level| level?.pointer("/templates/podTemplate"));
    let template = list(spec, "/templates/podTemplates").iter().find(|template| template.get("name") == chosen);
    template.and_then(|template| template.get("spec")).cloned().unwrap_or_else(|| json!({}))
}
