//! Which launches `--counters` counts, and what it says of the others, on a stand-in for CUPTI.

use gpuscope::analysis::{Readings, Report};
use gpuscope::profile::Outcome;

use super::super::run::{Finished, Run, program};
use super::control::hooked;
use crate::common::{failure, gpuscope, json, stdout};

const COLLECTIVE: &str = "a collective could deadlock if it ran alone";
const HIT_RATE: &str = "lts__t_sector_hit_rate.pct";

fn counted(steps: &str) -> Run {
    hooked(&["--counters"], steps)
}

/// The recorder plans named metrics with the driver that it finds itself.
fn with_driver<'a>(
    command: &'a mut std::process::Command,
    folder: &std::path::Path,
) -> &'a mut std::process::Command {
    let library = program("libodd_cuda");
    let _ = std::os::unix::fs::symlink(&library, folder.join("libcuda.so.1"));
    command.env("LD_LIBRARY_PATH", folder).env("GPUSCOPE_CUPTI", library).env("ODD_CUPTI", "")
}

fn named(metrics: &str, steps: &str) -> Run {
    let mut run = hooked(&[&format!("--counters={metrics}")], steps);
    with_driver(&mut run.command, run.folder.path());
    run
}

fn readings(report: &Report, kernel: &str) -> Readings {
    *report.commands.iter().find(|row| row.name == kernel).unwrap().counters.clone().unwrap()
}

/// The verdict, or why there is none.
fn verdict(run: &Finished, kernel: &str) -> String {
    let readings = readings(&run.report(), kernel);
    readings.verdict.map(|it| it.to_string()).or(readings.metrics[0].why.clone()).unwrap()
}

#[test]
#[ignore = "needs a C compiler"]
fn three_warm_launches_give_a_verdict_and_no_time_and_then_nothing_is_started() {
    let kernels = "name:chain launch:9 name:chase launch:9 name:tick launch:9 name:once launch:1";
    let steps =
        format!("{kernels} name:copy launch:9 print:odd_starts launch:5000 print:odd_starts wait");
    let run = counted(&steps).succeed();
    let verdicts = ["copy", "chain", "chase", "tick", "once"].map(|kernel| verdict(&run, kernel));
    let once = "a shape's first launch is not counted, and it had no other";
    assert_eq!(
        verdicts,
        [
            "memory: DRAM 88%",
            "compute: issue 98%",
            "latency: busiest is issue, 5%",
            "too small: SMs active 1%",
            once
        ]
    );
    assert_eq!(readings(&run.report(), "copy").dram_gb_per_s, Some(3000.0));
    assert_eq!((run.kernels()["copy"], run.kernels()["once"]), ((5009, 5006), (1, 1)));
    let counted = run.records().commands.into_iter().filter(|it| it.outcome == Outcome::Counted);
    assert_eq!(Vec::from_iter(counted.map(|it| it.id).take(4)), [2, 3, 4, 11]);
    let starts = run.stdout();
    assert_eq!(starts.lines().next(), starts.lines().nth(1));
    assert!(run.report().complete && run.stderr().contains("memory: DRAM 88%"), "{}", run.stderr());
}

#[test]
#[ignore = "needs a C compiler"]
fn collectives_graphs_and_kernels_that_need_company_are_named_and_never_counted() {
    let steps = "name:copy graph:node,copy launch:3 replay:2 launch:1 name:ncclDevKernel_AllReduce launch:9 \
                 hang release wait hang release wait name:chain launch:5 capture:3 wait";
    let run = counted(steps).succeed();
    assert_eq!(verdict(&run, "ncclDevKernel_AllReduce"), COLLECTIVE);
    assert_eq!(verdict(&run, "node"), "it runs only in graphs");
    assert_eq!(
        [verdict(&run, "copy"), verdict(&run, "chain")],
        ["memory: DRAM 88%", "compute: issue 98%"]
    );
    assert_eq!(
        (run.kernels()["ncclDevKernel_AllReduce"], run.kernels()["hangs"]),
        ((9, 9), (2, 2))
    );
    for note in [
        "AllReduce has no hardware counters, since a collective",
        "hangs has no hardware counters",
        "CUDA graph",
    ] {
        assert!(run.report().remarks().iter().any(|it| it.contains(note)), "{}", run.stderr());
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn nothing_is_counted_while_a_stream_waits_for_the_host_and_counting_then_goes_on() {
    let run = counted("name:copy launch:3 stream:3 block stream:0 launch:5 release sleep:5 name:chain launch:5 wait").succeed();
    assert_eq!((run.kernels()["copy"], run.kernels()["chain"]), ((8, 6), (5, 2)));
    assert!(
        run.stderr().contains("not read while the GPU would not fall idle"),
        "{}",
        run.stderr()
    );
}

#[test]
#[ignore = "needs a C compiler"]
fn a_refusal_gives_its_remedy_and_a_whole_timeline() {
    for (state, remedy) in [
        ("no_permission", "NVreg_RestrictProfilingToAdminUsers=0"),
        ("counters_held", "dcgmi profile --pause"),
    ] {
        let run = counted("launch:50 wait").env("ODD_CUPTI", state).succeed();
        run.assert_timed(&[("tick", 50)]);
        assert_eq!(run.stderr().matches(remedy).count(), 1, "{}", run.stderr());
        let quiet =
            hooked(&["--counters", "-q"], "launch:5 wait").env("ODD_CUPTI", state).succeed();
        assert_eq!(quiet.stderr().matches(remedy).count(), 1, "{}", quiet.stderr());
    }
    assert!(counted("launch:1 wait").succeed().stderr().contains("--counters read nothing"));
}

#[test]
#[ignore = "needs a C compiler"]
fn counting_ends_with_its_budget_and_lets_go_of_the_gpu() {
    let kernels: String = (0..5).map(|index| format!("name:k{index} launch:5 ")).collect();
    let run = counted(&format!("{kernels} wait print:odd_holds_counters"))
        .env("ODD_CUPTI", "slow_counters")
        .succeed();
    let untimed: u64 = run.kernels().values().map(|(calls, timed)| calls - timed).sum();
    assert!((1..=10).contains(&untimed) && run.kernels()["k4"] == (5, 5), "{}", run.stderr());
    assert!(run.report().remarks().iter().any(|it| it.contains("used up its 10 s")));
    assert_eq!(run.stdout(), "0\n");
    // The GPU had nothing to do for nearly all of it.
    assert!(run.report().devices[0].idle_ns < 1_000_000_000, "{}", run.stderr());
}

#[test]
#[ignore = "needs a C compiler"]
fn a_metric_of_several_passes_is_marked_or_says_why_it_has_no_value() {
    let run =
        named(&format!("{HIT_RATE},dram__bytes_r*"), "name:copy launch:9 name:chain launch:3 wait")
            .succeed();
    let metric = |kernel, name| {
        readings(&run.report(), kernel).metrics.into_iter().find(|it| it.name == name).unwrap()
    };
    let (rate, bytes) = (metric("copy", HIT_RATE), metric("copy", "dram__bytes_read.sum"));
    assert_eq!(
        [(rate.value, rate.passes), (bytes.value, bytes.passes)],
        [(Some(50.0), 2), (Some(1.5e6), 1)]
    );
    assert!(run.stderr().contains("from 2 launches"), "{}", run.stderr());
    let rate = metric("chain", HIT_RATE);
    assert!(rate.value.is_none() && rate.why.unwrap().contains("it takes 2 launches"));
    assert_eq!(metric("chain", "dram__bytes_read.sum").value, Some(0.0));
}

#[test]
#[ignore = "needs a C compiler"]
fn named_metrics_are_all_listed_and_only_the_default_ones_give_a_verdict() {
    let steps = "name:copy launch:9 wait";
    let alone = named("dram__*,sm__*", steps).succeed().stderr();
    assert!(alone.contains("1,500,000 byte") && !alone.contains("erdict"), "{alone}");
    let both = named("default,dram__bytes_read.sum", steps).succeed().stderr();
    assert!(both.contains("1,500,000 byte") && both.contains("memory: DRAM 88%"), "{both}");
    assert!(!both.contains("dram__bytes_write.sum"), "{both}");
}

#[test]
#[ignore = "needs a C compiler"]
fn csv_has_the_verdict_and_a_column_for_each_metric() {
    let run = counted("name:copy launch:5 wait").succeed();
    let csv = stdout(gpuscope().args(["report", "--format", "csv"]).arg(run.path()));
    let [header, row] = Vec::from_iter(csv.lines())[..] else { panic!("{csv}") };
    let cells = Vec::from_iter(header.split(',').zip(row.split(',')));
    for cell in
        [("verdict", "memory"), ("verdict_percent", "88.0"), ("dram__bytes_read.sum", "1500000.0")]
    {
        assert!(cells.contains(&cell), "{csv}");
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn the_gpu_at_hand_has_a_catalog_and_a_wrong_name_stops_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let listed = stdout(with_driver(gpuscope().args(["counters", "list", "bytes"]), folder.path()));
    assert!(listed.contains("dram__bytes_read.sum") && !listed.contains(HIT_RATE), "{listed}");
    let plan = ["counters", "plan", "--format", "json", HIT_RATE, "dram__bytes_*"];
    assert_eq!(
        json(with_driver(gpuscope().args(plan), folder.path()))["passes"].as_array().unwrap().len(),
        3
    );
    let plan = ["counters", "plan", "default", HIT_RATE];
    assert!(stdout(with_driver(gpuscope().args(plan), folder.path())).starts_with("2 passes"));
    assert!(failure(gpuscope().args(["counters", "list", "--arch", "H100"]), 1).contains("GH100"));
    let spaced = ["record", "--counters", "dram__bytes_read.sum", "--", "true"];
    assert!(failure(gpuscope().current_dir(&folder).args(spaced), 127).contains("--counters="));
    let error = failure(&mut named("dram__bytes_raed.sum", "say:ran").command, 1);
    assert!(error.contains("dram__bytes_read.sum"), "{error}");
}

#[test]
#[ignore = "needs a C compiler"]
fn values_outlast_an_exit_a_kill_and_a_takeover() {
    for ending in ["", "sleep:400 flushed kill", "take launch:5"] {
        let run = counted(&format!("name:chain launch:3 name:copy launch:2 {ending}")).finish();
        assert_eq!(verdict(&run, "copy"), "memory: DRAM 88%", "{ending}");
    }
}

#[test]
#[ignore = "needs a C compiler"]
fn what_a_filter_leaves_out_is_not_counted() {
    let steps = "name:chain launch:9 print:odd_starts name:_Z4copyIfEvPT_ launch:9 wait";
    let run = hooked(&["--counters", "--kernel", "void copy<float>*"], steps).succeed();
    assert_eq!((&*run.stdout(), run.kernels()["void copy<float>(float*)"]), ("0\n", (9, 6)));
    let steps = "launch:9 print:odd_starts wait";
    assert_eq!(hooked(&["--counters", "--device", "1"], steps).succeed().stdout(), "0\n");
    assert_eq!(hooked(&["--counters", "--device", "0"], steps).succeed().kernels()["tick"], (9, 6));
}

#[test]
#[ignore = "needs a C compiler"]
fn a_destroyed_stream_stops_the_counting_only_if_it_was_busy_and_then_is_named() {
    let later = "destroy stream:0 name:chain launch:9 wait";
    let run = counted(&format!("stream:3 name:copy launch:9 {later}")).succeed();
    assert_eq!(verdict(&run, "chain"), "compute: issue 98%");
    let run = counted(&format!("launch:1 stream:3 block {later} release")).succeed();
    assert!(verdict(&run, "chain").contains("see the notes"));
    assert!(run.stderr().contains("cudaDeviceSynchronize"), "{}", run.stderr());
}

#[test]
#[ignore = "needs a C compiler"]
fn collectives_are_told_by_whole_words() {
    let collectives =
        ["all_to_all", "oneShotAllReduceKernel", "fusedallgather", "kuserbuffers_pushsend"];
    let others = ["small_reduce_kernel", "wallGather"];
    let names = collectives.iter().chain(&others);
    let run = counted(&String::from_iter(names.map(|it| format!("name:{it} launch:3 ")))).succeed();
    assert_eq!(collectives.map(|name| verdict(&run, name)), [COLLECTIVE; 4]);
    assert_eq!(others.map(|name| verdict(&run, name)), ["too small: SMs active 1%"; 2]);
}
