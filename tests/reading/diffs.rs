//! `gpuscope diff`

use std::path::PathBuf;

use gpuscope::analysis::{
    ComparedRun, Comparison, DiffOptions, Report, ReportRow, Statistic, Verdict,
};
use gpuscope::profile::{Outcome, Ticks};

use crate::build::{Build, Noise, hostile, hostile_names};
use crate::common::{failure, gpuscope, json, snapshot, stdout};
use crate::folder;

/// A run in which each kernel has one call of the given length.
fn run(lengths_ns: impl IntoIterator<Item = f64>) -> ComparedRun {
    thread_local!(static ROW: ReportRow = {
        let mut build = Build::new();
        build.run(1, "k", 0, 1);
        build.report(&Default::default()).commands.remove(0)
    });
    let row = |(index, ns): (usize, f64)| ReportRow {
        name: index.to_string(),
        total_ns: ns as u64,
        ..ROW.with(Clone::clone)
    };
    let commands = lengths_ns.into_iter().enumerate().map(row).collect();
    ComparedRun {
        name: "run".into(),
        report: Report { complete: true, commands, ..Report::default() },
    }
}

fn compare(base_ms: &[f64], new_ms: &[f64]) -> Comparison {
    let runs = |lengths: &[f64]| lengths.iter().map(|ms| run([ms * 1e6])).collect::<Vec<_>>();
    Comparison::of(&runs(base_ms), &runs(new_ms), &DiffOptions::default()).unwrap()
}

/// How many of 1,000 comparisons fail, when the first kernel is slower by `factor`.
fn failures(runs: [usize; 2], kernels: usize, factor: f64) -> usize {
    let mut noise = Noise(7);
    let mut side = |count, factor| {
        let mut length =
            |kernel| 1e6 * (1.0 + 0.02 * noise.normal()) * if kernel == 0 { factor } else { 1.0 };
        (0..count).map(|_| run((0..kernels).map(&mut length))).collect::<Vec<_>>()
    };
    let mut fails = || {
        Comparison::of(&side(runs[0], 1.0), &side(runs[1], factor), &DiffOptions::default())
            .unwrap()
            .regressions
            > 0
    };
    (0..1000).filter(|_| fails()).count()
}

#[test]
fn noise_of_two_percent_fails_at_most_one_comparison_in_a_hundred() {
    for (runs, kernels) in [([3, 3], 1), ([5, 5], 1), ([10, 2], 1), ([10, 1], 1), ([5, 5], 20)] {
        let failures = failures(runs, kernels, 1.0);
        assert!(failures <= 10, "{failures} with {runs:?} runs of {kernels} kernels");
    }
}

#[test]
fn a_slowdown_of_ten_percent_fails() {
    for (runs, kernels, least) in
        [([3, 3], 1, 850), ([5, 5], 1, 995), ([5, 5], 20, 950), ([10, 1], 1, 900)]
    {
        let failures = failures(runs, kernels, 1.1);
        assert!(failures >= least, "{failures} with {runs:?} runs of {kernels} kernels");
    }
}

#[test]
fn a_new_run_in_the_slower_of_two_modes_is_no_regression() {
    let even = [22.5, 25.5, 22.55, 25.45, 22.45, 25.55];
    let rare = [&[22.5; 19][..], &[25.5]].concat();
    for (base, new) in
        [(&even[..], &[25.2][..]), (&rare, &[25.2]), (&even.repeat(4), &[25.2, 25.25, 25.15])]
    {
        assert_eq!(compare(base, new).commands[0].verdict, Verdict::Inconclusive);
    }
    assert_eq!(compare(&even, &[40.0]).regressions, 1);
}

#[test]
fn chances_are_those_of_the_t_tables() {
    // Logarithms of -s, 0 and s against a shift give t = shift / (s * sqrt(1/3 + 1/n)).
    for (runs, t, chance) in
        [(3, 3.747, 0.01), (3, 2.132, 0.05), (1, 6.965, 0.01), (2, 4.541, 0.01)]
    {
        let shift = t * 0.1 * (1.0 / 3.0 + 1.0 / f64::from(runs)).sqrt();
        let spread: &[f64] = match runs {
            1 => &[0.0],
            2 => &[-0.1 / 2f64.sqrt(), 0.1 / 2f64.sqrt()],
            _ => &[-0.1, 0.0, 0.1],
        };
        let new: Vec<_> = spread.iter().map(|log| (shift + log).exp()).collect();
        let found = compare(&[-0.1, 0.0, 0.1].map(f64::exp), &new).commands[0].p_value.unwrap();
        // Two runs against three leave Welch's test two degrees of freedom, and it is the more cautious.
        let chance = if runs == 2 { 0.0226 } else { chance };
        assert!((found - chance).abs() < 1e-4, "{runs} runs: {found}");
    }
}

#[test]
fn a_sampled_run_is_scaled_up_and_trusted_no_further_than_its_interval() {
    let run = |timed_ns: &[u64], calls: u64| {
        let mut build = Build::new();
        for index in 0..calls {
            let length = timed_ns.get(index as usize);
            let command = build.run(1, "k", index * 10_000, index * 10_000 + length.unwrap_or(&0));
            match length {
                None => (command.outcome, command.ticks) = (Outcome::NotSampled, Ticks::default()),
                Some(_) if calls > timed_ns.len() as u64 => command.outcome = Outcome::Sampled,
                Some(_) => {}
            }
        }
        vec![ComparedRun { name: "run".into(), report: build.report(&Default::default()) }; 3]
    };
    let options = DiffOptions { statistic: Statistic::Total, ..Default::default() };
    let verdict = |new: Vec<ComparedRun>| {
        Comparison::of(&run(&[1000; 64], 64), &new, &options).unwrap().commands[0].verdict
    };
    assert_eq!(verdict(run(&[1000; 4], 64)), Verdict::Unchanged);
    assert_eq!(verdict(run(&[1200; 4], 64)), Verdict::Regression);
    assert_eq!(verdict(run(&[200, 2200, 400, 2000], 64)), Verdict::Inconclusive);
    assert_eq!(verdict(run(&[5000], 64)), Verdict::Inconclusive);
}

fn diff(base: &[PathBuf], new: &[PathBuf], format: &str) -> std::process::Command {
    let mut command = gpuscope();
    command.arg("diff").args(base).arg("--against").args(new).args(["--format", format]);
    command
}

#[test]
fn the_command_prints_each_form_and_exits_with_1_on_a_regression() {
    let folder = folder();
    let side = |name: &str, kernels: [(&str, u64); 4]| {
        [0, 1, 2].map(|run| {
            let mut build = Build::new();
            for (kernel, ns) in kernels {
                build.run(1, kernel, 0, ns + run * 100);
            }
            build.save(&folder, &format!("{name}{run}.gscope"))
        })
    };
    let base = side("base", [("gemm_nt", 50_000), ("relu", 20_000), ("sum", 9000), ("old", 500)]);
    let new = side("new", [("gemm_nt", 55_000), ("relu", 15_000), ("sum", 9050), ("fresh", 700)]);
    for format in ["table", "markdown"] {
        let output = diff(&base, &new, format).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        snapshot(&format!("reading-diff-{format}"), &String::from_utf8(output.stdout).unwrap());
    }
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(failure(diff(&base, &new, "table").stdout(closed), 1), "");
    assert_eq!(json(diff(&base, &new, "json").args(["--threshold", "15%"]))["regressions"], 0);

    let single = &json(&mut diff(&base[..1], &new[..1], "json"))["commands"][1];
    assert_eq!((&single["name"], &single["verdict"]), (&"gemm_nt".into(), &"inconclusive".into()));
    assert!((single["change"].as_f64().unwrap() - 0.1).abs() < 1e-9);

    let empty = [Build::new().save(&folder, "empty.gscope")];
    assert!(failure(&mut diff(&base, &empty, "table"), 1).contains("nothing can be compared"));
}

#[test]
fn hostile_names_stay_text_in_a_comparison() {
    let folder = folder();
    let paths = [hostile().save(&folder, "a.gscope")];
    let markdown = stdout(&mut diff(&paths, &paths, "markdown"));
    let rows: Vec<_> = markdown.lines().filter(|line| line.starts_with("| <code>")).collect();
    assert_eq!(rows.len(), hostile_names().len());
    for row in rows {
        let live = row.replace(r"\\", "").replace(r"\|", "").replace(r"\<", "").replace(r"\`", "");
        assert_eq!(
            [live.matches('|').count(), live.matches('<').count(), live.matches('`').count()],
            [8, 2, 0]
        );
    }
    assert!(!stdout(&mut diff(&paths, &paths, "table")).contains(['\u{1b}', '\r']));
    assert_eq!(
        crate::list(&json(&mut diff(&paths, &paths, "json"))["commands"]).len(),
        hostile_names().len()
    );
}
