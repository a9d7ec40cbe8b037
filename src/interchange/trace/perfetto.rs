//! Perfetto's protobuf trace: one sequence of track events, with interned names.
//!
//! The field numbers are those of `perfetto_trace.proto`.

use super::canvas::*;
use super::protobuf::Wire;
use crate::interchange::details::NamedValue;
use crate::profile::{ArgumentValue, HostInfo};

const TRACE_PACKET: u64 = 1;

mod packet {
    pub const CLOCK_SNAPSHOT: u64 = 6;
    pub const TIMESTAMP: u64 = 8;
    pub const SEQUENCE_ID: u64 = 10;
    pub const TRACK_EVENT: u64 = 11;
    pub const INTERNED_DATA: u64 = 12;
    pub const SEQUENCE_FLAGS: u64 = 13;
    pub const DEFAULTS: u64 = 59;
    pub const TRACK_DESCRIPTOR: u64 = 60;

    pub const STATE_CLEARED: u64 = 1;
    pub const NEEDS_STATE: u64 = 2;
}

mod clock {
    pub const CLOCKS: u64 = 1;
    pub const PRIMARY: u64 = 2;
    pub const ID: u64 = 1;
    pub const TIMESTAMP: u64 = 2;
    pub const DEFAULT_ID: u64 = 58;

    pub const REALTIME: u64 = 1;
    pub const MONOTONIC_RAW: u64 = 5;
}

mod event {
    pub const CATEGORY_IIDS: u64 = 3;
    pub const DEBUG_ANNOTATIONS: u64 = 4;
    pub const TYPE: u64 = 9;
    pub const NAME_IID: u64 = 10;
    pub const TRACK_UUID: u64 = 11;
    pub const DOUBLE_COUNTER_VALUE: u64 = 44;
    pub const FLOW_IDS: u64 = 47;
    pub const TERMINATING_FLOW_IDS: u64 = 48;

    pub const SLICE_BEGIN: u64 = 1;
    pub const SLICE_END: u64 = 2;
    pub const INSTANT: u64 = 3;
    pub const COUNTER: u64 = 4;
}

mod annotation {
    pub const NAME_IID: u64 = 1;
    pub const UINT_VALUE: u64 = 3;
    pub const INT_VALUE: u64 = 4;
    pub const DOUBLE_VALUE: u64 = 5;
    pub const STRING_VALUE: u64 = 6;
    pub const NAME: u64 = 10;
    pub const STRING_VALUE_IID: u64 = 17;
}

mod interned {
    pub const CATEGORIES: u64 = 1;
    pub const EVENT_NAMES: u64 = 2;
    pub const ANNOTATION_NAMES: u64 = 3;
    pub const ANNOTATION_STRINGS: u64 = 29;

    pub const IID: u64 = 1;
    pub const TEXT: u64 = 2;
}

mod descriptor {
    pub const UUID: u64 = 1;
    pub const NAME: u64 = 2;
    pub const PROCESS: u64 = 3;
    pub const THREAD: u64 = 4;
    pub const PARENT_UUID: u64 = 5;
    pub const COUNTER: u64 = 8;

    pub const PID: u64 = 1;
    pub const TID: u64 = 2;
    pub const THREAD_NAME: u64 = 5;
    pub const PROCESS_NAME: u64 = 6;
    pub const UNIT_NAME: u64 = 6;
}

const FIRST_TEXT_KEY: u64 = NUMBER_KEYS.len() as u64 + 1;

pub struct Perfetto {
    wire: Wire,
}

impl Perfetto {
    /// Names the host's clock, which Perfetto would otherwise take for `CLOCK_BOOTTIME`.
    pub fn new(host: Option<&HostInfo>) -> Self {
        let mut trace = Self { wire: Wire::default() };
        let wall =
            host.filter(|host| host.unix_ns != 0 && host.unix_ns.max(host.host_ns) < super::MAX_NS);
        let snapshot = |wire: &mut Wire| {
            let own = (clock::MONOTONIC_RAW, wall.map_or(0, |host| host.host_ns));
            for (id, ns) in
                [own].into_iter().chain(wall.map(|host| (clock::REALTIME, host.unix_ns)))
            {
                wire.message(clock::CLOCKS, |wire| {
                    wire.number(clock::ID, id);
                    wire.number(clock::TIMESTAMP, ns);
                });
            }
            wire.number(clock::PRIMARY, clock::MONOTONIC_RAW);
        };
        trace.packet(0, |wire| wire.message(packet::CLOCK_SNAPSHOT, snapshot));
        trace.forget_texts();
        trace
    }

    #[inline(always)]
    fn packet(&mut self, flags: u64, fill: impl FnOnce(&mut Wire)) {
        self.wire.message(TRACE_PACKET, |wire| {
            wire.number(packet::SEQUENCE_ID, 1u64);
            wire.number(packet::SEQUENCE_FLAGS, flags);
            fill(wire);
        });
    }

    #[inline(always)]
    fn event(&mut self, track: TrackId, ns: u64, kind: u64, fill: impl FnOnce(&mut Wire)) {
        self.packet(packet::NEEDS_STATE, |wire| {
            wire.number(packet::TIMESTAMP, ns);
            wire.message(packet::TRACK_EVENT, |wire| {
                wire.number(event::TYPE, kind);
                wire.number(event::TRACK_UUID, track);
                fill(wire);
            });
        });
    }
}

fn intern(wire: &mut Wire, table: u64, id: u64, text: &str) {
    wire.message(table, |wire| {
        wire.number(interned::IID, id);
        wire.text(interned::TEXT, text);
    });
}

/// Nothing is interned, so that endless distinct values take no memory.
fn write_argument(wire: &mut Wire, argument: &NamedValue<'_>) {
    wire.text(annotation::NAME, &argument.name);
    match argument.value {
        ArgumentValue::Signed(number) => wire.number(annotation::INT_VALUE, number.cast_unsigned()),
        ArgumentValue::Unsigned(number) => wire.number(annotation::UINT_VALUE, *number),
        ArgumentValue::Float(number) => wire.fixed(annotation::DOUBLE_VALUE, number.to_bits()),
        ArgumentValue::Text(text) => wire.text(annotation::STRING_VALUE, text),
    }
}

impl Canvas for Perfetto {
    fn track(&mut self, id: TrackId, name: &str, track: Track<'_>) {
        use descriptor::*;
        let describe = |wire: &mut Wire| {
            wire.number(UUID, id);
            let parent = match track {
                Track::Process { pid } => {
                    return wire.message(PROCESS, |wire| {
                        wire.number(PID, pid);
                        wire.text(PROCESS_NAME, name);
                    });
                }
                Track::Thread { pid, tid } => {
                    return wire.message(THREAD, |wire| {
                        wire.number(PID, pid);
                        wire.number(TID, tid);
                        wire.text(THREAD_NAME, name);
                    });
                }
                Track::Group { parent } => parent,
                Track::Lane { parent } => Some(parent),
                Track::Counter { parent, unit } => {
                    wire.message(COUNTER, |wire| wire.text(UNIT_NAME, unit));
                    Some(parent)
                }
            };
            wire.text(NAME, name);
            if let Some(parent) = parent {
                wire.number(PARENT_UUID, parent);
            }
        };
        self.packet(packet::NEEDS_STATE, |wire| wire.message(packet::TRACK_DESCRIPTOR, describe));
    }

    fn text(&mut self, id: TextId, text: &str, is_value: bool) {
        let table = if is_value { interned::ANNOTATION_STRINGS } else { interned::EVENT_NAMES };
        self.packet(packet::NEEDS_STATE, |wire| {
            wire.message(packet::INTERNED_DATA, |wire| intern(wire, table, id.into(), text));
        });
    }

    fn encode_argument(argument: &NamedValue<'_>, bytes: &mut Vec<u8>) {
        let mut wire = Wire { bytes: std::mem::take(bytes) };
        wire.message(event::DEBUG_ANNOTATIONS, |wire| write_argument(wire, argument));
        *bytes = wire.bytes;
    }

    fn forget_texts(&mut self) {
        self.packet(packet::STATE_CLEARED, |wire| {
            wire.message(packet::DEFAULTS, |wire| {
                wire.number(clock::DEFAULT_ID, clock::MONOTONIC_RAW)
            });
            wire.message(packet::INTERNED_DATA, |wire| {
                for (id, name) in (1..).zip(Category::NAMES) {
                    intern(wire, interned::CATEGORIES, id, name);
                }
                for (id, key) in (1..).zip(NUMBER_KEYS.into_iter().chain(TEXT_KEYS)) {
                    intern(wire, interned::ANNOTATION_NAMES, id, key);
                }
            });
        });
    }

    #[inline]
    fn slice(&mut self, slice: &Slice) {
        let kind = if slice.end_ns.is_some() { event::SLICE_BEGIN } else { event::INSTANT };
        self.event(slice.track, slice.begin_ns, kind, |wire| {
            wire.number(event::CATEGORY_IIDS, slice.category as u64 + 1);
            wire.number(event::NAME_IID, slice.name);
            match slice.arrow {
                Arrow::None => {}
                Arrow::Leaves(id) => wire.fixed(event::FLOW_IDS, id),
                Arrow::Arrives(id) => wire.fixed(event::TERMINATING_FLOW_IDS, id),
            }
            let mut annotate = |key: u64, field: u64, value: Option<u64>| {
                let Some(value) = value else { return };
                wire.message(event::DEBUG_ANNOTATIONS, |wire| {
                    wire.number(annotation::NAME_IID, key);
                    wire.number(field, value);
                });
            };
            for (key, value) in (1..).zip(slice.numbers) {
                annotate(key, annotation::UINT_VALUE, value);
            }
            for (key, text) in (FIRST_TEXT_KEY..).zip(slice.texts) {
                annotate(key, annotation::STRING_VALUE_IID, text.map(u64::from));
            }
            wire.bytes.extend_from_slice(slice.arguments);
        });
        if let Some(end_ns) = slice.end_ns {
            self.event(slice.track, end_ns, event::SLICE_END, |_| {});
        }
    }

    fn counter(&mut self, track: TrackId, ns: u64, value: f64) {
        self.event(track, ns, event::COUNTER, |wire| {
            wire.fixed(event::DOUBLE_COUNTER_VALUE, value.to_bits());
        });
    }

    #[inline]
    fn gathered(&mut self) -> &mut Vec<u8> {
        &mut self.wire.bytes
    }
}
