//! A message of a program's own profiler with its packets unpacked, as fixtures hold it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::messages::{EmbeddedRecords, Message};
use super::wire::{MessageSet, is_default};
use crate::backends::privacy::Scrubber;
use crate::profile::{ArgumentValue, Batch, Command, Definition, Notice, Span};
use crate::store::packet::unpack;

#[derive(Serialize, Deserialize)]
pub(in crate::backends::record) enum Received {
    #[serde(rename = "embedded_records")]
    Records(Records),
}

/// See [`EmbeddedRecords`].
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(in crate::backends::record) struct Records {
    pub profiler: u64,
    pub host_ns: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub is_traced: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub is_last: bool,
    #[serde(skip_serializing_if = "Batch::is_empty")]
    pub records: Batch,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open_ranges: Vec<Span>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<Command>,
}

impl MessageSet for Received {
    const NAMES: &[&str] = Message::NAMES;

    fn decode(kind: u32, fields: &[u64]) -> Option<Self> {
        let Message::EmbeddedRecords(message) = Message::decode(kind, fields)?;
        let EmbeddedRecords { profiler, host_ns, is_traced, is_last, records, in_flight } = message;
        let in_flight = unpack(&in_flight.0)?;
        Some(Self::Records(Records {
            profiler,
            host_ns,
            is_traced: is_traced != 0,
            is_last: is_last != 0,
            records: unpack(&records.0)?,
            open_ranges: in_flight.spans,
            unread: in_flight.commands,
        }))
    }
}

impl Records {
    pub fn scrub(&mut self, scrubber: &Scrubber) {
        let Batch { definitions, spans, notices, .. } = &mut self.records;
        definitions.retain_mut(|definition| scrub_definition(definition, scrubber));
        let spans = spans.iter_mut().chain(&mut self.open_ranges);
        for argument in spans.flat_map(|span| &mut span.arguments) {
            if let ArgumentValue::Text(shared) = &mut argument.value
                && shared.contains('/')
            {
                let mut text = shared.to_string();
                scrubber.scrub_paths(&mut text);
                *shared = text.into();
            }
        }
        for notice in notices {
            match notice {
                Notice::Dropped { cause: text, .. }
                | Notice::Incomplete { cause: text }
                | Notice::Excluded { cause: text, .. }
                | Notice::Note { text } => scrubber.scrub_paths(text),
                Notice::Paused(_) => {}
            }
        }
    }
}

/// Returns false for what only the recorder may define.
fn scrub_definition(definition: &mut Definition, scrubber: &Scrubber) -> bool {
    let scrub = |text: &mut String| scrubber.scrub_paths(text);
    match definition {
        Definition::Device(device) => scrub(&mut device.name),
        Definition::Clock(clock) => scrub(&mut clock.method),
        Definition::Queue(queue) => scrub(&mut queue.name),
        Definition::Program(program) => {
            scrub(&mut program.name);
            program.build_options.iter_mut().for_each(|options| scrubber.scrub(options));
        }
        Definition::Kernel(kernel) => scrub(&mut kernel.name),
        Definition::Label(label) => scrub(&mut label.text),
        Definition::Zone(zone) => scrub(&mut zone.name),
        Definition::Thread(thread) => scrub(&mut thread.name),
        Definition::Series(series) => {
            [&mut series.name, &mut series.unit, &mut series.device].into_iter().for_each(scrub);
            series.attributes.values_mut().for_each(scrub);
        }
        Definition::Attachment(attachment) => scrub_document(&mut attachment.content, scrubber),
        Definition::Frame(_) | Definition::Stack(_) => {}
        Definition::Process(_)
        | Definition::InFlight(_)
        | Definition::CommandTotal(_)
        | Definition::RangeTotal(_) => return false,
    }
    true
}

/// The parser has limited its depth.
fn scrub_document(document: &mut Value, scrubber: &Scrubber) {
    match document {
        Value::String(text) => scrubber.scrub_paths(text),
        Value::Array(items) => items.iter_mut().for_each(|it| scrub_document(it, scrubber)),
        Value::Object(fields) => fields.values_mut().for_each(|it| scrub_document(it, scrubber)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
