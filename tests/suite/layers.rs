//! The folders of `src` use each other in one direction only.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::support::repository;

const LAYERS: [&str; 13] = [
    "model",
    "placement",
    "databases",
    "workload",
    "view",
    "telemetry",
    "cluster",
    "probes",
    "webhook",
    "leader",
    "server",
    "commands",
    "cli",
];
const PURE_LAYERS: usize = 5;
const IMPURE: [&str; 4] = ["kube::", "tokio", "Instant", "SystemTime"];

struct SourceFile {
    path: PathBuf,
    text: String,
}

impl SourceFile {
    /// How many `super`s lead from this file's module to the crate's root.
    fn depth(&self) -> usize {
        let parts = self.path.strip_prefix(repository("src")).unwrap().components().count();
        if self.path.ends_with("mod.rs") { parts - 1 } else { parts }
    }
}

fn files(path: &Path) -> Vec<SourceFile> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| files(&entry.unwrap().path())).collect(),
        Err(_) => vec![SourceFile { path: path.into(), text: fs::read_to_string(path).unwrap() }],
    }
}

fn first_name(path: &str) -> &str {
    let path = path.trim_start();
    let end = path.find(|c: char| !c.is_alphanumeric() && c != '_' && c != '*').unwrap_or(path.len());
    &path[..end]
}

/// The first name of a path, or of each path in a group: `{a::{b, c}, d}` gives `a` and `d`.
fn first_names(tree: &str) -> Vec<&str> {
    let Some(group) = tree.trim_start().strip_prefix('{') else { return vec![first_name(tree)] };
    let mut names = first_names(group);
    let mut nesting = 0;
    for (at, character) in group.char_indices() {
        match character {
            '{' => nesting += 1,
            '}' if nesting == 0 => break,
            '}' => nesting -= 1,
            ',' if nesting == 0 => names.extend(first_names(&group[at + 1..])),
            _ => {}
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// What a module takes from the crate's root, through `crate::` or through `depth` times `super::`.
fn taken_from_root(text: &str, depth: usize) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for root in ["crate::".to_owned(), "super::".repeat(depth)] {
        for (at, _) in text.match_indices(&root) {
            names.extend(first_names(&text[at + root.len()..]));
        }
    }
    names
}

#[test]
fn every_way_to_name_a_folder_is_seen() {
    for (text, expected) in [
        ("use crate::cli::main;", &["cli"][..]),
        ("use crate::{cli, view::Timings};", &["cli", "view"]),
        ("use crate::{\n    view::{Age, Health},\n    cli::{self, main},\n};", &["cli", "view"]),
        ("use crate::{{guard, cli}, view};", &["cli", "guard", "view"]),
        ("let run = crate::cli::main;", &["cli"]),
        ("use super::super::{cli, view};", &["cli", "view"]),
        ("use crate::*; use crate::Offline;", &["*", "Offline"]),
        ("use super::cli; pub(crate) fn guard() {}", &[]),
    ] {
        assert_eq!(Vec::from_iter(taken_from_root(text, 2)), expected, "{text}");
    }
}

#[test]
fn a_folder_uses_only_those_before_it_and_the_first_five_are_pure() {
    for (position, layer) in LAYERS.iter().enumerate() {
        for file in files(&repository("src").join(layer)) {
            // The `super` of a test module in the file is the file's own module.
            let (code, tests) = file.text.split_once("\nmod tests {").unwrap_or((&file.text, ""));
            for name in taken_from_root(code, file.depth()).union(&taken_from_root(tests, file.depth() + 1)) {
                assert!(LAYERS[..=position].contains(name), "{} uses crate::{name}", file.path.display());
            }
            if position < PURE_LAYERS {
                for impure in IMPURE {
                    assert!(!file.text.contains(impure), "{} uses {impure}", file.path.display());
                }
            }
        }
    }
}

#[test]
fn the_leader_decides_with_no_client_and_no_clock() {
    for file in files(&repository("src/leader/decide")) {
        let path = file.path.display();
        assert!(!taken_from_root(&file.text, file.depth()).contains("cluster"), "{path} uses crate::cluster");
        for forbidden in ["kube::", "tokio", "Instant::now", ".elapsed()"] {
            assert!(!file.text.contains(forbidden), "{path} uses {forbidden}");
        }
    }
}

#[test]
fn only_the_views_members_folder_reads_a_reported_role() {
    for file in files(&repository("src")) {
        let is_allowed =
            file.path.starts_with(repository("src/workload")) || file.path.starts_with(repository("src/view/members"));
        assert!(is_allowed || !file.text.contains(".reported_role"), "{} reads a reported role", file.path.display());
    }
}

#[test]
fn every_path_in_the_architecture_page_exists() {
    let page = fs::read_to_string(repository("docs/architecture.md")).unwrap();
    let paths: Vec<_> = page.split('`').filter(|span| span.starts_with("src/")).collect();
    assert!(paths.len() > 20, "{paths:?}");
    for path in paths {
        assert!(repository(path).exists(), "docs/architecture.md names {path}");
    }
}
