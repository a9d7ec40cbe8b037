//! Profiles that each grow in one way.

use gpuscope::ProfileSink;
use gpuscope::clock::ClockSample;
use gpuscope::profile::*;
use gpuscope::store::FileSink;

use crate::Case;

const COMMANDS: &[&str] = &[
    "report a.gscope",
    "report a.gscope --verbose --by queue",
    "report a.gscope --format csv",
    "export a.gscope --format perfetto -o -",
    "export a.gscope --format chrome -o -",
    "export a.gscope --format jsonl -o -",
    "export a.gscope --format parquet -o -",
    "export a.gscope --format html -o -",
    "export a.gscope -o a.ireeprof",
    "report a.ireeprof",
    "export a.gscope b.gscope --format gscope -o -",
    "diff a.gscope --against b.gscope",
    "clock a.gscope",
    "kernels a.gscope",
];

const fn case(name: &'static str, usual: u32, write: fn(u32)) -> Case {
    Case { name, usual, write, commands: COMMANDS }
}

pub const CASES: &[Case] = &[
    case("profile: commands", 200_000, |size| grow(size, |it, at| _ = it.run(1, 1, at))),
    case("profile: commands in reverse", 200_000, |size| {
        grow(size, |it, at| _ = it.run(1, 1, size + 2 - at))
    }),
    case("profile: overlapping commands", 20_000, |size| {
        grow(size, |it, at| {
            let command = it.run(1, 1, at);
            command.ticks.ended += 1_000_000_000;
            command.host.seen_done_ns = 0;
        })
    }),
    case("profile: launch shapes", 100_000, |size| {
        grow(size, |it, at| it.run(1, 1, at).work.global[0] = at.into())
    }),
    case("profile: kernels", 5_000, |size| {
        grow(size, |it, at| {
            it.kernel(at);
            it.run(1, at, at);
        })
    }),
    Case {
        commands: &["report a.gscope --verbose"],
        ..case("profile: calls of 10,000 kernels", 2_000_000, |size| {
            grow(size, |it, at| {
                if at <= 10_000 {
                    it.kernel(at);
                }
                let command = it.run(1, (at - 1) % 10_000 + 1, at);
                command.work.global[0] <<= at / 10_000 % 2;
                command.ticks.ended += u64::from(at.wrapping_mul(2_654_435_761) >> 24);
            })
        })
    },
    case("profile: threads", 10_000, |size| grow(size, |it, at| it.run(1, 1, at).thread = at)),
    case("profile: ranks, each with a GPU", 2_000, |size| {
        grow(size, |it, at| {
            it.rank(at, None);
            it.run(at, 1, at);
            it.0.metrics.push(MetricSample { series: SeriesId(at), host_ns: ns(at), value: 1.0 });
        })
    }),
    case("profile: sub-devices", 2_000, |size| {
        grow(size, |it, at| {
            it.rank(at, Some(DeviceId(1)));
            it.run(at, 1, at);
        })
    }),
    case("profile: nested ranges", 50_000, |size| {
        grow(size, |it, at| {
            let (label, process, kind) = (LabelId(at), ProcessId(1), SpanKind::Range);
            it.0.definitions
                .push(Definition::Label(LabelInfo { id: label, text: format!("step {at}") }));
            let (begin_ns, end_ns) = (ns(at), ns(2 * size + 4 - at));
            it.0.spans.push(Span {
                kind,
                label,
                process,
                thread: 1,
                begin_ns,
                end_ns,
                ..Span::default()
            });
        })
    }),
    case("profile: allocations and metrics", 100_000, |size| {
        grow(size, |it, at| {
            let (process, device, host_ns) = (ProcessId(1), DeviceId(1), ns(at));
            let (action, allocation) = (MemoryAction::Allocate, at.into());
            it.0.memory.push(MemoryEvent {
                action,
                process,
                device,
                allocation,
                bytes: 64,
                host_ns,
            });
            it.0.metrics.push(MetricSample { series: SeriesId(1), host_ns, value: at.into() });
        })
    }),
    case("profile: counter samples", 50_000, |size| {
        grow(size, |it, at| {
            let (series, queue, command) = (SeriesId(1), QueueId(1), it.run(1, 1, at).id);
            it.0.counters.push(CounterSample { series, queue, command, instance: 0, value: 1.0 });
        })
    }),
    case("profile: clock samples", 36_000, |size| {
        grow(size, |it, at| it.sample(1, ns(at) * 10_000, 0))
    }),
    case("profile: clock jumps", 10_000, |size| {
        grow(size, |it, at| {
            it.sample(1, ns(at), u64::from(at / 10) << 30);
            it.run(1, 1, at);
        })
    }),
    case("profile: notices", 10_000, |size| {
        grow(size, |it, at| it.0.notices.push(Notice::Incomplete { cause: format!("cause {at}") }))
    }),
];

/// The host time of a step.
fn ns(step: u32) -> u64 {
    1_000_000 + 10_000 * u64::from(step)
}

#[derive(Default)]
struct Records(Batch);

impl Records {
    /// A process with its own device, clock, queue and metric.
    fn rank(&mut self, id: u32, parent: Option<DeviceId>) {
        let (process, device, clock) = (ProcessId(id), DeviceId(id), ClockId(id));
        let pci_address = parent.is_none().then(|| format!("{id:04x}:03:00.0"));
        let name = || String::from("GPU");
        self.0.definitions.extend([
            Definition::Process(Process {
                id: process,
                pid: id,
                name: "app".into(),
                ..Process::default()
            }),
            Definition::Device(DeviceInfo {
                id: device,
                name: name(),
                pci_address: pci_address.clone(),
                parent,
                index: id,
                api: "test".into(),
                ..DeviceInfo::default()
            }),
            Definition::Clock(Clock {
                id: clock,
                device,
                frequency_hz: Some(1e8),
                ..Clock::default()
            }),
            Definition::Queue(QueueInfo {
                id: QueueId(id),
                process,
                device,
                clock,
                ..QueueInfo::default()
            }),
            Definition::Series(Series {
                id: SeriesId(id),
                device: name(),
                pci_address,
                name: "power".into(),
                ..Series::default()
            }),
        ]);
    }

    fn kernel(&mut self, id: u32) {
        let name = format!(
            "void library::detail::kernel<{id}, {}>(float*, int)",
            "library::Tile<64>, ".repeat(8)
        );
        let program = ProgramInfo {
            id: ProgramId(id),
            name: format!("module {id}"),
            ..ProgramInfo::default()
        };
        let kernel =
            KernelInfo { id: KernelId(id), program: program.id, name, ..KernelInfo::default() };
        self.0.definitions.extend([Definition::Program(program), Definition::Kernel(kernel)]);
    }

    fn run(&mut self, queue: u32, kernel: u32, step: u32) -> &mut Command {
        let (at_ns, tick) = (ns(step), ns(step) / 10);
        self.0.commands.push_mut(Command {
            id: step.into(),
            queue: QueueId(queue),
            thread: queue,
            work: Work::kernel(KernelId(kernel), [1024, 0, 0], [64, 0, 0]),
            ticks: Ticks {
                queued: tick,
                submitted: tick + 50,
                started: tick + 100,
                ended: tick + 200 + u64::from(step % 97),
            },
            host: HostTimestamps {
                enqueue_begin_ns: at_ns - 200,
                enqueue_end_ns: at_ns + 200,
                seen_done_ns: at_ns + 5_000,
            },
            ..Command::default()
        })
    }

    fn sample(&mut self, clock: u32, host_ns: u64, jump: u64) {
        let sample = ClockSample {
            device_ticks: host_ns / 10 + jump,
            cpu_ns: host_ns,
            system_ticks: host_ns,
            system_frequency: 1_000_000_000,
            host_before_ns: host_ns - 300,
            host_after_ns: host_ns + 300,
        };
        self.0.clocks.push(ClockReading { clock: ClockId(clock), sample });
    }
}

/// Writes two equal profiles: one command, and then `size` steps.
fn grow(size: u32, step: impl Fn(&mut Records, u32)) {
    let (mut records, mut sink) = (Records::default(), FileSink::create("a.gscope").unwrap());
    let host = HostInfo { name: "node".into(), boot: "1".into(), ..HostInfo::default() };
    sink.begin(&SessionInfo { host: Some(host), ..SessionInfo::default() }).unwrap();
    records.rank(1, None);
    records.kernel(1);
    records.run(1, 1, 1);
    for at in 2..size + 2 {
        step(&mut records, at);
        records.0.drain(|chunk| sink.write(chunk)).unwrap();
    }
    sink.end(&Ending::default()).unwrap();
    std::fs::copy("a.gscope", "b.gscope").unwrap();
}
