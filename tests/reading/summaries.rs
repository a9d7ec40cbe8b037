//! The stored summary: quick, and never different from a scan.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use gpuscope::analysis::{Progress, Report, ReportOptions};
use gpuscope::clock::ClockSample;
use gpuscope::internals::summarise;
use gpuscope::profile::*;

use crate::build::{Build, Noise, T0};
use crate::{folder, report, rows};

/// The same profile without a summary and with one. Its device clock drifts by 20 ppm.
fn both(folder: &Path, seed: u64) -> [PathBuf; 2] {
    let (mut build, mut noise) = (Build::new(), Noise(seed));
    let clock = ClockId(1);
    build.define(Definition::Clock(Clock {
        id: clock,
        frequency_hz: Some(1e9),
        ..Default::default()
    }));
    let tick = |ns: u64| ns + ns / 50_000 + 12_345;
    for index in 0..30_000 {
        let start = index * 1_000_000 + noise.below(300_000);
        let command =
            build.run(1, ["a", "b"][index as usize % 2], start, start + noise.below(600_000));
        let Ticks { started, ended, .. } = command.ticks;
        command.ticks = Ticks { started: tick(started), ended: tick(ended), ..Ticks::default() };
        command.host.seen_done_ns = 0;
    }
    for ns in [0, 15, 30].map(|seconds| T0 + seconds * 1_000_000_000) {
        let sample = ClockSample {
            device_ticks: tick(ns),
            host_before_ns: ns - 400,
            host_after_ns: ns + 700,
            ..Default::default()
        };
        build.records.clocks.push(ClockReading { clock, sample });
    }
    let paths =
        ["plain", "summarised"].map(|name| build.save(folder, &format!("{name}{seed}.gscope")));
    summarise("test", &File::options().read(true).write(true).open(&paths[1]).unwrap()).unwrap();
    paths
}

/// How many times a report reads through the file.
fn passes(path: &Path, options: &ReportOptions) -> u64 {
    let state = Arc::new([AtomicU64::new(u64::MAX), AtomicU64::new(0)]);
    let seen = state.clone();
    let progress: Progress = Arc::new(move |position, total| {
        let was = seen[0].swap(position, Ordering::Relaxed);
        seen[1].fetch_add(u64::from(was < total / 2 && position >= total / 2), Ordering::Relaxed);
    });
    Report::of_files(&[path], options, Some(progress)).unwrap();
    state[1].load(Ordering::Relaxed)
}

#[test]
fn a_summary_saves_passes_and_changes_no_output() {
    let folder = folder();
    let [plain, summarised] = both(folder.path(), 1);
    let by_shape = ReportOptions { by_shape: true, ..Default::default() };
    assert_eq!(passes(&summarised, &ReportOptions::default()), 1);
    assert!(passes(&summarised, &by_shape) < passes(&plain, &by_shape));
    for options in [&[][..], &["--verbose"], &["--from", "3s", "--to", "4s"]] {
        assert_eq!(report(&[&summarised], options), report(&[&plain], options));
    }
    let window = ["--from", "7s", "--to", "7.1s"];
    assert_eq!(rows(&[&summarised], "command", &window), rows(&[&plain], "command", &window));
}

#[test]
fn a_summary_hides_no_damage_and_serves_no_other_profile() {
    let folder = folder();
    let [plain, summarised] = both(folder.path(), 1);
    let (length, bytes) = (fs::read(&plain).unwrap().len(), fs::read(&summarised).unwrap());
    let changed = folder.path().join("changed.gscope");
    for at in [length / 2, length + 40] {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1;
        fs::write(&changed, damaged).unwrap();
        assert_eq!(report(&[&changed], &[])["complete"], false, "byte {at}");
    }
    let [other, _] = both(folder.path(), 2);
    fs::write(&changed, [&fs::read(&other).unwrap(), &bytes[length..]].concat()).unwrap();
    assert_eq!(report(&[&changed], &[])["commands"], report(&[&other], &[])["commands"]);
}
