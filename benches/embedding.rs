//! What recording a dispatch costs, from Rust and from C, beside a ring behind a mutex.
//!
//! ```text
//! cargo rustc --release --lib --no-default-features --features capi --crate-type cdylib,staticlib
//! cargo bench --bench embedding
//! ```
//!
//! Records go in bursts of half a ring, with every field set, while the default background thread
//! drains. Each burst must arrive whole before the next, so no dropped record is ever timed.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command as Process, ExitCode, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use criterion::Criterion;
use gpuscope::embed::{DeviceClock, Draining, Grid, ProfilingOptions, Queue, Run};
use gpuscope::profile::{Chunk, Command, Ending, SessionInfo, Ticks, Work};
use gpuscope::sinks::FileSink;
use gpuscope::{Kernel, ProfileSink, Profiler, Result};

const BURST: u64 = 1 << 15;

fn work_items(n: u64) -> u64 {
    1024 + n % 16
}

fn run(n: u64) -> Run {
    let ticks = Ticks { queued: n, submitted: n + 1, started: n + 2, ended: n + 3 };
    Run::from(ticks).enqueued(n + 4, n + 5).seen_done(n + 6).with_id(n)
}

/// Counts the commands that arrive.
#[derive(Clone, Default)]
struct Arrivals(Arc<AtomicU64>);

impl ProfileSink for Arrivals {
    fn begin(&mut self, _: &SessionInfo) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        match chunk {
            Chunk::Commands(commands) => {
                _ = self.0.fetch_add(commands.len() as u64, Ordering::Relaxed)
            }
            Chunk::Notices(notices) => panic!("{notices:?}"),
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, _: &Ending) -> Result<()> {
        Ok(())
    }
}

impl Arrivals {
    fn wait_for(&self, count: u64) {
        let start = Instant::now();
        while self.0.compare_exchange(count, 0, Ordering::Relaxed, Ordering::Relaxed).is_err() {
            assert!(start.elapsed().as_secs() < 10, "{count} records did not arrive");
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

struct Runtime {
    profiler: Profiler,
    queue: Queue,
    kernel: Kernel,
}

impl Runtime {
    #[inline(always)]
    fn dispatch(&self, n: u64) {
        // The handles are read afresh each time, as they are in a runtime's submission path.
        let this = black_box(self);
        this.queue.dispatch(&this.kernel, Grid::linear(work_items(n), 64), run(n));
    }

    fn burst(&self) -> Duration {
        time(|| {
            for n in 1..BURST + 1 {
                self.dispatch(n);
            }
        })
    }
}

/// The usual alternative: one ring for all threads, of the same records, behind a mutex.
struct MutexRing(Mutex<(Vec<Command>, usize)>);

impl MutexRing {
    #[inline(always)]
    fn dispatch(&self, n: u64) {
        let (Run { id, ticks, host, .. }, work) =
            (run(n), Work::kernel(Default::default(), [work_items(n), 0, 0], [64, 0, 0]));
        let (slots, next) = &mut *black_box(self).0.lock().unwrap();
        slots[*next % (2 * BURST as usize)] =
            Command { id, ticks, host, work, ..Command::default() };
        *next += 1;
    }

    fn burst(&self) {
        for n in 1..BURST + 1 {
            self.dispatch(n);
        }
    }
}

/// The program `embedding/record.c`, running.
struct C(Child, BufReader<ChildStdout>);

impl C {
    fn linked_to(library: &str) -> Self {
        let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
        let (library, program) = (scratch.join("../release").join(library), scratch.join("record"));
        assert!(library.exists(), "build {} first: see the top of this file", library.display());
        let mut cc = Process::new("cc");
        cc.current_dir(env!("CARGO_MANIFEST_DIR")).args([
            "-O2",
            "-Iinclude",
            "benches/embedding/record.c",
        ]);
        assert!(
            cc.arg(library)
                .args(["-lpthread", "-ldl", "-lm", "-o"])
                .arg(&program)
                .status()
                .unwrap()
                .success()
        );
        let mut child =
            Process::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(child, answers)
    }

    fn ask(&mut self, request: u8) -> Vec<Duration> {
        let mut line = String::new();
        self.0.stdin.as_ref().unwrap().write_all(&[request]).unwrap();
        self.1.read_line(&mut line).unwrap();
        line.split_whitespace().map(|ns| Duration::from_nanos(ns.parse().unwrap())).collect()
    }

    /// The cost when off and guarded, when off and called regardless, and when on; and the tail.
    fn measure(mut self, criterion: &mut Criterion, name: &str) -> ([f64; 3], [u128; 2]) {
        let guarded = measure(criterion, &format!("off/c {name}, guarded"), || self.ask(b'g')[0]);
        let called = measure(criterion, &format!("off/c {name}, called"), || self.ask(b'b')[0]);
        self.ask(b's');
        let on = measure(criterion, &format!("on/c {name}"), || self.ask(b'b')[0]);
        let tail = percentiles(|| self.ask(b'e'));
        assert!(self.0.wait().unwrap().success());
        ([guarded, called, on], tail)
    }
}

fn time(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// Runs a criterion benchmark, and returns the median burst's nanoseconds a call.
fn measure(criterion: &mut Criterion, name: &str, mut burst: impl FnMut() -> Duration) -> f64 {
    let mut costs = Vec::new();
    criterion.bench_function(name, |bencher| {
        bencher.iter_custom(|calls| {
            let bursts: Vec<_> = (0..calls.div_ceil(BURST)).map(|_| burst()).collect();
            costs.extend(bursts.iter().map(|time| time.as_nanos() as f64 / BURST as f64));
            bursts
                .iter()
                .sum::<Duration>()
                .mul_f64(calls as f64 / (bursts.len() as u64 * BURST) as f64)
        })
    });
    costs.sort_by(f64::total_cmp);
    costs.get(costs.len() / 2).copied().unwrap_or(f64::NAN)
}

/// Like [`measure`], with a second thread that makes the same calls at the same time.
fn measure_two(
    criterion: &mut Criterion,
    name: &str,
    prepare: impl Fn() + Sync,
    call: impl Fn() + Sync,
    settle: impl Fn(),
) -> f64 {
    let (gate, ready, rounds) = (Barrier::new(2), AtomicU64::new(0), AtomicU64::new(1));
    // A barrier wakes its threads too far apart for their bursts to overlap, so they spin too.
    let meet = || {
        let both = (ready.fetch_add(1, Ordering::AcqRel) + 2) & !1;
        while ready.load(Ordering::Acquire) < both {
            std::hint::spin_loop();
        }
    };
    // It lasts until both have finished: a mutex can let one run while the other sleeps.
    let burst = || {
        meet();
        time(|| {
            call();
            meet();
        })
    };
    std::thread::scope(|scope| {
        scope.spawn(|| {
            prepare();
            while (gate.wait(), rounds.load(Ordering::Relaxed)).1 != 0 {
                burst();
            }
        });
        let cost = measure(criterion, name, || {
            gate.wait();
            (burst(), settle()).0
        });
        rounds.store(0, Ordering::Relaxed);
        gate.wait();
        cost
    })
}

/// The median and the 99.9th percentile of single calls, each between two reads of the clock.
fn percentiles(mut burst: impl FnMut() -> Vec<Duration>) -> [u128; 2] {
    let mut times: Vec<_> = (0..32).flat_map(|_| burst()).collect();
    times.sort_unstable();
    [times[times.len() / 2], times[times.len() * 999 / 1000]].map(|time| time.as_nanos())
}

fn time_each(call: impl Fn(u64)) -> Vec<Duration> {
    (1..=BURST).map(|n| time(|| call(n))).collect()
}

fn main() -> Result<ExitCode> {
    let criterion = Criterion::default().warm_up_time(Duration::from_millis(500));
    let criterion = &mut criterion.measurement_time(Duration::from_secs(2)).configure_from_args();
    let profiler = Profiler::new();
    let queue = profiler.device("gpu", DeviceClock::nanoseconds()).queue("main");
    let runtime = Runtime { kernel: profiler.program("blas").kernel("saxpy")?, profiler, queue };
    let rust_burst = || runtime.burst();
    let rust_off = measure(criterion, "off/rust", rust_burst);

    let arrivals = Arrivals::default();
    let profiling = runtime.profiler.start(arrivals.clone())?;
    let attach = || runtime.profiler.attach_thread();
    attach();
    let rust = measure(criterion, "on/rust", || (rust_burst(), arrivals.wait_for(BURST)).0);
    let rust_two = measure_two(
        criterion,
        "two threads/rust",
        attach,
        || _ = runtime.burst(),
        || arrivals.wait_for(2 * BURST),
    );
    let rust_tail =
        percentiles(|| (time_each(|n| runtime.dispatch(n)), arrivals.wait_for(BURST)).0);
    profiling.stop()?;

    let manual = ProfilingOptions { draining: Draining::Manual, ..Default::default() };
    let profiling =
        runtime.profiler.start_with(manual, FileSink::new("nowhere", std::io::sink()))?;
    let drain = measure(criterion, "draining/to a file", || {
        rust_burst();
        time(|| profiling.flush().unwrap())
    });
    profiling.stop()?;

    let ring = MutexRing(Mutex::new((vec![Command::default(); 2 * BURST as usize], 0)));
    let mutex_two = measure_two(criterion, "two threads/mutex ring", || {}, || ring.burst(), || {});

    let ([_, _, c_static], static_tail) =
        C::linked_to("libgpuscope.a").measure(criterion, "static");
    let ([c_off, c_off_called, c_shared], shared_tail) =
        C::linked_to("libgpuscope.so").measure(criterion, "shared");

    let targets = [
        ("a dispatch from Rust, ns", rust, 10.0),
        ("a dispatch from C, static, ns", c_static, 15.0),
        ("a dispatch from C, shared, ns", c_shared, 15.0),
        ("two threads, over a mutex ring", rust_two / mutex_two, 0.25),
        ("profiling off in Rust, ns", rust_off, 1.0),
        ("profiling off in C, guarded, ns", c_off, 1.0),
    ];
    for (name, value, most) in targets {
        println!(
            "{name:32}{value:7.2}  target {most:5}  {}",
            if value <= most { "met" } else { "MISSED" }
        );
    }
    println!(
        "two threads: {rust_two:.2} ns beside {mutex_two:.2} ns; off in C with no guard: {c_off_called:.2} ns"
    );
    println!("the draining thread writes a record to a file in {drain:.1} ns");
    for (name, [median, tail]) in [
        ("no call", percentiles(|| time_each(|n| _ = black_box(n)))),
        ("Rust", rust_tail),
        ("C, static", static_tail),
        ("C, shared", shared_tail),
    ] {
        println!("single calls with their clock reads, {name}: p50 {median} ns, p99.9 {tail} ns");
    }
    Ok(if targets.iter().any(|(_, value, most)| value > most) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
