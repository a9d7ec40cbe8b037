//! The targets of the counter scheduler and evaluator, beside the peers' figures.
//!
//! It reads AMD's files and the peers' recorded answers from `../shared/data/counters`. The peers'
//! times were taken on another day, so compare those loosely. It exits 1 if a target is missed.

#[path = "../tests/counters/checker.rs"]
#[allow(dead_code)]
mod checker;
#[path = "../tests/common/mod.rs"]
mod common;
#[path = "../tests/counters/vendor.rs"]
mod vendor;

use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::process::{ExitCode, Stdio};
use std::time::Instant;

use gpuscope::counters::{Metric, Normalization};
use vendor::*;

#[derive(Default)]
struct Report {
    missed: usize,
}

impl Report {
    fn row(
        &mut self,
        work: impl Display,
        peer: impl Display,
        ours: impl Display,
        target: Option<(String, bool)>,
    ) {
        let verdict = match &target {
            Some((target, true)) => format!("{target}: met"),
            Some((target, false)) => format!("{target}: MISSED"),
            None => String::new(),
        };
        self.missed += usize::from(matches!(target, Some((_, false))));
        println!(
            "{:<52} {:<22} {:<34} {verdict}",
            work.to_string(),
            peer.to_string(),
            ours.to_string()
        );
    }
}

fn at_most<T: PartialOrd + Display>(ours: T, limit: T) -> Option<(String, bool)> {
    Some((format!("at most {limit}"), ours <= limit))
}

/// The last answer, and the least time of some runs in milliseconds.
fn timed<T>(runs: usize, mut work: impl FnMut() -> T) -> (T, f64) {
    let mut once = || {
        let start = Instant::now();
        (work(), start.elapsed().as_secs_f64() * 1e3)
    };
    (1..runs).fold(once(), |(_, least), _| {
        let (answer, time) = once();
        (answer, time.min(least))
    })
}

fn graphics(report: &mut Report, generation: &str) {
    let (reference, checker) =
        (read_json(&format!("gpa_passes/vk_{generation}.json")), graphics_checker(generation));
    let request = graphics_request(generation);
    let (catalog, load_ms) = timed(5, || open(&request));
    let plan = |case: &serde_json::Value, is_capped: bool| {
        let metrics: Vec<&Metric> = catalog.select(&strings(&case["counters"])).unwrap();
        let scheduler =
            if is_capped { catalog.scheduler() } else { catalog.scheduler().without_pass_cap() };
        let (plan, time) = timed(5, || scheduler.plan(&metrics).unwrap());
        checker.check(&catalog, &plan, is_capped.then(|| number(&case["cap"])));
        (plan.passes.len(), time)
    };
    let cases = reference["subsets"].as_array().unwrap();
    let total = |key: &str| cases.iter().map(|case| number(&case[key])).sum::<usize>();
    let peer_worst_ms =
        cases.iter().map(|case| number(&case["gpa_cpu_us"])).max().unwrap() as f64 / 1e3;
    for (is_capped, name, each, best) in [
        (true, "capped", "gpa_passes", "best_with_cap"),
        (false, "no cap", "best_no_cap", "best_no_cap"),
    ] {
        let plans: Vec<_> = cases.iter().map(|case| plan(case, is_capped)).collect();
        let passes = plans.iter().map(|(passes, _)| passes).sum();
        let worse = plans
            .iter()
            .zip(cases)
            .filter(|((passes, _), case)| *passes > number(&case[each]))
            .count();
        let (worst_ms, total_ms) = plans
            .iter()
            .fold((0.0, 0.0), |(worst, total), (_, time)| (time.max(worst), total + time));
        let work = |what: &str| format!("{generation}, 100 subsets, {name}: {what}");
        report.row(work("passes"), total("gpa_passes"), passes, at_most(passes, total(best)));
        report.row(work(&format!("over {each}")), "", worse, at_most(worse, 0));
        let peer = format!("{peer_worst_ms:.1} ({:.0} in all)", total("gpa_cpu_us") as f64 / 1e3);
        let target = at_most(worst_ms, 5.0).filter(|_| !is_capped);
        report.row(
            work("slowest, ms"),
            peer,
            format!("{worst_ms:.2} ({total_ms:.0} in all)"),
            target,
        );
    }
    let all = &reference["all"];
    for (is_capped, name, best) in
        [(true, "capped", "best_with_cap"), (false, "no cap", "best_no_cap")]
    {
        let (passes, time) = plan(all, is_capped);
        let peer =
            format!("{} in {:.1} ms", all["gpa_passes"], number(&all["gpa_cpu_us"]) as f64 / 1e3);
        report.row(
            format!("{generation}, all metrics, {name}: passes"),
            peer,
            format!("{passes} in {time:.1} ms"),
            at_most(passes, number(&all[best])),
        );
    }
    report.row(format!("{generation}: load the catalog, ms"), "", format!("{load_ms:.1}"), None);
}

fn compute(report: &mut Report) {
    for (architecture, normalization, peer, most) in [
        ("gfx90a", Normalization::PerKernel, "", 12),
        ("gfx942", Normalization::PerKernel, "12, 129 split that fit", 12),
        ("gfx942", Normalization::PerWave, "best known 14", 14),
        ("gfx950", Normalization::PerKernel, "best known 18", 18),
    ] {
        let (catalog, load_ms) = timed(3, || panels(architecture, normalization));
        let metrics = collectable(&catalog);
        let (plan, time) = timed(3, || catalog.scheduler().plan(&metrics).unwrap());
        compute_checker(&catalog).check(&catalog, &plan, None);
        let work = |what| format!("{architecture}, all panels, {normalization:?}: {what}");
        let ours =
            format!("{} (bound {}), 0 split that fit", plan.passes.len(), plan.lower_bound.passes);
        report.row(work("passes"), peer, ours, at_most(plan.passes.len(), most));
        report.row(
            work("load and plan, ms"),
            "",
            format!("{load_ms:.0} + {time:.1}"),
            at_most(load_ms + time, 2000.0),
        );
        let (plan, time) = timed(1, || catalog.scheduler().plan_most(&metrics, 4).unwrap());
        report.row(
            work("metrics in 4 passes"),
            "",
            format!("{} of {} in {time:.0} ms", plan.metrics.len(), metrics.len()),
            None,
        );
    }
}

/// The whole command, on real results and on synthetic ones of growing size.
fn commands(report: &mut Report) {
    let eval = |arguments: &[&std::ffi::OsStr]| {
        let mut command = common::gpuscope();
        command
            .args(["counters", "eval", "--defs"])
            .arg(data("rocm/defs/counter_defs.yaml"))
            .args(arguments);
        timed(3, || common::succeed(command.stdout(Stdio::null()))).1
    };
    let (panels, run) =
        (data("rocm/mixbench_2022/panels_gfx90a"), data("rocm/mixbench_2022/mi200"));
    for format in ["table", "csv", "json"] {
        let time = eval(&[
            "--all".as_ref(),
            "--format".as_ref(),
            format.as_ref(),
            "--panels".as_ref(),
            panels.as_ref(),
            run.as_ref(),
        ]);
        report.row(
            format!("eval, the MI200 run, every kernel, {format}: ms"),
            "",
            format!("{time:.0}"),
            None,
        );
    }
    for dispatches in [25_000, 250_000] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = BufWriter::new(file.as_file());
        writeln!(writer, "Dispatch_Id,Agent_Id,Process_Id,Grid_Size,Kernel_Name,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp").unwrap();
        for dispatch in 0..dispatches {
            let start = 3_200_098_838_431_081_u64 + dispatch * 9000;
            for counter in ["SQ_WAVES", "SQ_INSTS_VALU", "TCC_HIT", "TCC_MISS"] {
                let (kernel, value) = (dispatch % 200, dispatch * 31 % 9973);
                writeln!(writer, "{dispatch},\"Agent 1\",77,1048576,\"void step<{kernel}>(float*, int)\",\"{counter}\",{value}.000000,{start},{}", start + 5000).unwrap();
            }
        }
        drop(writer);
        let time = eval(&["--arch=gfx90a".as_ref(), "--all".as_ref(), file.path().as_ref()]);
        report.row(
            format!("eval, a synthetic CSV of {} rows: ms", dispatches * 4),
            "",
            format!("{time:.0}"),
            None,
        );
    }
}

fn main() -> ExitCode {
    let mut report = Report::default();
    report.row("Work", "Peer", "Ours", None);
    GENERATIONS.iter().for_each(|generation| graphics(&mut report, generation));
    compute(&mut report);
    for (name, agreement) in
        [("GPUPerfAPI's evaluator", graphics_values()), ("the MI200 analysis", mi200_values())]
    {
        let work = format!("{} values against {name}", agreement.values);
        report.row(
            work,
            "",
            format!("differ by {:.1e}", agreement.worst),
            Some(("at most 1e-9".into(), agreement.worst <= 1e-9)),
        );
    }
    commands(&mut report);
    if report.missed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
