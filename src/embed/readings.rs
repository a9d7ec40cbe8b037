//! Shows a profiler the clock samples that its session takes, to tell when commands ran.

use super::Profiler;
use crate::profile::{Chunk, Ending, SessionInfo};
use crate::{ProfileSink, Result};

/// Passes everything on to `sink`.
pub(super) struct SharingReadings<S> {
    pub profiler: Profiler,
    pub sink: S,
}

impl<S: ProfileSink> ProfileSink for SharingReadings<S> {
    fn begin(&mut self, info: &SessionInfo) -> Result<()> {
        self.sink.begin(info)
    }

    fn write(&mut self, chunk: Chunk<'_>) -> Result<()> {
        self.sink.write(chunk)?;
        if let Chunk::Clocks(readings) = chunk {
            self.profiler.0.lanes.joint.share_readings(readings);
            self.profiler.change_profile(|profile| {
                if let Some(profile) = profile {
                    profile.readings.extend_from_slice(readings);
                }
            });
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        self.sink.flush()
    }

    fn end(&mut self, ending: &Ending) -> Result<()> {
        self.sink.end(ending)
    }
}
