//! Gives decoded blocks to a sink.

use super::decoder::Decoder;
use crate::profile::{Chunk, Ending, Notice, SessionInfo};
use crate::{ProfileSink, Result};

pub(super) enum Step {
    Begin(SessionInfo),
    Records(Box<Decoder>),
    Notice(Notice),
    End(Ending),
}

/// Takes a step, and may return a decoder that can be used again.
pub(super) type Deliver<'a> = crate::pipeline::Deliver<'a, Step, Box<Decoder>>;

/// Keeps to the sink's contract, whichever blocks the file has lost.
pub(super) struct Player<'a> {
    sink: &'a mut dyn ProfileSink,
    has_begun: bool,
}

impl<'a> Player<'a> {
    pub fn new(sink: &'a mut dyn ProfileSink) -> Self {
        Self { sink, has_begun: false }
    }

    pub fn take(&mut self, step: Step) -> Result<Option<Box<Decoder>>> {
        if !std::mem::replace(&mut self.has_begun, true) {
            match &step {
                Step::Begin(info) => self.sink.begin(info)?,
                _ => self.sink.begin(&SessionInfo::default())?,
            }
        }
        match step {
            Step::Begin(_) => Ok(None),
            Step::Records(mut decoder) => decoder.write_to(self.sink).map(|()| Some(decoder)),
            Step::Notice(notice) => self.sink.write(Chunk::Notices(&[notice])).map(|()| None),
            Step::End(ending) => self.sink.end(&ending).map(|()| None),
        }
    }
}
