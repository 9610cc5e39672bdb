//! Whether a pod is a member, of which workload, and under which settings.
//!
//! One pod's name and template go in, with a `IdentityContext` that holds its namespace's owners and the configuration. A
//! `Recognition` comes out, which for a member holds its `Identity`. No other pod is looked at.
//!
//! For `orders-0`, `IdentityContext::identify` finds the StatefulSet `orders`, the preset `zalando-postgres` and the custom
//! resource `orders`. From those it names the workload `zalando-postgres.orders`, and gathers the settings.
//!
//! | File | Job |
//! | --- | --- |
//! | `origin` | The preset and the owners that a pod comes from, and the workload name that follows from them |
//! | `member` | `Identity`, the result for a member |
//! | `asking` | Whether its database is asked, for what, and with which login |
//! | `context` | The steps from a pod to its `Identity` |

mod asking;
mod context;
mod member;
mod origin;

pub use self::context::{IdentityContext, Recognition};
pub use self::member::{Identity, KeptPairing, NotCopies};
pub use self::origin::Origin;
