//! Finds the kernels' descriptors in an AMDGPU code object.

use foldhash::HashMap;
use object::elf::{SHT_DYNSYM, SHT_SYMTAB};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::elf::{Header, Le};
use crate::program::descriptor::Descriptor;

const DESCRIPTOR_BYTES: u64 = 64;

/// By the kernel's symbol. They only refine its occupancy, so a file that lacks them is still listed.
pub(super) fn find<'a>(bytes: &'a [u8], header: &Header) -> Option<HashMap<&'a [u8], Descriptor>> {
    let sections = header.sections(Le, bytes).ok()?;
    let mut tables = [SHT_DYNSYM, SHT_SYMTAB].into_iter();
    let symbols = tables
        .find_map(|kind| sections.symbols(Le, bytes, kind).ok().filter(|it| !it.is_empty()))?;
    let mut found = HashMap::default();
    // Names that overlapped could make a small file take any time to read.
    let mut room = bytes.len();
    for (index, symbol) in symbols.enumerate() {
        if symbol.st_size(Le) != DESCRIPTOR_BYTES {
            continue;
        }
        let name = symbols.symbol_name(Le, symbol).ok()?;
        room = room.checked_sub(name.len())?;
        let Some(kernel) = name.strip_suffix(b".kd") else { continue };
        let section = sections.section(symbols.symbol_section(Le, symbol, index).ok()??).ok()?;
        let offset = symbol.st_value(Le).checked_sub(section.sh_addr(Le))?;
        let words = section.data(Le, bytes).ok()?.get(offset.try_into().ok()?..)?;
        let descriptor = Descriptor {
            compute_pgm_rsrc1: u32::from_le_bytes(*words.get(48..)?.first_chunk()?),
            code_properties: u16::from_le_bytes(*words.get(56..)?.first_chunk()?),
        };
        found.insert(kernel, descriptor);
    }
    Some(found)
}
