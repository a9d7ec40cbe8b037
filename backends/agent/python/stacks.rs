//! Numbers the stacks of one process. Each is a place and the stack that called it.

use std::hash::Hash;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::code::{self, Place};
use super::frames::{self, Frame};
use super::interpreter::Interpreter;
use super::memory::{Checked, Memory};
use crate::os::lock;
use crate::process::Process;
use crate::protocol::messages::{PythonSample, PythonStack};
use crate::stream::Stream;

/// They take about 25 MB. A training job has a few thousand.
const MOST_STACKS: usize = 1 << 18;
const TOO_MANY: &str =
    "a process had over 262,144 different Python stacks, and its later ones are left out";
/// A cache that has grown to this starts afresh.
const MOST_CACHED: usize = 1 << 16;

type Node = (u64, Arc<Place>);

#[derive(Default)]
struct Tables {
    /// The stack with number one comes first.
    nodes: Vec<Node>,
    numbers: HashMap<Node, u64>,
    by_fingerprint: HashMap<u64, u64>,
    places: HashMap<Frame, Option<Arc<Place>>>,
}

/// Its lock is never held while memory is read through the kernel, or while another is taken.
pub struct Stacks {
    process: &'static Process,
    tables: Mutex<Tables>,
    is_full: AtomicBool,
}

impl Stacks {
    pub fn new(process: &'static Process) -> Self {
        Self { process, tables: Mutex::default(), is_full: AtomicBool::new(false) }
    }

    #[inline(always)]
    pub fn find(&self, fingerprint: u64) -> Option<u64> {
        lock(&self.tables).by_fingerprint.get(&fingerprint).copied()
    }

    /// The stack of `frames`, innermost first, on top of `base`.
    #[cold]
    pub fn add(
        &self,
        base: u64,
        frames: &[Frame],
        interpreter: &Interpreter,
        memory: &mut impl Memory,
    ) -> u64 {
        let mut stack = base;
        for &frame in frames.iter().rev() {
            let known = lock(&self.tables).places.get(&frame).cloned();
            let place = known.unwrap_or_else(|| {
                let place = code::place_of(frame, interpreter, memory).map(Arc::new);
                remember(&mut lock(&self.tables).places, frame, place.clone());
                place
            });
            let Some(place) = place else { continue };
            let Some(inner) = self.number((stack, place)) else {
                stack = 0;
                break;
            };
            stack = inner;
        }
        remember(&mut lock(&self.tables).by_fingerprint, frames::fingerprint(base, frames), stack);
        stack
    }

    /// The stack of another thread, which may be running. `None` if it could not be read.
    pub fn of_other(&self, state: usize, pthread: usize, interpreter: &Interpreter) -> Option<u64> {
        let read = || frames::of_other(interpreter, state, pthread);
        let first = read()?;
        // A torn reading is no stack that has been seen before.
        if let Some(stack) = self.find(frames::fingerprint(0, &first)) {
            return Some(stack);
        }
        let frames = frames::agreed(&first, &read()?);
        if frames.is_empty() && !first.is_empty() {
            return None;
        }
        Some(self.add(0, frames, interpreter, &mut Checked::default()))
    }

    pub fn innermost_place(&self, stack: u64) -> Option<Arc<Place>> {
        Some(self.node(stack)?.1)
    }

    /// Sends the parts of a stack that the stream has not had, outermost first.
    pub fn define_in(&self, stream: &mut Stream, mut stack: u64) {
        let mut missing = Vec::new();
        while let Some((prefix, place)) = self.node(stack)
            && stream.defined_stacks.insert(stack)
        {
            let Place { function, file, line } = Place::clone(&place);
            missing.push(PythonStack { id: stack, prefix, function, file, line: line.into() });
            stack = prefix;
        }
        for definition in missing.iter().rev() {
            stream.send(definition);
        }
    }

    pub fn send(&self, sample: &PythonSample) {
        self.process.with_stream(|stream| {
            self.define_in(stream, sample.stack);
            stream.send(sample);
        });
    }

    fn node(&self, stack: u64) -> Option<Node> {
        lock(&self.tables).nodes.get(stack.checked_sub(1)? as usize).cloned()
    }

    /// `None` if it is new and there are too many.
    fn number(&self, node: Node) -> Option<u64> {
        let mut tables = lock(&self.tables);
        if let Some(&number) = tables.numbers.get(&node) {
            return Some(number);
        }
        if tables.nodes.len() < MOST_STACKS {
            tables.nodes.push(node.clone());
            let number = tables.nodes.len() as u64;
            tables.numbers.insert(node, number);
            return Some(number);
        }
        drop(tables);
        if !self.is_full.swap(true, Relaxed) {
            self.process.note(TOO_MANY);
        }
        None
    }
}

fn remember<K: Eq + Hash, V>(cache: &mut HashMap<K, V>, key: K, value: V) {
    if cache.len() == MOST_CACHED {
        cache.clear();
    }
    cache.insert(key, value);
}
