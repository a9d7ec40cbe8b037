//! The full explanation of a long run: 20 million commands and 5 million ranges.
//!
//! The profile is synthetic. It has a drifting device clock, steps of 1,000 kernels with a gap
//! before most of them, ranges three deep, a second launching thread, and a wait in each step.
//! It has no stored summary, so every pass is timed.

mod cost;

use std::path::{Path, PathBuf};

use clap::Parser;
use gpuscope::clock::ClockSample;
use gpuscope::profile::*;
use gpuscope::store::FileSink;
use gpuscope::{ProfileSink, Result};

const PROCESS: ProcessId = ProcessId(1);
const MAIN_THREAD: u32 = 100;
const KERNELS: u32 = 200;
const STEP_COMMANDS: u64 = 1000;
const LAYER_NAMES: u32 = 30;
const FIRST_LAYER_LABEL: u32 = 5;

#[derive(Parser)]
struct Args {
    #[arg(long, default_value_t = 20_000)]
    steps: u64,
    /// Keep the profile here, or use it if it exists
    #[arg(long)]
    profile: Option<PathBuf>,
    #[arg(long, default_value = env!("CARGO_BIN_EXE_gpuscope"))]
    gpuscope: String,
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    #[arg(long, hide = true)]
    bench: bool,
}

fn ticks(host_ns: u64) -> u64 {
    77_000_000 + host_ns + host_ns / 50_000
}

fn definitions() -> Vec<Definition> {
    let (device, clock) = (DeviceId(1), ClockId(1));
    let mut all = vec![
        Definition::Process(Process { id: PROCESS, pid: MAIN_THREAD, ..Process::default() }),
        Definition::Device(DeviceInfo { id: device, name: "GPU".into(), ..DeviceInfo::default() }),
        Definition::Clock(Clock { id: clock, device, frequency_hz: Some(1e9), ..Clock::default() }),
        Definition::Queue(QueueInfo {
            id: QueueId(1),
            process: PROCESS,
            device,
            clock,
            ..QueueInfo::default()
        }),
    ];
    for id in 1..=KERNELS {
        let (id, name) = (KernelId(id), format!("kernel_{id}"));
        all.push(Definition::Kernel(KernelInfo { id, name, ..KernelInfo::default() }));
    }
    let phases = ["step", "forward", "backward", "synchronize"].map(String::from);
    let layers = (0..LAYER_NAMES).map(|number| format!("layer {number}"));
    for (id, text) in (1..).zip(phases.into_iter().chain(layers)) {
        all.push(Definition::Label(LabelInfo { id: LabelId(id), text }));
    }
    all
}

struct Run {
    batch: Batch,
    now_ns: u64,
    commands: u64,
    spans: u64,
}

impl Run {
    /// Ends a span now.
    fn span(&mut self, kind: SpanKind, label: u32, begin_ns: u64) {
        self.spans += 1;
        self.batch.spans.push(Span {
            kind,
            label: LabelId(label),
            process: PROCESS,
            thread: MAIN_THREAD,
            begin_ns,
            end_ns: self.now_ns,
            id: SpanId(self.spans),
            ..Span::default()
        });
    }

    fn launch(&mut self, thread: u32) {
        let place = self.commands % STEP_COMMANDS;
        self.commands += 1;
        let noise = self.commands.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54;
        let kernel = KernelId((place * place / 7 % u64::from(KERNELS)) as u32 + 1);
        let enqueue_begin_ns = self.now_ns + 500;
        let started = ticks(enqueue_begin_ns + 4000 + noise);
        self.batch.commands.push(Command {
            id: self.commands,
            queue: QueueId(1),
            thread,
            work: Work::kernel(kernel, [4096, 0, 0], [128, 0, 0]),
            ticks: Ticks { started, ended: started + 2000 + noise * 4, ..Ticks::default() },
            host: HostTimestamps {
                enqueue_begin_ns,
                enqueue_end_ns: enqueue_begin_ns + 3000,
                seen_done_ns: 0,
            },
            ..Command::default()
        });
        self.now_ns += 6000 + noise;
    }

    fn step(&mut self) {
        let step_ns = self.now_ns;
        for (label, thread) in [(2, MAIN_THREAD), (3, MAIN_THREAD + 1)] {
            let phase_ns = self.now_ns + 10;
            for layer in 0..STEP_COMMANDS as u32 / 8 {
                let layer_ns = self.now_ns + 20;
                (0..4).for_each(|_| self.launch(thread));
                self.span(SpanKind::Range, FIRST_LAYER_LABEL + layer % LAYER_NAMES, layer_ns);
            }
            self.now_ns += 10;
            self.span(SpanKind::Range, label, phase_ns);
        }
        let wait_ns = self.now_ns;
        self.now_ns += 20_000;
        self.span(SpanKind::Wait, 4, wait_ns);
        self.span(SpanKind::Range, 1, step_ns);
        let sample = ClockSample {
            device_ticks: ticks(self.now_ns + 500),
            host_before_ns: self.now_ns,
            host_after_ns: self.now_ns + 1000,
            ..ClockSample::default()
        };
        self.batch.clocks.push(ClockReading { clock: ClockId(1), sample });
        self.now_ns += 2000;
    }
}

fn write(path: &Path, steps: u64) -> Result<()> {
    let mut sink = FileSink::create(path)?;
    sink.begin(&SessionInfo::default())?;
    let mut run = Run { batch: Batch::default(), now_ns: 1 << 40, commands: 0, spans: 0 };
    run.batch.definitions = definitions();
    for step in 1..=steps {
        run.step();
        // As a recorder flushes, about every 100 ms.
        if step % 15 == 0 || step == steps {
            run.batch.drain(|chunk| sink.write(chunk))?;
            sink.flush()?;
        }
    }
    println!("{} commands and {} spans", run.commands, run.spans);
    sink.end(&Ending::default())
}

fn main() -> Result<()> {
    let Args { steps, profile, gpuscope, rounds, .. } = Args::parse();
    let folder = tempfile::tempdir()?;
    let path = profile.unwrap_or_else(|| folder.path().join("long.gscope"));
    if !path.exists() {
        write(&path, steps)?;
    }
    let path = path.display().to_string();
    println!("{:28} {:>8} {:>8} {:>8}", "", "seconds", "CPU", "peak MB");
    for options in [&[][..], &["--by", "range"], &["--range", "backward"]] {
        let line = [&[&*gpuscope, "report", &path], options].concat();
        let runs = (0..rounds).map(|_| cost::run(&line));
        let Some(best) = runs.reduce(cost::Cost::best) else { continue };
        let verdict = if best.seconds <= 4.0 && best.peak_mb <= 128.0 { "met" } else { "MISSED" };
        println!(
            "report {:21} {:8.2} {:8.2} {:8.0}  (target 4 s and 128 MB: {verdict})",
            options.join(" "),
            best.seconds,
            best.cpu_seconds,
            best.peak_mb
        );
    }
    Ok(())
}
