//! Text for terminals, and JSON or YAML for programs.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use serde::Serialize;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();

/// What a command prints. Colours are stripped on the way out where they are not wanted.
pub struct Done {
    pub text: String,
    pub keeps_promises: bool,
}

impl Done {
    pub fn ok(text: String) -> Self {
        Self { text, keeps_promises: true }
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Yaml,
}

impl Format {
    pub fn render(self, data: &impl Serialize, text: impl FnOnce(&mut Page)) -> anyhow::Result<String> {
        Ok(match self {
            Self::Json => serde_json::to_string_pretty(data)? + "\n",
            Self::Yaml => serde_saphyr::to_string(data)?,
            Self::Text => {
                let mut page = Page::default();
                text(&mut page);
                page.0
            }
        })
    }
}

/// Names and values come from users, and must not be able to drive a terminal.
pub fn printable(text: &str) -> String {
    text.chars().fold(String::new(), |mut shown, c| {
        if c.is_control() {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
        shown
    })
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn some_of<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 6;
    let names: Vec<T> = names.into_iter().collect();
    let shown = names.iter().take(SHOWN).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}

/// Things that have one thing to be said of them, in one sentence.
pub fn grouped<K: Ord, T: AsRef<str>>(items: impl Iterator<Item = (K, T)>) -> impl Iterator<Item = (K, String)> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    for (key, name) in items {
        groups.entry(key).or_default().push(name);
    }
    groups.into_iter().map(|(key, names)| (key, some_of(names)))
}

/// An object's name as people type it: with spaces, capitals, or its kind in front. Returns that kind too.
pub fn kind_and_name(typed: &str) -> (Option<String>, String) {
    let typed = typed.trim().to_ascii_lowercase();
    typed.rsplit_once('/').map_or((None, typed.clone()), |(kind, name)| (Some(kind.into()), name.into()))
}

pub type Cell = (Style, String);

pub fn cell(style: Style, text: &(impl ToString + ?Sized)) -> Cell {
    (style, text.to_string())
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, style: Style, text: &str) {
        let _ = writeln!(self.0, "{style}{}{style:#}", printable(text));
    }

    pub fn without_styles(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    pub fn gap(&mut self) {
        self.0.push('\n');
    }

    /// Columns as kubectl sets them.
    pub fn table(&mut self, indent: usize, rows: &[Vec<Cell>]) {
        let width = |column: usize| {
            rows.iter().filter_map(|row| row.get(column)).map(|(_, text)| printable(text).chars().count()).max()
        };
        let widths: Vec<_> = (0..).map_while(width).collect();
        for row in rows {
            let mut pad = indent;
            for ((style, text), width) in row.iter().zip(&widths) {
                let text = printable(text);
                if !text.is_empty() {
                    let _ = write!(self.0, "{:1$}{style}{text}{style:#}", "", std::mem::take(&mut pad));
                }
                pad += width - text.chars().count() + 2;
            }
            self.gap();
        }
    }
}
