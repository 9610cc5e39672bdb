//! Reads the files that flags name. The name `-` means standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use super::terminal::printable;
use crate::cluster::{Manifests, decode};

const MIB: u64 = 1 << 20;
/// For `--config` and `--redis-nodes`. A config comes from a ConfigMap, which holds no more than this.
const MAX_SMALL_FILE_BYTES: u64 = MIB;
/// Room for the dump of a large cluster, and an end to reading an endless stream.
const MAX_MANIFEST_FILE_BYTES: u64 = 1024 * MIB;
/// A file of this size takes long enough to parse that a person would wonder what is happening.
const SHOW_PROGRESS_FROM_BYTES: usize = 4 << 20;
/// Ends a loop of symbolic links.
const MAX_FOLDER_DEPTH: usize = 16;

/// The file's name in messages.
pub fn display_name(path: &Path) -> String {
    if is_stdin(path) { "standard input".into() } else { path.display().to_string() }
}

pub fn parse_small_file<T, E: Into<anyhow::Error>>(
    path: &Path,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> anyhow::Result<T> {
    read_bytes(path, MAX_SMALL_FILE_BYTES)
        .and_then(|bytes| parse(&decode(&bytes)).map_err(Into::into))
        .with_context(|| display_name(path))
}

/// Reads a file, standard input, or every YAML and JSON file under a folder.
pub fn read_manifests(path: &Path) -> anyhow::Result<Manifests> {
    let mut manifests = Manifests::default();
    for file in files_under(path, 0)? {
        let bytes = read_bytes(&file, MAX_MANIFEST_FILE_BYTES).with_context(|| display_name(&file))?;
        let text = decode(&bytes);
        if text.len() >= SHOW_PROGRESS_FROM_BYTES && io::stderr().is_terminal() {
            eprintln!("reading {} ({} MiB)", printable(&display_name(&file)), text.len() >> 20);
        }
        manifests
            .add(Manifests::parse(&text).with_context(|| display_name(&file))?.in_file(&display_name(&file).into()));
    }
    Ok(manifests)
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

fn read_bytes(path: &Path, limit: u64) -> anyhow::Result<Vec<u8>> {
    let too_large = || format!("it is over the limit of {} MiB", limit / MIB);
    let source: Box<dyn Read> = if is_stdin(path) {
        Box::new(io::stdin())
    } else {
        let file = File::open(path)?;
        ensure!(file.metadata()?.len() <= limit, too_large());
        Box::new(file)
    };
    // A pipe has no length to check beforehand, so one byte more than the limit is read.
    let mut bytes = Vec::new();
    let length = source.take(limit + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= limit, too_large());
    Ok(bytes)
}

/// In the order of their paths. `depth` is how many folders lie between the user's path and this one.
fn files_under(path: &Path, depth: usize) -> anyhow::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    ensure!(depth < MAX_FOLDER_DEPTH, "{}: folders are nested more than {MAX_FOLDER_DEPTH} deep", display_name(path));
    let mut entries = list_folder(path).with_context(|| display_name(path))?;
    entries.retain(|entry| !is_hidden(entry) && (entry.is_dir() || has_manifest_extension(entry)));
    entries.sort();
    let mut files = Vec::new();
    for entry in entries {
        files.extend(files_under(&entry, depth + 1)?);
    }
    Ok(files)
}

fn list_folder(path: &Path) -> io::Result<Vec<PathBuf>> {
    path.read_dir()?.map(|entry| Ok(entry?.path())).collect()
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn has_manifest_extension(path: &Path) -> bool {
    let Some(extension) = path.extension() else { return false };
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}
