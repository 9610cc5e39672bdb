//! `presets`.

use anyhow::Context;
use serde::Serialize;

use super::input::ConfigFlag;
use super::output::{BOLD, Done, Format, PLAIN, cell};
use crate::workload::Preset;

#[derive(clap::Args)]
pub struct Presets {
    /// The preset to print
    name: Option<String>,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
    #[command(flatten)]
    config: ConfigFlag,
}

#[derive(Serialize)]
struct File<'a> {
    presets: Vec<&'a Preset>,
}

impl Presets {
    pub fn run(self) -> anyhow::Result<Done> {
        let config = self.config.load()?;
        let mut presets: Vec<_> = config.presets.iter().map(AsRef::as_ref).collect();
        let mut format = self.output;
        if let Some(name) = &self.name {
            let found = presets.iter().find(|preset| preset.name.text().eq_ignore_ascii_case(name.trim()));
            presets =
                vec![found.with_context(|| format!("there is no preset {name:?}; `shardspread presets` lists them"))?];
            format = if format == Format::Text { Format::Yaml } else { format };
        }
        let rows = presets.iter().map(|preset| vec![cell(PLAIN, &preset.name), cell(PLAIN, &preset.description)]);
        let rows: Vec<_> = [vec![cell(BOLD, "NAME"), cell(BOLD, "RECOGNISES")]].into_iter().chain(rows).collect();
        format.render(&File { presets }, |page| page.table(0, &rows)).map(Done::ok)
    }
}
