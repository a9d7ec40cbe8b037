//! Reads the kernels of AMDGPU code objects, clang offload bundles and PTX.

mod amdgpu;
mod bundle;
mod descriptors;
mod elf;
mod format;
mod host;
pub mod limits;
mod ptx;
mod reader;
mod stream;
mod unpack;

use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read, Seek};
use std::path::Path;

use self::format::{Format, SNIFFED_BYTES};
use self::limits::{MAX_OBJECT_BYTES, check_object, check_size};
use self::reader::Reader;
use self::stream::Stream;
use super::CodeObject;
use crate::{At, Error, Result};

/// What a file of GPU code holds. [`limits`] says how much it may hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CodeFile {
    /// Its programs: one for each target, and for each source file of an executable.
    pub objects: Vec<CodeObject>,
    /// The parts and sections whose kernels cannot be read, each with the reason.
    pub unread: Vec<String>,
}

impl CodeFile {
    /// Reads an AMDGPU code object, a clang offload bundle, a HIP executable or library, or PTX.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        let read = || {
            let file = File::open(path)?;
            match file.metadata()? {
                plain if plain.is_file() => Self::read(&name, BufReader::new(file), plain.len()),
                _ => Self::read_bytes(&name, &read_pipe(file)?),
            }
        };
        read().at(path.display())
    }

    /// Like [`open`](Self::open), for a file in memory. Errors and programs are called `name`.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        Self::read_bytes(name, bytes).at(name)
    }

    /// The program for `target`, such as `gfx942` or `sm_90`. With no target, the only program.
    pub fn select(self, target: Option<&str>) -> Result<CodeObject> {
        let target_of = |object: &CodeObject| object.program.target.clone().unwrap_or_default();
        let mut targets: Vec<_> = self.objects.iter().map(target_of).collect();
        targets.sort();
        targets.dedup();
        let mut chosen = self.objects;
        chosen.retain(|object| target.is_none_or(|target| object.is_for(target)));
        <[_; 1]>::try_from(chosen).map(|[only]| only).map_err(|chosen| {
            let wanted = target.map_or(String::new(), |target| format!(" for {target}"));
            Error::invalid_argument(format!("the file has {} programs{wanted}", chosen.len()))
                .with_remedy(format!("its targets are: {}", targets.join(", ")))
        })
    }

    fn read_bytes(name: &str, bytes: &[u8]) -> Result<Self> {
        Self::read(name, Cursor::new(bytes), bytes.len() as u64)
    }

    fn read(name: &str, mut file: impl BufRead + Seek, length: u64) -> Result<Self> {
        let (mut reader, mut bytes) = (Reader::new(name, length)?, Vec::new());
        let format = sniff(&mut file, &mut bytes)?;
        file.rewind()?;
        if let Format::Amdgpu | Format::Ptx = format {
            // The size is the file's own. Growing to it step by step would take twice the room.
            check_object(length)?;
            bytes.try_reserve_exact(length as usize).map_err(std::io::Error::from)?;
            Stream::new(&mut file, length).read_into(length, &mut bytes)?;
        }
        match format {
            Format::Amdgpu => amdgpu::read(&bytes, &mut reader)?,
            Format::Ptx => ptx::read(&bytes, &mut reader)?,
            Format::Host => host::read(&mut file, length, &mut reader)?,
            Format::Bundle => bundle::read_all(&mut Stream::new(&mut file, length), &mut reader)?,
        }
        Ok(reader.file)
    }
}

fn sniff(file: &mut impl Read, start: &mut Vec<u8>) -> Result<Format> {
    file.take(SNIFFED_BYTES as u64).read_to_end(start)?;
    Format::of(start)
}

fn read_pipe(mut pipe: File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    sniff(&mut pipe, &mut bytes)?;
    pipe.take(MAX_OBJECT_BYTES + 1 - bytes.len() as u64).read_to_end(&mut bytes)?;
    check_size(bytes.len() as u64, MAX_OBJECT_BYTES, "a pipe of GPU code holds")?;
    Ok(bytes)
}
