//! Reading users' text files.

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

pub(super) use crate::messages::{Place, excerpt, too_many};
use crate::{At, Result};

/// The largest definitions file. The largest that AMD ships has 0.5 MiB.
const MAX_TEXT_BYTES: u64 = 16 << 20;
/// The most entries of a folder that is searched.
const MAX_FOLDER_ENTRIES: usize = 100_000;

/// A file's text, as UTF-8, gzipped or not.
pub(super) fn open(path: &Path) -> Result<impl Read + use<>> {
    File::open(path).map(BufReader::new).and_then(crate::sheet::text_of).at(path.display())
}

/// A whole definitions file, with `\n` at each line's end.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    open(path)?.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes).at(path.display())?;
    if bytes.len() as u64 > MAX_TEXT_BYTES {
        return Err(
            too_many("MiB of definitions", MAX_TEXT_BYTES as usize >> 20).at(path.display())
        );
    }
    Ok(String::from_utf8_lossy(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// The entries of a folder, but for hidden ones. `pass_2` comes before `pass_10`.
pub(super) fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for (index, entry) in fs::read_dir(folder).at(folder.display())?.enumerate() {
        if index == MAX_FOLDER_ENTRIES {
            return Err(too_many("files", MAX_FOLDER_ENTRIES).at(folder.display()));
        }
        paths.push(entry.at(folder.display())?.path());
    }
    paths.retain(|path| !file_name(path).starts_with('.'));
    paths.sort_by_cached_key(|path| {
        let name = file_name(path);
        (name.replace(|c: char| c.is_ascii_digit(), ""), name.len(), name)
    });
    Ok(paths)
}

/// The last part of a path, in lower case.
pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// The name of a CSV file in lower case, without its `.csv` or `.csv.gz`.
pub(super) fn csv_stem(path: &Path) -> Option<String> {
    Some(file_name(path).trim_end_matches(".gz").strip_suffix(".csv")?.into())
}
