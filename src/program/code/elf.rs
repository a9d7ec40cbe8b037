//! ELF files: a code object itself, or a host file that carries bundles in its sections.

use object::LittleEndian as Le;
use object::elf::{EM_AMDGPU, EM_CUDA, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::{Reader, amdgpu, bundle, nvidia_binary};
use crate::{At, Error, Result};

pub(super) type Header = FileHeader64<Le>;

pub(super) fn damaged(error: object::Error) -> Error {
    Error::invalid_argument(format!("the ELF file is cut short or damaged: {error}"))
}

pub(super) fn is_amdgpu(bytes: &[u8]) -> bool {
    Header::parse(bytes).is_ok_and(|header| header.e_machine(Le) == EM_AMDGPU)
}

pub(super) fn read(bytes: &[u8], reader: &mut Reader) -> Result<()> {
    let header = Header::parse(bytes).and_then(|header| header.endian().map(|_| header));
    let header = header.map_err(|_| {
        Error::invalid_argument("this is not a whole 64-bit, little-endian ELF file")
    })?;
    match header.e_machine(Le) {
        EM_AMDGPU => amdgpu::read(bytes, reader),
        EM_CUDA => Err(nvidia_binary()),
        _ => read_host(header, bytes, reader),
    }
}

fn read_host(header: &Header, bytes: &[u8], reader: &mut Reader) -> Result<()> {
    /// Longer names are none of ours, and looking for their ends could take the whole file each time.
    const MAX_NAME_BYTES: usize = 512;

    let sections = header.section_headers(Le, bytes).map_err(damaged)?;
    let names = header.shstrndx(Le, bytes).ok().and_then(|index| sections.get(index as usize));
    let names = names.map_or(Ok(&[][..]), |names| names.data(Le, bytes)).map_err(damaged)?;
    let mut room = bundle::Room::of(bytes);
    let (mut has_bundles, mut has_nvidia_code) = (false, false);
    for section in sections {
        let name = names.get(section.sh_name(Le) as usize..).unwrap_or_default();
        let name = &name[..name.iter().take(MAX_NAME_BYTES).take_while(|&&byte| byte != 0).count()];
        let mut data = || room.take(section.data(Le, bytes).map_err(damaged)?);
        if name == b".hip_fatbin" {
            bundle::read_all(data()?, reader).at("section .hip_fatbin")?;
            has_bundles = true;
        } else if let Some(id) = name.strip_prefix(bundle::MAGIC) {
            reader.read_part(id, data()?)?;
            has_bundles = true;
        }
        has_nvidia_code |= name == b".nv_fatbin";
    }
    match (has_bundles, has_nvidia_code) {
        (true, _) => Ok(()),
        (false, true) => Err(nvidia_binary()),
        (false, false) => {
            Err(Error::invalid_argument("this ELF file has no AMDGPU code and no offload bundle")
                .with_remedy("for kernels that are built at run time, list those of a profile"))
        }
    }
}
