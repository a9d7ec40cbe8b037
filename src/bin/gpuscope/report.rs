//! `gpuscope report`

pub mod sources;
mod spreadsheet;
mod tables;

use std::path::PathBuf;
use std::process::ExitCode;

use gpuscope::Result;
use gpuscope::analysis::{Grouping, Profile, Report, ReportOptions};
use gpuscope::text::printable;

use self::sources::{Choice, with_progress};
pub use self::tables::{Stream, tables};
use crate::output::{print, print_json, tell};

/// Print the kernel table of a profile, each device's busy time, and what stands out
#[derive(clap::Args)]
#[command(after_help = "Examples:
  gpuscope report app.gscope
  gpuscope report app.gscope --verbose --format csv
  gpuscope report app.gscope --filter 'gemm*' --from 2s --to 2.5s
  gpuscope report app.rank*.gscope --by process")]
pub struct Args {
    /// The profiles, as .gscope or .ireeprof. Several are merged
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    view: View,
}

/// How a report is shown. `replay` and `demo` share it.
#[derive(clap::Args, Default)]
pub struct View {
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Split rows by launch shape or byte count
    #[arg(short, long)]
    verbose: bool,
    /// Give each device, queue or process its own rows
    #[arg(long, alias = "group-by", value_enum, value_name = "GROUP")]
    by: Option<Grouping>,
    #[command(flatten)]
    choice: Choice,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Csv,
    Json,
}

pub fn run(Args { files, view }: Args) -> Result<ExitCode> {
    let options = view.options();
    view.show(&with_progress(|progress| Report::of_files(&files, &options, progress))?)?;
    Ok(ExitCode::SUCCESS)
}

impl View {
    pub fn print(&self, profile: &Profile) -> Result<()> {
        self.show(&Report::of(profile, &self.options())?)
    }

    fn options(&self) -> ReportOptions {
        let selection = self.choice.selection();
        ReportOptions { by_shape: self.verbose, group_by: self.by, selection, ..Default::default() }
    }

    fn show(&self, report: &Report) -> Result<()> {
        match self.format {
            Format::Table => print(tables(report, Stream::Stdout)),
            Format::Json => print_json(report),
            Format::Csv => {
                report.remarks().iter().for_each(|remark| tell(printable(remark)));
                Ok(spreadsheet::write_csv(report)?)
            }
        }
    }
}
