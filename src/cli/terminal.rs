//! Styled lines and tables for a terminal.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();

const SPACES_BETWEEN_COLUMNS: usize = 2;

/// Escapes control characters. Names and values come from users, and must not be able to drive a terminal.
pub fn printable(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

pub struct TableCell {
    style: Style,
    /// Already made printable.
    text: String,
}

impl TableCell {
    fn width(&self) -> usize {
        self.text.chars().count()
    }
}

pub fn cell(style: Style, text: &str) -> TableCell {
    TableCell { style, text: printable(text) }
}

pub fn header_row(column_names: &[&str]) -> Vec<TableCell> {
    column_names.iter().map(|name| cell(DIM, name)).collect()
}

/// Text with ANSI styles, built a line or a table at a time.
#[derive(Default)]
pub struct StyledText(String);

impl StyledText {
    pub fn line(&mut self, style: Style, text: &str) {
        let _ = writeln!(self.0, "{style}{}{style:#}", printable(text));
    }

    pub fn blank_line(&mut self) {
        self.0.push('\n');
    }

    /// Aligns the columns on the left, as kubectl does.
    pub fn table(&mut self, indent: usize, rows: &[Vec<TableCell>]) {
        let column_width = |column: usize| rows.iter().filter_map(|row| row.get(column)).map(TableCell::width).max();
        let widths: Vec<_> = (0..).map_while(column_width).collect();
        for row in rows {
            // Spaces are written only when some text follows them, so that no line ends in spaces.
            let mut spaces_owed = indent;
            for (cell, width) in row.iter().zip(&widths) {
                let TableCell { style, text } = cell;
                if !text.is_empty() {
                    let _ = write!(self.0, "{:spaces_owed$}{style}{text}{style:#}", "");
                    spaces_owed = 0;
                }
                spaces_owed += width - cell.width() + SPACES_BETWEEN_COLUMNS;
            }
            self.0.push('\n');
        }
    }

    pub fn without_styles(&self) -> String {
        anstream::adapter::strip_str(&self.0).to_string()
    }

    pub fn into_string(self) -> String {
        self.0
    }
}
