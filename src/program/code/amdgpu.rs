//! The MessagePack metadata of an AMDGPU code object, version 3 or later.

use object::read::elf::{FileHeader, NoteIterator, ProgramHeader, SectionHeader};
use rmpv::ValueRef;
use twox_hash::XxHash64;

use super::descriptors;
use super::elf::{self, Header, Le, Room, Section, damaged};
use super::limits::{MAX_KERNEL_METADATA_BYTES, MAX_METADATA_DEPTH};
use super::reader::Reader;
use super::stream::cut_short;
use crate::profile::{KernelInfo, Placement, target_id};
use crate::program::KernelSymbol;
use crate::{At, Error, Result};

const NT_AMDGPU_METADATA: u32 = 32;

/// The processors of `EF_AMDGPU_MACH` from 0x20 on, as far as code objects of version 3 knew them.
const PROCESSORS: &str = "600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906 \
                          908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a \
                          940 1100 1013 1150 1103 1036 1101 1102";

#[derive(Default)]
struct Metadata {
    target: Option<String>,
    kernels: Vec<KernelSymbol>,
}

pub(super) fn read(bytes: &[u8], reader: &mut Reader) -> Result<()> {
    let mut metadata: Option<Metadata> = None;
    let (header, sections) = elf::parse(bytes)?;
    let mut room = Room(bytes.len() as u64);
    // A linker keeps one note for each object that it was given.
    for (area, mut notes) in note_areas(bytes, header, sections).map_err(damaged)? {
        room.take(area.len() as u64)?;
        while let Some(note) = notes.next().map_err(damaged)? {
            if note.name() == b"AMDGPU" && note.n_type(Le).0 == NT_AMDGPU_METADATA {
                metadata
                    .get_or_insert_default()
                    .add(note.desc(), reader)
                    .at("the metadata note")?;
            }
        }
    }
    let Metadata { target, mut kernels } = metadata.ok_or_else(|| {
        Error::unimplemented("this code object has no metadata note of version 3 or later")
    })?;
    let target = target.or_else(|| target_in(header));
    let processor = target_id(target.as_deref().unwrap_or_default());
    let descriptors = descriptors::find(bytes, header).unwrap_or_default();
    for KernelSymbol { symbol, info } in &mut kernels {
        if let Some(descriptor) = symbol.as_ref().and_then(|it| descriptors.get(it.as_bytes())) {
            // The compiler caps occupancy by asking here for more registers than the kernel uses.
            info.placement.min_vgprs = descriptor.vgprs(&processor);
            info.placement.min_sgprs = descriptor.sgprs(&processor);
            info.placement.is_cu_mode = descriptor.is_cu_mode(&processor);
        }
    }
    reader.add_program(XxHash64::oneshot(0, bytes), target.as_deref(), kernels)
}

/// The metadata of version 3 has no target.
fn target_in(header: &Header) -> Option<String> {
    let index = (header.e_flags(Le).0 as u8).checked_sub(0x20)?;
    let processor = PROCESSORS.split(' ').nth(index.into()).filter(|&name| name != "-")?;
    Some(format!("amdgcn-amd-amdhsa--gfx{processor}"))
}

/// The note sections or, in a file that was stripped of its sections, the note segments.
fn note_areas<'a>(
    bytes: &'a [u8],
    header: &Header,
    sections: &[Section],
) -> object::Result<Vec<(&'a [u8], NoteIterator<'a, Header>)>> {
    let mut areas = Vec::new();
    for section in sections {
        if let Some(notes) = section.notes(Le, bytes)? {
            areas.push((section.data(Le, bytes)?, notes));
        }
    }
    if areas.is_empty() {
        for segment in header.program_headers(Le, bytes)? {
            if let Some(notes) = segment.notes(Le, bytes)? {
                areas.push((segment.data(Le, bytes).unwrap_or_default(), notes));
            }
        }
    }
    Ok(areas)
}

impl Metadata {
    /// Decodes one kernel at a time: a library's whole note would take gigabytes as a tree.
    fn add(&mut self, mut note: &[u8], reader: &mut Reader) -> Result<()> {
        for _ in 0..Collection::MAP.length(&mut note)? {
            match text_of(&next_value(&mut note)?) {
                Some("amdhsa.kernels") => {
                    let count = Collection::ARRAY.length(&mut note)?;
                    reader.budget.count_kernels(count.into())?;
                    for index in 0..count {
                        let kernel = next_value(&mut note).and_then(|it| kernel_of(&it, reader));
                        self.kernels.push(kernel.at(format_args!("kernel {index}"))?);
                    }
                }
                Some("amdhsa.target") => {
                    self.target = text_of(&next_value(&mut note)?).map(String::from)
                }
                Some("amdpal.pipelines") => {
                    return Err(Error::unimplemented(
                        "this is a graphics pipeline, not compute kernels",
                    ));
                }
                _ => drop(next_value(&mut note)?),
            }
        }
        Ok(())
    }
}

fn kernel_of(value: &ValueRef, reader: &mut Reader) -> Result<KernelSymbol> {
    let ValueRef::Map(fields) = value else { return Err(Error::invalid_argument("it is no map")) };
    let field = |key| fields.iter().find(|(name, _)| text_of(name) == Some(key)).map(|it| &it.1);
    let wrong = |key| Error::invalid_argument(format!("{key} is not a count"));
    let wide = |key| field(key).map(|value| value.as_u64().ok_or_else(|| wrong(key))).transpose();
    let narrow = |key| wide(key)?.map(|count| count.try_into().map_err(|_| wrong(key))).transpose();
    let Some(ValueRef::String(name)) = field(".name") else {
        return Err(Error::invalid_argument("it has no .name"));
    };
    let resources = KernelInfo {
        simd_width: narrow(".wavefront_size")?,
        vgprs: narrow(".vgpr_count")?,
        sgprs: narrow(".sgpr_count")?,
        local_bytes: wide(".group_segment_fixed_size")?,
        scratch_bytes: wide(".private_segment_fixed_size")?,
        kernarg_bytes: wide(".kernarg_segment_size")?,
        placement: Placement {
            max_group_size: wide(".max_flat_workgroup_size")?.and_then(|size| size.try_into().ok()),
            fixed_group_size: field(".reqd_workgroup_size").and_then(product_of),
            ..Placement::default()
        },
        ..KernelInfo::default()
    };
    reader.kernel(&String::from_utf8_lossy(name.as_bytes()), resources)
}

fn product_of(sides: &ValueRef) -> Option<u16> {
    let ValueRef::Array(sides) = sides else { return None };
    let size = sides.iter().try_fold(1u64, |size, side| size.checked_mul(side.as_u64()?))?;
    size.try_into().ok().filter(|&size| size > 0)
}

fn text_of<'a>(value: &ValueRef<'a>) -> Option<&'a str> {
    match value {
        ValueRef::String(text) => text.into_str(),
        _ => None,
    }
}

fn next_value<'a>(note: &mut &'a [u8]) -> Result<ValueRef<'a>> {
    let allowed = note.len().min(MAX_KERNEL_METADATA_BYTES);
    let mut rest = &note[..allowed];
    // The decoder counts each level twice.
    match rmpv::decode::read_value_ref_with_max_depth(&mut rest, 2 * MAX_METADATA_DEPTH) {
        Ok(value) => {
            *note = &note[allowed - rest.len()..];
            Ok(value)
        }
        Err(rmpv::decode::Error::DepthLimitExceeded) => {
            Err(Error::out_of_range(format!("it nests more than {MAX_METADATA_DEPTH} deep")))
        }
        Err(_) if allowed < note.len() => Err(Error::out_of_range("a value holds at most 4 MiB")),
        Err(_) => Err(cut_short()),
    }
}

/// The MessagePack markers of a map or an array.
struct Collection {
    name: &'static str,
    /// With the length in its low four bits.
    short: u8,
    /// With a 16-bit length after it. The next marker has a 32-bit one.
    long: u8,
}

impl Collection {
    const MAP: Self = Self { name: "a map", short: 0x80, long: 0xde };
    const ARRAY: Self = Self { name: "an array", short: 0x90, long: 0xdc };

    fn length(&self, note: &mut &[u8]) -> Result<u32> {
        let (length, header_bytes) = match **note {
            [marker, ..] if marker & 0xf0 == self.short => ([0, 0, 0, marker & 0x0f], 1),
            [marker, a, b, ..] if marker == self.long => ([0, 0, a, b], 3),
            [marker, a, b, c, d, ..] if marker == self.long + 1 => ([a, b, c, d], 5),
            _ => return Err(Error::invalid_argument(format!("{} was expected", self.name))),
        };
        *note = &note[header_bytes..];
        Ok(u32::from_be_bytes(length))
    }
}
