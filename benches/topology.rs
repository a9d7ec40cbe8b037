//! The cost of topology. Run it with `.ci/suites/topology.sh bench`, which prepares the machines.
//!
//! The target: `topo` on the 63-partition machine takes at most half the time of `hsa_answers`,
//! which asks the HSA runtime the same questions.

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use gpuscope::backends::{OpenOptions, kfd};
use gpuscope::topology::{Topology, svg};

const ROUNDS: usize = 15;
const LARGEST: &str = "mi300x-cpx-63";
const TARGET: f64 = 2.0;

fn prepared(variable: &str) -> PathBuf {
    std::env::var_os(variable).expect("run `.ci/suites/topology.sh bench`").into()
}

fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Times each command in turn, under the same fake driver. Returns the speed-up of plain `topo`.
fn compare(suite: &Path, machine: &str) -> f64 {
    let command = |program: &Path, arguments: &str| {
        let mut command = Command::new(program);
        command.args(arguments.split_whitespace()).current_dir(suite);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command.env("LD_PRELOAD", suite.join("fakekfd.so"));
        command.env("LD_LIBRARY_PATH", prepared("GPUSCOPE_ROCR").join("lib"));
        command.env("FAKEKFD_TOPOLOGY", suite.join(machine));
        command
    };
    let ours = |arguments| (arguments, command(env!("CARGO_BIN_EXE_gpuscope").as_ref(), arguments));
    let mut commands = [
        ("hsa_answers", command(&suite.join("hsa_answers"), "")),
        ours("topo"),
        ours("topo --format json"),
        ours("topo --format svg"),
        ours("topo --backend hsa"),
        ours("capture --backend kfd -o bench.jsonl"),
        ours("topo --replay bench.jsonl"),
    ];
    let mut best = [Duration::MAX; 7];
    for _ in 0..ROUNDS {
        for ((name, command), best) in commands.iter_mut().zip(&mut best) {
            *best = time(|| assert!(command.status().unwrap().success(), "{name}")).min(*best);
        }
    }
    println!("{machine}, best of {ROUNDS}, and how many times faster than hsa_answers:");
    for ((name, _), own) in commands.iter().zip(best) {
        println!("  {name:38}{own:>10.2?}{:>8.2}x", best[0].div_duration_f64(own));
    }
    best[0].div_duration_f64(best[1])
}

fn library(suite: &Path) {
    let options = OpenOptions { sysfs: Some(suite.join(LARGEST)), ..OpenOptions::default() };
    let backend = kfd::open(&options).unwrap();
    let mut facts = backend.topology().unwrap();
    let topology = Topology::discover(&mut *facts).unwrap();
    let count = topology.devices().len();
    let report = |name: &str, calls: usize, work: &mut dyn FnMut()| {
        let best = (0..ROUNDS).map(|_| time(&mut *work)).min().unwrap();
        println!("  {name:38}{:>14.1} ns", best.as_nanos() as f64 / calls as f64);
    };
    let pairs = || (0..count).flat_map(|from| (0..count).map(move |to| black_box((from, to))));
    println!("{LARGEST}, through the library, for each call:");
    report("read the tree", 1, &mut || drop(black_box(backend.topology())));
    report("select every edge", 1, &mut || drop(black_box(Topology::discover(&mut *facts))));
    report("edge", count * count, &mut || {
        pairs().for_each(|(a, b)| _ = black_box(topology.edge(a, b)))
    });
    report("copy_plan", count * count, &mut || {
        pairs().for_each(|(a, b)| _ = black_box(topology.copy_plan(a, b)))
    });
    report("best_gpus(32)", 1, &mut || drop(black_box(topology.best_gpus(32))));
    report("svg", 1, &mut || drop(black_box(svg(&topology))));
    report("to a JSON value", 1, &mut || drop(black_box(serde_json::to_value(&topology))));
}

fn main() -> ExitCode {
    // `cargo test --all-targets` runs this too, without the flag and with nothing prepared.
    if !std::env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let suite = prepared("GPUSCOPE_TOPOLOGY_SUITE");
    for machine in ["phoenix-apu", "mi210-2hives-8", "mi308x-cpx-32"] {
        compare(&suite, machine);
    }
    let speed_up = compare(&suite, LARGEST);
    library(&suite);
    let met = speed_up >= TARGET;
    println!(
        "target {TARGET}x on {LARGEST}: {speed_up:.2}x, {}",
        if met { "met" } else { "MISSED" }
    );
    if met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
