//! `gpuscope export`: JSONL, and what holds for every format.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::build::{Build, T0, hostile, hostile_names, varied};
use crate::common::{failure, gpuscope, snapshot, succeed};
use crate::{export, folder, pick, rows};

pub const FORMATS: [&str; 3] = ["perfetto", "chrome", "jsonl"];

#[test]
fn jsonl_and_chrome_hold_every_type_of_record() {
    let folder = folder();
    let profile = varied().save(&folder, "a.gscope");
    for format in ["jsonl", "chrome"] {
        let text = fs::read_to_string(export(&[&profile], format, &[])).unwrap();
        snapshot(&format!("reading-{format}"), &text);
    }
}

#[test]
fn hostile_names_stay_text_in_json() {
    let folder = folder();
    let profile = hostile().save(&folder, "a.gscope");
    let names: Vec<_> = hostile_names().into_iter().map(|name| json!([name])).collect();
    assert_eq!(pick(&rows(&[&profile], "command", &[]), &["name"]), json!(names));
    let trace: serde_json::Value =
        serde_json::from_slice(&fs::read(export(&[&profile], "chrome", &[])).unwrap()).unwrap();
    let events = crate::list(&trace["traceEvents"]).iter();
    assert_eq!(pick(events.filter(|event| event["cat"] == "command"), &["name"]), json!(names));
}

#[test]
fn a_window_keeps_what_overlaps_it_and_counts_the_rest() {
    let folder = folder();
    let profile = varied().save(&folder, "a.gscope");
    let (from, to) = (format!("@{}", T0 + 1000), format!("@{}", T0 + 10_000));
    for window in [["--from", "1.5us", "--to", "10.5µs"], ["--from", &from, "--to", &to]] {
        assert_eq!(pick(&rows(&[&profile], "command", &window), &["id"]), json!([[2], [3]]));
        assert_eq!(pick(&rows(&[&profile], "memory", &window), &["bytes"]), json!([[100]]));
        let notices = rows(&[&profile], "notice", &window);
        assert_eq!(notices[1]["text"], "5 commands were left out by the time window");
    }
}

#[test]
fn every_format_tells_what_is_missing() {
    let folder = folder();
    let profile = varied().save(&folder, "a.gscope");
    for format in FORMATS {
        let output =
            succeed(gpuscope().args(["export", "-o", "-", "--format", format]).arg(&profile));
        assert_eq!(
            String::from_utf8_lossy(&output.stderr),
            "gpuscope: 1 commands failed\ngpuscope: dropped 3 records: the ring was full\n",
            "{format}"
        );
    }
}

#[test]
fn an_export_spares_its_input_and_a_good_file() {
    let folder = folder();
    let profile = varied().save(&folder, "a.gscope");
    let before = fs::read(&profile).unwrap();
    let alias = folder.path().join(".").join("a.gscope");
    let error =
        failure(gpuscope().args(["export", "--format", "jsonl", "-o"]).args([&alias, &profile]), 1);
    assert!(error.contains("the output would replace an input"), "{error}");
    assert_eq!(fs::read(&profile).unwrap(), before);

    // This window proves empty only after the output has been opened.
    let good = export(&[&profile], "chrome", &[]);
    let before = fs::read(&good).unwrap();
    let window = ["--from", "1s", "--to", "@5"];
    failure(
        gpuscope()
            .args(["export", "--format", "chrome", "-o"])
            .args([&good, &profile])
            .args(window),
        1,
    );
    assert_eq!(fs::read(&good).unwrap(), before);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let (folder, mut build) = (folder(), Build::new());
    for index in 0..5000 {
        build.run(1, "k", index * 1000, index * 1000 + index % 700);
    }
    let profile = build.save(&folder, "a.gscope");
    let exports = FORMATS.map(|format| vec!["export", "-o", "-", "--format", format]);
    let reports = ["table", "csv", "json"].map(|format| vec!["report", "--format", format]);
    for arguments in exports.iter().chain(&reports) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = succeed(gpuscope().args(arguments).arg(&profile).stdout(Stdio::from(writer)));
        assert_eq!(String::from_utf8_lossy(&output.stderr), "", "{arguments:?}");
    }
}

#[test]
fn wrong_calls_exit_with_2() {
    for (arguments, message) in [
        (&["-o", "x.txt"][..], "give --format"),
        (&["-o", "x.json", "--from", "soon"], "is not a time"),
        (&["-o", "x.json", "--from", "2s", "--to", "1s"], "earlier than --to"),
    ] {
        let error = failure(gpuscope().args(["export", "a.gscope"]).args(arguments), 2);
        assert!(error.contains(message), "{error}");
    }
}
