//! What recording a dispatch or a zone costs, from Rust and from C, beside a GPU zone of Tracy's and
//! a ring behind a mutex. `benches/embedding.sh` builds what it needs, and runs it.
//!
//! Records go in bursts of half a ring while the default background thread drains. Each burst must
//! arrive whole before the next, so no dropped record is ever timed.

use std::hint::black_box;
use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command as Process, ExitCode, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use criterion::Criterion;
use gpuscope::embed::{DeviceClock, Draining, Grid, ProfilingOptions, Queue, Run, Zone};
use gpuscope::profile::{Chunk, Command, Ending, SessionInfo, Ticks, Work};
use gpuscope::sinks::FileSink;
use gpuscope::{Kernel, ProfileSink, Profiler, Result};

const BURST: u64 = 1 << 15;

/// What is timed, each with its letter in `embedding/record.c`. The first has every field set. The
/// last reads the host clock too, as each of Tracy's zones does.
const CALLS: [(u8, &str); 4] = [
    (b'b', "a dispatch"),
    (b'l', "a late dispatch in a zone"),
    (b'z', "a zone"),
    (b't', "a zone with its own ticket"),
];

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
    zone: Zone,
}

impl Runtime {
    #[inline(always)]
    fn dispatch(&self, n: u64) {
        // The handles are read afresh each time, as they are in a runtime's submission path.
        let this = black_box(self);
        this.queue.dispatch(&this.kernel, Grid::linear(work_items(n), 64), run(n));
    }

    #[inline(always)]
    fn zone(&self, run: Run) {
        let this = black_box(self);
        this.queue.zone(&this.zone, run);
    }

    fn burst(&self) -> Duration {
        time_burst(|n| self.dispatch(n))
    }

    /// A burst of each of [`CALLS`].
    fn burst_of(&self, request: u8) -> Duration {
        match request {
            b'l' => {
                let ticket = self.queue.ticket();
                time_burst(|n| {
                    let this = black_box(self);
                    let run =
                        Run::ticks(n, n + 1).with_ticket(*black_box(&ticket)).inside(&this.zone);
                    this.queue.dispatch(&this.kernel, Grid::linear(work_items(n), 64), run);
                })
            }
            b'z' => time_burst(|n| self.zone(Run::ticks(n, n + 1))),
            b't' => {
                time_burst(|n| self.zone(Run::ticks(n, n + 1).with_ticket(self.queue.ticket())))
            }
            _ => self.burst(),
        }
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

/// A running program that answers each letter with a line of times.
struct Program(Child, BufReader<ChildStdout>);

/// What a C program pays, in nanoseconds.
struct CostsInC {
    off_guarded: f64,
    off_called: f64,
    /// For each of [`CALLS`].
    on: [f64; 4],
    tail: [u128; 2],
}

fn path_in(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.unwrap_or_else(|| panic!("{variable} is not set: run benches/embedding.sh")).into()
}

impl Program {
    fn start(command: &mut Process) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(child, answers)
    }

    /// `embedding/record.c`.
    fn linked_to(library: &str) -> Self {
        let libraries = path_in("GPUSCOPE_C_PREFIX").join("lib");
        let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join("record");
        let mut cc = Process::new("cc");
        cc.current_dir(env!("CARGO_MANIFEST_DIR"));
        cc.args(["-O2", "-Iinclude", "benches/embedding/record.c"]).arg(libraries.join(library));
        cc.args(["-lpthread", "-ldl", "-lm", "-o"]).arg(&program);
        assert!(cc.status().unwrap().success());
        Self::start(Process::new(program).env("LD_LIBRARY_PATH", libraries))
    }

    /// `embedding/tracy`, on a free port.
    fn tracy() -> Self {
        let port =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        Self::start(
            Process::new(path_in("GPUSCOPE_TRACY_ZONES")).env("TRACY_PORT", port.to_string()),
        )
    }

    fn finish(mut self) {
        assert!(self.0.wait().unwrap().success());
    }

    fn ask(&mut self, request: u8) -> Vec<Duration> {
        let mut line = String::new();
        self.0.stdin.as_ref().unwrap().write_all(&[request]).unwrap();
        self.1.read_line(&mut line).unwrap();
        line.split_whitespace().map(|ns| Duration::from_nanos(ns.parse().unwrap())).collect()
    }

    fn measure(mut self, criterion: &mut Criterion, name: &str) -> CostsInC {
        let off_guarded =
            measure(criterion, &format!("off/c {name}, guarded"), || self.ask(b'g')[0]);
        let off_called = measure(criterion, &format!("off/c {name}, called"), || self.ask(b'b')[0]);
        self.ask(b's');
        let on = CALLS.map(|(request, call)| {
            measure(criterion, &format!("on/c {name}, {call}"), || self.ask(request)[0])
        });
        let tail = percentiles(|| self.ask(b'e'));
        self.finish();
        CostsInC { off_guarded, off_called, on, tail }
    }
}

#[inline(always)]
fn time_burst(call: impl Fn(u64)) -> Duration {
    let start = Instant::now();
    for n in 1..BURST + 1 {
        call(n);
    }
    start.elapsed()
}

/// The median nanoseconds of a zone of Tracy's: through `tracy-client`, and with no lock.
fn tracy_zones() -> [f64; 2] {
    let mut tracy = Program::tracy();
    // Each burst waits long for Tracy's thread, so these are counted, and not left to criterion.
    let costs = [b'z', b'u'].map(|request| {
        let mut bursts: Vec<_> = (0..101).map(|_| tracy.ask(request)[0]).collect();
        bursts.sort_unstable();
        bursts[bursts.len() / 2].as_nanos() as f64 / BURST as f64
    });
    tracy.finish();
    costs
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
    let (kernel, zone) = (profiler.program("blas").kernel("saxpy")?, profiler.zone("pass"));
    let runtime = Runtime { profiler, queue, kernel, zone };
    let rust_burst = || runtime.burst();
    let rust_off = measure(criterion, "off/rust", rust_burst);

    let arrivals = Arrivals::default();
    let profiling = runtime.profiler.start(arrivals.clone())?;
    let attach = || runtime.profiler.attach_thread();
    attach();
    let rust = CALLS.map(|(request, call)| {
        let burst = || (runtime.burst_of(request), arrivals.wait_for(BURST)).0;
        measure(criterion, &format!("on/rust, {call}"), burst)
    });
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

    let c_static = Program::linked_to("libgpuscope.a").measure(criterion, "static");
    let c_shared = Program::linked_to("libgpuscope.so").measure(criterion, "shared");
    let [tracy, tracy_unlocked] = tracy_zones();

    let mut targets = vec![
        ("two threads, over a mutex ring".to_owned(), rust_two / mutex_two, 0.25),
        ("profiling off in Rust, ns".to_owned(), rust_off, 1.0),
        ("profiling off in C, guarded, ns".to_owned(), c_shared.off_guarded, 1.0),
    ];
    let callers =
        [("Rust", rust, 10.0), ("static C", c_static.on, 15.0), ("shared C", c_shared.on, 15.0)];
    for (caller, costs, most) in callers {
        for ((request, call), cost) in CALLS.into_iter().zip(costs) {
            // A ticket serves a whole submission, so it is no part of a command's own cost.
            if request != b't' {
                targets.push((format!("{call} from {caller}, ns"), cost, most));
            }
            targets.push((
                format!("{call} from {caller}, {cost:.1} ns, over Tracy"),
                cost / tracy,
                0.5,
            ));
        }
    }
    for (name, value, most) in &targets {
        let verdict = if value <= most { "met" } else { "MISSED" };
        println!("{name:64}{value:7.2}  target {most:5}  {verdict}");
    }
    println!(
        "a zone of Tracy's: {tracy:.1} ns, and {tracy_unlocked:.1} ns in its calls that take no lock"
    );
    println!("two threads: {rust_two:.2} ns beside {mutex_two:.2} ns");
    println!("off in C with no guard: {:.2} ns", c_shared.off_called);
    println!("the draining thread writes a record to a file in {drain:.1} ns");
    for (name, [median, tail]) in [
        ("no call", percentiles(|| time_each(|n| _ = black_box(n)))),
        ("Rust", rust_tail),
        ("C, static", c_static.tail),
        ("C, shared", c_shared.tail),
    ] {
        println!("single calls with their clock reads, {name}: p50 {median} ns, p99.9 {tail} ns");
    }
    Ok(if targets.iter().any(|(_, value, most)| value > most) {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}
