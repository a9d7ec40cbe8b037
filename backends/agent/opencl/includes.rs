//! Finds the files that a source includes, since they are part of its code.
//!
//! This is no preprocessor. It follows every `#include`, whatever `#if` stands around it, into every
//! folder that a compiler might search. Where a macro names the file, it tries each file name that
//! any macro holds. So it may tell apart two builds whose code is equal, which does less harm than
//! to merge two that differ. Asking for the built binary would be exact, but makes PoCL compile
//! every kernel, and a binary may hold temporary paths.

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
    let mut candidates = Candidates::default();
    for name in file_names(options) {
        add(name, &folders, &mut candidates.in_macros);
    }
    for source in sources {
        candidates.scan(source, &folders);
    }
    let mut visited = BTreeSet::new();
    while let Some((name, path)) = candidates.pop() {
        let Ok(path) = fs::canonicalize(path) else { continue };
        if !visited.insert(path.clone()) {
            continue;
        }
        let Some(text) = read_header(&path) else { continue };
        visit(&name, &text);
        let mut folders = folders.clone();
        folders.extend(path.parent().map(PathBuf::from));
        candidates.scan(&text, &folders);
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

/// A name, with a path that it could mean.
type Candidate = (Vec<u8>, PathBuf);

#[derive(Default)]
struct Candidates {
    included: Vec<Candidate>,
    in_macros: Vec<Candidate>,
    is_a_macro_included: bool,
}

impl Candidates {
    fn scan(&mut self, text: &[u8], folders: &[PathBuf]) {
        // A comment or a byte order mark can stand before a directive, so any `#` may begin one.
        let lines = text.split(|byte| b"\r\n".contains(byte));
        for directive in lines.flat_map(|line| line.split(|&byte| byte == b'#').skip(1)) {
            let directive = directive.trim_ascii_start();
            let included = directive.strip_prefix(b"include").map(<[u8]>::trim_ascii_start);
            if let Some([b'"' | b'<', rest @ ..]) = included {
                let name = rest.split(|byte| b"\">".contains(byte)).next().unwrap_or_default();
                add(name, folders, &mut self.included);
            } else if included.is_some() || directive.starts_with(b"define") {
                self.is_a_macro_included |= included.is_some();
                for name in file_names(directive) {
                    add(name, folders, &mut self.in_macros);
                }
            }
        }
    }

    fn pop(&mut self) -> Option<Candidate> {
        if self.included.is_empty() && self.is_a_macro_included {
            return self.in_macros.pop();
        }
        self.included.pop()
    }
}

fn add(name: &[u8], folders: &[PathBuf], candidates: &mut Vec<Candidate>) {
    for folder in folders {
        candidates.push((name.to_vec(), folder.join(OsStr::from_bytes(name))));
    }
}

/// The words that have an extension.
fn file_names(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let words = text.split(|byte| b" \t\"<>(),=\\".contains(byte));
    words.filter(|word| word.windows(2).any(|pair| matches!(pair, [b'.', b'a'..=b'z'])))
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
