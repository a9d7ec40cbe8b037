//! `--by range` and `--range`: which work counts for which range.

use gpuscope::analysis::{Group, Grouping, ReportOptions, Selection};
use gpuscope::profile::*;
use proptest::prelude::*;
use serde_json::json;

use crate::build::{Build, MAIN, T0};
use crate::common::{self, gpuscope, seeded, snapshot, stdout};
use crate::{folder, list, pick, report};

const HELPER: u32 = MAIN + 7;

fn by(grouping: Grouping) -> ReportOptions {
    ReportOptions { group_by: Some(grouping), ..Default::default() }
}

/// Each path as `depth name calls commands gpu_ns self_gpu_ns`.
fn tree(build: &Build) -> Vec<String> {
    let line = |it: Group| {
        let (depth, name) = (it.depth.unwrap(), it.name);
        format!("{depth} {name} {} {} {} {}", it.calls, it.commands, it.gpu_ns, it.self_gpu_ns)
    };
    build.report(&by(Grouping::Range)).tree.into_iter().map(line).collect()
}

/// Two steps. Each kernel runs long after its range has ended.
fn training() -> Build {
    let mut build = Build::new();
    for at in [0, 100_000] {
        build.range(MAIN, "forward", at + 1000, at + 2000);
        build.range(MAIN, "backward", at + 2000, at + 5000);
        build.range(MAIN, "step", at, at + 6000);
        build.launch(MAIN, "a", at + 1500, at + 10_000, at + 10_100);
        build.launch(HELPER, "b", at + 3000, at + 11_000, at + 11_020);
        build.launch(MAIN, "c", at + 5500, at + 12_000, at + 12_003);
    }
    build.launch(MAIN, "outside", 300_000, 301_000, 301_007);
    build
}

#[test]
fn work_counts_for_the_ranges_around_its_launch_on_any_thread() {
    assert_eq!(
        tree(&training()),
        ["0 step 2 6 246 6", "1 forward 2 2 200 200", "1 backward 2 2 40 40"]
    );
    let folder = folder();
    let profile = training().save(&folder, "a.gscope");
    for format in ["table", "csv"] {
        let text =
            stdout(gpuscope().args(["report", "--by", "range", "--format", format]).arg(&profile));
        snapshot(&format!("reading-ranges-{format}"), &text);
    }
}

#[test]
fn a_helpers_own_ranges_nest_in_the_range_that_waits_for_it() {
    let mut build = training();
    build.range(HELPER, "grad", 2900, 3500).range(HELPER, "grad", 102_900, 103_500);
    assert_eq!(tree(&build)[2..], ["1 backward 2 2 40 0", "2 grad 2 2 40 40"]);
}

#[test]
fn independent_threads_keep_their_own_work() {
    // A loader's range crosses the main thread's.
    let mut build = training();
    build.range(HELPER, "load", 1500, 4000);
    let paths = tree(&build);
    assert_eq!(paths[2..], ["1 backward 2 0 0 0", "0 load 1 1 20 20"]);

    // Two servers' requests lie inside each other by chance, and a third thread serves neither.
    let mut build = Build::new();
    build.range(HELPER, "request", 0, 9000).range(HELPER + 1, "request", 2000, 4000);
    build.range(HELPER, "a", 1000, 8000).range(HELPER + 1, "b", 2500, 3900);
    build.launch(HELPER, "k", 3000, 10_000, 10_100);
    build.launch(HELPER + 1, "k", 3000, 11_000, 11_010);
    build.launch(HELPER + 2, "k", 3000, 12_000, 12_001);
    assert_eq!(tree(&build), ["0 request 2 2 110 0", "1 a 1 1 100 100", "1 b 1 1 10 10"]);
}

#[test]
fn the_main_thread_does_not_work_for_a_helpers_range() {
    let mut build = Build::new();
    build.range(HELPER, "load", 0, 9000).launch(MAIN, "k", 3000, 10_000, 10_100);
    assert_eq!(tree(&build), ["0 load 1 0 0 0"]);
}

#[test]
fn a_name_inside_itself_counts_its_work_and_its_time_once() {
    let mut build = Build::new();
    build.range(MAIN, "f", 0, 9000).range(MAIN, "f", 1000, 8000).range(MAIN, "g", 2000, 7000);
    build.range(MAIN, "f", 3000, 6000).launch(MAIN, "k", 4000, 10_000, 10_100);
    let groups = build.report(&by(Grouping::Range)).groups;
    let f = groups.iter().find(|group| group.name == "f").unwrap();
    assert_eq!((f.calls, f.host_ns, f.commands, f.gpu_ns, f.self_gpu_ns), (3, 9000, 1, 100, 100));
}

#[test]
fn ranges_that_are_never_popped_cost_no_inner_range_its_work() {
    let mut build = Build::new();
    for step in 0..3000 {
        let at = step * 10_000;
        build.range(MAIN, "leak", at, 1 << 40).range(MAIN, "inner", at + 1000, at + 3000);
        build.launch(MAIN, "k", at + 2000, at + 5000, at + 5001);
    }
    assert_eq!(tree(&build), ["0 leak 3000 3000 3000 0", "1 inner 3000 3000 3000 3000"]);
    let remarks = build.report(&by(Grouping::Range)).remarks();
    assert!(remarks[0].contains("ranges had over 1,024 others open inside"), "{remarks:?}");
}

#[test]
fn ranges_that_are_never_popped_make_few_paths_though_their_names_differ() {
    let mut build = Build::new();
    for step in 0..3000 {
        let letters = step
            .to_string()
            .bytes()
            .map(|digit| char::from(digit - b'0' + b'a'))
            .collect::<String>();
        let at = step * 10_000;
        build.range(MAIN, &letters, at, 1 << 40).launch(MAIN, "k", at + 2000, at + 5000, at + 5001);
    }
    let paths = tree(&build).len();
    assert!((3000..3500).contains(&paths), "{paths}");
}

#[test]
fn a_range_selects_by_name_or_path() {
    let folder = folder();
    let profile = training().save(&folder, "a.gscope");
    let names = |options: &[&str]| pick(list(&report(&[&profile], options)["commands"]), &["name"]);
    assert_eq!(names(&["--range", "back*"]), json!([["b"]]));
    assert_eq!(names(&["--range", "step/forward", "--range", "backward"]), json!([["a"], ["b"]]));
    assert_eq!(names(&["--range", "step", "--filter", "c"]), json!([["c"]]));
    assert_eq!(names(&["--range", "none"]), json!([]));

    // Only the wait for its own commands is a range's idle time.
    let backward = report(&[&profile], &["--range", "backward", "--by", "range"]);
    assert_eq!(backward["devices"][0]["idle_ns"], 900);
    assert_eq!(
        pick(list(&backward["tree"]), &["name", "gpu_ns"]),
        json!([["step", 40], ["backward", 40]])
    );
}

#[test]
fn unsampled_launches_count_with_their_kernels_mean() {
    let mut build = Build::new();
    build.range(MAIN, "early", 0, 50_000).range(MAIN, "late", 50_000, 200_000);
    for index in 0..10 {
        let at = index * 10_000 + 1000;
        let command = build.launch(MAIN, "k", at, at + 1000, at + 1100);
        command.outcome = Outcome::Sampled;
        if index >= 4 {
            (command.outcome, command.ticks) = (Outcome::NotSampled, Ticks::default());
        }
    }
    let groups = build.report(&by(Grouping::Range)).groups;
    assert!(
        groups.iter().all(|group| (group.gpu_ns, group.estimated) == (500, true)),
        "{groups:?}"
    );
}

#[test]
fn operators_and_modules_that_do_next_to_nothing_share_a_row() {
    for (kind, by) in [(SpanKind::Operator, "op"), (SpanKind::Module, "module")] {
        let mut build = Build::new();
        build.span(kind, MAIN, "launches", 0, 2000).launch(MAIN, "k", 1000, 2000, 2100);
        build.span(kind, MAIN, "slow", 3000, 900_000).span(kind, MAIN, "view", 900_000, 901_000);
        let folder = folder();
        let path = build.save(&folder, "a.gscope");
        let table = stdout(gpuscope().args(["report", "--by", by]).arg(path));
        let has_row = |name: &str| table.lines().any(|line| line.starts_with(name));
        assert_eq!(
            ["launches", "slow", "view", "(1 more)"].map(has_row),
            [true, true, false, true]
        );
    }
}

#[test]
fn a_line_is_the_innermost_frame_of_the_users_own_code() {
    let mut build = Build::new();
    let mut stacks = StackInterner::default();
    let mut stack = StackId(0);
    for (file, line) in
        [("train.py", 9), ("torch/nn/module.py", 1), ("net.py", 4), ("/opt/site-packages/x.py", 2)]
    {
        let file = build.label(file);
        let frame = stacks.frame(LabelId(0), file, line, &mut build.records);
        stack = stacks.stack(stack, frame, &mut build.records);
    }
    build.launch(MAIN, "k", 1000, 2000, 2100).stack = stack;
    let groups = build.report(&by(Grouping::Line)).groups;
    let lines: Vec<_> = groups.iter().map(|it| (&*it.name, it.gpu_ns, it.self_gpu_ns)).collect();
    assert_eq!(lines, [("net.py:4", 100, 100), ("train.py:9", 100, 0)]);
}

proptest! {
    #![proptest_config(seeded(48))]

    /// Ranges may overlap in any way, and come in any order.
    #[test]
    fn a_names_work_is_what_was_launched_inside_it(
        ranges in prop::collection::vec((0..4usize, 0..60u64, 0..30u64), 0..20),
        launches in prop::collection::vec(0..80u64, 1..30),
    ) {
        const NAMES: [&str; 4] = ["a", "b", "c", "d"];
        let mut build = Build::new();
        for &(name, begin, length) in &ranges {
            build.range(MAIN, NAMES[name], begin * 1000, (begin + length) * 1000);
        }
        for (index, at) in (0..).zip(&launches) {
            build.launch(MAIN, "k", at * 1000 + 100, 200_000 + index * 100, 200_010 + index * 100);
        }
        let whole = build.report(&by(Grouping::Range));
        for (number, name) in NAMES.into_iter().enumerate() {
            let own: Vec<_> = ranges.iter().filter(|range| range.0 == number).collect();
            let is_inside = |at: &&u64| own.iter().any(|(_, begin, length)| (*begin..begin + length).contains(at));
            let inside = launches.iter().filter(is_inside).count() as u64;
            let group = whole.groups.iter().find(|it| it.name == name).cloned().unwrap_or_default();
            prop_assert_eq!((group.calls, group.commands, group.gpu_ns), (own.len() as u64, inside, inside * 10));

            let selection = Selection { ranges: vec![name.into()], ..Selection::default() };
            let selected = build.report(&ReportOptions { selection, ..Default::default() });
            prop_assert_eq!(selected.commands.iter().map(|row| row.calls).sum::<u64>(), inside);
        }
        let own_ns: u64 = whole.groups.iter().chain(&whole.ungrouped).map(|it| it.self_gpu_ns).sum();
        prop_assert_eq!(own_ns, launches.len() as u64 * 10);
    }
}

#[test]
fn more_ranges_than_are_sorted_in_memory_keep_their_work() {
    const STEPS: u64 = 140_000;
    let mut build = Build::new();
    let [outer, inner] = ["outer", "inner"].map(|name| build.label(name));
    for step in 0..STEPS {
        let at = T0 + step * 10_000;
        for (label, begin_ns, end_ns) in [(inner, at + 1000, at + 3000), (outer, at, at + 4000)] {
            let process = ProcessId(1);
            build.records.spans.push(Span {
                label,
                process,
                thread: MAIN,
                begin_ns,
                end_ns,
                ..Span::default()
            });
        }
    }
    build.range(MAIN, "all", 0, STEPS * 10_000 + 1);
    for step in (0..STEPS).rev().step_by(100) {
        build.launch(MAIN, "k", step * 10_000 + 2000, step * 10_000 + 5000, step * 10_000 + 5001);
    }
    let expected =
        ["0 all 1 1400 1400 0", "1 outer 140000 1400 1400 0", "2 inner 140000 1400 1400 1400"];
    assert_eq!(tree(&build), expected);
}

#[test]
#[ignore = "needs ../shared"]
fn a_real_training_run_has_its_known_ranges() {
    let report = report(&[&common::shared("data/profiles/train-1.gscope")], &["--by", "range"]);
    let groups = list(&report["groups"])
        .iter()
        .filter(|it| !it["name"].as_str().unwrap().starts_with("CCCL"));
    assert_eq!(
        pick(groups, &["name", "commands", "gpu_ns"]),
        json!([
            ["step", 27_960, 700_666_946],
            ["backward", 16_862, 390_472_895],
            ["forward", 9_092, 259_904_136],
            ["optimizer", 1_976, 50_191_513],
            ["data", 30, 98_402],
        ])
    );
    assert_eq!(report["devices"][0]["peak_memory_bytes"], 6_596_746_964u64);
    assert_eq!(pick(&list(&report["gaps"])[..2], &["range"]), json!([["data"], ["data"]]));
}

#[test]
fn ranges_that_only_count_share_a_path_and_keep_their_names() {
    let mut build = Build::new();
    for step in 0..12 {
        let at = step * 10_000;
        build.range(MAIN, &format!("step {step}"), at, at + 4000);
        build.range(MAIN, &format!("layer {}", step % 2), at + 1000, at + 3000);
        build.launch(MAIN, "k", at + 2000, at + 5000, at + 5001);
    }
    assert_eq!(tree(&build), ["0 step N 12 12 12 0", "1 layer 0 6 6 6 6", "1 layer 1 6 6 6 6"]);
    assert_eq!(build.report(&by(Grouping::Range)).groups.len(), 14);
}
