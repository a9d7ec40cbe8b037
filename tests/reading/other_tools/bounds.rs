//! Another tool's times have a bound that is unknown, and never one of zero.

use std::path::Path;

use serde_json::{Value, json};

use super::{save, text_of};
use crate::common::{gpuscope, json, repository};
use crate::{export, folder, list, page_data, pick, rows};

#[track_caller]
fn assert_unknown(path: &Path) {
    let commands = rows(&[path], "command", &[]);
    assert_eq!(commands.len(), 5);
    assert!(commands.iter().all(|row| row["error_ns"].is_null() && row["duration_ns"].is_u64()));

    let clocks = json(gpuscope().args(["clock", "--format", "json"]).arg(path));
    let clocks = clocks.get("clocks").unwrap_or(&clocks);
    assert_eq!(pick(list(clocks), &["median_error_ns", "max_error_ns"]), json!([[null, null]]));
    assert_eq!(page_data(&[path])["summary"].get("bound_ns"), Some(&Value::Null));
    let chrome = std::fs::read_to_string(export(&[path], "chrome", &[])).unwrap();
    assert!(chrome.contains("gemm_backward") && !chrome.contains("error_ns"));
}

#[test]
fn no_output_gives_a_bound_even_after_an_export() {
    let folder = folder();
    let trace = save(folder.path(), "trace.json", text_of("torch.json"));
    assert_unknown(&trace);
    let exported = export(&[&trace], "gscope", &[]);
    assert_unknown(&exported);
    assert_eq!(rows(&[&exported], "command", &[]), rows(&[&trace], "command", &[]));

    let commands = rows(&[&export(&[&trace], "ireeprof", &[])], "command", &[]);
    assert!(commands.len() == 5 && commands.iter().all(|row| row["error_ns"].is_null()));
}

#[test]
fn a_recording_keeps_its_bounds_beside_a_trace() {
    let folder = folder();
    let trace = save(folder.path(), "trace.json", text_of("torch.json"));
    let commands = rows(&[&trace, &repository("fixtures/version-1/graph.gscope")], "command", &[]);
    assert!(commands.len() > 5);
    assert_eq!(commands.iter().filter(|row| row["error_ns"].is_null()).count(), 5);
}
