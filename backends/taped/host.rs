//! Capture and replay of all that a [`Profiler`] takes from the machine.
//!
//! Threads interleave differently on each run, so each has its own stream of clock readings. The
//! operating system's ids differ too, so a thread is known by its name.

use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use foldhash::HashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::backend::tape_sources;
use crate::backends::host::{self, ThisMachine};
use crate::backends::tape::Tape;
use crate::embed::{Host, ProfilerOptions};
use crate::profile::{HostInfo, Process};
use crate::{Error, Profiler, Result, Session, lock};

const CHANNEL: &str = "host";
/// More than usual, since only a flush empties the rings.
const RING_RECORDS: usize = 1 << 18;

impl Tape {
    /// A profiler whose replay writes the same profile as its capture, byte for byte.
    ///
    /// The fixture holds each thread's id and clock readings, the process, the machine, and what
    /// the sources of each profile's session answered. The runtime puts its own questions to the
    /// driver through [`ask`](Self::ask). On the default tape this is [`Profiler::new`].
    ///
    /// No thread drains in the background. Flush or stop only while no other thread records, and
    /// give different names to threads that start together.
    pub fn profiler(&self) -> Profiler {
        if !self.is_capturing() && self.origin().is_none() {
            return Profiler::new();
        }
        // This thread has another name in a test than in the program that captured the fixture.
        let names = HashMap::from_iter([(thread::current().id(), "the first thread".into())]);
        let threads = Mutex::new(Threads { names, namesakes: HashMap::default() });
        let host = TapedHost { tape: self.clone(), threads, failure: Mutex::default() };
        Profiler::with_options(ProfilerOptions { ring_records: RING_RECORDS, host: Arc::new(host) })
    }
}

struct TapedHost {
    tape: Tape,
    threads: Mutex<Threads>,
    /// The first reply that the fixture lacked. Reading a clock cannot fail, so it is told later.
    failure: Mutex<Option<Error>>,
}

struct Threads {
    /// What the fixture calls each thread.
    names: HashMap<ThreadId, String>,
    /// How many threads have had each name.
    namesakes: HashMap<String, u32>,
}

impl TapedHost {
    fn ask<T>(&self, query: &str, live: impl FnOnce() -> T) -> T
    where
        T: Default + Serialize + DeserializeOwned,
    {
        self.or_unknown(self.tape.ask(CHANNEL, query, || Ok(live())))
    }

    fn ask_fact<T>(&self, query: &str, live: impl FnOnce() -> T) -> T
    where
        T: Default + Serialize + DeserializeOwned,
    {
        self.or_unknown(self.tape.ask_fact(CHANNEL, query, || Ok(live())))
    }

    fn or_unknown<T: Default>(&self, reply: Result<T>) -> T {
        reply.unwrap_or_else(|error| {
            let remedy = "the program has changed since its capture: capture the fixture again";
            lock(&self.failure).get_or_insert(error.with_remedy(remedy));
            T::default()
        })
    }

    /// The query for one of the calling thread's own replies.
    fn of_this_thread(&self, what: &str) -> String {
        let thread = thread::current();
        let Threads { names, namesakes } = &mut *lock(&self.threads);
        let name = names.entry(thread.id()).or_insert_with(|| {
            let name = thread.name().unwrap_or("unnamed");
            let count = namesakes.entry(name.into()).or_default();
            *count += 1;
            format!("{name} #{count}")
        });
        format!("{what} of {name}")
    }
}

impl Host for TapedHost {
    fn now_ns(&self) -> u64 {
        self.ask(&self.of_this_thread("time"), host::now_ns)
    }

    fn system_ns(&self) -> u64 {
        self.ask(&self.of_this_thread("system time"), host::system_ns)
    }

    fn thread_id(&self) -> u32 {
        self.ask_fact(&self.of_this_thread("id"), host::thread_id)
    }

    fn process(&self) -> Process {
        self.ask_fact("process", || ThisMachine.process())
    }

    fn info(&self) -> Option<HostInfo> {
        // A fixture holds no host name.
        self.ask("machine", || Some(HostInfo { name: String::new(), ..host::info() }))
    }

    fn is_taped(&self) -> bool {
        true
    }

    fn tape_sources(&self, session: Session) -> Result<Session> {
        tape_sources(&self.tape, session)
    }

    fn check(&self) -> Result<()> {
        lock(&self.failure).clone().map_or(Ok(()), Err)
    }
}
