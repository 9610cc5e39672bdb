//! What a command hands back to be printed, and the formats that every command has.

use serde::Serialize;

use super::terminal::StyledText;
use crate::commands::ExitStatus;

pub struct CommandOutput {
    /// Its colours are stripped on the way out where they are not wanted.
    pub text: String,
    pub exit_status: ExitStatus,
}

impl CommandOutput {
    pub fn success(text: String) -> Self {
        Self { text, exit_status: ExitStatus::Success }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum OutputFormat {
    Text,
    Json,
    Yaml,
}

impl OutputFormat {
    /// Serialises `document`, or for text calls `draw`.
    pub fn render(self, document: &impl Serialize, draw: impl FnOnce(&mut StyledText)) -> anyhow::Result<String> {
        match self {
            Self::Text => Ok(to_text(draw)),
            Self::Json => to_json(document),
            Self::Yaml => to_yaml(document),
        }
    }
}

pub fn to_text(draw: impl FnOnce(&mut StyledText)) -> String {
    let mut text = StyledText::default();
    draw(&mut text);
    text.into_string()
}

pub fn to_json(document: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_json::to_string_pretty(document)? + "\n")
}

pub fn to_yaml(document: &impl Serialize) -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(document)?)
}
