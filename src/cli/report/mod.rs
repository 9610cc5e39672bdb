//! How the report on a workload looks.
//!
//! In goes a `WorkloadReport` from `commands`. Out come JSON, a map and findings for a terminal, or an HTML page.
//!
//! | File | Job |
//! | --- | --- |
//! | `wording` | The phrase for each loss, fix, warning and guard, which every format shares |
//! | `json` | The fields of `-o json` and `-o yaml` |
//! | `findings` | The report as a list of labelled sentences, for the terminal and the page alike |
//! | `map` | The members in a grid of nodes by shards |
//! | `overview` | A workload in one line, and all workloads in one sentence |
//! | `text` | The map, the findings and the overview, for a terminal |
//! | `html` | The same as one page, from the template `page.html` |

mod findings;
mod html;
mod json;
mod map;
mod overview;
mod text;
mod wording;

pub use self::findings::redis_command;
pub use self::html::{PageHeader, html_page};
pub use self::json::{GuardJson, ReportJson, ZoneJson};
pub use self::overview::{headline, ready_count, summary};
pub use self::text::{draw, draw_overview};
pub use self::wording::{guard_summary, sync_sentences, zone_name};
