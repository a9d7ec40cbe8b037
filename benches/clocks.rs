//! The correlator's costs. The target is at most 10 ns for each time converted in a batch.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use gpuscope::clock::{Correlator, Timebase};
use gpuscope::profile::{HostTimestamps, Ticks};

const COUNT: u64 = 1_000_000;

/// A command every `period_ns`, on a 100 MHz clock that is 37 ppm fast.
fn commands(period_ns: u64) -> Vec<(Ticks, HostTimestamps)> {
    let ticks = |host_ns: u64| (1 << 62) + (host_ns as f64 * 0.100_003_7) as u64;
    let command = |index: u64| {
        let (at, noise) =
            (1_000_000_000 + index * period_ns, index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 53);
        let [queued, submitted, started, ended] =
            [0, 900, 4000, 6000].map(|after| ticks(at + after));
        let host = HostTimestamps {
            enqueue_begin_ns: at - 300 - noise,
            enqueue_end_ns: at + 2400 - noise,
            seen_done_ns: at + 50_000,
        };
        (Ticks { queued, submitted, started, ended }, host)
    };
    (0..COUNT).map(command).collect()
}

fn clocks(criterion: &mut Criterion) {
    for (name, period_ns) in [("5 s", 5000), ("1 h", 3_600_000)] {
        let commands = commands(period_ns);
        let correlate = || {
            let mut correlator = Correlator::new(Timebase::new(100e6, 64, 0).unwrap());
            commands.iter().for_each(|(ticks, host)| correlator.add_command(ticks, host));
            correlator
        };
        let (correlator, starts): (_, Vec<u64>) =
            (correlate(), commands.iter().map(|(ticks, _)| ticks.started).collect());
        let map = correlator.map();
        let mut group = criterion.benchmark_group(format!("a million commands over {name}"));
        group.sample_size(10).throughput(Throughput::Elements(COUNT));
        group.bench_function("convert", |bencher| {
            bencher.iter(|| {
                map.convert_all(starts.iter().copied()).for_each(|time| _ = black_box(time))
            });
        });
        group.bench_function("add", |bencher| bencher.iter(correlate));
        group.bench_function("fit", |bencher| bencher.iter(|| correlator.map()));
    }
}

criterion_group!(benches, clocks);
criterion_main!(benches);
