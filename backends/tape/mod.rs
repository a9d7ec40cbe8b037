//! The one place where a raw reply is passed on, recorded or replayed.

mod fixture;

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::privacy::Scrubber;
use crate::{At, Error, Result, lock};
pub(crate) use fixture::parse_line;
use fixture::{Exchange, Fixture, Header, Recorded};
pub use fixture::{FIXTURE_VERSION, Origin};

/// Stands between a backend and its transport. Clones share one recording.
///
/// A backend wraps each raw query in [`ask`](Self::ask), and so runs unchanged on hardware
/// (the default) and on a fixture.
#[derive(Clone, Default)]
pub struct Tape {
    mode: Mode,
    borrower: Option<Arc<Borrower>>,
}

/// A custom backend. Whether it uses its tape decides how it is replayed.
struct Borrower {
    channel: String,
    uses: AtomicU64,
}

#[derive(Clone, Default)]
enum Mode {
    #[default]
    Live,
    Capture(Arc<Mutex<Capture>>),
    Replay(Arc<Mutex<Fixture>>),
}

struct Capture {
    output: Box<dyn Write + Send>,
    /// A fixture that cannot be written must not change what the backend sees.
    failure: Option<Error>,
    /// The last line written for each fact, which replay repeats by itself.
    facts: foldhash::HashMap<(String, String), String>,
}

impl Capture {
    fn write(&mut self, line: &impl Serialize) {
        if self.failure.is_none() {
            let written =
                serde_json::to_writer(&mut self.output, line).map_err(std::io::Error::from);
            self.failure =
                written.and_then(|()| self.output.write_all(b"\n")).err().map(Error::from);
        }
    }
}

impl Tape {
    /// Asks the hardware and writes each reply to `output`. Call [`finish`](Self::finish) after.
    pub fn capture(origin: Origin, output: impl Write + Send + 'static) -> Self {
        let mut capture =
            Capture { output: Box::new(output), failure: None, facts: Default::default() };
        capture.write(&Header { gpuscope_fixture: FIXTURE_VERSION, origin });
        Self { mode: Mode::Capture(Arc::new(Mutex::new(capture))), borrower: None }
    }

    /// Replays the fixture at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).at(path.display())?;
        Fixture::check_size(file.metadata().at(path.display())?.len()).at(path.display())?;
        Self::replay(&path.display().to_string(), file)
    }

    /// Replays a fixture. Errors call it `name`.
    pub fn replay(name: &str, fixture: impl Read) -> Result<Self> {
        let fixture = Arc::new(Mutex::new(Fixture::parse(name, fixture)?));
        Ok(Self { mode: Mode::Replay(fixture), borrower: None })
    }

    /// Whether replies are being written to a fixture, and so must identify no one.
    pub fn is_capturing(&self) -> bool {
        matches!(self.mode, Mode::Capture(_))
    }

    /// Where the replies come from, if they are replayed.
    pub fn origin(&self) -> Option<Origin> {
        match &self.mode {
            Mode::Replay(fixture) => Some(lock(fixture).origin.clone()),
            _ => None,
        }
    }

    /// Whether a fixture is being replayed that still has a reply to this query.
    pub fn has_reply(&self, channel: &str, query: &str) -> bool {
        let Mode::Replay(fixture) = &self.mode else { return false };
        lock(fixture)
            .replies
            .get(&(channel.into(), query.into()))
            .is_some_and(|replies| !replies.is_empty())
    }

    /// Answers a query whose reply changes, such as a clock sample. `live` asks the transport.
    ///
    /// Replay gives the recorded replies in order, errors included. Asking for more is an error.
    pub fn ask<T>(&self, channel: &str, query: &str, live: impl FnOnce() -> Result<T>) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        self.exchange(channel, query, live, false)
    }

    /// Like [`ask`](Self::ask), for a reply that stays the same: replay repeats the last one.
    pub fn ask_fact<T>(
        &self,
        channel: &str,
        query: &str,
        live: impl FnOnce() -> Result<T>,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        self.exchange(channel, query, live, true)
    }

    /// Records a reply if a fixture is being captured.
    pub fn record<T: Serialize>(&self, channel: &str, query: &str, reply: Result<&T, &Error>) {
        self.note_use();
        if let Mode::Capture(capture) = &self.mode {
            lock(capture).write(&Exchange {
                channel,
                query,
                reply: reply.ok(),
                error: reply.err().map(scrubbed),
            });
        }
    }

    /// Flushes a capture, and returns the first error that writing it met.
    pub fn finish(&self) -> Result<()> {
        let Mode::Capture(capture) = &self.mode else { return Ok(()) };
        let mut capture = lock(capture);
        capture.failure.clone().map_or_else(|| Ok(capture.output.flush()?), Err)
    }

    fn exchange<T>(
        &self,
        channel: &str,
        query: &str,
        live: impl FnOnce() -> Result<T>,
        repeat: bool,
    ) -> Result<T>
    where
        T: Serialize + DeserializeOwned,
    {
        self.note_use();
        let Mode::Replay(fixture) = &self.mode else {
            let reply = live();
            if !(repeat && self.is_repeated_fact(channel, query, &reply)) {
                self.record(channel, query, reply.as_ref());
            }
            return reply;
        };
        let recorded = lock(fixture).next_reply(channel, query, repeat);
        parse_reply(fixture, recorded, |text| parse_line(text))
    }

    /// Gives `read` the JSON of the next reply. An error that it returns is the fixture's fault.
    #[cfg(feature = "record")]
    pub(crate) fn replay_with<T>(
        &self,
        channel: &str,
        query: &str,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let Mode::Replay(fixture) = &self.mode else {
            return Err(Error::failed_precondition("the tape replays no fixture"));
        };
        let recorded = lock(fixture).next_reply(channel, query, false);
        parse_reply(fixture, recorded, read)
    }

    /// Every reply to a query that a replayed fixture holds, without using them up.
    pub(crate) fn peek_all<T: DeserializeOwned>(
        &self,
        channel: &str,
        query: &str,
    ) -> Result<Vec<T>> {
        let Mode::Replay(fixture) = &self.mode else { return Ok(Vec::new()) };
        let replies = lock(fixture).replies.get(&(channel.into(), query.into())).cloned();
        let parse = |recorded| parse_reply(fixture, Ok(recorded), |text| parse_line(text));
        replies.into_iter().flatten().map(parse).collect()
    }

    /// A clone for the custom backend whose answers go to `channel`.
    pub(crate) fn lent_to(&self, channel: &str) -> Self {
        let borrower = Borrower { channel: channel.into(), uses: AtomicU64::new(0) };
        Self { mode: self.mode.clone(), borrower: Some(Arc::new(borrower)) }
    }

    /// The channel of the backend that it was lent to.
    pub(crate) fn borrower(&self) -> Option<&str> {
        Some(&self.borrower.as_ref()?.channel)
    }

    /// It grows whenever that backend asks or records anything.
    pub(crate) fn uses(&self) -> u64 {
        self.borrower.as_ref().map_or(0, |borrower| borrower.uses.load(Relaxed))
    }

    fn note_use(&self) {
        if let Some(borrower) = &self.borrower {
            borrower.uses.fetch_add(1, Relaxed);
        }
    }

    fn is_repeated_fact<T: Serialize>(
        &self,
        channel: &str,
        query: &str,
        reply: &Result<T>,
    ) -> bool {
        let Mode::Capture(capture) = &self.mode else { return false };
        serde_json::to_string(reply).is_ok_and(|text| {
            lock(capture).facts.insert((channel.into(), query.into()), text.clone()) == Some(text)
        })
    }

    /// How many replayed queries have failed through a fault of the fixture itself.
    pub(crate) fn faults(&self) -> u64 {
        match &self.mode {
            Mode::Replay(fixture) => lock(fixture).faults,
            _ => 0,
        }
    }
}

/// An error often names a file.
fn scrubbed(error: &Error) -> Error {
    let scrub = |mut text: String| {
        Scrubber::of_this_user().scrub_paths(&mut text);
        text
    };
    let public = Error::new(error.kind(), scrub(error.to_string()));
    match error.remedy() {
        Some(remedy) => public.with_remedy(scrub(remedy.into())),
        None => public,
    }
}

/// Counts a reply that is missing or malformed as a fault. An error that was recorded is none.
fn parse_reply<T>(
    fixture: &Mutex<Fixture>,
    recorded: Result<Recorded>,
    parse: impl FnOnce(&str) -> Result<T>,
) -> Result<T> {
    let fault = match recorded {
        Ok(Recorded { reply: Err(error), .. }) => return Err(error),
        Ok(Recorded { reply: Ok(json), line }) => {
            match parse(json.as_ref().map_or("null", |json| json.get())) {
                Ok(reply) => return Ok(reply),
                Err(error) => error.at(format_args!("{}:{line}: the reply", lock(fixture).name)),
            }
        }
        Err(missing) => missing,
    };
    lock(fixture).faults += 1;
    Err(fault)
}
