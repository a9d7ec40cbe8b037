//! Reports and exports, beside `iree-profile` on the same commands.
//!
//! ```text
//! gpuscope record -o 2m.gscope -- clload -n 2000000 -s 1000
//! cargo bench --bench analysis -- IREE_PROFILE 2m.gscope
//! cargo bench --bench analysis -- --hta PYTHON trace.json.gz
//! ```
//!
//! The last form compares a report on a torch.profiler trace with HolisticTraceAnalysis, which
//! `PYTHON` must have. It reads every trace in the folder, so the trace must be alone there.
//!
//! Give the native `iree-profile` from the wheel's `iree/_runtime_libs`: the one in `bin` starts
//! Python first. The runs are interleaved, and each time is the best over the rounds.

mod cost;

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use clap::Parser;
use cost::{Cost, run};

#[derive(Parser)]
struct Args {
    /// IREE's `iree-profile`
    #[arg(required_unless_present = "hta", requires = "profiles")]
    peer: Option<String>,
    /// Profiles from `gpuscope record`
    profiles: Vec<String>,
    #[arg(long, num_args = 2, value_names = ["PYTHON", "TRACE"])]
    hta: Vec<String>,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_gpuscope"))]
    gpuscope: String,
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    #[arg(long, hide = true)]
    bench: bool,
}

/// Leaves out the submissions, so that the peer reads one event a command.
fn export_for_peer(gpuscope: &str, profile: &str, path: &Path) -> io::Result<()> {
    let mut export = Command::new(gpuscope);
    export.args(["export", profile, "--format", "ireeprof", "-o", "-"]);
    let mut child = export.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut input = BufReader::new(child.stdout.take().unwrap());
    let mut output = BufWriter::new(File::create(path)?);
    io::copy(&mut (&mut input).take(24), &mut output)?;
    let mut length = [0; 8];
    while input.read_exact(&mut length).is_ok() {
        let mut frame = length.to_vec();
        (&mut input).take(u64::from_le_bytes(length) - 8).read_to_end(&mut frame)?;
        if !frame[104..].starts_with(b"application/vnd.iree.hal.profile.queue-events") {
            output.write_all(&frame)?;
        }
    }
    assert!(child.wait()?.success());
    output.flush()
}

fn count_commands(gpuscope: &str, profile: &str) -> f64 {
    let output = Command::new(gpuscope).args(["report", profile, "--format", "json"]).output();
    let report: serde_json::Value = serde_json::from_slice(&output.unwrap().stdout).expect(profile);
    report["commands"].as_array().unwrap().iter().filter_map(|row| row["calls"].as_f64()).sum()
}

fn measure(Args { gpuscope, rounds, .. }: &Args, peer: &str, recorded: &str) {
    let folder = tempfile::tempdir().unwrap();
    let [copy, theirs, trace]: [PathBuf; 3] =
        ["a.gscope", "a.ireeprof", "a.pftrace"].map(|name| folder.path().join(name));
    // Another build's summary is ignored, which would add a pass to each of our times.
    let profile = copy.to_str().unwrap();
    run(&[gpuscope, "export", recorded, "-o", profile]);
    export_for_peer(gpuscope, profile, &theirs).unwrap();
    let (theirs, trace) = (theirs.to_str().unwrap(), trace.to_str().unwrap());
    let export = |format| vec![gpuscope, "export", profile, "--format", format, "-o", "/dev/null"];
    let lines: [(&str, Vec<&str>); 15] = [
        ("iree-profile statistics", vec![peer, "statistics", theirs]),
        ("iree-profile dispatch", vec![peer, "dispatch", theirs]),
        ("report", vec![gpuscope, "report", profile]),
        ("report of a window that holds all", vec![gpuscope, "report", profile, "--from", "1ns"]),
        ("export perfetto, to a file", vec![gpuscope, "export", profile, "-o", trace]),
        ("report of the ireeprof", vec![gpuscope, "report", theirs]),
        ("report by shape and queue", vec![gpuscope, "report", profile, "-v", "--by", "queue"]),
        ("diff", vec![gpuscope, "diff", profile, "--against", profile]),
        ("clock", vec![gpuscope, "clock", profile]),
        ("export chrome", export("chrome")),
        ("export jsonl", export("jsonl")),
        ("export parquet", export("parquet")),
        ("export html", export("html")),
        ("export ireeprof", export("ireeprof")),
        ("export gscope", export("gscope")),
    ];
    // Only the first six have a target for their time, so only they are repeated.
    let mut costs = lines.each_ref().map(|(_, line)| run(line));
    for _ in 1..*rounds {
        for (best, (_, line)) in costs.iter_mut().zip(&lines).take(6) {
            *best = best.best(run(line));
        }
    }

    let commands = count_commands(gpuscope, profile);
    println!("\n{recorded}: {commands} commands");
    println!("{:34} {:>8} {:>8} {:>12} {:>8}", "", "seconds", "CPU", "M commands/s", "peak MB");
    for ((name, _), Cost { seconds, cpu_seconds, peak_mb }) in lines.iter().zip(costs) {
        let rate = commands / seconds / 1e6;
        println!("{name:34} {seconds:8.3} {cpu_seconds:8.3} {rate:12.1} {peak_mb:8.0}");
    }
    let [statistics, dispatch, whole, window, perfetto, ireeprof, ..] = costs;
    let two_million_a_second = commands / 2e6;
    let pace =
        Cost { seconds: two_million_a_second, cpu_seconds: two_million_a_second, peak_mb: 0.0 };
    for (name, ours, theirs, target) in [
        ("whole-run report against statistics", whole, statistics, 2.0),
        ("scanning report against dispatch", window, dispatch, 5.0),
        ("ireeprof report against statistics", ireeprof, statistics, 1.0),
        ("Perfetto export against 2 M commands/s", perfetto, pace, 1.0),
    ] {
        let (ratio, by_cpu) =
            (theirs.seconds / ours.seconds, theirs.cpu_seconds / ours.cpu_seconds);
        println!(
            "{name}: {ratio:.1}x, {by_cpu:.1}x by CPU time (target {target}x: {})",
            verdict(ratio >= target)
        );
    }
    let peak = costs[2..].iter().map(|cost| cost.peak_mb).fold(0.0, f64::max);
    println!("our highest peak memory: {peak:.0} MB (target 128: {})", verdict(peak <= 128.0));
}

fn measure_trace(Args { gpuscope, rounds, .. }: &Args, python: &str, trace: &str) {
    const IMPORT: &str = "import sys; from hta.trace_analysis import TraceAnalysis";
    let analyse = format!(
        "{IMPORT}; trace = TraceAnalysis(trace_dir=sys.argv[1]); \
         trace.get_temporal_breakdown(visualize=False); trace.get_gpu_kernel_breakdown(visualize=False)"
    );
    let path = Path::new(trace).canonicalize().expect(trace);
    let folder = path.parent().and_then(Path::to_str).unwrap();
    let lines = [
        vec![python, "-c", IMPORT],
        vec![python, "-c", &analyse, folder],
        vec![gpuscope, "report", trace],
    ];
    let mut costs = lines.each_ref().map(|line| run(line));
    for _ in 1..*rounds {
        for (best, line) in costs.iter_mut().zip(&lines) {
            *best = best.best(run(line));
        }
    }
    let [imports, theirs, ours] = costs;
    let their_seconds = theirs.cpu_seconds - imports.cpu_seconds;
    let ratio = their_seconds / ours.cpu_seconds;
    println!("\n{trace}");
    println!(
        "HolisticTraceAnalysis, less its imports: {their_seconds:.3} s of CPU, {:.0} MB",
        theirs.peak_mb
    );
    println!(
        "report: {:.3} s of CPU, {ratio:.1}x (target 8x: {})",
        ours.cpu_seconds,
        verdict(ratio >= 8.0)
    );
    println!(
        "its peak memory: {:.0} MB (target 100: {})",
        ours.peak_mb,
        verdict(ours.peak_mb <= 100.0)
    );
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

fn main() {
    let args = Args::parse();
    if let Some(peer) = &args.peer {
        args.profiles.iter().for_each(|profile| measure(&args, peer, profile));
    }
    if let [python, trace] = &args.hta[..] {
        measure_trace(&args, python, trace);
    }
}
