//! What `gpuscope record` adds to CUDA and PyTorch programs, beside nsys and torch.profiler.
//!
//! `cargo bench --bench cuda -- CUDA [--nsys NSYS] [--only PART]`, on a machine with an NVIDIA GPU.

mod side_by_side;
mod turns;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::UNIX_EPOCH;

use clap::{Parser, ValueEnum};
use serde_json::Value;
use side_by_side::{launch_times, line, medians, verdict};
use turns::Ending;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Launches,
    Nodes,
    GptStep,
    PythonStep,
    OperatorTable,
    SmallOps,
    LargeStep,
}

#[derive(Parser)]
struct Args {
    /// `tests/programs/cuda.cu`, built
    cuda: String,
    #[arg(long)]
    nsys: Option<String>,
    #[arg(long)]
    only: Vec<Part>,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_gpuscope"))]
    gpuscope: String,
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/torch_load.py"))]
    torch_load: String,
    /// Processes for each way of recording, since no two are equally fast
    #[arg(long, default_value_t = 3)]
    copies: usize,
    /// Turns of each process, of about 0.4 s
    #[arg(long, default_value_t = 8)]
    turns: usize,
    /// Rounds of the PyTorch programs that do not take turns
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

enum Way<'a> {
    Bare,
    Record(&'a [&'a str]),
    Nsys(&'a str),
    /// The load runs under torch.profiler, with this option.
    Peer(&'a str),
}

/// The nanoseconds of a unit of the load, in each way.
fn times_in_turns(args: &Args, ways: &[Way], load: &[&str], scratch: &Path) -> (Vec<f64>, Ending) {
    const NSYS_OPTIONS: [&str; 7] =
        ["-t", "cuda", "-s", "none", "--cuda-graph-trace=node", "-f", "true"];
    let mut lines = Vec::new();
    for way in ways.iter().cycle().take(ways.len() * args.copies) {
        let output = scratch.join(lines.len().to_string()).display().to_string();
        lines.push(match way {
            Way::Bare => line(&[load]),
            Way::Peer(option) => line(&[load, &[option]]),
            Way::Record(options) => {
                line(&[&[&args.gpuscope, "record", "-q", "-o", &output], options, &["--"], load])
            }
            Way::Nsys(nsys) => line(&[&[nsys, "profile", "-o", &output], &NSYS_OPTIONS, load]),
        });
    }
    let (times, ending) = turns::mean_times(&lines, args.turns);
    let mut means = Vec::new();
    for (way, line) in lines.iter().take(ways.len()).enumerate() {
        let copies: Vec<_> = times.iter().skip(way).step_by(ways.len()).collect();
        println!("  ({:?}: {copies:.0?})", line.join(" "));
        means.push(copies.into_iter().sum::<f64>() / args.copies as f64);
    }
    (means, ending)
}

/// What each way of recording adds to one unit of a load.
fn compare(args: &Args, unit: &str, load: &str, scratch: &Path) {
    let mut ways = vec![
        Way::Bare,
        Way::Record(&[]),
        Way::Record(&["--sample", "16"]),
        Way::Record(&["--paused"]),
        Way::Record(&["--paused", "--delay", "0s"]),
    ];
    ways.extend(args.nsys.as_deref().map(Way::Nsys));
    let (times, _ending) = times_in_turns(args, &ways, &[&args.cuda, load], scratch);
    let added: Vec<_> = times.iter().map(|time| time - times[0]).collect();
    let [_, timed, sampled, paused, paused_again, ..] = added[..] else { unreachable!() };
    println!(
        "{unit}: bare {:.0} ns; gpuscope adds {timed:.0}, or {sampled:.0} with --sample 16",
        times[0]
    );
    println!("  ns added while paused from the start {}", verdict(paused, 100.0));
    println!("  and while paused after recording {}", verdict(paused_again, 100.0));
    if let Some(nsys) = added.get(5) {
        println!("  nsys adds {nsys:.0}; ours over theirs {}", verdict(timed / nsys, 1.0));
        println!("  with --sample 16 {}", verdict(sampled / nsys, 0.25));
    }
}

fn gpt_step(args: &Args, scratch: &Path) {
    let ways = [
        Way::Bare,
        Way::Record(&[]),
        Way::Record(&["--last", "30s", "--sample", "16"]),
        Way::Record(&["--paused", "--delay", "0s"]),
    ];
    let (times, _ending) =
        times_in_turns(args, &ways, &["python3", &args.torch_load, "gpt-step"], scratch);
    let percent = |time: f64| 100.0 * (time / times[0] - 1.0);
    println!(
        "a GPT-2 step: bare {:.2} ms; gpuscope adds {:.1}%",
        times[0] / 1e6,
        percent(times[1])
    );
    println!("  {:.1}% while paused after recording", percent(times[3]));
    println!("  percent added with --last 30s --sample 16 {}", verdict(percent(times[2]), 2.0));
}

/// What lines and operators add to the same step.
fn python_step(args: &Args, scratch: &Path) {
    let ways = [
        Way::Bare,
        Way::Record(&["--no-stacks"]),
        Way::Record(&[]),
        Way::Record(&["--ops"]),
        Way::Peer("--peer-kernels"),
        Way::Peer("--peer-stacks"),
    ];
    let (times, _ending) =
        times_in_turns(args, &ways, &["python3", &args.torch_load, "gpt-step"], scratch);
    let added: Vec<_> = times.iter().map(|time| (time - times[0]) / 1e6).collect();
    let [_, no_stacks, lines, ops, peer_kernels, peer] = added[..] else { unreachable!() };
    println!("a GPT-2 step: bare {:.2} ms", times[0] / 1e6);
    println!("  gpuscope adds {lines:.2}, {no_stacks:.2} with --no-stacks, {ops:.2} with --ops");
    println!(
        "  torch.profiler adds {peer:.2} with stacks and shapes, {peer_kernels:.2} with kernels alone"
    );
    println!("  ours with lines over theirs with stacks {}", verdict(lines / peer, 0.2));
    println!("  ours with --ops over that {}", verdict(ops / peer, 0.333));
}

fn output_of(line: &[&str]) -> Value {
    let output = Command::new(line[0]).args(&line[1..]).stderr(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{line:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// How soon the table of operators comes after twenty steps, and whether it is torch.profiler's.
fn operator_table(args: &Args, profile: &str) {
    let load = ["python3", &args.torch_load, "gpt-table"];
    let record = [&args.gpuscope, "record", "--ops", "--paused", "-o", profile, "--"];
    let then_date = ["sh", "-c", "\"$@\" && date +%s.%N", "sh"];
    let exited = output_of(&[&record[..], &then_date, &load].concat()).as_f64().unwrap();
    let table_s = UNIX_EPOCH.elapsed().unwrap().as_secs_f64() - exited;
    let peer = output_of(&[&load[..], &["--peer-stacks"]].concat());
    println!(
        "seconds from the last step to torch.profiler's table: {:.1}",
        peer["table_s"].as_f64().unwrap()
    );
    println!("  from the exit to ours {}", verdict(table_s, 0.2));

    let ours = output_of(&[&args.gpuscope, "report", profile, "--by", "op", "--format", "json"]);
    let groups = ours["groups"].as_array().unwrap();
    let mut worst = 0.0f64;
    for (name, peer_ns) in peer["own_ns"].as_object().unwrap() {
        let peer_ns = peer_ns.as_f64().unwrap();
        let group = groups.iter().find(|group| group["name"] == **name);
        let own_ns = group.map_or(0.0, |group| group["self_gpu_ns"].as_f64().unwrap());
        if peer_ns == 0.0 && own_ns == 0.0 {
            continue;
        }
        let percent = 100.0 * (own_ns / peer_ns - 1.0);
        println!(
            "  ({name}: {:.1} µs, torch.profiler {:.1}, {percent:+.2}%)",
            own_ns / 1e3,
            peer_ns / 1e3
        );
        worst = worst.max(percent.abs());
    }
    println!("  percent by which an operator's GPU time differs at most {}", verdict(worst, 2.0));
}

fn small_ops(args: &Args, record: &[&str]) {
    let load = ["python3", &args.torch_load, "small-ops"];
    let lines = [line(&[&load]), line(&[record, &load]), line(&[&load, &["--profiler"]])];
    let [bare, ours, peer] = medians(&lines, args.rounds, ["e2e_ns", "ended"])[..] else {
        unreachable!()
    };
    let [added, peer_added] = [ours, peer].map(|figures| figures[0] - bare[0]);
    println!(
        "a PyTorch operation: bare {:.0} ns, gpuscope adds {added:.0}, torch.profiler {peer_added:.0}",
        bare[0]
    );
    println!("  ours over theirs {}", verdict(added / peer_added, 0.5));
    println!(
        "seconds from the last operation to the end: bare {:.2}, gpuscope {:.2}, torch.profiler {:.2}",
        bare[1], ours[1], peer[1]
    );
    println!("  beyond the program's own exit {}", verdict(ours[1] - bare[1], 0.2));
}

fn large_step(args: &Args, record: &[&str]) {
    let load = ["python3", &args.torch_load, "large-step"];
    let times = launch_times(&[line(&[&load]), line(&[record, &load])], args.rounds);
    println!(
        "a GPU-bound training step: bare {:.3} ms, gpuscope {:.3}",
        times[0] / 1e6,
        times[1] / 1e6
    );
    println!("  percent of throughput lost {}", verdict(100.0 * (1.0 - times[0] / times[1]), 1.0));
}

fn main() {
    let args = Args::parse();
    let scratch = tempfile::tempdir().unwrap();
    let profile = scratch.path().join("run.gscope").display().to_string();
    let record = [&args.gpuscope, "record", "-o", &profile, "--"];
    let parts = if args.only.is_empty() { Part::value_variants() } else { &args.only };
    for part in parts {
        match part {
            Part::Launches => compare(&args, "a launch", "launch_turns", scratch.path()),
            Part::Nodes => compare(&args, "a graph's node", "node_turns", scratch.path()),
            Part::GptStep => gpt_step(&args, scratch.path()),
            Part::PythonStep => python_step(&args, scratch.path()),
            Part::OperatorTable => operator_table(&args, &profile),
            Part::SmallOps => small_ops(&args, &record),
            Part::LargeStep => large_step(&args, &record),
        }
    }
}
