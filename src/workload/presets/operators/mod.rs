//! What labels cannot say about an operator's databases.
//!
//! An operator's custom resource goes in as JSON. Out comes its `Shape`: how many shards it states, and of how many
//! members. For `plan`, samples of the pods that the operator would make come out too. Some operators also have a
//! formula that pairs their pods into shards.
//!
//! | File | Job |
//! | --- | --- |
//! | `definition` | What an operator's file must state |
//! | `watched` | The list of operators that a preset can name, or whose custom resources we watch |
//! | `unwatched` | The list of custom resources that only `plan` reads |
//! | `reader` | A preset's handle on its operator |
//! | `fields` | Reads single fields of a custom resource |
//! | `sample` | Builds sample pods and sets |
//! | every other file | One operator |
//!
//! An operator that needs code has one file here, and one entry in the list of `watched` or of `unwatched`.

mod altinity;
mod bitnami;
mod clickhouse;
mod cloudnative_pg;
mod crunchy;
mod definition;
mod fields;
mod ibm;
mod kubeblocks;
mod opstree;
mod percona;
mod pravega;
mod reader;
mod sample;
mod spotahome;
mod strimzi;
mod unwatched;
mod valkey;
mod watched;
mod zalando;

pub use self::definition::{FormulaInputs, PodSet, ResourceContent};
pub use self::reader::OperatorReader;
pub use self::unwatched::{is_database_kind, sets_of_unwatched};
