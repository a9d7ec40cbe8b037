//! What `gpuscope record` adds to each launch, beside the bare program, the floor and a peer.
//!
//! `cargo bench --bench overhead -- CLLOAD [--peer CLILOADER] [--scenario SCENARIO] [--threads 1,2]`
//!
//! The runs are interleaved, and each figure is the median over the rounds.

mod side_by_side;

use std::path::PathBuf;

use clap::Parser;
use side_by_side::{launch_times, line, verdict};

#[derive(Parser)]
struct Args {
    /// `clload`, built from `tests/rigs/clload.c`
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

fn main() {
    let args = Args::parse();
    let scratch = tempfile::tempdir().unwrap();
    let path = |path: &PathBuf| path.display().to_string();
    let profile = scratch.path().join("run.gscope");
    let (platform, dump) = (
        format!("PLATFORM={}", args.platform),
        format!("CLI_DumpDir={}", scratch.path().display()),
    );
    let (gpuscope, profile_name, peer) =
        (path(&args.gpuscope), path(&profile), args.peer.as_ref().map(path));
    let record = [&gpuscope, "record", "-q", "-o", &profile_name];
    let peer = peer.as_deref().map(|peer| ["env", &dump, peer, "-cdt"]);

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
            let times = launch_times(&lines, args.rounds);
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
        let load = ["env", &platform, &scenario, "blocked", "10000"];
        let mut lines = vec![line(&[&load]), line(&[&record, &["--"], &load])];
        lines.extend(peer.map(|peer| line(&[&peer, &load])));
        let times = launch_times(&lines, args.rounds);
        println!(
            "a launch and a finish with 10,000 blocked: bare {:.0} ns, gpuscope {:.0}",
            times[0], times[1]
        );
        println!("  ours over bare {}", verdict(times[1] / times[0], 1.5));
        times.iter().skip(2).for_each(|time| println!("  cliloader -cdt {time:.0}"));
    }
}
