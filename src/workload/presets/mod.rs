//! Presets: how each operator or chart labels its pods, so that its users need no annotations.
//!
//! `presets.yaml` and the user's `--config` file go in, and a `Config` comes out. Given a pod's template, the `Config`
//! finds the preset that matches. The preset then names the pod's workload, and tells its role from its labels.
//!
//! | Path | Job |
//! | --- | --- |
//! | `presets.yaml` | The built-in presets. A database that labels can describe needs only an entry there |
//! | `config` | Reads the built-in presets and `--config` |
//! | `preset` | The fields of a preset, and what they say about a member |
//! | `matching` | Whether a pod matches a preset |
//! | `grouping` | Which of the matching pods are one workload: its name, and a selector for it |
//! | `field_types`, `patterns` | The types of a preset's fields, each checked as it is read |
//! | `checked` | Checks a YAML value while the parser still knows its line |
//! | `operators/` | Code for what labels cannot say, such as the size that a custom resource states |

mod checked;
mod config;
mod field_types;
mod grouping;
mod matching;
mod operators;
mod patterns;
mod preset;

pub use self::config::Config;
pub use self::operators::{
    FormulaInputs, OperatorReader, PodSet, ResourceContent, is_database_kind, sets_of_unwatched,
};
pub use self::preset::{Failover, OnHeldRollout, OperatorSwitchover, Preset, SetsPerDatabase};
