//! Writes a trace that has been read to its end.

use super::gathered::Trace;
use super::output::{Output, TimeShift};
use super::{commands, host, memory};
use crate::profile::{Ending, Families, HostInfo, SessionInfo};
use crate::{ProfileSink, Result};

impl Trace {
    pub fn write(mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        let (first_ns, last_ns) = self.extent_ns.unwrap_or((1, 1));
        let shift = TimeShift::for_times(first_ns, last_ns);
        sink.begin(&self.session(first_ns, shift))?;
        self.notices.extend(self.unread_note());

        let mut output = Output::new(sink, self.facts, self.texts, shift);
        output.define_streams()?;
        let calls = host::write(self.host.sorted()?, &mut output)?;
        commands::write(self.device.sorted()?, calls.sorted()?, &mut output)?;
        memory::write(self.memory.sorted()?, &mut output)?;
        output.batch.notices.append(&mut self.notices);
        output.send()?;
        sink.end(&Ending::default())
    }

    fn session(&self, first_ns: u64, shift: TimeShift) -> SessionInfo {
        let facts = &self.facts;
        let unix_ns = facts.unix_offset_ns.and_then(|offset_ns| offset_ns.checked_add(first_ns));
        // No trace tells its machine's boot, or how wrong its wall clock was.
        let host = HostInfo {
            name: facts.host_name.clone(),
            host_ns: shift.apply(first_ns),
            unix_ns: unix_ns.unwrap_or(0),
            ..HostInfo::default()
        };
        let mut families = Families::TIMELINE;
        families.set(Families::MEMORY_EVENTS, !self.memory.is_empty());
        SessionInfo { families, host: Some(host), ..facts.info.clone() }
    }
}
