//! `explain`: its flags, and how its result looks.
//!
//! `args` parses the flags and calls `commands::explain`. `wording` has the sentences for the parts of an
//! explanation, and `steps` those for the advice on moving a member. `text` and `json` both print these sentences.

mod args;
mod json;
mod steps;
mod text;
mod wording;

pub use self::args::ExplainArgs;
