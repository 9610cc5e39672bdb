//! `presets`: lists the presets, or prints one.

use anyhow::Context;
use serde::Serialize;

use super::flags::ConfigFlag;
use super::output::{CommandOutput, OutputFormat};
use super::terminal::{BOLD, PLAIN, StyledText, cell};
use crate::workload::Preset;

#[derive(clap::Args)]
pub struct PresetsArgs {
    /// The preset to print
    name: Option<String>,
    /// How to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: OutputFormat,
    #[command(flatten)]
    config: ConfigFlag,
}

/// Has the shape of a `--config` file, so that a preset can be printed, edited and given back.
#[derive(Serialize)]
struct PresetsJson<'a> {
    presets: Vec<&'a Preset>,
}

impl PresetsArgs {
    pub fn run(self) -> anyhow::Result<CommandOutput> {
        let config = self.config.load()?;
        let mut presets: Vec<&Preset> = config.presets.iter().map(AsRef::as_ref).collect();
        let mut format = self.output;
        if let Some(name) = &self.name {
            let preset = presets
                .into_iter()
                .find(|preset| preset.name.text().eq_ignore_ascii_case(name.trim()))
                .with_context(|| format!("there is no preset {name:?}; `shardspread presets` lists them"))?;
            presets = vec![preset];
            // One row of the table would say too little of a preset.
            if format == OutputFormat::Text {
                format = OutputFormat::Yaml;
            }
        }
        let document = PresetsJson { presets };
        format.render(&document, |out| draw(out, &document.presets)).map(CommandOutput::success)
    }
}

fn draw(out: &mut StyledText, presets: &[&Preset]) {
    let mut rows = vec![vec![cell(BOLD, "NAME"), cell(BOLD, "RECOGNISES")]];
    for preset in presets {
        rows.push(vec![cell(PLAIN, preset.name.text()), cell(PLAIN, &preset.description)]);
    }
    out.table(0, &rows);
}
