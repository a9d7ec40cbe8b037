//! `gpuscope capture`

use std::env::consts::{ARCH, OS};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::backends::{Backend, OpenOptions, Registry};
use gpuscope::internals::best_sample;
use gpuscope::text::printable;
use gpuscope::topology::Topology;
use gpuscope::{At, Error, ErrorKind, Result};

use crate::files::PendingFile;
use crate::output::tell;

const CLOCK_ROUNDS: usize = 5;
const CLOCK_PAUSE: Duration = Duration::from_millis(20);

/// Record this machine's raw replies about topology, clocks and metrics in a fixture
///
/// The fixture holds no host name, user name or serial number, so it can be published.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpuscope capture -o machine.jsonl
  gpuscope topo --replay machine.jsonl
  gpuscope capture --sysfs topology/ -o machine.jsonl")]
pub struct Args {
    /// The fixture to write, or - for standard output
    #[arg(short, long, value_name = "FIXTURE")]
    output: PathBuf,
    /// Record only this backend [default: $GPUSCOPE_BACKEND, or else all]
    #[arg(long, value_name = "NAME")]
    backend: Option<String>,
    /// Record a copy of /sys/class/kfd/kfd/topology, in place of this machine
    #[arg(long, value_name = "DIR")]
    sysfs: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let copy = args.sysfs.is_some().then_some("a copy of a KFD topology folder");
    let (pending, tape) = start_fixture(&args.output, &[], copy)?;
    let backend = crate::topo::backend_for(args.backend, args.sysfs.is_some());
    let options = OpenOptions { backend, tape: tape.clone(), sysfs: args.sysfs };
    let probe = Registry::builtin().probe(&options)?;
    if probe.opened.iter().any(|opened| opened.name == "replay") {
        return Err(Error::failed_precondition("the replay backend has no hardware to capture")
            .with_remedy("copy its fixture, or choose another backend"));
    }

    let record = |backend: &dyn Backend| [topology(backend), clocks(backend), metrics(backend)];
    let reports: Vec<_> = probe.opened.iter().map(|opened| record(&*opened.backend)).collect();
    if !reports.iter().flatten().any(Result::is_ok) {
        // It fails again, with the reason of each backend.
        probe.first(topology)?;
    }
    tape.finish().at(args.output.display())?;
    pending.commit()?;
    for (opened, outcomes) in probe.opened.iter().zip(reports) {
        for (part, outcome) in ["topology", "clocks", "metrics"].into_iter().zip(outcomes) {
            let text = match outcome {
                Ok(text) => text,
                Err(error) if error.kind() == ErrorKind::Unimplemented => continue,
                Err(error) => format!("not captured: {error}"),
            };
            tell(format_args!("{} {part}: {}", opened.name, printable(&text)));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Begins a fixture of this machine, or else of `source`. It replaces none of `inputs`.
pub fn start_fixture(
    path: &Path,
    inputs: &[PathBuf],
    source: Option<&str>,
) -> Result<(PendingFile, Tape)> {
    let on = source.map_or_else(|| format!("{OS} {ARCH}"), String::from);
    let pending = PendingFile::create(path, inputs)?;
    let tape = Tape::capture(Origin::Captured { on }, BufWriter::new(pending.writer()?));
    Ok((pending, tape))
}

fn topology(backend: &dyn Backend) -> Result<String> {
    let topology = Topology::discover(&mut *backend.topology()?)?;
    Ok(format!("{} devices, {} edges", topology.devices().len(), topology.edges().count()))
}

fn clocks(backend: &dyn Backend) -> Result<String> {
    let mut source = backend.clock()?;
    let devices = source.devices()?;
    let mut failure = None;
    let mut samples = 0;
    for round in 0..CLOCK_ROUNDS {
        if round > 0 {
            std::thread::sleep(CLOCK_PAUSE);
        }
        for device in &devices {
            match best_sample(&mut *source, device.driver_uid) {
                Ok(_) => samples += 1,
                Err(error) => failure = Some(error),
            }
        }
    }
    match failure {
        Some(error) if samples == 0 => Err(error),
        Some(error) => Ok(format!("{samples} samples, and errors such as: {error}")),
        None => Ok(format!("{samples} samples")),
    }
}

fn metrics(backend: &dyn Backend) -> Result<String> {
    let mut source = backend.metrics()?;
    source.series()?;
    Ok(format!("one sample of {} series", source.sample()?.len()))
}
