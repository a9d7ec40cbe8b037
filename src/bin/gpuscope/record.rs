//! `gpuscope record`

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use gpuscope::backends::Registry;
use gpuscope::backends::record::{RecordOptions, exit_like, rank, record};
use gpuscope::backends::replay::Tape;
use gpuscope::internals::Spool;
use gpuscope::internals::summarise;
use gpuscope::profile::Filter;
use gpuscope::store::FileSink;
use gpuscope::text::printable;
use gpuscope::{At, Error, Result};

use crate::capture::start_fixture;
use crate::files::{PendingFile, is_stream, refuse_to_overwrite};
use crate::output::{print_error, tell};
use crate::replay::FLUSHES_PER_WRITE;
use crate::report::tables;
use crate::table::Stream;

/// Run a program, profile its OpenCL and CUDA work, and print the kernel table
#[derive(clap::Args)]
#[command(after_help = "While it runs, SIGUSR1 to the recorder pauses and SIGUSR2 resumes.

Examples:
  gpuscope record -- clpeak --kernel-latency
  gpuscope record -o train.gscope --delay 30s --duration 5s -- python train.py
  gpuscope record --sample 16 --kernel 'gemm*' -- ./app")]
pub struct Args {
    /// The profile. Under mpirun, srun or torchrun it gets the rank [default: PROGRAM.gscope, never replacing one]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write a fixture that `gpuscope replay` runs
    #[arg(long, value_name = "FIXTURE")]
    capture: Option<PathBuf>,
    /// Count every OpenCL launch, but time only about one in N of each kernel
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    sample: u32,
    /// Begin recording after this long, such as 500ms or 2m
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// Begin recording at the first SIGUSR2
    #[arg(long, conflicts_with = "delay")]
    paused: bool,
    /// Pause after recording for this long. The program runs on
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Keep only the kernels whose names match. It can be repeated
    #[arg(long, value_name = "GLOB", value_parser = NonEmptyStringValueParser::new())]
    kernel: Vec<String>,
    /// Keep only the commands of this device, by index or by name. It can be repeated
    #[arg(long, value_name = "INDEX|GLOB", value_parser = NonEmptyStringValueParser::new())]
    device: Vec<String>,
    /// Print no table
    #[arg(short, long)]
    quiet: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

fn parse_duration(text: &str) -> Result<Duration> {
    gpuscope::text::parse_duration(text).map(Duration::from_nanos)
}

pub fn run(mut args: Args) -> Result<ExitCode> {
    // An argument can be the script that the program runs, or its data.
    let inputs: Vec<_> = args.command.iter().map(PathBuf::from).collect();
    let program = args.command.remove(0);
    let output = Output::open(args.output.as_deref(), Path::new(&program), &inputs)?;
    let started = fixture_beside(&output.path, args.capture.as_deref(), &inputs).and_then(
        |(fixture, tape)| {
            let options = RecordOptions {
                program,
                arguments: args.command,
                divert_stdout: output.path == Path::new("-")
                    || args.capture.as_deref() == Some(Path::new("-")),
                sample: args.sample,
                delay: args.delay,
                start_paused: args.paused,
                duration: args.duration,
                filter: Filter { kernels: args.kernel, devices: args.device },
                tape,
            };
            let sink = FileSink::new("the profile", Spool::new(output.files()?));
            let sink = sink.writing_every(FLUSHES_PER_WRITE);
            Ok((record(options, &Registry::builtin(), sink)?, fixture))
        },
    );
    let (recorded, fixture) = started.inspect_err(|_| output.discard())?;

    let saved = fixture.map_or(Ok(()), PendingFile::commit);
    let shown = output.show(args.quiet);
    [recorded.failure, saved.err(), shown.err()].iter().flatten().for_each(print_error);
    Ok(exit_like(recorded.status))
}

fn fixture_beside(
    profile: &Path,
    path: Option<&Path>,
    inputs: &[PathBuf],
) -> Result<(Option<PendingFile>, Tape)> {
    let Some(path) = path.map(with_rank) else { return Ok((None, Tape::default())) };
    if path == profile || refuse_to_overwrite(&path, &[profile.into()]).is_err() {
        return Err(Error::invalid_argument("the profile and the fixture need files of their own")
            .at(path.display()));
    }
    start_fixture(&path, inputs, None).map(|(file, tape)| (Some(file), tape))
}

/// `app.gscope` becomes `app.rank3.gscope` in the fourth of several ranks.
fn with_rank(path: &Path) -> PathBuf {
    match rank().filter(|_| !is_stream(path)) {
        Some(rank) => with_infix(path, &format!("rank{rank}")),
        None => path.into(),
    }
}

fn with_infix(path: &Path, infix: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    for part in [Some(infix.as_ref()), path.extension()].into_iter().flatten() {
        name.push(".");
        name.push(part);
    }
    path.with_file_name(name)
}

/// The profile is written in place, so that it survives the recorder.
struct Output {
    path: PathBuf,
    /// What the table is read from: the profile, or a copy of one that goes to a stream.
    readable: File,
    is_new: bool,
}

impl Output {
    fn open(chosen: Option<&Path>, program: &Path, inputs: &[PathBuf]) -> Result<Self> {
        let open = |path: &Path, is_new| {
            let readable = File::options().read(true).write(true).create_new(is_new).open(path)?;
            io::Result::Ok(Self { path: path.into(), readable, is_new })
        };
        let exists = |outcome: &io::Result<Self>| {
            outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists)
        };
        match chosen.map(with_rank) {
            Some(path) if is_stream(&path) => Ok(Self {
                readable: tempfile::tempfile().at("a temporary file")?,
                path,
                is_new: false,
            }),
            Some(path) => {
                refuse_to_overwrite(&path, inputs)?;
                let outcome = open(&path, true);
                if exists(&outcome) { open(&path, false) } else { outcome }.at(path.display())
            }
            None => {
                let first = Path::new(program.file_name().unwrap_or("profile".as_ref()))
                    .with_added_extension("gscope");
                let (mut path, mut number) = (with_rank(&first), 1);
                loop {
                    let outcome = open(&path, true);
                    if !exists(&outcome) {
                        return outcome
                            .at(path.display())
                            .map_err(|error| error.with_remedy("choose another place with -o"));
                    }
                    number += 1;
                    path = with_rank(&with_infix(&first, &number.to_string()));
                }
            }
        }
    }

    fn files(&self) -> Result<Vec<File>> {
        let mut files = vec![self.readable.try_clone()?];
        if is_stream(&self.path) {
            let stream = match self.path.to_str() {
                // Opening /dev/stdout would fail on a socket, and lose the position in a file.
                #[cfg(unix)]
                Some("-") => {
                    std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned().map(File::from)
                }
                _ => File::options().append(true).open(&self.path),
            };
            files.push(stream.at(self.path.display())?);
        }
        Ok(files)
    }

    fn discard(&self) {
        if self.is_new {
            let _ = fs::remove_file(&self.path);
        }
    }

    fn show(self, is_quiet: bool) -> Result<()> {
        let name = self.path.display().to_string();
        let report = summarise(&name, &self.readable)?;
        if is_quiet {
            report.notices.iter().for_each(|notice| tell(printable(&notice.to_string())));
        } else {
            // The report goes where diagnostics go, and its loss is no reason to change the exit code.
            let _ = writeln!(io::stderr(), "\n{}\n", tables(&report, Stream::Stderr));
        }
        tell(format_args!(
            "wrote {}{}",
            printable(&name),
            if report.complete { "" } else { ", which is incomplete" }
        ));
        Ok(())
    }
}
