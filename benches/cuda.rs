//! What `gpuscope record` adds to CUDA and PyTorch programs, beside nsys and torch.profiler.
//!
//! `cargo bench --bench cuda -- CUDA COUNT_ONLY [--nsys NSYS]`, on a machine with an NVIDIA GPU.

mod side_by_side;

use std::path::Path;

use clap::Parser;
use side_by_side::{launch_times, line, medians, verdict};

#[derive(Parser)]
struct Args {
    /// `tests/programs/cuda.cu`, built
    cuda: String,
    /// `tests/programs/count_only.c`, built
    count_only: String,
    #[arg(long)]
    nsys: Option<String>,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_gpuscope"))]
    gpuscope: String,
    #[arg(long, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/torch_load.py"))]
    torch_load: String,
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// Rounds of the PyTorch programs, which take a minute each
    #[arg(long, default_value_t = 3)]
    torch_rounds: usize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// Each takes over a second, in which `--sample 16` draws about one stretch.
const LAUNCHES: usize = 500_000;
const NODES: usize = 1_500_000;

/// What each way of recording adds to one unit of a load.
fn compare(args: &Args, unit: &str, load: &[&str], scratch: &Path) {
    let [profile, report] = ["run.gscope", "nsys"].map(|name| scratch.join(name));
    let [profile, report] = [&profile, &report].map(|path| path.to_str().unwrap());
    let record = |options: &[&str]| {
        line(&[&[&args.gpuscope, "record", "-o", profile], options, &["--"], load])
    };
    let mut lines =
        vec![line(&[load]), record(&["--paused"]), record(&["--sample", "16"]), record(&[])];
    if let Some(nsys) = &args.nsys {
        let options = ["-t", "cuda", "-s", "none", "--cuda-graph-trace=node", "-f", "true"];
        lines.push(line(&[&[nsys, "profile"], &options, &["-o", report], load]));
    }
    let times = launch_times(&lines, args.rounds);
    let added: Vec<_> = times.iter().map(|time| time - times[0]).collect();
    let [_, paused, sampled, timed, ..] = added[..] else { unreachable!() };
    println!(
        "{unit}: bare {:.0} ns; gpuscope adds {timed:.0}, or {sampled:.0} with --sample 16",
        times[0]
    );
    println!("  ns added while paused {}", verdict(paused, 100.0));
    if let Some(nsys) = added.get(4) {
        println!("  nsys adds {nsys:.0}; ours over theirs {}", verdict(timed / nsys, 1.0));
        println!("  with --sample 16 {}", verdict(sampled / nsys, 0.25));
    }
    let commands: f64 = load[2].parse().unwrap();
    let bytes = std::fs::metadata(profile).unwrap().len() as f64;
    println!("  bytes in the profile {}", verdict(bytes / commands, 24.0));
}

fn main() {
    let args = Args::parse();
    let scratch = tempfile::tempdir().unwrap();
    let profile = scratch.path().join("run.gscope").display().to_string();
    let record = [&args.gpuscope, "record", "-o", &profile, "--"];
    let injection = format!("CUDA_INJECTION64_PATH={}", args.count_only);

    compare(&args, "a launch", &[&args.cuda, "launches", &LAUNCHES.to_string()], scratch.path());
    compare(&args, "a graph's node", &[&args.cuda, "nodes", &NODES.to_string()], scratch.path());
    if args.torch_rounds == 0 {
        return;
    }

    let load = ["python3", &args.torch_load, "small-ops"];
    let lines = [
        line(&[&load]),
        line(&[&record, &load]),
        line(&[&load, &["--profiler"]]),
        line(&[&["env", &injection], &load]),
    ];
    let [bare, ours, peer, floor] = medians(&lines, args.torch_rounds, ["e2e_ns", "ended"])[..]
    else {
        unreachable!()
    };
    let [added, peer_added, floor_added] = [ours, peer, floor].map(|figures| figures[0] - bare[0]);
    println!(
        "a PyTorch operation: bare {:.0} ns, gpuscope adds {added:.0}, torch.profiler {peer_added:.0}, counting only {floor_added:.0}",
        bare[0]
    );
    println!("  ours over theirs {}", verdict(added / peer_added, 0.5));
    println!(
        "seconds from the last operation to the end: bare {:.2}, gpuscope {:.2}, torch.profiler {:.2}",
        bare[1], ours[1], peer[1]
    );
    println!("  beyond the program's own exit {}", verdict(ours[1] - bare[1], 0.2));

    let load = ["python3", &args.torch_load, "large-step"];
    let times = launch_times(&[line(&[&load]), line(&[&record, &load])], args.torch_rounds);
    println!(
        "a GPU-bound training step: bare {:.3} ms, gpuscope {:.3}",
        times[0] / 1e6,
        times[1] / 1e6
    );
    println!("  percent of throughput lost {}", verdict(100.0 * (1.0 - times[0] / times[1]), 1.0));
}
