//! Which kernels of one name are the same code.

use foldhash::HashMap;

use super::{ProfileCatalog, ReportRow};
use crate::profile::{KernelId, ProgramInfo};

/// What is known of a kernel's code. It is equal in every process that runs that code.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Code {
    program: Option<String>,
    pub vgprs: Option<u32>,
    pub sgprs: Option<u32>,
    pub local_bytes: Option<u64>,
}

impl Code {
    pub fn of(kernel: KernelId, catalog: &ProfileCatalog) -> Self {
        let Some(kernel) = catalog.kernels.get(&kernel) else { return Self::default() };
        let program = lasting(catalog.programs.get(&kernel.program).map(ProgramInfo::identity));
        // A launch can choose its own shared memory, so that tells code apart only where nothing
        // else may: under CUDA, a name that several modules hold has no program, or a variant's number.
        let is_ambiguous = match &program {
            Some(name) => is_numbered(name, "variant "),
            None => catalog.names_without_program.contains(&kernel.name),
        };
        let local_bytes = kernel.local_bytes.filter(|_| is_ambiguous);
        Self { program, vgprs: kernel.vgprs, sgprs: kernel.sgprs, local_bytes }
    }

    pub fn of_row(row: &ReportRow) -> Self {
        let &ReportRow { vgprs, sgprs, local_bytes, .. } = row;
        Self { program: lasting(row.program.clone()), vgprs, sgprs, local_bytes }
    }
}

/// A program's identity, if it is the same in other processes.
fn lasting(program: Option<String>) -> Option<String> {
    // CUDA numbers a process's modules as it loads them, so the number says nothing about the code.
    program.filter(|name| !is_numbered(name, "module "))
}

fn is_numbered(program: &str, prefix: &str) -> bool {
    program.strip_prefix(prefix).is_some_and(|number| number.parse::<u64>().is_ok())
}

/// What differs between the kernels of one name.
#[derive(Clone, Copy, Default)]
struct Differences {
    program: bool,
    vgprs: bool,
    sgprs: bool,
    local_bytes: bool,
}

/// For each kernel whose name has other code too, the words that tell it apart.
pub fn variants(kernels: &[(&str, Code)]) -> Vec<Option<String>> {
    let mut by_name: HashMap<&str, (&Code, Differences)> = HashMap::default();
    for (name, code) in kernels {
        let (first, differences) = by_name.entry(name).or_insert((code, Differences::default()));
        differences.program |= first.program != code.program;
        differences.vgprs |= first.vgprs != code.vgprs;
        differences.sgprs |= first.sgprs != code.sgprs;
        differences.local_bytes |= first.local_bytes != code.local_bytes;
    }
    kernels.iter().map(|(name, code)| describe(code, by_name[name].1)).collect()
}

fn describe(code: &Code, differences: Differences) -> Option<String> {
    let mut words = Vec::new();
    if differences.program
        && let Some(program) = &code.program
    {
        words.push(format!("program {program}"));
    }
    if differences.vgprs
        && let Some(count) = code.vgprs
    {
        words.push(format!("{count} registers"));
    }
    if differences.sgprs
        && let Some(count) = code.sgprs
    {
        words.push(format!("{count} scalar registers"));
    }
    if differences.local_bytes
        && let Some(bytes) = code.local_bytes
    {
        words.push(format!("{bytes} B shared"));
    }
    if words.is_empty() {
        return None;
    }
    Some(words.join(", "))
}
