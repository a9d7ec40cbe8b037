//! The files that describe the machine: `sysinfo.csv` and `agent_info.csv`.

use std::path::Path;

use super::Results;
use crate::counters::Constants;
use crate::counters::input::open;
use crate::sheet::Sheet;
use crate::{At, Result};

/// Reads those that belong with a file of counters.
pub(super) fn read_beside(results: &mut Results, counters: &Path) -> Result<()> {
    let name = counters.file_name().unwrap_or_default().to_string_lossy();
    let prefix = name.split_once("counter_collection").map_or("", |(prefix, _)| prefix);
    for (name, key) in [
        (format!("{prefix}agent_info.csv"), &["Agent_Type"][..]),
        ("sysinfo.csv".into(), &["gpu_arch", "gpu_soc"]),
    ] {
        let path = counters.with_file_name(name);
        if path.is_file() && results.is_new(&path) {
            read(results, &path, key)?;
        }
    }
    Ok(())
}

fn read(results: &mut Results, path: &Path, key: &[&str]) -> Result<()> {
    let mut sheet = Sheet::new(path, open(path)?, key)?;
    let (kind, name) =
        (sheet.column(&["Agent_Type"]), sheet.column(&["gpu_arch", "gpu_soc", "Name"]));
    let mut architectures = Vec::new();
    while sheet.advance()? {
        if kind.is_some_and(|kind| !sheet.bytes(kind).eq_ignore_ascii_case(b"GPU")) {
            continue;
        }
        let mut constants = Constants::default();
        for (column, heading) in sheet.header.iter().enumerate() {
            // The tools write zero for what they could not find out.
            if let Some(value) = sheet.number(column).ok().filter(|&value| value > 0.0) {
                constants.set(heading, value);
            }
        }
        results.describe_machine(None, Some(constants))?;
        let architecture =
            name.map(|name| sheet.text(name).into_owned()).filter(|name| !name.is_empty());
        if architectures.len() < 2 && !architectures.contains(&architecture) {
            architectures.push(architecture);
        }
    }
    // A machine with GPUs of two architectures does not say which one was measured.
    match &architectures[..] {
        [only] => results.describe_machine(only.as_deref(), None).at(path.display()),
        _ => Ok(()),
    }
}
