//! The agents of a recording as an [`ActivitySource`], live or from a fixture.

use std::sync::{Arc, Mutex};

use serde_json::value::RawValue;

use super::apis::{Owner, Received, TracedApis, to_fixture};
use super::delivery::{Delivery, Transport, Words};
use super::protocol::wire::{Header, kind_of};
use super::translation::{Addressed, Translation, scrub_common};
use crate::backends::privacy::Scrubber;
use crate::backends::tape::Tape;
use crate::backends::tape::parse_line;
use crate::profile::Batch;
use crate::topology::Topology;
use crate::{ActivitySource, Families, Result, lock};

const CHANNEL: &str = "agent";

pub(super) struct AgentSource {
    tape: Tape,
    /// `None` on replay.
    live: Option<Live>,
    /// The recorder also asks it what is in flight.
    translation: Arc<Mutex<Translation>>,
}

struct Live {
    transport: Arc<Mutex<dyn Transport>>,
    scrubber: Scrubber,
}

impl TracedApis {
    /// What the agents sent in a fixture, as these APIs read it. `None` if it had no agents.
    pub fn recorded_on(self, tape: &Tape) -> Option<Box<dyn ActivitySource>> {
        if !tape.has_reply(CHANNEL, "open") {
            return None;
        }
        // Older fixtures have none.
        let mut topology = None;
        if tape.has_reply(CHANNEL, "topology") {
            topology = tape.replay_with(CHANNEL, "topology", |reply| parse_line(reply)).ok();
        }
        let translation = Arc::new(Mutex::new(Translation::new(self, topology)));
        Some(Box::new(AgentSource { tape: tape.clone(), live: None, translation }))
    }
}

impl AgentSource {
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "recording needs Linux"))]
    pub(super) fn live(
        tape: &Tape,
        apis: TracedApis,
        transport: Arc<Mutex<dyn Transport>>,
        topology: Option<Topology>,
        scrubber: Scrubber,
    ) -> Self {
        tape.record(CHANNEL, "open", Ok(&()));
        if let Some(topology) = &topology {
            tape.record(CHANNEL, "topology", Ok(topology));
        }
        let live = Some(Live { transport, scrubber });
        let translation = Arc::new(Mutex::new(Translation::new(apis, topology)));
        Self { tape: tape.clone(), live, translation }
    }

    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "recording needs Linux"))]
    pub(super) fn translation(&self) -> Arc<Mutex<Translation>> {
        self.translation.clone()
    }

    fn ask(
        &mut self,
        query: &str,
        call: fn(&mut dyn Transport) -> Vec<Delivery<Words>>,
        batch: &mut Batch,
    ) -> Result<()> {
        let Some(Live { transport, scrubber }) = &self.live else {
            return self.replay(query, batch);
        };
        let deliveries = call(&mut *lock(transport));
        let mut translation = lock(&self.translation);
        if self.tape.is_capturing() {
            let apis = translation.apis();
            let to_json = |words: &Words| capture(words, apis, scrubber);
            let stored: Vec<_> = deliveries.iter().map(|it| it.map(to_json)).collect();
            self.tape.record(CHANNEL, query, Ok(&stored));
        }
        for delivery in &deliveries {
            translation.take(delivery.map(|words| split(words, scrubber)), batch)?;
        }
        Ok(())
    }

    fn replay(&mut self, query: &str, batch: &mut Batch) -> Result<()> {
        self.tape.replay_with(CHANNEL, query, |reply| {
            let deliveries: Vec<Delivery<Vec<&RawValue>>> = parse_line(reply)?;
            for delivery in &deliveries {
                let addressed = delivery.map(|list| list.iter().map(|it| address(it)).collect());
                lock(&self.translation).take(addressed, batch)?;
            }
            Ok(())
        })
    }
}

/// The transport has checked the length of each message.
fn split<'a>(mut words: &'a [u64], scrubber: &'a Scrubber) -> Vec<Addressed<'a>> {
    let mut messages = Vec::new();
    while let Some(&first_word) = words.first() {
        let Header { kind, words: length } = Header::from_word(first_word);
        let Some([_, fields @ ..]) = words.split_off(..length) else { break };
        messages.push((kind, Received::Live { kind, fields, scrubber }));
    }
    messages
}

/// A message in a fixture is an object whose one key is its name, so the name is the first text in
/// quotes. The API that has that name parses the whole, and finds any fault in it.
fn address(message: &RawValue) -> Addressed<'_> {
    let json = message.get();
    let name = json.split('"').nth(1).unwrap_or_default();
    (kind_of(name), Received::Replayed { json })
}

/// The messages as a fixture holds them.
fn capture(words: &[u64], apis: &TracedApis, scrubber: &Scrubber) -> Vec<Box<RawValue>> {
    let stored = |(kind, message): Addressed<'_>| {
        let json = match apis.owner_of(kind) {
            Some(Owner::Api(index)) => (apis.entries()[index].to_fixture)(message),
            Some(Owner::Common) => to_fixture(message, scrub_common),
            None => None,
        };
        // What could not be read must make the replayed profile incomplete too.
        json.or_else(|| RawValue::from_string(r#"{"unreadable":{}}"#.into()).ok())
    };
    split(words, scrubber).into_iter().filter_map(stored).collect()
}

impl ActivitySource for AgentSource {
    fn families(&self) -> Families {
        Families::TIMELINE | Families::COUNTER_SAMPLES
    }

    fn describe(&mut self, _: &mut Batch) -> Result<()> {
        Ok(())
    }

    fn start(&mut self, _: Families) -> Result<()> {
        Ok(())
    }

    fn collect(&mut self, batch: &mut Batch) -> Result<()> {
        self.ask("collect", |transport| transport.deliver(), batch)
    }

    fn stop(&mut self, batch: &mut Batch) -> Result<()> {
        let closed = self.ask("stop", |transport| transport.close(), batch);
        lock(&self.translation).finish_all(batch);
        closed
    }
}
