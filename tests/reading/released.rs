//! Profiles and fixtures of gpuscope 0.2.0 give what they gave then.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::common::{self, gpuscope};
use crate::{export, folder, json_lines, list, report};

/// It is relative, because a report names its file.
fn released(name: &str) -> PathBuf {
    Path::new("fixtures/version-1").join(name)
}

fn expected(name: &str, output: &str) -> String {
    std::fs::read_to_string(released(&format!("expected/{name}.{output}"))).unwrap()
}

/// An output can gain keys, and keeps every value that it had.
#[track_caller]
fn assert_keeps(then: &Value, now: &Value, place: &str) {
    match (then, now) {
        (Value::Object(then), Value::Object(now)) => {
            for (key, value) in then {
                let place = format!("{place}.{key}");
                assert_keeps(value, now.get(key).expect(&place), &place);
            }
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            for (index, (then, now)) in then.iter().zip(now).enumerate() {
                assert_keeps(then, now, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

fn assert_same_report(name: &str, now: &Value) {
    let mut then: Value = serde_json::from_str(&expected(name, "report.json")).unwrap();
    let mut now = now.clone();
    // Findings are advice, and no part of what the file holds.
    then["findings"].take();
    now["findings"].take();
    if then["complete"] == false || !list(&then["untimed"]).is_empty() {
        // It called idle the time in which lost and untimed commands may have run.
        for report in [&mut then, &mut now] {
            report["gaps"].take();
            for device in report["devices"].as_array_mut().unwrap() {
                let not_busy =
                    ["idle_ns", "unknown_ns"].map(|key| device[key].take().as_u64().unwrap_or(0));
                device["idle_ns"] = not_busy.iter().sum::<u64>().into();
                device["short_gaps_ns"].take();
            }
        }
    }
    assert_keeps(&then, &now, name);
}

fn assert_same_rows(name: &str, profile: &Path) {
    let now =
        common::stdout(gpuscope().args(["export", "--format", "jsonl", "-o", "-"]).arg(profile));
    let then = expected(name, "export.jsonl");
    assert_keeps(&json_lines(&then).into(), &json_lines(&now).into(), name);
}

#[test]
fn its_profiles_open_whole() {
    for name in ["every-record.gscope", "graph.gscope"] {
        assert_same_report(name, &report(&[&released(name)], &[]));
        assert_same_rows(name, &released(name));
    }
}

#[test]
fn a_profile_gives_one_report_with_its_summary_and_without() {
    let name = "summarised.gscope";
    assert_same_report(name, &report(&[&released(name)], &[]));
    // A filter makes the report scan the commands.
    assert_same_report(name, &report(&[&released(name)], &["--filter", "*"]));
}

#[test]
fn its_fixtures_replay_whole() {
    let folder = folder();
    let profile = folder.path().join("replayed.gscope");
    for name in ["every-record.jsonl", "graph.jsonl", "opencl-transfers.jsonl"] {
        let mut replay = gpuscope();
        replay.args(["replay", "--format", "json"]).arg(released(name)).arg("-o").arg(&profile);
        assert_same_report(name, &common::json(&mut replay));
        assert_same_rows(name, &profile);
    }
}

#[test]
#[ignore = "needs ../shared"]
fn its_recordings_of_real_runs_open_whole() {
    let folder = folder();
    let copy = folder.path().join("run.gscope");
    let mut opened = 0;
    for entry in common::shared("data/profiles").read_dir().unwrap() {
        let path = entry.unwrap().path();
        if path.extension() != Some("gscope".as_ref()) {
            continue;
        }
        let scanned = report(&[&path], &["--filter", "*"]);
        assert_eq!(
            (&scanned["complete"], &scanned["dropped"]),
            (&true.into(), &0.into()),
            "{path:?}"
        );
        if path.ends_with("train-1.gscope") {
            // The folder's README counts 27,960 commands within the steps alone.
            let calls = list(&scanned["commands"]).iter().map(|row| row["calls"].as_u64().unwrap());
            assert!(calls.sum::<u64>() >= 27_960);
        }
        std::fs::write(&copy, std::fs::read(&path).unwrap()).unwrap();
        let rewritten = report(&[&export(&[&copy], "gscope", &[])], &[]);
        assert_eq!(rewritten["commands"], scanned["commands"], "{path:?}");
        opened += 1;
    }
    assert!(opened >= 9);
}
