//! `plan`: lays out manifests on a cluster, a dump of one or made-up nodes, and says what gets worse. It writes nothing.
//!
//! In go the manifests and the nodes. They are put into an `Index` of our own, the sandbox, where this folder plays
//! the parts of `kubectl apply`, the controllers, the operators and the scheduler. The placement itself is the
//! webhook's own code. Out comes a [`PlanResult`], with a report on each workload that the manifests concern.
//!
//! | File | Its part, in the order of a run |
//! | --- | --- |
//! | `input` | Sorts the manifests into the objects that can be applied, and the resources that cannot |
//! | `nodes` | Fills the sandbox with the cluster, a dump of it, or made-up nodes |
//! | `apply` | `kubectl apply`, and then each owner's controller |
//! | `expand` | Makes the pods that a set or a custom resource calls for |
//! | `rollout` | Compares those pods with the ones that exist: which are added, removed or recreated |
//! | `volumes` | Finds a storage class that would place new volumes in our stead |
//! | `sandbox` | The scheduler: binds each pod to its planned node |
//! | `compare` | Pairs each workload with what it was before |
//! | `standing` | The ways in which a workload can get worse |
//! | `run` | Calls the others, writes the reports, and decides the exit status |

mod apply;
mod compare;
mod expand;
mod input;
mod nodes;
mod rollout;
mod run;
mod sandbox;
mod standing;
mod volumes;

pub use self::compare::WorseWorkload;
pub use self::input::PlanInput;
pub use self::nodes::{MadeUpNodes, StartingCluster};
pub use self::run::{PlanOptions, PlanResult, PlanWarning, PlannedPod, UnsafeRollout, run};
