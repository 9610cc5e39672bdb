//! The reports as one page that needs no script and no other file.

use std::fmt::{self, Write};

use super::findings::Severity;
use super::map::{blocks, summary};
use super::{Member, Report};

const STYLE: &str = include_str!("page.css");

struct Escaped<'a>(&'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .chars()
            .try_for_each(|c| if "<>&\"'".contains(c) { write!(f, "&#{};", u32::from(c)) } else { f.write_char(c) })
    }
}

pub fn html(reports: &[Report], notes: &[String]) -> Result<String, fmt::Error> {
    let mut page = String::new();
    writeln!(page, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(page, "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">")?;
    writeln!(page, "<title>shardspread audit</title>\n<style>\n{STYLE}</style>")?;
    writeln!(page, "<h1>Shard placement</h1>\n<p>{}</p>", Escaped(&summary(reports)))?;
    for note in notes {
        writeln!(page, "<p class=\"muted\">{}</p>", Escaped(note))?;
    }
    writeln!(page, "<nav><ul>")?;
    for (number, report) in reports.iter().enumerate() {
        writeln!(
            page,
            "<li>{} <a href=\"#w{number}\">{}/{}</a></li>",
            badge(report),
            Escaped(&report.namespace),
            Escaped(&report.name)
        )?;
    }
    writeln!(page, "</ul></nav>")?;
    for (number, report) in reports.iter().enumerate() {
        section(&mut page, number, report)?;
    }
    writeln!(page, "</html>")?;
    Ok(page)
}

fn badge(report: &Report) -> &'static str {
    if !report.keeps_promises {
        "<b class=\"tag broken\">to mend</b>"
    } else if report.risks.is_empty() && !report.survives.is_empty() {
        "<b class=\"tag fine\">apart</b>"
    } else {
        "<b class=\"tag risk\">at risk</b>"
    }
}

fn section(page: &mut String, number: usize, report: &Report) -> fmt::Result {
    writeln!(
        page,
        "<section id=\"w{number}\">\n<h2>{}/{} {}</h2>",
        Escaped(&report.namespace),
        Escaped(&report.name),
        badge(report)
    )?;
    writeln!(page, "<p class=\"muted\">{}</p>", Escaped(&report.heading()))?;
    for (shards, rows) in blocks(report) {
        write!(page, "<div class=\"map\"><table>\n<tr><th>Zone</th><th>Node</th>")?;
        shards.iter().try_for_each(|shard| write!(page, "<th>Shard {}</th>", Escaped(&shard.name)))?;
        writeln!(page, "</tr>")?;
        for row in rows {
            let class = if row.zone.is_some() { " class=\"zone\"" } else { "" };
            write!(
                page,
                "<tr{class}><th>{}</th><td>{}</td>",
                Escaped(row.zone.unwrap_or_default()),
                Escaped(row.node)
            )?;
            for members in &row.cells {
                write!(page, "<td>")?;
                members.iter().try_for_each(|member| chip(page, member))?;
                write!(page, "</td>")?;
            }
            writeln!(page, "</tr>")?;
        }
        writeln!(page, "</table></div>")?;
    }
    writeln!(page, "<ul>")?;
    for finding in report.findings() {
        let class = match finding.severity {
            Severity::Broken => "broken",
            Severity::Risk => "risk",
            Severity::Fine => "fine",
            Severity::Note => "note",
        };
        writeln!(page, "<li><b class=\"tag {class}\">{}</b> {}</li>", finding.label, Escaped(&finding.text))?;
    }
    writeln!(page, "</ul>\n</section>")
}

fn chip(page: &mut String, member: &Member) -> fmt::Result {
    let (class, warning) = if member.crowded { ("broken", " !") } else { ("note", "") };
    let star = if member.role == Some("primary") { "★ " } else { "" };
    write!(
        page,
        "<span class=\"pod {class}\">{star}{}{warning}</span>",
        Escaped(member.pod.as_deref().unwrap_or("(absent)"))
    )
}
