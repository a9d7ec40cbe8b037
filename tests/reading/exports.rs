//! `gpuscope export`: JSONL, and what holds for every format.

use std::fs;
use std::process::Stdio;

use serde_json::json;

use crate::build::{Build, T0, hostile, hostile_names, varied};
use crate::common::{failure, gpuscope, snapshot, succeed};
use crate::{export, folder, pick, rows};

pub const FORMATS: [&str; 8] =
    ["perfetto", "chrome", "jsonl", "parquet", "parquet-spans", "html", "ireeprof", "gscope"];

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
    let whole_names = events
        .filter(|event| event["cat"] == "command")
        .map(|event| json!([event["args"].get("full_name").unwrap_or(&event["name"])]));
    assert_eq!(whole_names.collect::<Vec<_>>(), names);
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
        let told = String::from_utf8_lossy(&output.stderr);
        let missing =
            "gpuscope: 1 command failed\ngpuscope: dropped 3 records: the ring was full\n";
        assert!(told.starts_with(missing), "{format}: {told}");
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
    // Large enough to be decoded on one thread and written on another.
    let mut noise = crate::build::Noise(1);
    for index in 0..40_000 {
        build.run(1, "k", index << 30, (index << 30) + noise.below(1 << 29)).id =
            noise.below(1 << 30);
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

#[test]
fn a_gscope_export_reads_as_its_inputs_did() {
    let folder = folder();
    let [alpha, beta] = crate::merging::two_hosts(folder.path(), Some(1000));
    let (third, names) = (varied().save(&folder, "c.gscope"), hostile().save(&folder, "d.gscope"));
    // The window ends with a command, since an export has no part of a gap that it cuts.
    for (inputs, options) in
        [(&[&*alpha, &beta][..], &[][..]), (&[&third], &["--to", "12548ns"]), (&[&names], &[])]
    {
        let written = export(inputs, "gscope", options);
        assert_eq!(
            crate::report(&[&written], &["--by", "process"]),
            crate::report(inputs, &[options, &["--by", "process"]].concat())
        );
        assert_eq!(rows(&[&written], "command", &[]), rows(inputs, "command", options));
    }
    let merged_again =
        rows(&[&export(&[&alpha, &beta], "gscope", &[]), &names], "command", &["--filter", "step"]);
    assert_eq!(pick(&merged_again, &["host", "rank"]), json!([["alpha", 0], ["beta", 1]]));
}

#[test]
fn no_times_or_ids_stop_any_output() {
    use gpuscope::analysis::{Merged, Profile, Report};
    use gpuscope::interchange::Format;
    use gpuscope::profile::*;

    let mut noise = crate::build::Noise(3);
    for round in 0..20 {
        let mut any = || {
            [0, 1, T0, T0 + 999, 1 << 59, 1 << 63, u64::MAX - 1, u64::MAX][noise.below(8) as usize]
        };
        let mut member = || {
            let mut build = varied();
            build
                .on_host("a", 0, any(), Some(any()))
                .device(2, Some(3), 0)
                .device(3, Some(2), 0)
                .queue(3, 2);
            let host = build.info.host.as_mut().unwrap();
            (host.host_ns, host.boot) = (any(), any().to_string());
            if round % 2 == 0 {
                build.define(Definition::Clock(Clock {
                    id: ClockId(1),
                    frequency_hz: Some(1e9),
                    ..Default::default()
                }));
            }
            for _ in 0..30 {
                let command = build.run(any() as u32 % 5, "k", 0, 1);
                command.ticks =
                    Ticks { queued: any(), submitted: any(), started: any(), ended: any() };
                command.host = HostTimestamps {
                    enqueue_begin_ns: any(),
                    enqueue_end_ns: any(),
                    seen_done_ns: any(),
                };
                (command.work.bytes, command.work.global[0], command.launch) =
                    (any(), any(), any());
                command.work.kernel = KernelId(any() as u32);
            }
            let records = &mut build.records;
            (records.spans[0].begin_ns, records.memory[0].host_ns, records.metrics[0].host_ns) =
                (any(), any(), any());
            (records.memory[0].bytes, records.metrics[1].value) = (any(), f64::from_bits(any()));
            Box::new(build.recording()) as Box<dyn Recording>
        };
        let profile = Profile::read(Merged::new(vec![member(), member()]).unwrap()).unwrap();
        let report = Report::of(&profile, &Default::default()).unwrap();
        assert_eq!(report.commands.iter().map(|row| row.calls).sum::<u64>(), 74);
        for name in FORMATS {
            let format: Format = clap::ValueEnum::from_str(name, false).unwrap();
            gpuscope::interchange::export(&profile, &Default::default(), format, &mut Vec::new())
                .unwrap();
        }
    }
}
