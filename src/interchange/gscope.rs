//! A profile written again as `.gscope`: merged, cut down or converted.

use std::io::{self, Seek, Write};

use crate::analysis::summary::summarise;
use crate::analysis::{Caveats, Part, Profile, Selection};
use crate::profile::{Chunk, Ending};
use crate::store::FileSink;
use crate::{At, ProfileSink, Result};

pub fn write(profile: &Profile, selection: &Selection, output: &mut dyn Write) -> Result<Caveats> {
    // The summary comes from reading the new file, and the output may be a pipe.
    const SCRATCH: &str = "a temporary file";
    let mut file = tempfile::tempfile().at(SCRATCH)?;
    let mut sink = FileSink::new(SCRATCH, &file);
    sink.begin(&profile.info)?;
    let mut commands = Vec::new();
    let caveats = profile.for_each_part_since_launch(selection, |part| match part {
        Part::Commands(timed) => {
            commands.clear();
            commands.extend(timed.iter().map(|timed| *timed.command));
            sink.write(Chunk::Commands(&commands))
        }
        Part::EarlierMemory(events) => sink.write(Chunk::Memory(events)),
        Part::Other(chunk) => sink.write(chunk),
    })?;
    // Every reading finds these again, and a later merge may bring the missing ranks.
    let mut notices = caveats.notices.clone();
    notices.retain(|notice| !profile.rank_faults.contains(notice));
    sink.write(Chunk::Notices(&notices))?;
    sink.end(&Ending { error: None, exit: profile.exit })?;
    summarise(SCRATCH, &file)?;
    file.rewind().at(SCRATCH)?;
    io::copy(&mut file, output)?;
    Ok(caveats)
}
