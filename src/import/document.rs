//! Reads a JSON file, whichever tool's it turns out to be.

use std::io::Read;

use super::json::{Stop, Stream};
use super::torch::TorchReader;
use super::trace::Trace;
use super::unread;
use crate::Result;
use crate::profile::Notice;

pub(super) fn read(text: &mut dyn Read) -> Result<Trace> {
    let mut stream = Stream::new(text);
    let mut document = Document::default();
    let outcome = document.read(&mut stream).and_then(|()| stream.finish());
    let Document { mut trace, torch } = document;
    let damage = match outcome {
        Ok(()) => None,
        Err(Stop::Damage(cause)) => Some(cause),
        Err(Stop::Error(error)) => return Err(error),
    };
    let Some(torch) = torch else { return Err(unread::other_json(damage)) };
    torch.finish(&mut trace)?;
    if let Some((count, position)) = stream.malformed {
        let cause = format!("their JSON is malformed, the first at byte {position}");
        trace.notify(Notice::Dropped { count, cause });
    }
    if let Some(cause) = damage.clone() {
        trace.notify(Notice::Incomplete { cause });
    }
    // A trace that is cut may have lost just its commands.
    if !trace.has_commands() && (!trace.is_incomplete() || trace.first_ns().is_none()) {
        return Err(unread::no_gpu_activity(trace.facts.tool, damage));
    }
    Ok(trace)
}

#[derive(Default)]
struct Document {
    trace: Trace,
    torch: Option<TorchReader>,
}

impl Document {
    fn read(&mut self, stream: &mut Stream<'_>) -> Result<(), Stop> {
        let Self { trace, torch } = self;
        if stream.peek()? == b'[' {
            return torch.insert(TorchReader::default()).read_events(stream, trace);
        }
        stream.members(|stream, key| match key {
            b"traceEvents" => torch.get_or_insert_default().read_events(stream, trace),
            _ => TorchReader::read_member(stream, key, trace),
        })
    }
}
