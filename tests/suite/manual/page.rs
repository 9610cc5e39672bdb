//! Runs the commands that a page of the manual shows, and compares what they print with what the page says.
//!
//! In a `console` block, a line that begins with `$ ` is a command, and the lines after it are its output. A line that is
//! only `…` stands for any lines, and a `…` within a line for any text. An `sh` block is one command, with no output shown.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use crate::support::process::{run, shardspread, tool};
use crate::support::repository;
use crate::support::trial::Trial;

struct Shown {
    command: String,
    /// None for an `sh` block.
    output: Option<Vec<String>>,
}

pub struct Page {
    name: &'static str,
    /// The commands that have yet to be run.
    commands: VecDeque<Shown>,
    /// The commands run here. Each `yaml` block that begins with `# NAME.yaml` is a file in it.
    pub folder: TempDir,
    differences: Vec<String>,
}

impl Page {
    pub fn read(name: &'static str) -> Self {
        let text = fs::read_to_string(repository(name)).unwrap();
        let mut page =
            Self { name, commands: VecDeque::new(), folder: tempfile::tempdir().unwrap(), differences: Vec::new() };
        for block in text.split("```").skip(1).step_by(2) {
            let (language, body) = block.split_once('\n').unwrap();
            match language {
                "sh" => page.commands.push_back(Shown { command: body.into(), output: None }),
                "console" => {
                    for shown in format!("\n{body}").split("\n$ ").skip(1) {
                        let mut lines = shown.lines().map(String::from);
                        page.commands
                            .push_back(Shown { command: lines.next().unwrap(), output: Some(lines.collect()) });
                    }
                }
                _ => {
                    if let Some(file) = body.lines().next().and_then(|line| line.strip_prefix("# ")) {
                        let path = page.folder.path().join(file);
                        fs::create_dir_all(path.parent().unwrap()).unwrap();
                        fs::write(path, body).unwrap();
                    }
                }
            }
        }
        page
    }

    /// Runs the page's next command, which must contain these words and exit with this code.
    #[track_caller]
    pub fn run(&mut self, trial: &Trial, words: &str, code: i32) {
        let Shown { command, output } = self.commands.pop_front().unwrap();
        assert!(command.contains(words), "the next command of {} is {command}", self.name);
        let programs = [shardspread(), tool("kubectl"), tool("jq")];
        let folders = programs.iter().map(|program| Path::new(program.get_program()).parent().unwrap().to_owned());
        let path = std::env::join_paths(folders.chain(std::env::split_paths(&std::env::var_os("PATH").unwrap())));
        let mut shell = trial.plane.as_admin(Command::new("bash"));
        shell.env("PATH", path.unwrap()).current_dir(&self.folder).args(["-e", "-c", &format!("exec 2>&1\n{command}")]);
        let ran = run(&mut shell, "");
        let printed: Vec<_> = ran.out.trim_end().lines().map(str::trim_end).collect();
        if ran.code != code || output.is_some_and(|shown| !lines_match(&shown, &printed)) {
            self.differences.push(format!("$ {command}\n{}[exit {}]", ran.out, ran.code));
        }
    }

    /// Fails if the page has a command that was not run, or shows something else than was printed.
    #[track_caller]
    pub fn finish(self) {
        assert!(self.differences.is_empty(), "{} is out of date:\n{}", self.name, self.differences.join("\n"));
        assert!(self.commands.is_empty(), "{} has more commands: {}", self.name, self.commands[0].command);
    }
}

fn lines_match(shown: &[String], printed: &[&str]) -> bool {
    match (shown.split_first(), printed.split_first()) {
        (None, _) => printed.is_empty(),
        (Some((line, rest)), _) if line.trim() == "…" => {
            (0..=printed.len()).any(|at| lines_match(rest, &printed[at..]))
        }
        (Some((line, rest)), Some((first, others))) => line_matches(line, first) && lines_match(rest, others),
        (Some(_), None) => false,
    }
}

fn line_matches(shown: &str, printed: &str) -> bool {
    let Some((start, rest)) = shown.split_once('…') else { return shown == printed };
    printed
        .strip_prefix(start)
        .is_some_and(|tail| (0..=tail.len()).filter_map(|at| tail.get(at..)).any(|tail| line_matches(rest, tail)))
}

#[test]
fn only_an_ellipsis_lets_a_page_differ_from_the_output() {
    for (shown, expected) in
        [("a b|c", true), ("a …|c", true), ("…|c", true), ("a b", false), ("a|c", false), ("…|d", false)]
    {
        let shown: Vec<_> = shown.split('|').map(String::from).collect();
        assert_eq!(lines_match(&shown, &["a b", "c"]), expected, "{shown:?}");
    }
}
