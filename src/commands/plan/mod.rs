//! `plan`: lays out manifests on made-up or dumped nodes, with no cluster.
//!
//! In go the manifests and the nodes. They are put into an `Index` of our own, the sandbox, where this folder plays
//! the parts of `kubectl apply`, the controllers, the operators and the scheduler. The placement itself is the
//! webhook's own code. Out comes a [`PlanResult`], with a report on each workload that the manifests concern.
//!
//! | File | Its part, in the order of a run |
//! | --- | --- |
//! | `input` | Sorts the manifests into the objects that can be applied, and the resources that cannot |
//! | `nodes` | Fills the sandbox with made-up nodes, or with a dump of a cluster |
//! | `apply` | `kubectl apply`, and then each owner's controller |
//! | `expand` | Makes the pods that a set or a custom resource calls for |
//! | `rollout` | Compares those pods with the ones that exist: which are added, removed or recreated |
//! | `sandbox` | The scheduler: binds each pod to its planned node |
//! | `run` | Calls the others, writes the reports, and decides the exit status |

mod apply;
mod expand;
mod input;
mod nodes;
mod rollout;
mod run;
mod sandbox;

pub use self::input::PlanInput;
pub use self::nodes::{MadeUpNodes, PlanNodes};
pub use self::run::{PlanOptions, PlanResult, PlanWarning, PlannedPod, UnsafeRollout, run};
