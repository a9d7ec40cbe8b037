//! What a trace format has to be able to draw.

use crate::interchange::details::NamedValue;

/// Tracks are numbered from 1, in the order in which they are declared.
pub type TrackId = u32;
/// Texts are numbered from 1, in the order in which they are declared.
pub type TextId = u32;

#[derive(Clone, Copy)]
pub enum Track<'a> {
    Process {
        pid: u32,
    },
    Thread {
        pid: u32,
        tid: u32,
    },
    /// It only holds other tracks.
    Group {
        parent: Option<TrackId>,
    },
    /// Its slices overlap only by lying inside each other.
    Lane {
        parent: TrackId,
    },
    Counter {
        parent: TrackId,
        unit: &'a str,
    },
}

#[derive(Clone, Copy)]
pub enum Category {
    Command,
    Launch,
    Span,
    Notice,
    GpuRange,
    Zone,
}

impl Category {
    pub const NAMES: [&str; 6] = ["command", "launch", "span", "notice", "gpu_range", "zone"];
}

/// The keys of a slice's numbers.
pub const NUMBER_KEYS: [&str; 4] = ["id", "error_ns", "bytes", "launch"];

/// The keys of a slice's texts.
pub const TEXT_KEYS: [&str; 7] = ["shape", "full_name", "line", "stack", "op", "module", "shapes"];

#[derive(Clone, Copy)]
pub enum Arrow {
    None,
    Leaves(u64),
    Arrives(u64),
}

pub struct Slice<'a> {
    pub track: TrackId,
    pub category: Category,
    pub name: TextId,
    pub begin_ns: u64,
    /// Without an end it is an instant.
    pub end_ns: Option<u64>,
    pub arrow: Arrow,
    pub texts: [Option<TextId>; TEXT_KEYS.len()],
    pub numbers: [Option<u64>; NUMBER_KEYS.len()],
    /// A span's own arguments or a command's numbers, from [`Canvas::encode_argument`].
    pub arguments: &'a [u8],
}

impl Slice<'_> {
    pub fn plain(
        track: TrackId,
        category: Category,
        name: TextId,
        begin_ns: u64,
        end_ns: Option<u64>,
    ) -> Self {
        let numbers = Default::default();
        Self {
            track,
            category,
            name,
            begin_ns,
            end_ns,
            arrow: Arrow::None,
            texts: Default::default(),
            numbers,
            arguments: &[],
        }
    }
}

/// A trace being written. It gathers bytes, which its caller writes out.
pub trait Canvas: Send {
    fn track(&mut self, id: TrackId, name: &str, track: Track<'_>);
    /// Declares a slice's name, or a value for one of [`TEXT_KEYS`].
    fn text(&mut self, id: TextId, text: &str, is_value: bool);
    /// Appends an argument to `bytes`, which a later slice can carry.
    fn encode_argument(argument: &NamedValue<'_>, bytes: &mut Vec<u8>);
    /// Forgets every text.
    fn forget_texts(&mut self);
    fn slice(&mut self, slice: &Slice);
    fn counter(&mut self, track: TrackId, ns: u64, value: f64);
    /// Ends the trace.
    fn close(&mut self) {}
    /// The bytes that have not been written out yet.
    fn gathered(&mut self) -> &mut Vec<u8>;
}
