//! Turns a frame into its function, file and line.

use super::frames::Frame;
use super::interpreter::{Interpreter, generation_of};
use super::layout::{BYTES_CONTENT, LENGTH, Layout, STR_STATE, TYPE};
use super::line_table;
use super::memory::Memory;

/// As long as a path can be. The rest of a longer name is left out.
const MOST_CHARACTERS: usize = 4096;
/// A function of a million lines has a smaller table.
const LARGEST_TABLE: usize = 1 << 26;
/// The file of the frame that 3.12 puts in where C calls Python.
const SHIM: &str = "<shim>";

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Place {
    pub function: String,
    pub file: String,
    pub line: u32,
}

/// `None` for the interpreter's own frames, and for code that has been freed.
pub fn place_of(
    frame: Frame,
    interpreter: &Interpreter,
    memory: &mut impl Memory,
) -> Option<Place> {
    let layout = &interpreter.layout;
    if frame.code == 0 || memory.word(frame.code.checked_add(TYPE)?)? != interpreter.code_type {
        return None;
    }
    let line = line_of(frame, layout, memory)?;
    let name = memory.word(frame.code + layout.code.name)?;
    let file = memory.word(frame.code + layout.code.file)?;
    let function = text_of(name, layout, memory)?;
    let file = text_of(file, layout, memory)?;
    if file == SHIM || generation_of(frame.code) != frame.generation {
        return None;
    }
    Some(Place { function, file, line })
}

fn line_of(frame: Frame, layout: &Layout, memory: &mut impl Memory) -> Option<u32> {
    let first_line = memory.word(frame.code + layout.code.first_line)? as i32;
    let table = memory.word(frame.code + layout.code.line_table)?;
    let length = memory.word(table.checked_add(LENGTH)?).filter(|&it| it <= LARGEST_TABLE)?;
    let table = memory.bytes(table + BYTES_CONTENT, length)?;
    let distance = if layout.code.has_inline_instructions {
        let offset = frame.position.checked_sub(frame.code + layout.code.size)?;
        line_table::in_locations(&table, offset / 2)?
    } else {
        line_table::in_pairs(&table, frame.position)?
    };
    u32::try_from(i64::from(first_line) + distance).ok()
}

fn text_of(object: usize, layout: &Layout, memory: &mut impl Memory) -> Option<String> {
    const COMPACT: usize = 1 << 5;
    const ASCII: usize = 1 << 6;
    let state = memory.word(object.checked_add(STR_STATE)?)?;
    let length = memory.word(object + LENGTH)?.min(MOST_CHARACTERS);
    let width = state >> 2 & 7;
    if !matches!(width, 1 | 2 | 4) {
        return None;
    }
    let content = if state & COMPACT == 0 {
        // A subclass of `str` has its characters elsewhere.
        memory.word(object + layout.unicode_content)?
    } else if state & ASCII != 0 {
        object + layout.ascii_content
    } else {
        object + layout.unicode_content
    };
    let bytes = memory.bytes(content, length * width)?;
    let character = |unit: &[u8]| {
        let number = unit.iter().rev().fold(0, |number, &byte| number << 8 | u32::from(byte));
        char::from_u32(number).unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    Some(bytes.chunks(width).map(character).collect())
}
