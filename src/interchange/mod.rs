//! Writes profiles in the formats of other tools.

mod details;
mod gscope;
mod html;
mod ireeprof;
mod jsonl;
#[cfg(feature = "parquet")]
mod parquet;
mod rows;
mod span_paths;
mod stack_text;
mod trace;

use std::io::Write;

use crate::Result;
use crate::analysis::{Caveats, Profile, Selection};

/// A format that a profile can be exported to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Format {
    /// A trace for ui.perfetto.dev
    Perfetto,
    /// A trace in Chrome's JSON format
    Chrome,
    /// One JSON object a line, for scripts
    Jsonl,
    /// One row a command, for DuckDB, Spark or Polars
    #[cfg(feature = "parquet")]
    Parquet,
    /// One row for each range, wait or operator of the host, as Parquet
    #[cfg(feature = "parquet")]
    ParquetSpans,
    /// One row for each run of a GPU zone, as Parquet
    #[cfg(feature = "parquet")]
    ParquetZones,
    /// One page for a browser, which works offline
    Html,
    /// IREE's profile, for iree-profile
    Ireeprof,
    /// Our own profile: merged, cut down or converted
    Gscope,
}

impl Format {
    /// The format that files with this extension usually have.
    pub fn of_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "pftrace" | "perfetto" | "perfetto-trace" => Self::Perfetto,
            "json" => Self::Chrome,
            "jsonl" | "ndjson" => Self::Jsonl,
            #[cfg(feature = "parquet")]
            "parquet" => Self::Parquet,
            "html" | "htm" => Self::Html,
            "ireeprof" => Self::Ireeprof,
            "gscope" => Self::Gscope,
            _ => return None,
        })
    }

    /// Whether a terminal can show it.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Chrome | Self::Jsonl | Self::Html)
    }
}

/// Streams the selected part of `profile` to `output`, and returns what that part lacks.
pub fn export(
    profile: &Profile,
    selection: &Selection,
    format: Format,
    output: &mut (dyn Write + Send),
) -> Result<Caveats> {
    match format {
        Format::Perfetto => trace::draw(
            profile,
            selection,
            trace::Perfetto::new(profile.info.host.as_ref()),
            output,
        ),
        Format::Chrome => trace::draw(profile, selection, trace::Chrome::new(), output),
        Format::Jsonl => jsonl::write(profile, selection, output),
        #[cfg(feature = "parquet")]
        Format::Parquet => {
            parquet::write_commands(profile, selection, parquet::Runs::Commands, output)
        }
        #[cfg(feature = "parquet")]
        Format::ParquetZones => {
            parquet::write_commands(profile, selection, parquet::Runs::Zones, output)
        }
        #[cfg(feature = "parquet")]
        Format::ParquetSpans => parquet::write_spans(profile, selection, output),
        Format::Html => html::write(profile, selection, output),
        Format::Ireeprof => ireeprof::write(profile, selection, output),
        Format::Gscope => gscope::write(profile, selection, output),
    }
}
