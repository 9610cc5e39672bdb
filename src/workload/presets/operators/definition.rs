//! What an operator's file must state. No field has a default, so a file that leaves a field out does not compile.

use serde_json::Value;

pub use crate::model::CustomResourceApi;
use crate::model::{Labels, RedisScript, Shape};
use crate::workload::settings::ShardBy;

/// All the code for one operator or chart.
pub struct OperatorDefinition {
    /// What a preset's `reader` field calls this operator. None if no preset needs to.
    pub reader_name: Option<&'static str>,
    /// The custom resource that we watch. A chart has none.
    pub resource: Option<CustomResource>,
    /// How the operator pairs its pods into shards, where no label says so.
    pub formula: Option<fn(&FormulaInputs<'_>) -> ShardBy>,
    /// Whether a Redis start script marks a pod as this operator's, whatever the pod's labels.
    pub is_recognised_by_script: bool,
}

pub struct CustomResource {
    pub api: CustomResourceApi,
    pub content: ResourceContent,
}

/// What a custom resource describes.
pub enum ResourceContent {
    Database(DatabaseResource),
    PodSet(PodSet),
}

/// A custom resource that describes a whole database.
pub struct DatabaseResource {
    /// Finds the resource's name, from a pod's labels and the name of the pod's set.
    pub resource_name: for<'a> fn(&'a Labels, Option<&'a str>) -> Option<&'a str>,
    /// The pod label that tells the clusters of one resource apart, where a resource can hold several.
    pub cluster_label: Option<&'static str>,
    /// A JSON pointer to the field of `spec` whose `false` says that the user wants no PodDisruptionBudget.
    pub budget_switch: Option<&'static str>,
    /// Takes `spec` and `status`, and applies the operator's own defaults. The error says what makes no sense.
    pub shape: fn(&Value, &Value) -> Result<Shape, String>,
    /// The pods that the operator would make. Takes the resource's name, its `spec`, and its shape, which the caller
    /// has checked against the limit on slots.
    pub sample_pods: fn(&str, &Value, &Shape) -> Vec<Value>,
    /// Names the hard scheduling rules in a `spec` that the sample pods do not get.
    pub unmodelled_rules: fn(&Value) -> Vec<String>,
}

/// An operator's own kind of StatefulSet.
pub struct PodSet {
    /// Whether `spec.pods` spells out each pod, in place of a template and a count.
    pub lists_pods: bool,
    /// The labels that the set's controller adds to those of the template.
    pub pod_labels: &'static [(&'static str, &'static str)],
    /// Finds the set's name, where a pod's controller only stands between the pod and the set. Takes that
    /// controller's kind and the pod's labels.
    pub set_behind: fn(&str, &Labels) -> Option<String>,
}

/// A custom resource that only `plan` reads. In a cluster, the sets that its operator makes say all that we need.
pub struct UnwatchedResource {
    pub group: &'static str,
    pub kind: &'static str,
    /// The StatefulSets and Deployments that the operator would make. Takes the resource's name and its `spec`.
    pub sets: fn(&str, &Value) -> Result<Vec<Value>, String>,
    /// Whether the operator copies the resource's annotations to the pods.
    pub copies_annotations: bool,
}

/// What is known of one pod, for its operator's formula.
pub struct FormulaInputs<'a> {
    pub script: Option<RedisScript>,
    pub set_name: Option<&'a str>,
    pub resource_name: Option<&'a str>,
    /// None unless the custom resource has been read.
    pub shape: Option<&'a Shape>,
    /// Looks up the size of a StatefulSet in the pod's namespace, by its name.
    pub replicas_of: &'a dyn Fn(&str) -> Option<usize>,
}
