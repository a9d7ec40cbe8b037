//! Finds the files that a source includes, since they are part of its code.
//!
//! This is no preprocessor. It follows every `#include` that names its file, whatever `#if` stands
//! around it, into every folder that a compiler might search. So it may tell apart two builds whose
//! code is equal, which does less harm than to merge two that differ. Asking for the built binary
//! would be exact, but makes PoCL compile every kernel, and a binary may hold temporary paths.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A larger file is no header, and is not read.
const LARGEST_HEADER: u64 = 64 << 20;

/// Gives `visit` the name and the text of each file that `sources` reach, directly or not.
pub fn for_each_file(sources: &[Vec<u8>], options: &[u8], mut visit: impl FnMut(&[u8], &[u8])) {
    let folders = search_folders(options);
    let mut candidates = Vec::new();
    for source in sources {
        add_candidates(source, &folders, &mut candidates);
    }
    let mut visited = BTreeSet::new();
    while let Some((name, path)) = candidates.pop() {
        let Ok(path) = fs::canonicalize(path) else { continue };
        if !visited.insert(path.clone()) {
            continue;
        }
        let Some(text) = read_header(&path) else { continue };
        visit(&name, &text);
        add_candidates(&text, &folders, &mut candidates);
        if let Some(own_folder) = path.parent() {
            add_candidates(&text, &[own_folder.into()], &mut candidates);
        }
    }
}

/// Reading a pipe or a device could block, or take the program's input.
fn read_header(path: &Path) -> Option<Vec<u8>> {
    let metadata = fs::metadata(path).ok()?;
    if !metadata.is_file() || !(1..=LARGEST_HEADER).contains(&metadata.len()) {
        return None;
    }
    fs::read(path).ok()
}

/// Adds each name that `text` includes, with each path that it could mean.
fn add_candidates(text: &[u8], folders: &[PathBuf], candidates: &mut Vec<(Vec<u8>, PathBuf)>) {
    for name in text.split(|&byte| byte == b'\n').filter_map(included_name) {
        for folder in folders {
            candidates.push((name.to_vec(), folder.join(OsStr::from_bytes(name))));
        }
    }
}

fn included_name(line: &[u8]) -> Option<&[u8]> {
    let directive = line.trim_ascii_start().strip_prefix(b"#")?.trim_ascii_start();
    let [b'"' | b'<', rest @ ..] = directive.strip_prefix(b"include")?.trim_ascii_start() else {
        return None;
    };
    rest.split(|byte| b"\">".contains(byte)).next()
}

/// The working folder, and those that `-I` names.
fn search_folders(options: &[u8]) -> Vec<PathBuf> {
    let mut folders = vec![PathBuf::from(".")];
    let mut words = split_words(options).into_iter();
    while let Some(word) = words.next() {
        let folder = match word.strip_prefix(b"-I") {
            None => continue,
            Some([]) => words.next().unwrap_or_default(),
            Some(joined) => joined.to_vec(),
        };
        folders.push(OsStr::from_bytes(&folder).into());
    }
    folders
}

/// Splits at spaces that are outside double quotes.
fn split_words(options: &[u8]) -> Vec<Vec<u8>> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut is_quoted = false;
    for &byte in options {
        if byte == b'"' {
            is_quoted = !is_quoted;
        } else if byte.is_ascii_whitespace() && !is_quoted {
            words.push(std::mem::take(&mut word));
        } else {
            word.push(byte);
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
