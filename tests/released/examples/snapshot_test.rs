//! How a runtime tests its own code with no GPU: a machine made by hand, a simulated clock, and a
//! snapshot of what it did. It needs the `mock` feature.
//!
//! ```text
//! cargo test --example snapshot_test
//! ```

use std::fmt::Write;
use std::time::Duration;

use gpuscope::Result;
use gpuscope::analysis::{Profile, Report};
use gpuscope::embed::{Grid, Queue};
use gpuscope::mock::{SimulatedClock, TopologyBuilder};
use gpuscope::profile::CommandKind;
use gpuscope::sinks::MemorySink;
use gpuscope::topology::{CopyMethod, Hop, LinkKind, Topology};

/// The code under test: it brings a megabyte from another GPU, in the best way that there is.
fn fetch(queue: &Queue, clock: &SimulatedClock, method: CopyMethod) {
    let legs = match method {
        CopyMethod::Staged { .. } => {
            &[CommandKind::CopyDeviceToHost, CommandKind::CopyHostToDevice][..]
        }
        CopyMethod::Direct { .. } | CopyMethod::AfterGrant { .. } => &[CommandKind::CopyPeer],
    };
    for &kind in legs {
        queue.transfer(kind, 1_000_000, clock.run(Duration::from_micros(40)));
    }
}

/// The report of a fetch and a kernel, on two GPUs with or without a link between them.
fn scenario(link: Option<Hop>) -> Result<String> {
    let mut machine = TopologyBuilder::new();
    let cpu = machine.cpu();
    let (near, far) = (machine.gpu(cpu), machine.gpu(cpu));
    if let Some(link) = link {
        machine.link(near, far, link);
    }
    let method = Topology::discover(&mut machine)?.copy_plan(far, near)?.method;

    let clock = SimulatedClock::new(100e6).drifting(20.0);
    let profiler = clock.profiler();
    let queue = profiler.device("gpu", clock.device_clock()).queue("main");
    let kernel = profiler.program("model").kernel("reduce")?;
    let memory = MemorySink::new();
    let profiling = profiler.start_with(clock.profiling_options(), memory.clone())?;
    fetch(&queue, &clock, method);
    queue.dispatch(&kernel, Grid::linear(250_000, 64), clock.run(Duration::from_micros(100)));
    profiling.stop()?;

    let mut text = String::new();
    for row in Report::of(&Profile::read(memory)?, &Default::default())?.commands {
        let _ = writeln!(text, "{}: {} ns", row.name, row.total_ns);
    }
    Ok(text)
}

fn main() -> Result<()> {
    println!("{}\n{}", scenario(Some(Hop::new(LinkKind::NvLink, 15)))?, scenario(None)?);
    Ok(())
}

#[test]
fn linked_gpus_copy_once() {
    insta::assert_snapshot!(scenario(Some(Hop::new(LinkKind::NvLink, 15))).unwrap(), @r"
    reduce: 100000 ns
    copy between devices: 40000 ns
    ");
}

#[test]
fn unlinked_gpus_go_through_the_host() {
    insta::assert_snapshot!(scenario(None).unwrap(), @r"
    reduce: 100000 ns
    copy device to host: 40000 ns
    copy host to device: 40000 ns
    ");
}
