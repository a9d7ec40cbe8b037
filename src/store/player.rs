//! Gives decoded blocks to a sink, beside the decoding of the next ones where that pays.

use std::sync::mpsc;
use std::thread;

use super::decoder::Decoder;
use crate::profile::{Chunk, Ending, Notice, SessionInfo};
use crate::{Error, ProfileSink, Result};

/// How many decoded blocks may wait for the sink.
const AHEAD: usize = 2;

pub(super) enum Step {
    Begin(SessionInfo),
    Records(Box<Decoder>),
    Notice(Notice),
    End(Ending),
}

/// Takes a step, and may return a decoder that can be used again.
pub(super) type Deliver<'a> = &'a mut dyn FnMut(Step) -> Result<Option<Box<Decoder>>>;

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

    /// Runs the sink on a second thread while `walk` runs on this one. `None` if there is no
    /// thread to be had, and then nothing has happened.
    pub fn take_beside(
        &mut self,
        walk: impl FnOnce(Deliver<'_>) -> Result<()>,
    ) -> Option<Result<()>> {
        thread::scope(|scope| {
            let ((steps, incoming), (spent, reusable)) =
                (mpsc::sync_channel(AHEAD), mpsc::channel());
            let take_all = move || {
                incoming.into_iter().try_for_each(|step| {
                    // The walk may be over, and want no decoder back.
                    self.take(step)
                        .map(|decoder| decoder.into_iter().for_each(|it| _ = spent.send(it)))
                })
            };
            let worker = thread::Builder::new().spawn_scoped(scope, take_all).ok()?;
            let walked = walk(&mut |step| {
                let wants_decoder = matches!(step, Step::Records(_));
                steps.send(step).map_err(|_| Error::internal("the sink has stopped"))?;
                Ok(wants_decoder.then(|| reusable.try_recv().ok()).flatten())
            });
            drop(steps);
            let taken = worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Some(taken.and(walked))
        })
    }
}
