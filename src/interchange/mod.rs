//! Profiles in the formats of other tools.

mod jsonl;
mod rows;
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
}

impl Format {
    /// The format that files with this extension usually have.
    pub fn of_extension(extension: &str) -> Option<Self> {
        Some(match extension.to_ascii_lowercase().as_str() {
            "pftrace" | "perfetto" | "perfetto-trace" => Self::Perfetto,
            "json" => Self::Chrome,
            "jsonl" | "ndjson" => Self::Jsonl,
            _ => return None,
        })
    }

    /// Whether a terminal can show it.
    pub fn is_text(self) -> bool {
        matches!(self, Self::Chrome | Self::Jsonl)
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
        Format::Perfetto => trace::draw(profile, selection, trace::Perfetto::new(), output),
        Format::Chrome => trace::draw(profile, selection, trace::Chrome::new(), output),
        Format::Jsonl => jsonl::write(profile, selection, output),
    }
}
