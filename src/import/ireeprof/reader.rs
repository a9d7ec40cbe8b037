//! Plays an `.ireeprof` file as a recording.

use std::collections::BTreeSet;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::sync::Arc;

use super::events::{Events, place};
use super::frames::Frames;
use super::layout::*;
use super::outbox::{Outbox, Parcel};
use super::plan::Plan;
use super::series::Measurements;
use crate::pipeline::{Deliver, TWO_THREADS_FROM_BYTES, pipeline};
use crate::profile::{Ending, Notice, Recording, SessionInfo};
use crate::{At, Error, ProfileSink, Result, text};

/// Few enough to stay in the processor's cache while a sink goes through them.
const CHUNK_RECORDS: usize = 1 << 10;
/// Passing over a frame reads this much of it, and payloads go round the buffer.
const BUFFER_BYTES: usize = 1 << 12;
const MAX_LISTED: usize = 20;

/// An IREE profile, open for reading. Damage and truncation are [`Notice`]s.
///
/// It refuses a record over 4 MiB, and more than 65,536 devices, 65,536 queues, 1,048,576 functions
/// or 65,536 metrics and counters. For all but small files, the sink is called from a second thread.
pub struct IreeFile<R> {
    name: String,
    input: BufReader<R>,
    length: u64,
    pub(crate) plan: Arc<Plan>,
}

impl<R: Read + Seek> IreeFile<R> {
    /// Reads from `input`. Errors call it `name`.
    pub fn new(name: &str, input: R) -> Result<Self> {
        Self::with_plan(name, input, None)
    }

    /// The plan from an earlier opening of the same bytes saves a walk through them.
    pub(crate) fn with_plan(name: &str, input: R, plan: Option<Arc<Plan>>) -> Result<Self> {
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let length = input.seek(SeekFrom::End(0)).at(name)?;
        let plan = match plan {
            Some(plan) => plan,
            None => Arc::new(Frames::new(&mut input, length).and_then(Plan::of).at(name)?),
        };
        Ok(Self { name: name.into(), input, length, plan })
    }
}

impl<R: Read + Seek> Recording for IreeFile<R> {
    fn name(&self) -> &str {
        &self.name
    }

    fn play(&mut self, sink: &mut dyn ProfileSink) -> Result<()> {
        let Self { name, input, length, plan } = self;
        sink.begin(&SessionInfo {
            families: plan.families,
            name: plan.name.clone(),
            ..Default::default()
        })?;
        let (is_large, mut ending) = (*length >= TWO_THREADS_FROM_BYTES, Ending::default());
        let read = |deliver: Deliver<'_, Parcel, Parcel>| {
            let frames = Frames::new(input, *length).at(&name)?;
            let (events, outbox) = (Events::new(plan), Outbox::new(deliver));
            let (series, unread_types, damage) = Default::default();
            let player = Player { frames, events, series, unread_types, damage, outbox };
            ending = player.run().at(&name)?;
            Ok(())
        };
        pipeline(is_large, read, |mut parcel| {
            for batch in &mut parcel {
                batch.drain(|chunk| sink.write(chunk))?;
            }
            Ok(Some(parcel))
        })?;
        sink.end(&ending)
    }
}

struct Player<'a, R> {
    frames: Frames<'a, R>,
    events: Events<'a>,
    series: Measurements,
    unread_types: BTreeSet<String>,
    /// How many frames hold a malformed record, and where the first such record is.
    damage: Option<(u64, u64)>,
    outbox: Outbox<'a>,
}

impl<R: Read + Seek> Player<'_, R> {
    fn run(mut self) -> Result<Ending> {
        let (mut ending, mut has_ended) = (Ending::default(), false);
        let (mut dropped, mut has_uncounted_loss) = (0u64, false);
        while self.frames.advance()? {
            let header = self.frames.header;
            has_ended = frame::KIND.of(&header) == frame_kind::END;
            if frame::KIND.of(&header) == frame_kind::CHUNK {
                let count = frame::DROPPED.of(&header);
                dropped = dropped.saturating_add(count);
                has_uncounted_loss |= count == 0 && frame::FLAGS.of(&header) & TRUNCATED_FLAG != 0;
                self.notice();
                self.chunk()?;
            } else if let (true, status @ 1..) = (has_ended, frame::STATUS.of(&header)) {
                let mut message = format!("IREE status {status}");
                if status == ABORTED_STATUS {
                    message = format!("{message}: {}", self.frames.name());
                }
                ending.error = Some(Error::data_loss(message));
            }
        }
        self.events.name_the_rest();

        let length = self.frames.length();
        let unended =
            (!has_ended).then(|| format!("it ends at byte {length} before its session does"));
        let malformed = self.damage.map(|(count, at)| {
            format!(
                "{} chunks end in a malformed record, the first at byte {at}",
                text::count(count)
            )
        });
        let uncounted =
            has_uncounted_loss.then(|| "the runtime dropped records without counting them".into());
        let lacks = [self.frames.flaw.take().or(unended), malformed, uncounted];
        let notices = &mut self.events.records.notices;
        notices.extend(lacks.into_iter().flatten().map(|cause| Notice::Incomplete { cause }));
        if dropped > 0 {
            notices.push(Notice::Dropped {
                count: dropped,
                cause: "the runtime that wrote the file lost them".into(),
            });
        }
        let mut unread: Vec<_> = std::mem::take(&mut self.unread_types).into_iter().collect();
        if self.series.unread > 0 {
            unread.push(format!(
                "{} values of no known metric or dispatch",
                text::count(self.series.unread)
            ));
        }
        if !unread.is_empty() {
            notices.push(Notice::Note {
                text: format!("not read from the IREE profile: {}", unread.join(", ")),
            });
        }
        self.outbox.add(&mut self.events.records)?;
        self.outbox.send()?;
        Ok(ending)
    }

    /// Takes the notice that an export has put in the name of an empty chunk.
    fn notice(&mut self) {
        if self.frames.has_payload() {
            return;
        }
        let name = self.frames.name();
        let Some(json) = name.strip_prefix(NOTICE_PREFIX) else { return };
        let notice = serde_json::from_str(json)
            .unwrap_or_else(|_| Notice::Incomplete { cause: "a notice cannot be read".into() });
        self.events.records.notices.push(notice);
    }

    fn chunk(&mut self) -> Result<()> {
        let on = place(&self.frames.header, [frame::DEVICE, frame::QUEUE]);
        match self.frames.content_type() {
            b"dispatch-events" => {
                self.each(dispatch::BYTES, |it, events, _| events.dispatch(on, it))
            }
            b"host-execution-events" => {
                self.each(host_operation::BYTES, |it, events, _| events.host_operation(it))
            }
            b"queue-device-events" => {
                self.each(device_operation::BYTES, |it, events, _| events.device_operation(it))
            }
            b"queue-events" => self.each(submission::BYTES, |it, events, _| events.submission(it)),
            b"memory-events" => self.each(memory::BYTES, |it, events, _| events.memory(it)),
            b"clock-correlations" => {
                self.each(clock::BYTES, |it, events, _| events.clock_sample(it))
            }
            b"executables" => self.each(executable::BYTES, |it, events, _| events.executable(it)),
            b"executable-functions" | b"executable-exports" => {
                self.each(function::BYTES, |it, events, _| events.function(it))
            }
            b"device-metric-sources" => {
                self.each(metric_source::BYTES, |it, _, series| series.metric_source(it))
            }
            b"device-metric-descriptors" => {
                self.each(metric::BYTES, |it, events, series| series.metric(it, events))
            }
            b"device-metric-samples" => self
                .each(metric_sample::BYTES, |it, events, series| series.metric_sample(it, events)),
            b"counters" => {
                self.each(counter::BYTES, |it, events, series| series.counter(it, events))
            }
            b"counter-samples" => self.each(counter_sample::BYTES, |it, events, series| {
                series.counter_sample(it, events)
            }),
            // The events say all that is needed of these.
            b"devices"
            | b"queues"
            | b"command-buffers"
            | b"command-operations"
            | b"event-relationships"
            | b"counter-sets" => Ok(()),
            other => {
                if self.unread_types.len() < MAX_LISTED {
                    self.unread_types.insert(String::from_utf8_lossy(other).into_owned());
                }
                Ok(())
            }
        }
    }

    fn each(
        &mut self,
        least_bytes: usize,
        read: impl Fn(&[u8], &mut Events<'_>, &mut Measurements),
    ) -> Result<()> {
        let Self { frames, events, series, outbox, damage, .. } = self;
        let check_limits = |events: &Events<'_>, series: &Measurements| {
            events.check_limits().and(series.check_limits())
        };
        let malformed_at = frames.records(least_bytes, |record| {
            read(record, events, series);
            if events.records.len() >= CHUNK_RECORDS {
                check_limits(events, series)?;
                // Readers work through one queue's commands at a time.
                events.records.commands.sort_by_key(|command| command.queue);
                outbox.add(&mut events.records)?;
            }
            Ok(())
        })?;
        check_limits(events, series)?;
        if let Some(at) = malformed_at {
            damage.get_or_insert((0, at)).0 += 1;
        }
        Ok(())
    }
}
