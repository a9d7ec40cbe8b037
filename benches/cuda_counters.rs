//! The values and the cost of `gpuscope record --counters`, beside Nsight Compute's.
//!
//! `cargo bench --bench cuda_counters -- CUDA NCU [--only PART]`, on a machine with an NVIDIA GPU.

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod side_by_side;

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use clap::{Parser, ValueEnum};
use gpuscope::analysis::{Profile, Report, ReportOptions};
use gpuscope::profile::{Batch, CommandKind};
use side_by_side::{line, medians, verdict};

/// Both tools leave the clocks and the caches as the program has them.
const NCU_OPTIONS: &str = "--clock-control none --cache-control none --profile-from-start off \
    --csv --page raw --print-units base --log-file";
/// A kernel's values are compared if it takes this long, and moves more than an H100's L2 holds.
const SHORTEST_NS: f64 = 50e3;
const FEWEST_BYTES: f64 = 50e6;
const GPT_STEPS: usize = 8;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Bounds,
    GptStep,
    Afterwards,
}

#[derive(Parser)]
struct Args {
    /// `tests/programs/cuda.cu`, built
    cuda: String,
    ncu: String,
    #[arg(long)]
    only: Vec<Part>,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_gpuscope"))]
    gpuscope: String,
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/torch_load.py"))]
    torch_load: String,
    /// Rounds of what is timed. ncu has one, of about a minute
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// The metrics of one kernel launch. They are empty if it was not counted.
type Values = BTreeMap<String, f64>;

/// In the order of the launches.
fn our_values(profile: &Profile) -> Vec<Values> {
    let mut records = Batch::default();
    let keep = |chunk: gpuscope::profile::Chunk<'_>| {
        records.push(chunk);
        Ok(())
    };
    profile.for_each_chunk(keep).unwrap();
    let mut values: HashMap<_, Values> = HashMap::new();
    for sample in &records.counters {
        let name = profile.catalog.series[&sample.series].name.clone();
        values.entry((sample.queue, sample.command)).or_default().insert(name, sample.value);
    }
    records.commands.retain(|command| command.work.kind == CommandKind::Kernel);
    records.commands.sort_by_key(|command| command.host.enqueue_begin_ns);
    records
        .commands
        .iter()
        .map(|it| values.remove(&(it.queue, it.id)).unwrap_or_default())
        .collect()
}

fn their_values(log: &str) -> Vec<Values> {
    let log = std::fs::read_to_string(log).unwrap();
    let header_at = log.find("\"ID\"").expect(&log);
    let mut table = csv::Reader::from_reader(&log.as_bytes()[header_at..]);
    let names = table.headers().unwrap().clone();
    let number =
        |(name, text): (&str, &str)| Some((name.into(), text.replace(',', "").parse().ok()?));
    // The first row has the units.
    let rows = table.records().skip(1).map(Result::unwrap);
    rows.map(|row| names.iter().zip(&row).filter_map(number).collect()).collect()
}

/// Has ncu read what gpuscope has.
fn ncu_line(args: &Args, ours: &[Values], log: &str, load: &[&str]) -> Vec<String> {
    let first = ours.iter().find(|values| !values.is_empty()).expect("nothing was counted");
    let metrics = Vec::from_iter(first.keys().cloned()).join(",");
    println!("  {} metrics in one pass", first.len());
    let options: Vec<_> = NCU_OPTIONS.split_whitespace().collect();
    line(&[&[&args.ncu, "--metrics", &metrics], &options, &[log], load])
}

/// `theirs` has the launches of one round, which `ours` repeats.
fn compare(ours: &[Values], theirs: &[Values]) {
    assert_eq!(ours.len() % theirs.len(), 0, "the tools saw other launches");
    let bytes = |it: &Values| it["dram__bytes_read.sum"] + it["dram__bytes_write.sum"];
    let (mut bytes_off, mut points_off) = (Vec::new(), Vec::new());
    for (ours, theirs) in ours.iter().zip(theirs.iter().cycle()) {
        if ours.is_empty()
            || theirs["gpu__time_duration.sum"] < SHORTEST_NS
            || bytes(theirs) < FEWEST_BYTES
        {
            continue;
        }
        bytes_off.push(100.0 * (bytes(ours) / bytes(theirs) - 1.0).abs());
        let percentages = ours.iter().filter(|(name, _)| name.contains(".pct"));
        points_off
            .push(percentages.map(|(name, it)| (it - theirs[name]).abs()).fold(0.0, f64::max));
    }
    assert!(!bytes_off.is_empty(), "no long kernel was counted");
    for (what, mut offs, target) in
        [("bytes, in percent", bytes_off, 2.0), ("percentages, in points", points_off, 5.0)]
    {
        offs.sort_by(f64::total_cmp);
        let (count, within) = (offs.len(), offs.partition_point(|&off| off <= target));
        println!(
            "  {what}: {within} of {count} launches are within the target; median {:.2}",
            offs[count / 2]
        );
        println!("    at worst {}", verdict(offs[count - 1], target));
    }
}

fn bounds(args: &Args, record: &[&str], profile: &str, log: &str) {
    println!("a kernel for each verdict");
    let load = [&args.cuda, "bounds"];
    medians(&[line(&[record, &["--paused", "--counters", "--"], &load])], 1, []);
    let profile = Profile::open(profile).unwrap();
    for row in Report::of(&profile, &ReportOptions::default()).unwrap().commands {
        let verdict = row.counters.and_then(|it| it.verdict);
        println!("  {}: {}", row.short_name, verdict.map_or("none".into(), |it| it.to_string()));
    }
    let ours = our_values(&profile);
    medians(&[ncu_line(args, &ours, log, &load)], 1, []);
    compare(&ours, &their_values(log));
}

fn gpt_step(args: &Args, record: &[&str], profile: &str, log: &str) {
    println!("{GPT_STEPS} steps of GPT-2");
    let steps = GPT_STEPS.to_string();
    let load = ["python3", &args.torch_load, "gpt-step", "--region"];
    let lines = [
        line(&[&load, &[&steps]]),
        line(&[record, &["--paused", "--counters", "--"], &load, &[&steps]]),
    ];
    let [[bare_ns], [our_ns]] = medians(&lines, args.rounds, ["e2e_ns"])[..] else {
        unreachable!()
    };
    let profile = Profile::open(profile).unwrap();
    let mut rows = Report::of(&profile, &ReportOptions { by_shape: true, ..Default::default() })
        .unwrap()
        .commands;
    rows.retain(|row| row.kind == CommandKind::Kernel);
    let judged =
        rows.iter().filter(|row| row.counters.as_ref().is_some_and(|it| it.verdict.is_some()));
    println!("  {} of {} kernels and shapes have a verdict", judged.count(), rows.len());
    println!("  seconds added {}", verdict((our_ns - bare_ns) / 1e9, 3.2));

    let ours = our_values(&profile);
    let ncu = ncu_line(args, &ours, log, &[&load[..], &["1"]].concat());
    let added_ns = medians(&[ncu], 1, ["e2e_ns"])[0][0] - bare_ns / GPT_STEPS as f64;
    let theirs = their_values(log);
    println!("  ncu adds {:.1} s to one step of {} kernels", added_ns / 1e9, theirs.len());
    println!("  ours over theirs {}", verdict((our_ns - bare_ns) / added_ns, 0.1));
    compare(&ours, &theirs);
}

/// What a launch costs once its kernel has been counted.
fn afterwards(args: &Args, record: &[&str]) {
    let load = ["--", &args.cuda, "launches", "200000"];
    let lines = [line(&[record, &load]), line(&[record, &["--counters"], &load])];
    let [[plain], [counted]] = medians(&lines, args.rounds, ["e2e_ns"])[..] else { unreachable!() };
    println!("a later launch: {plain:.0} ns when recorded, {counted:.0} ns with --counters");
}

fn main() {
    let args = Args::parse();
    let scratch = tempfile::tempdir().unwrap();
    let path = |name: &str| Path::display(&scratch.path().join(name)).to_string();
    let (profile, log) = (path("run.gscope"), path("ncu.csv"));
    let record = [&args.gpuscope, "record", "-q", "-o", &profile];
    let parts = if args.only.is_empty() { Part::value_variants() } else { &args.only };
    for part in parts {
        match part {
            Part::Bounds => bounds(&args, &record, &profile, &log),
            Part::GptStep => gpt_step(&args, &record, &profile, &log),
            Part::Afterwards => afterwards(&args, &record),
        }
    }
}
