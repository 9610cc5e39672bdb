//! What an operator's file must state. No field has a default, so leaving one out does not compile.

use serde_json::Value;

pub use crate::model::Api;
use crate::model::{Labels, RedisScript, Shape};
use crate::workload::sharding::ShardBy;

pub struct Operator {
    /// What a preset's `reader` calls it.
    pub reader: Option<&'static str>,
    pub resource: Option<CustomResource>,
    pub formula: Option<fn(&FormulaInputs<'_>) -> ShardBy>,
    /// Whether a Redis start script marks its pods, whatever their labels.
    pub is_recognised_by_script: bool,
}

pub struct CustomResource {
    pub api: Api,
    pub content: Content,
}

pub enum Content {
    Database(Database),
    PodSet(PodSet),
}

/// A resource that describes a whole database.
pub struct Database {
    /// The resource's name, from a pod's labels and the name of its set.
    pub name_of: for<'a> fn(&'a Labels, Option<&'a str>) -> Option<&'a str>,
    /// The label that tells the clusters of one resource apart.
    pub cluster_label: Option<&'static str>,
    /// The field of `spec` whose `false` says that its user wants no disruption budget.
    pub budget_switch: Option<&'static str>,
    /// From `spec` and `status`, with the operator's own defaults. Fails with what makes no sense.
    pub shape: fn(&Value, &Value) -> Result<Shape, String>,
    /// The pods that the operator would make from a name, a `spec` and a shape within the limit on slots.
    pub sample_pods: fn(&str, &Value, &Shape) -> Vec<Value>,
    /// The hard rules in a `spec` that those pods do not get.
    pub unmodelled_rules: fn(&Value) -> Vec<String>,
}

/// An operator's own kind of StatefulSet.
pub struct PodSet {
    /// Whether `spec.pods` spells out each pod, in place of a template and a count.
    pub lists_pods: bool,
    /// The labels that its controller adds to the template's.
    pub pod_labels: &'static [(&'static str, &'static str)],
    /// The set's name, from the kind of a pod's controller and the pod's labels, where that controller
    /// only stands between the two.
    pub set_behind: fn(&str, &Labels) -> Option<String>,
}

/// A resource that only `plan` reads. In a cluster, its operator's sets say all that is needed.
pub struct Unwatched {
    pub group: &'static str,
    pub kind: &'static str,
    /// The StatefulSets and Deployments that its operator would make from a name and a `spec`.
    pub sets: fn(&str, &Value) -> Result<Vec<Value>, String>,
    /// Whether its operator copies the resource's annotations to the pods.
    pub copies_annotations: bool,
}

pub struct FormulaInputs<'a> {
    pub script: Option<RedisScript>,
    pub set_name: Option<&'a str>,
    pub resource_name: Option<&'a str>,
    pub shape: Option<&'a Shape>,
    /// The size of a StatefulSet in the pod's namespace.
    pub replicas_of: &'a dyn Fn(&str) -> Option<usize>,
}
