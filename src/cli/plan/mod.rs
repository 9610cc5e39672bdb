//! `plan`: its flags, and how its result looks.
//!
//! `args` parses the flags, reads the files and calls `commands::plan`. The result is printed by `text` for a
//! terminal, by `json` for a program, and by `markdown` for a pull request.

mod args;
mod json;
mod markdown;
mod text;

pub use self::args::PlanArgs;
