//! Reads the kernels of AMDGPU code objects, clang offload bundles and PTX.

mod amdgpu;
mod bundle;
mod elf;
pub mod limits;
mod ptx;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use self::limits::{Budget, MAX_FILE_BYTES};
use super::{CodeObject, KernelSymbol};
use crate::profile::{KernelInfo, ProgramInfo};
use crate::{At, Error, Result, text};

/// How much of a file is enough to tell what it is.
const SNIFFED_BYTES: usize = 1 << 20;

/// What a file of GPU code holds. [`limits`] says how much it may hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CodeFile {
    /// Its programs: one for each target, and for each source file of an executable.
    pub objects: Vec<CodeObject>,
    /// The parts of a bundle whose kernels cannot be read, each with the reason.
    pub unread: Vec<String>,
}

impl CodeFile {
    /// Reads an AMDGPU code object, a clang offload bundle, a HIP executable or library, or PTX.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let name = path.file_name().unwrap_or(path.as_os_str()).to_string_lossy();
        let read = || Self::read_bytes(&name, &read_file(File::open(path)?)?);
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
        limits::check_file(bytes.len() as u64)?;
        let mut reader =
            Reader { name, budget: Budget::for_file(bytes.len()), file: Self::default() };
        match Format::of(bytes)? {
            Format::Elf => elf::read(bytes, &mut reader)?,
            Format::Bundle => bundle::read_all(bytes, &mut reader)?,
            Format::Ptx => ptx::read(bytes, &mut reader)?,
        }
        Ok(reader.file)
    }
}

fn read_file(file: File) -> Result<Vec<u8>> {
    limits::check_file(file.metadata()?.len())?;
    let mut bytes = Vec::new();
    (&file).take(SNIFFED_BYTES as u64).read_to_end(&mut bytes)?;
    Format::of(&bytes)?;
    file.take(MAX_FILE_BYTES + 1 - bytes.len() as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

enum Format {
    Elf,
    Bundle,
    Ptx,
}

impl Format {
    fn of(bytes: &[u8]) -> Result<Self> {
        let unreadable = |what| Error::unimplemented(format!("this is {what}"));
        match bytes {
            [] => Err(Error::invalid_argument("the file is empty")),
            [0x7f, b'E', b'L', b'F', ..] => Ok(Self::Elf),
            _ if bundle::begins(bytes) => Ok(Self::Bundle),
            [b'B', b'C', 0xc0, 0xde, ..] => {
                Err(unreadable("LLVM bitcode, which has no resources yet"))
            }
            [0x03, 0x02, 0x23, 0x07, ..] => Err(unreadable("SPIR-V, which has no resources yet")),
            [0x50, 0xed, 0x55, 0xba, ..] => Err(nvidia_binary()),
            _ if ptx::begins(&bytes[..bytes.len().min(SNIFFED_BYTES)]) => Ok(Self::Ptx),
            _ => Err(Error::invalid_argument(
                "this is not an AMDGPU code object, a clang offload bundle or PTX",
            )),
        }
    }
}

fn nvidia_binary() -> Error {
    Error::unimplemented("this is NVIDIA machine code, whose layout is not published")
        .with_remedy("give its PTX, or a profile of a run")
}

/// What the readers of one file share.
struct Reader<'a> {
    name: &'a str,
    budget: Budget,
    file: CodeFile,
}

impl Reader<'_> {
    /// Reads one part of a bundle. Its `id` begins with the kind of offloading.
    fn read_part(&mut self, id: &[u8], bytes: &[u8]) -> Result<()> {
        self.budget.count_part()?;
        if id.starts_with(b"host-") || bytes.is_empty() {
            return Ok(());
        }
        let id = String::from_utf8_lossy(id);
        let outcome = match Format::of(bytes) {
            Ok(Format::Elf) if elf::is_amdgpu(bytes) => return amdgpu::read(bytes, self).at(id),
            Ok(Format::Ptx) => return ptx::read(bytes, self).at(id),
            Ok(Format::Elf) => Error::unimplemented("this is not AMDGPU machine code"),
            Ok(Format::Bundle) => Error::unimplemented("this is a bundle within a bundle"),
            Err(error) => error,
        };
        self.file.unread.push(outcome.at(id).to_string());
        Ok(())
    }

    fn kernel(&mut self, symbol: &str, resources: KernelInfo) -> Result<KernelSymbol> {
        let name = text::demangle(symbol).into_owned();
        self.budget.count_kernel(name.len())?;
        Ok(KernelSymbol { symbol: Some(symbol.into()), info: KernelInfo { name, ..resources } })
    }

    fn add_program(&mut self, hash: u64, target: Option<String>, kernels: Vec<KernelSymbol>) {
        let (name, hash) = (self.name.into(), Some(format!("{hash:016x}")));
        let program = ProgramInfo { name, hash, target, ..ProgramInfo::default() };
        self.file.objects.push(CodeObject { program, kernels });
    }
}
