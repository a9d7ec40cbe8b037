//! An object file, executable or library for the host, with GPU code in its sections.

use std::io::{BufRead, Seek, SeekFrom};

use object::ReadCache;
use object::read::elf::{FileHeader, SectionHeader};

use super::bundle;
use super::elf::{self, Le, Room, damaged};
use super::format::{nvidia_binary, offload_package};
use super::limits::{MAX_SECTION_NAMES_BYTES, MAX_TARGET_BYTES, check_size};
use super::reader::Reader;
use super::stream::Stream;
use crate::{At, Error, Result};

const FAT_BINARY: &str = ".hip_fatbin";

/// A section that holds bundles or, if it has an id, one part.
struct Found {
    id: Option<String>,
    offset: u64,
    size: u64,
}

pub(super) fn read(
    file: &mut (impl BufRead + Seek),
    length: u64,
    reader: &mut Reader,
) -> Result<()> {
    let (found, unreadable) = find_sections(&ReadCache::new(&mut *file), length, reader)?;
    if found.is_empty() {
        return Err(unreadable.unwrap_or_else(|| {
            Error::invalid_argument("this ELF file has no AMDGPU code and no offload bundle")
                .with_remedy("for kernels that are built at run time, list those of a profile")
        }));
    }
    for Found { id, offset, size } in found {
        file.seek(SeekFrom::Start(offset))?;
        let section = &mut Stream::new(file, size);
        match id {
            Some(id) => reader.read_part(&id, section, size)?,
            None => bundle::read_all(section, reader).at(format_args!("section {FAT_BINARY}"))?,
        }
    }
    unreadable.map_or(Ok(()), |error| reader.note_unread(error))
}

/// The sections to read, and why some other section of GPU code cannot be.
fn find_sections<'a>(
    file: impl object::ReadRef<'a>,
    length: u64,
    reader: &mut Reader,
) -> Result<(Vec<Found>, Option<Error>)> {
    let (header, sections) = elf::parse(file)?;
    let names = header.shstrndx(Le, file).ok().and_then(|index| sections.get(index as usize));
    let names_bytes = names.map_or(0, |names| names.sh_size(Le));
    check_size(names_bytes, MAX_SECTION_NAMES_BYTES, "the names of sections hold")?;
    let names = names.map_or(Ok(&[][..]), |names| names.data(Le, file)).map_err(damaged)?;

    let (mut found, mut unreadable, mut room) = (Vec::new(), None, Room(length));
    let is_split = sections.iter().any(|it| name_at(names, it.sh_name(Le)) == b".rocm_kpack_ref");
    for section in sections {
        let name = name_at(names, section.sh_name(Le));
        let place = || format!("section {}", String::from_utf8_lossy(name));
        let id = name.strip_prefix(bundle::MAGIC).map(|id| String::from_utf8_lossy(id).into());
        let cause = match section.file_range(Le) {
            _ if name == b".nv_fatbin" => nvidia_binary(),
            _ if name == b".llvm.offloading" => offload_package(),
            _ if id.is_none() && name != FAT_BINARY.as_bytes() => continue,
            _ if is_split => Error::unimplemented(
                "its code was moved to a .kpack archive, which gpuscope does not read",
            )
            .with_remedy("record a program that uses the library, and list the profile's kernels"),
            None => Error::invalid_argument("it has no content, as in a file of debug symbols"),
            Some((offset, size)) if offset.saturating_add(size) > length => {
                return Err(damaged(format_args!("{} lies past its end", place())));
            }
            Some((offset, size)) => {
                room.take(size)?;
                reader.budget.list(size_of::<Found>() + name.len())?;
                found.push(Found { id, offset, size });
                continue;
            }
        };
        unreadable.get_or_insert_with(|| cause.at(place()));
    }
    Ok((found, unreadable))
}

/// A longer name is cut: looking for its end could take the whole table each time.
fn name_at(names: &[u8], offset: u32) -> &[u8] {
    const LONGEST: usize = bundle::MAGIC.len() + MAX_TARGET_BYTES as usize;
    let name = names.get(offset as usize..).unwrap_or_default();
    &name[..name.iter().take(LONGEST).take_while(|&&byte| byte != 0).count()]
}
