//! The labels on the objects that shardspread creates, each as a key and a value.

/// Marks the PodDisruptionBudgets, the shared records and the Secret that are ours.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "shardspread");
/// Velero would restore a budget without its owner, perhaps into a cluster where nothing keeps the budget up to date.
pub const NO_BACKUP: (&str, &str) = ("velero.io/exclude-from-backup", "true");
