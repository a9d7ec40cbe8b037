//! GPU zones, draws and numbers in reports and comparisons.

use std::sync::mpsc;

use gpuscope::analysis::*;
use gpuscope::profile::*;
use gpuscope::sinks::{LiveStatistics, on_command, on_zone};
use serde_json::json;

use crate::build::{Build, MAIN, Noise, T0};
use crate::common::{gpuscope, stdout};
use crate::{folder, list, pick, report};

const US: u64 = 1000;
/// From one frame to the next.
const PERIOD: u64 = 10_000 * US;

impl Build {
    pub fn zone(&mut self, name: &str, parent: ZoneId) -> ZoneId {
        let id = ZoneId(self.records.definitions.len() as u32);
        self.define(Definition::Zone(ZoneInfo { id, name: name.into(), parent }));
        id
    }

    /// As a runtime reports it, with one moment of enqueue for all that starts in a period.
    pub fn inside(
        &mut self,
        zone: ZoneId,
        queue: u32,
        work: Work,
        start: u64,
        end: u64,
    ) -> &mut Command {
        let command = self.command(queue, work, start, end);
        let enqueue_begin_ns = T0 + (start + 100 * US) / PERIOD * PERIOD - 50 * US;
        command.host = HostTimestamps { enqueue_begin_ns, ..HostTimestamps::default() };
        command.ticks = Ticks { queued: 0, submitted: 0, ..command.ticks };
        (command.thread, command.zone) = (MAIN, zone);
        command
    }

    pub fn run_zone(&mut self, zone: ZoneId, queue: u32, start: u64, end: u64) -> &mut Command {
        self.inside(zone, queue, Work::zone(), start, end)
    }

    pub fn number(&mut self, name: &str, unit: &str) -> SeriesId {
        let id = SeriesId(self.records.definitions.len() as u32);
        self.define(Definition::Series(Series { id, ..Series::number(name, unit) }));
        id
    }

    /// Gives the latest command a number.
    pub fn attach(&mut self, series: SeriesId, value: f64) {
        let Command { queue, id: command, .. } = *self.records.commands.last().unwrap();
        self.records.counters.push(CounterSample { series, queue, command, instance: 0, value });
    }
}

/// Frames of 4 ms. Each holds a pass of `shadows_ns`, and one of 2 ms from 1.5 ms on.
pub fn passes(frames: u64, shadows_ns: u64) -> (Build, [ZoneId; 3]) {
    let mut build = Build::new();
    let frame = build.zone("frame", ZoneId(0));
    let [shadows, lighting] = ["shadows", "lighting"].map(|name| build.zone(name, frame));
    for at in (0..frames).map(|index| index * PERIOD) {
        build.run_zone(shadows, 1, at, at + shadows_ns);
        build.run_zone(lighting, 1, at + 1500 * US, at + 3500 * US);
        build.run_zone(frame, 1, at, at + 4000 * US);
    }
    (build, [frame, shadows, lighting])
}

/// Ten frames whose passes hold a timed draw and a timed dispatch, with numbers and a named thread.
pub fn scene() -> Build {
    let (mut build, [_, shadows, lighting]) = passes(10, 1000 * US);
    let (triangles, lights) = (build.number("triangles", ""), build.number("lights", "lamps"));
    let (draw, cull) = (Work::draw(build.kernel("depth").kernel, 300, 2), build.kernel("cull"));
    for index in 0..10 {
        let at = index * PERIOD;
        build.inside(shadows, 1, draw, at, at + 800 * US);
        build.attach(triangles, 100.0 * index as f64);
        build.inside(lighting, 1, cull, at + 2000 * US, at + 3500 * US);
        let command = 3 * index + 2;
        let sample =
            CounterSample { series: lights, queue: QueueId(1), command, instance: 0, value: 2.5 };
        build.records.counters.push(sample);
    }
    for name in ["worker", "render"] {
        build.define(Definition::Thread(ThreadInfo {
            process: ProcessId(1),
            thread: MAIN,
            name: name.into(),
        }));
    }
    build
}

fn whole(build: &Build) -> Report {
    build.report(&ReportOptions::default())
}

/// The path, the calls, and the total and the self time in µs.
fn tree(report: &Report) -> Vec<(&str, u64, u64, u64)> {
    let rows = report.zones.iter();
    rows.map(|it| (&*it.row.name, it.row.calls, it.row.total_ns / US, it.self_ns / US)).collect()
}

/// Busy, idle and unknown, in µs.
fn usage(report: &Report) -> [u64; 3] {
    let [device] = &report.devices[..] else { panic!("{:?}", report.devices) };
    [device.busy_ns, device.idle_ns, device.unknown_ns].map(|ns| ns / US)
}

#[test]
fn passes_alone_give_a_table_busy_time_idle_time_and_steps() {
    let report = whole(&passes(10, 1000 * US).0);
    let rows = [
        ("frame", 10, 40_000, 10_000),
        ("frame/shadows", 10, 10_000, 10_000),
        ("frame/lighting", 10, 20_000, 20_000),
    ];
    assert_eq!(tree(&report), rows);
    assert_eq!(Vec::from_iter(report.zones.iter().map(|it| it.row.share)), [1.0, 0.25, 0.5]);
    assert!(report.commands.is_empty());
    assert_eq!(report.gpu_ns(), 30_000 * US);
    // The device's time ends with its last pass.
    assert_eq!(usage(&report), [30_000, 9 * 6000, 9500]);
    let causes = Vec::from_iter(report.idle.iter().map(|it| (it.cause, it.ns / US)));
    assert_eq!(causes, [(IdleCause::HostLate, 9 * 5950), (IdleCause::LaunchLatency, 9 * 50)]);
    assert_eq!(report.gaps[0].after, "frame");
    let steps = report.steps.unwrap();
    assert_eq!((steps.count, steps.median_ns, steps.busy_ns), (10, PERIOD, 3000 * US));
    let parts = Vec::from_iter(steps.gpu.iter().map(|it| (&*it.name, it.ns / US)));
    assert_eq!(parts, [("frame/lighting", 2000), ("frame/shadows", 1000)]);
}

#[test]
fn timed_commands_count_in_place_of_the_passes_around_them() {
    let mut build = scene();
    build.range(MAIN, "everything", 0, 10 * PERIOD).records.spans[0].begin_ns -= PERIOD;
    let report =
        build.report(&ReportOptions { group_by: Some(Grouping::Range), ..Default::default() });
    assert_eq!(
        tree(&report)[1..],
        [("frame/shadows", 10, 10_000, 2000), ("frame/lighting", 10, 20_000, 5000)]
    );
    assert_eq!(Vec::from_iter(report.zones.iter().map(|it| it.commands)), [20, 10, 10]);
    let rows =
        Vec::from_iter(report.commands.iter().map(|it| (&*it.name, it.kind, it.total_ns / US)));
    assert_eq!(rows, [("cull", CommandKind::Kernel, 15_000), ("depth", CommandKind::Draw, 8000)]);
    assert_eq!((report.gpu_ns(), report.devices[0].commands), (23_000 * US, 20));
    assert_eq!((report.groups[0].commands, report.groups[0].gpu_ns), (20, 23_000 * US));
    assert_eq!(usage(&report)[..2], [23_000, 9 * 6000]);
    assert_eq!(report.steps.unwrap().commands, 2);
}

#[test]
fn untimed_commands_leave_the_time_to_their_pass() {
    let (mut build, [_, shadows, _]) = passes(10, 1000 * US);
    let (before, cull) = (usage(&whole(&build)), build.kernel("cull"));
    for index in 0..10 {
        build.inside(shadows, 1, cull, index * PERIOD, 0).ticks = Ticks::default();
    }
    let report = whole(&build);
    assert_eq!((usage(&report), report.devices[0].unplaced), (before, 0));
    assert_eq!((report.commands[0].calls, report.commands[0].timed), (10, 0));
    assert_eq!((report.zones[1].commands, report.zones[1].work_ns), (10, 10_000 * US));
}

#[test]
fn overlapping_passes_count_once_and_one_that_sticks_out_stays_in_its_frame() {
    let mut build = Build::new();
    let frame = build.zone("frame", ZoneId(0));
    let [first, second] = ["first", "second"].map(|name| build.zone(name, frame));
    for index in 1..=20 {
        let at = index * PERIOD;
        build.run_zone(frame, 1, at, at + 4000 * US);
        build.run_zone(first, 1, at - index % 2 * US, at + 2000 * US);
        build.run_zone(second, 1, at + 1000 * US, at + 3000 * US);
        build.run_zone(second, 1, at + 3500 * US, at + 4002 * US);
    }
    let report = whole(&build);
    assert_eq!(tree(&report)[0], ("frame", 20, 80_000, 20 * 500));
    assert_eq!(usage(&report)[0], 20 * 3502 + 10);
    let steps = report.steps.unwrap();
    assert_eq!((steps.count, steps.median_ns, steps.slow_count), (20, PERIOD, 0));
}

#[test]
fn a_parent_with_no_run_still_holds_its_passes() {
    let (mut build, [frame, ..]) = passes(10, 1000 * US);
    build.records.commands.retain(|command| command.zone != frame);
    let report = whole(&build);
    assert_eq!(
        tree(&report)[..2],
        [("frame", 0, 30_000, 0), ("frame/shadows", 10, 10_000, 10_000)]
    );
    assert_eq!(usage(&report), [30_000, 63_500, 0]);
    assert_eq!(report.steps.unwrap().median_ns, PERIOD);

    // With one run lost, its passes take nothing from the self time of the others.
    let (mut build, _) = passes(10, 1000 * US);
    build.records.commands.remove(5);
    assert_eq!(tree(&whole(&build))[0], ("frame", 9, 36_000, 9000));
}

#[test]
fn a_zone_on_several_queues_is_one_row_and_each_run_has_its_own_contents() {
    let mut build = Build::new();
    build.queue(3, 1);
    let pass = build.zone("pass", ZoneId(0));
    let work = build.kernel("blur");
    for queue in [1, 2] {
        build.run_zone(pass, queue, 0, 1000 * US);
    }
    build.inside(pass, 1, work, 0, 600 * US);
    let report = whole(&build);
    assert_eq!(tree(&report), [("pass", 2, 2000, 1400)]);
    assert_eq!(usage(&report)[0], 600);
    let by_queue =
        build.report(&ReportOptions { group_by: Some(Grouping::Queue), ..Default::default() });
    assert_eq!(tree(&by_queue), [("pass", 1, 1000, 400), ("pass", 1, 1000, 1000)]);

    // What runs on a queue that never runs the zone lies in the runs on the others.
    build.records.commands.remove(1);
    build.inside(pass, 3, work, 500 * US, 900 * US);
    assert_eq!(tree(&whole(&build)), [("pass", 1, 1000, 100)]);
}

#[test]
fn zones_over_traced_kernels_add_no_gpu_time() {
    let (mut build, _) = passes(10, 1000 * US);
    for at in (0..10).map(|index| index * PERIOD) {
        build.run(2, "traced", at + 100 * US, at + 300 * US);
        build.run(2, "traced", at + 2000 * US, at + 2300 * US);
    }
    let report = whole(&build);
    assert_eq!((report.gpu_ns(), report.commands[0].share), (5000 * US, 1.0));
    assert_eq!(usage(&report)[..2], [5000, 9 * 6000]);
    assert_eq!(tree(&report)[1], ("frame/shadows", 10, 10_000, 10_000));
    assert_eq!(report.steps.unwrap().count, 10);
}

#[test]
fn zones_over_launches_that_were_not_sampled_add_nothing_to_the_estimate() {
    for is_in_zone in [false, true] {
        let mut build = Build::new();
        let (pass, work) = (build.zone("pass", ZoneId(0)), build.kernel("traced"));
        for index in 0..10 {
            let at = index * PERIOD;
            build.run_zone(pass, 1, at, at + 1000 * US);
            let launch =
                build.inside(if is_in_zone { pass } else { ZoneId(0) }, 2, work, at, at + 300 * US);
            launch.outcome = Outcome::Sampled;
            if index % 2 == 1 {
                (launch.outcome, launch.ticks) = (Outcome::NotSampled, Ticks::default());
            }
        }
        assert_eq!(whole(&build).gpu_ns(), 3000 * US);
    }
}

#[test]
fn one_slow_call_is_one_finding() {
    for holds_a_dispatch in [false, true] {
        let mut build = Build::new();
        let frame = build.zone("frame", ZoneId(0));
        let (pass, work) = (build.zone("pass", frame), build.kernel("blur"));
        for index in 0..15 {
            let (start, ns) = (index * PERIOD, if index == 9 { 9000 * US } else { 100 * US });
            build.run_zone(frame, 1, start, start + ns);
            build.run_zone(pass, 1, start, start + ns);
            if holds_a_dispatch {
                build.inside(pass, 1, work, start, start + ns);
            }
        }
        let mut findings = whole(&build).findings;
        findings.retain(|it| it.kind == FindingKind::Outlier);
        let name = if holds_a_dispatch { "of blur took" } else { "of frame/pass took" };
        assert!(findings.len() == 1 && findings[0].text.contains(name), "{findings:?}");
    }
}

#[test]
fn a_moment_of_enqueue_with_no_end_finds_its_range_and_its_idle_cause() {
    let (mut build, _) = passes(10, 1000 * US);
    for at in (1..10).map(|index| index * PERIOD) {
        build.range(MAIN, "physics", at - 6000 * US, at - 60 * US);
        build.range(MAIN, "submit", at - 60 * US, at - 40 * US);
    }
    let report =
        build.report(&ReportOptions { group_by: Some(Grouping::Range), ..Default::default() });
    let groups = Vec::from_iter(report.groups.iter().map(|it| (&*it.name, it.gpu_ns / US)));
    assert_eq!(groups, [("submit", 27_000), ("physics", 0)]);
    let most = &report.idle[0];
    assert_eq!(
        (most.cause, most.range.as_deref(), most.ns),
        (IdleCause::HostLate, Some("physics"), 9 * 5940 * US)
    );
}

#[test]
fn a_named_thread_works_for_its_own_ranges_alone() {
    let (worker, rangeless) = (MAIN + 1, MAIN + 2);
    for is_named in [false, true] {
        let mut build = Build::new();
        let pass = build.zone("pass", ZoneId(0));
        for at in (1..=10).map(|index| index * PERIOD) {
            build.range(MAIN, "cpu", at - 1000 * US, at + 1000 * US);
            build.range(worker, "submit", at - 60 * US, at - 40 * US);
            build.run_zone(pass, 1, at, at + 100 * US).thread = worker;
            build.run_zone(pass, 2, at, at + 10 * US).thread = rangeless;
        }
        for thread in [worker, rangeless].into_iter().filter(|_| is_named) {
            let name = "worker".into();
            build.define(Definition::Thread(ThreadInfo { process: ProcessId(1), thread, name }));
        }
        let report =
            build.report(&ReportOptions { group_by: Some(Grouping::Range), ..Default::default() });
        let gpu_us = |name| report.groups.iter().find(|it| it.name == name).unwrap().gpu_ns / US;
        assert_eq!(["cpu", "submit"].map(gpu_us), [if is_named { 0 } else { 1100 }, 1000]);
    }
}

#[test]
fn a_selection_chooses_zones_by_time_name_and_path() {
    let build = scene();
    let select = |selection| build.report(&ReportOptions { selection, ..Default::default() });
    let report =
        select(Selection { from: Some(Moment::Host(T0 + 5 * PERIOD)), ..Default::default() });
    assert_eq!(tree(&report)[0], ("frame", 5, 20_000, 5000));
    assert_eq!(report.commands[1].numbers[0].mean, Some(700.0));
    for glob in ["shadows", "frame/sh*"] {
        let report = select(Selection { names: vec![glob.into()], ..Default::default() });
        assert_eq!(tree(&report), [("frame", 0, 10_000, 0), ("frame/shadows", 10, 10_000, 2000)]);
    }
}

#[test]
fn numbers_are_means_and_no_hardware_counters() {
    let mut build = scene();
    build.attach(build.records.counters[1].series, f64::NAN);
    let folder = folder();
    let path = build.save(&folder, "a.gscope");
    let found = report(&[&path], &[]);
    assert_eq!((&found["counter_samples"], found.get("counters")), (&json!(0), None));
    let mean = |name, unit, mean| json!([{"name": name, "unit": unit, "count": 10, "mean": mean}]);
    let none =
        json!([{"name": "lights", "unit": "lamps", "count": 0, "mean": null, "not_finite": 1}]);
    assert_eq!(
        pick(list(&found["commands"]), &["numbers"]),
        json!([[none], [mean("triangles", "", 450.0)]])
    );
    assert!(stdout(gpuscope().arg("report").arg(&path)).contains("0 (and 1 not finite)"));
    assert_eq!(found["zones"][2]["numbers"], mean("lights", "lamps", 2.5));
}

#[test]
fn tables_and_csv_show_the_tree() {
    let folder = folder();
    let path = scene().save(&folder, "a.gscope");
    let show = |options: &[&str]| stdout(gpuscope().arg("report").arg(&path).args(options));
    let shown = [
        &["-v"][..],
        &["--by", "zone", "--top", "2"],
        &["--by", "zone", "--format", "csv"],
        &["--format", "csv"],
    ];
    crate::common::snapshot("reading-zones", &shown.map(show).join("\n"));
}

#[test]
fn merged_profiles_add_zones_and_numbers_up_by_path() {
    let folder = folder();
    let paths = [0, 1].map(|rank| {
        let mut build = scene();
        build.on_host(&format!("host {rank}"), rank, 1_700_000_000_000_000_000, Some(1000));
        build.save(&folder, &format!("{rank}.gscope"))
    });
    let found = report(&[&paths[0], &paths[1]], &[]);
    let zones = pick(list(&found["zones"]), &["name", "calls", "self_ns"]);
    let truth = json!([
        ["frame", 20, 20_000_000],
        ["frame/shadows", 20, 4_000_000],
        ["frame/lighting", 20, 10_000_000]
    ]);
    assert_eq!(zones, truth);
    assert_eq!(found["zones"][2]["numbers"][0]["count"], 20);
}

#[test]
fn live_sinks_keep_zones_apart_from_commands() {
    let mut recording = scene().recording();
    let statistics = LiveStatistics::new();
    recording.play(&mut statistics.clone()).unwrap();
    let (live, stored) = (statistics.report(), whole(&scene()));
    assert_eq!((tree(&live), live.gpu_ns()), (tree(&stored), stored.gpu_ns()));

    let (sender, names) = mpsc::channel();
    recording.play(&mut on_command(|it| sender.send(it.name.to_owned()).unwrap())).unwrap();
    assert_eq!(Vec::from_iter(names.try_iter()), ["depth", "cull"].repeat(10));
    recording.play(&mut on_zone(|it| sender.send(it.name.to_owned()).unwrap())).unwrap();
    assert_eq!(
        Vec::from_iter(names.try_iter()),
        ["frame/shadows", "frame/lighting", "frame"].repeat(10)
    );
}

fn ninety_folded_runs(zone: ZoneId, ns: u64) -> Definition {
    Definition::CommandTotal(Box::new(CommandTotal {
        queue: QueueId(1),
        kind: CommandKind::Zone as u8,
        zone,
        calls: 90,
        durations: DurationTotal {
            total_ns: 90 * ns,
            min_ns: ns,
            max_ns: ns,
            histogram: vec![(ns, 90)],
        },
        execute: PhaseTotal { certain: 90 * ns, certain_count: 90, ..Default::default() },
        ..Default::default()
    }))
}

#[test]
fn folded_runs_join_their_zone() {
    let (mut build, zones) = passes(10, 1000 * US);
    for (zone, ns) in zones.into_iter().zip([4000 * US, 1000 * US, 2000 * US]) {
        build.define(ninety_folded_runs(zone, ns));
    }
    let (folded, unfolded) = (whole(&build), whole(&passes(100, 1000 * US).0));
    assert_eq!((tree(&folded), folded.gpu_ns()), (tree(&unfolded), unfolded.gpu_ns()));

    // The sums do not tell whether the passes overlapped.
    let limits =
        |report: Report| Vec::from_iter(report.zones.iter().map(|it| it.self_is_lower_limit));
    assert_eq!([folded, unfolded].map(limits), [[true, false, false], [false; 3]]);
    let folder = folder();
    let table = stdout(gpuscope().arg("report").arg(build.save(&folder, "a.gscope")));
    assert!(table.contains("≥100 ms"), "{table}");
}

#[test]
fn a_run_that_lacks_its_usual_contents_is_not_busy_time() {
    let (mut build, [frame, shadows, _]) = passes(10, 1000 * US);
    for command in build.records.commands[15..].iter_mut().filter(|it| it.zone != frame) {
        command.ticks = Ticks::default();
    }
    let report = whole(&build);
    assert_eq!((usage(&report)[0], report.gpu_ns()), (15_000, 15_000 * US));

    build.records.commands.retain(|command| command.zone == frame);
    assert_eq!(whole(&build).gpu_ns(), 40_000 * US);
    build.define(ninety_folded_runs(shadows, 1000 * US));
    assert_eq!(whole(&build).gpu_ns(), 90_000 * US);
}

#[test]
fn a_slash_in_a_name_makes_no_second_row_of_one_path() {
    let mut build = Build::new();
    let outer = ["a", r"a\"].map(|name| build.zone(name, ZoneId(0)));
    let inner = outer.map(|parent| build.zone("b", parent));
    for zone in [inner[0], inner[1], build.zone("a/b", ZoneId(0))] {
        build.run_zone(zone, 1, 0, 1000 * US);
    }
    let report = whole(&build);
    let names = Vec::from_iter(report.zones.iter().map(|it| &*it.row.name));
    assert_eq!(names, ["a", "a/b", r"a\\", r"a\\/b", r"a\/b"]);
    assert_eq!(report.zones[4].row.short_name, "a/b");
}

#[test]
fn of_zones_that_lie_too_deep_only_the_innermost_is_work() {
    let (mut build, mut zone) = (Build::new(), ZoneId(0));
    for depth in 0..100 {
        zone = build.zone(&format!("z{depth}"), zone);
        build.run_zone(zone, 1, depth * US, (1000 - depth) * US);
    }
    let report = whole(&build);
    assert_eq!((report.gpu_ns(), usage(&report)[0]), (802 * US, 802));
    assert!(report.remarks()[0].starts_with("zones over 64 deep"), "{:?}", report.remarks());
}

#[test]
fn diff_finds_the_slower_pass() {
    let mut noise = Noise(3);
    let mut side = |shadows_ns: u64| -> Vec<_> {
        let mut run = || whole(&passes(20, shadows_ns + noise.below(9 * US)).0);
        (0..6).map(|index| ComparedRun::new(index.to_string(), run())).collect()
    };
    let (base, same, slower) = (side(1000 * US), side(1000 * US), side(1300 * US));
    assert!(Comparison::of(&base, &same, &DiffOptions::default()).unwrap().passed);
    let found = Comparison::of(&base, &slower, &DiffOptions::default()).unwrap();
    let mut slow = found.zones.iter().filter(|it| it.verdict == Verdict::Regression);
    assert_eq!((slow.next().unwrap().short_name.as_str(), slow.count()), ("frame/shadows", 0));
    let gpu_ns = found.overall.gpu_time.unwrap().base.unwrap().ns;
    assert!(!found.passed && (3.0e6..3.01e6).contains(&gpu_ns), "{gpu_ns}");
}

/// Zones that hold each other or themselves, undefined ones, and a chain of a thousand.
pub fn damaged() -> Build {
    let mut build = Build::new();
    let knots = [(1, 2), (2, 1), (1, 2), (3, 3), (4, 77_777), (0, 1)];
    for (id, parent) in knots.into_iter().chain((10..1010).map(|id| (id, id - 1))) {
        let (id, parent) = (ZoneId(id), ZoneId(parent));
        build.define(Definition::Zone(ZoneInfo { id, name: format!("z{}", id.0), parent }));
    }
    for zone in [0, 1, 2, 3, 4, 5].into_iter().chain(10..1010) {
        build.run_zone(ZoneId(zone), 1, 0, 1000 * US);
    }
    build
}

#[test]
fn damaged_zones_make_a_tree_of_bounded_depth() {
    let report = whole(&damaged());
    let names = Vec::from_iter(report.zones[..6].iter().map(|it| &*it.row.name));
    assert_eq!(names, ["unknown zone 0", "z1", "z1/z2", "z3", "z4", "unknown zone 5"]);
    assert_eq!(report.zones.iter().map(|it| it.depth).max(), Some(63));
    assert_eq!((report.zones.len(), usage(&report)), (1006, [1000, 0, 0]));
}
