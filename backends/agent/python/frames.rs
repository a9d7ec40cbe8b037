//! Walks a thread's frames.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::{FixedState, FoldHasher};

use super::interpreter::{Interpreter, generation_of};
use super::layout::FrameLayout;
use super::memory::{Checked, Memory};

/// A deeper stack loses its outermost frames. A call from C takes two.
const MOST_FRAMES: usize = 2048;
/// From 3.14 on, a frame keeps flags in the low bits of a reference.
const TAG_BITS: usize = 7;

/// A position in a code object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Frame {
    pub code: usize,
    pub position: usize,
    pub generation: u32,
}

/// The address of a thread's innermost frame, or zero.
#[inline(always)]
pub fn innermost(
    interpreter: &Interpreter,
    memory: &mut impl Memory,
    state: usize,
) -> Option<usize> {
    let layout = &interpreter.layout.thread;
    // The state may have been freed by the time of each read, so the check comes after it.
    let mut read = |address| memory.word(address).filter(|_| !interpreter.is_finalizing());
    let address = read(state + layout.frame)?;
    match layout.frame_in_c_frame {
        Some(offset) if address != 0 => read(address.wrapping_add(offset)),
        _ => Some(address),
    }
}

/// Visits the frames from `address` outwards. `None` if one cannot be read.
#[inline(always)]
pub fn walk(
    layout: FrameLayout,
    memory: &mut impl Memory,
    mut address: usize,
    mut visit: impl FnMut(Frame),
) -> Option<()> {
    for _ in 0..MOST_FRAMES {
        if address == 0 {
            break;
        }
        let code = memory.word(address.wrapping_add(layout.code))? & !TAG_BITS;
        let position = memory.word(address.wrapping_add(layout.position))? & layout.position_mask;
        visit(Frame { code, position, generation: generation_of(code) });
        address = memory.word(address.wrapping_add(layout.previous))?;
    }
    Some(())
}

/// The frames of any thread, innermost first. If it is running, they can be nonsense.
pub fn of_other(interpreter: &Interpreter, state: usize, pthread: usize) -> Option<Vec<Frame>> {
    let memory = &mut Checked::default();
    // The state may have been freed, and its memory may be another thread's.
    if memory.word(state + interpreter.layout.thread.pthread)? != pthread {
        return None;
    }
    let mut frames = Vec::new();
    let address = innermost(interpreter, memory, state)?;
    walk(interpreter.layout.frame, memory, address, |frame| frames.push(frame))?;
    Some(frames)
}

/// The outer frames on which two readings of a running thread agree. The innermost of them may
/// have moved on within its function.
pub fn agreed<'a>(first: &'a [Frame], second: &[Frame]) -> &'a [Frame] {
    let mut count = 0;
    for (one, other) in first.iter().rev().zip(second.iter().rev()) {
        if (one.code, one.generation) != (other.code, other.generation) {
            break;
        }
        count += 1;
        if one.position != other.position {
            break;
        }
    }
    &first[first.len() - count..]
}

/// Stands for a list of frames, so that a known stack costs one lookup.
pub struct Fingerprint(FoldHasher<'static>);

impl Fingerprint {
    /// `base` is the stack on top of which the frames lie.
    #[inline(always)]
    pub fn new(base: u64) -> Self {
        Self(FixedState::with_seed(base).build_hasher())
    }

    #[inline(always)]
    pub fn add(&mut self, frame: Frame) {
        let version = frame.position as u64 ^ u64::from(frame.generation) << 32;
        self.0.write_u128(u128::from(version) << 64 | frame.code as u128);
    }

    #[inline(always)]
    pub fn finish(self) -> u64 {
        self.0.finish()
    }
}

pub fn fingerprint(base: u64, frames: &[Frame]) -> u64 {
    let mut fingerprint = Fingerprint::new(base);
    frames.iter().for_each(|&frame| fingerprint.add(frame));
    fingerprint.finish()
}
