//! `gpuscope report`: selection, groups and busy time.

use gpuscope::analysis::{Profile, ReportOptions};
use gpuscope::profile::*;
use proptest::prelude::*;
use serde_json::json;

use crate::build::{Build, T0, hostile, hostile_names, varied};
use crate::common::{gpuscope, seeded, snapshot, stdout, succeed};
use crate::{folder, list, pick, report};

#[test]
fn every_form_shows_what_was_dropped_or_untimed() {
    let folder = folder();
    let profile = varied().save(&folder, "a.gscope");
    for format in ["table", "csv", "json"] {
        let output = succeed(gpuscope().args(["report", "--format", format]).arg(&profile));
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains("failed") && text.contains("the ring was full"));
        snapshot(&format!("reading-report-{format}"), &text);
    }
}

#[test]
fn overlapping_commands_are_busy_once() {
    let folder = folder();
    let profile = varied().save(&folder, "a.gscope");
    let whole = report(&[&profile], &["--to", "5us"]);
    assert_eq!(whole["commands"][0]["total_ns"], 2527);
    assert_eq!(pick(list(&whole["devices"]), &["busy_ns", "idle_ns"]), json!([[2500, 0]]));
    // A window keeps whole durations, and cuts busy time at its edges.
    let part = report(&[&profile], &["--from", "1500ns", "--to", "2600ns"]);
    assert_eq!(
        (&part["commands"][0]["total_ns"], &part["devices"][0]["busy_ns"]),
        (&json!(1527), &json!(1100))
    );
}

#[test]
fn filters_and_groups_choose_and_split_rows() {
    let folder = folder();
    let mut build = varied();
    build.device(2, None, 1).queue(3, 2).run(3, "node", 0, 50);
    let profile = build.save(&folder, "a.gscope");
    let rows = |options: &[&str]| {
        pick(list(&report(&[&profile], options)["commands"]), &["group", "name", "calls"])
    };
    assert_eq!(
        rows(&["--filter", "n*", "--filter", "write*"]),
        json!([[null, "write buffer", 1], [null, "node", 3]])
    );
    let nodes = |by| rows(&["--filter", "node", "--by", by]);
    assert_eq!(nodes("device"), json!([["Test GPU #0", "node", 2], ["Test GPU #1", "node", 1]]));
    assert_eq!(nodes("queue"), json!([["queue 2", "node", 2], ["queue 3", "node", 1]]));
    assert_eq!(nodes("process"), json!([["app (pid 4242)", "node", 3]]));
    let nothing = stdout(gpuscope().args(["report", "--filter", "x"]).arg(&profile));
    assert!(
        nothing.starts_with("No command is selected.")
            && nothing.contains("8 commands were left out")
    );
}

#[test]
fn a_command_on_a_whole_device_covers_each_of_its_parts() {
    let mut build = Build::new();
    build.device(2, Some(1), 0).device(3, Some(1), 1).queue(3, 2).queue(4, 3);
    build.run(1, "whole", 0, 100);
    build.run(3, "first", 200, 230);
    build.run(4, "second", 210, 260);
    let report = build.report(&ReportOptions::default());
    let busy: Vec<_> = report.devices.iter().map(|it| (it.device.as_str(), it.busy_ns)).collect();
    assert_eq!(
        busy,
        [("Test GPU", 160), ("Test GPU / sub-device 0", 130), ("Test GPU / sub-device 1", 150)]
    );
}

#[test]
fn busy_time_and_percentiles_hold_for_a_long_run_in_any_order() {
    const COUNT: u64 = 300_000;
    let (folder, mut build) = (folder(), Build::new());
    let work = build.kernel("k");
    for index in 0..COUNT {
        let slot = index * 7919 % COUNT;
        build.command(1, work, slot * 1_000_000, slot * 1_000_000 + 1 + slot);
    }
    // It ends last, so it is recorded last.
    build.run(2, "persistent", 0, 1000 * 1_000_000);
    let report = report(&[&build.save(&folder, "a.gscope")], &[]);
    assert_eq!(report["devices"][0]["busy_ns"], 1000 * 1_000_000 + (1001..=COUNT).sum::<u64>());
    assert_eq!(report["gaps"][0]["start_ns"], T0 + 1000 * 1_000_000 + 1001);
    for (key, exact) in [("p50_ns", 150_000.0), ("p99_ns", 297_000.0)] {
        assert!((report["commands"][0][key].as_f64().unwrap() / exact - 1.0).abs() < 0.001);
    }
}

#[test]
fn a_command_counts_the_same_however_late_it_is_recorded() {
    const COUNT: usize = 300;
    for places_late in [0, 1, 7, 8, 9, 100] {
        let mut slots: Vec<_> = (0..COUNT as u64).collect();
        slots.chunks_mut(places_late + 1).for_each(|group| group.rotate_left(1));
        let mut build = Build::new();
        for slot in slots {
            build.run(1, "k", slot * 1000, slot * 1000 + 400);
        }
        let device = &build.report(&ReportOptions::default()).devices[0];
        assert_eq!((device.busy_ns, device.idle_ns), (300 * 400, 299 * 600), "{places_late}");
    }
}

#[test]
fn endless_shapes_share_a_row_and_lose_no_call() {
    let mut build = Build::new();
    for bytes in 1..=21_000 {
        build.command(1, Work::transfer(CommandKind::ReadBuffer, bytes), bytes, bytes + 1);
    }
    let rows = build.report(&ReportOptions { by_shape: true, ..Default::default() }).commands;
    assert_eq!(
        (rows.len(), rows[0].shape.as_deref(), rows[0].calls),
        (20_001, Some("other shapes"), 1000)
    );
}

#[test]
fn hostile_names_stay_text_in_every_form() {
    let folder = folder();
    let profile = hostile().save(&folder, "a.gscope");
    let names = hostile_names();
    let in_json = pick(list(&report(&[&profile], &[])["commands"]), &["name"]);
    assert_eq!(in_json, names.iter().map(|name| json!([name])).collect::<serde_json::Value>());

    let text = |format| stdout(gpuscope().args(["report", "--format", format]).arg(&profile));
    let sheet = text("csv");
    let in_csv = csv::Reader::from_reader(sheet.as_bytes())
        .into_records()
        .map(|row| row.unwrap()[0].to_owned());
    let guarded = names
        .iter()
        .map(|name| if name.starts_with('=') { format!("'{name}") } else { name.clone() });
    assert_eq!(in_csv.collect::<Vec<_>>(), guarded.collect::<Vec<_>>());

    let table = text("table");
    assert!(table.contains(r"two\nlines\r\tand \u{1b}[31m"));
    assert!(!table.contains(|character: char| character.is_control() && character != '\n'));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn the_quick_start_is_the_placed_start(
        commands in prop::collection::vec((0..400_000u64, 0..400_000u64, 0..400_000u64), 1..30),
    ) {
        let mut build = Build::new();
        let clock = Clock { id: ClockId(1), frequency_hz: Some(1e9), ..Default::default() };
        build.define(Definition::Clock(clock));
        for (index, &(late, length, early)) in (0..).zip(&commands) {
            let start = index * 1_000_000;
            build.run(1, "k", start, start + 1000);
            // Its host times are off, some by enough to leave it without a place.
            let host = &mut build.run(2, "k", start, start + length).host;
            host.enqueue_begin_ns = host.enqueue_begin_ns + late - 200_000;
            (host.enqueue_end_ns, host.seen_done_ns) = (0, host.seen_done_ns + 200_000 - early);
        }
        let profile = Profile::read(build.recording()).unwrap();
        let map = profile.timeline.map_of(QueueId(2));
        for timed in profile.timeline.time(&build.records.commands) {
            let start_ns = map.start_ns(&timed.command.ticks, &timed.command.host, &timed.phases, &mut 0);
            prop_assert_eq!(start_ns, timed.placement.started.map(|time| time.ns));
        }
    }

    #[test]
    fn busy_time_is_the_time_that_any_command_covers(
        commands in prop::collection::vec((1..3u32, 0..300u64, 0..40u64), 1..40),
    ) {
        let mut build = Build::new();
        for &(queue, start, length) in &commands {
            build.run(queue, "k", start, start + length);
        }
        let is_busy = |ns: &u64| commands.iter().any(|(_, start, length)| (*start..start + length).contains(ns));
        let device = &build.report(&ReportOptions::default()).devices[0];
        prop_assert_eq!(device.busy_ns, (0..400).filter(is_busy).count() as u64);
        prop_assert_eq!(device.busy_ns + device.idle_ns, device.to_ns - device.from_ns);
    }
}
