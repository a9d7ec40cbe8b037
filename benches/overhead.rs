//! What `gpuscope record` adds to each launch, beside the bare program, the floor and a peer.
//!
//! `cargo bench --bench overhead -- CLLOAD [--peer CLILOADER] [--scenario SCENARIO] [--threads 1,2]`
//!
//! The runs are interleaved, and each figure is the median over the rounds.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use clap::Parser;

#[derive(Parser)]
struct Args {
    /// `clload`, built from `../shared/tools/clload.c`
    clload: PathBuf,
    /// cliloader
    #[arg(long)]
    peer: Option<PathBuf>,
    /// `tests/programs/scenario.c`, built; it adds the run with blocked launches
    #[arg(long)]
    scenario: Option<PathBuf>,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_gpuscope"))]
    gpuscope: PathBuf,
    /// Part of the OpenCL platform's name
    #[arg(long, default_value = "")]
    platform: String,
    #[arg(long, value_delimiter = ',', default_value = "1,2")]
    threads: Vec<u32>,
    #[arg(long, default_value_t = 200_000)]
    launches: u64,
    #[arg(long, default_value_t = 9)]
    rounds: usize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// The median `e2e_ns` of each command line.
fn measure(args: &Args, lines: &[Vec<String>], scratch: &tempfile::TempDir) -> Vec<f64> {
    let mut times = vec![Vec::new(); lines.len()];
    for _ in 0..args.rounds {
        for (line, times) in lines.iter().zip(&mut times) {
            let mut command = Command::new(&line[0]);
            command
                .args(&line[1..])
                .env("PLATFORM", &args.platform)
                .env("CLI_DumpDir", scratch.path());
            let output = command.stderr(Stdio::null()).output().expect(&line[0]);
            let text = String::from_utf8_lossy(&output.stdout);
            let time = text
                .split_whitespace()
                .find_map(|word| word.strip_prefix("e2e_ns=")?.parse::<f64>().ok());
            times.push(
                time.filter(|_| output.status.success())
                    .unwrap_or_else(|| panic!("{line:?} failed: {text}")),
            );
        }
    }
    let median =
        |mut times: Vec<f64>| *times.select_nth_unstable_by(args.rounds / 2, f64::total_cmp).1;
    times.into_iter().map(median).collect()
}

fn verdict(ratio: f64, target: f64) -> String {
    format!("{ratio:.2} (target {target}: {})", if ratio <= target { "met" } else { "MISSED" })
}

fn main() {
    let args = Args::parse();
    let scratch = tempfile::tempdir().unwrap();
    let path = |path: &PathBuf| path.display().to_string();
    let profile = scratch.path().join("run.gscope");
    let line = |parts: &[&[&str]]| parts.concat().into_iter().map(String::from).collect::<Vec<_>>();
    let (gpuscope, profile_name, peer) =
        (path(&args.gpuscope), path(&profile), args.peer.as_ref().map(path));
    let record = [&gpuscope, "record", "-q", "-o", &profile_name];
    let peer = peer.as_deref().map(|peer| [peer, "-cdt"]);

    for threads in &args.threads {
        for sync in ["100", "0"] {
            let (clload, launches, threads) =
                (path(&args.clload), args.launches.to_string(), threads.to_string());
            let load = [&clload, "-p", &args.platform, "-n", &launches, "-t", &threads, "-s", sync];
            let mut lines = vec![
                line(&[&load]),
                line(&[&load, &["-f"]]),
                line(&[&record, &["--sample", "16", "--"], &load]),
                line(&[&record, &["--"], &load]),
            ];
            lines.extend(peer.map(|peer| line(&[&peer, &load])));
            let times = measure(&args, &lines, &scratch);
            let (bare, added) = (times[0], |index: usize| times[index] - times[0]);
            let bytes = profile.metadata().unwrap().len() as f64 / args.launches as f64;
            println!(
                "-t {threads} -s {sync}: bare {bare:.0} ns a launch; the floor adds {:.0}",
                added(1)
            );
            println!(
                "  gpuscope adds {:.0}, and {:.0} with --sample 16; {bytes:.1} bytes a launch (target 16)",
                added(3),
                added(2)
            );
            if peer.is_some() {
                println!("  cliloader -cdt adds {:.0}; ours over theirs:", added(4));
                println!(
                    "    all that is added (the PoCL target)   {}",
                    verdict(added(3) / added(4), 0.5)
                );
                println!(
                    "    above the floor (the H100 target)     {}",
                    verdict((times[3] - times[1]) / (times[4] - times[1]), 0.5)
                );
                println!(
                    "    with --sample 16 (the H100 target)    {}",
                    verdict(added(2) / added(4), 0.2)
                );
            }
        }
    }
    if let Some(scenario) = args.scenario.as_ref().map(path) {
        let load = [&scenario, "blocked", "10000"];
        let mut lines = vec![line(&[&load]), line(&[&record, &["--"], &load])];
        lines.extend(peer.map(|peer| line(&[&peer, &load])));
        let times = measure(&args, &lines, &scratch);
        println!(
            "a launch and a finish with 10,000 blocked: bare {:.0} ns, gpuscope {:.0}",
            times[0], times[1]
        );
        println!("  ours over bare {}", verdict(times[1] / times[0], 1.5));
        times.iter().skip(2).for_each(|time| println!("  cliloader -cdt {time:.0}"));
    }
}
