//! The handles that a runtime keeps for its programs and kernels.

use std::fmt;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::{Numbering, Profiler, Registration};
use crate::profile::{Definition, KernelId, KernelInfo, ProgramId, ProgramInfo};
use crate::{Error, Result, lock};

/// A program or module of the runtime. Clones are the same program, and compare equal.
#[derive(Clone)]
pub struct Program(Arc<ProgramState>);

struct ProgramState {
    info: ProgramInfo,
    /// `None` unless it was loaded from a code object.
    symbols: Option<Symbols>,
    /// The kernels that have been asked for. They point at no program, so there is no cycle.
    kernels: Mutex<HashMap<String, Arc<KernelState>>>,
    registration: Registration,
}

/// A kernel of a code object.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KernelSymbol {
    /// Its name as the file has it, before demangling. A profile does not keep it.
    pub symbol: Option<String>,
    /// Its name and resources.
    pub info: KernelInfo,
}

struct Symbols {
    all: Vec<KernelSymbol>,
    /// By symbol, and by demangled name.
    places: HashMap<String, usize>,
}

/// A kernel of a [`Program`], which it keeps alive. Clones are the same kernel, and compare equal.
#[derive(Clone)]
pub struct Kernel {
    /// Copies of what recording needs, so that it follows no pointer.
    id: KernelId,
    profiler_key: u64,
    state: Arc<KernelState>,
    program: Program,
}

struct KernelState {
    info: KernelInfo,
    _registration: Registration,
}

impl Profiler {
    /// Registers a program of which only the name is known.
    pub fn program(&self, name: &str) -> Program {
        self.program_with(ProgramInfo { name: name.into(), ..ProgramInfo::default() })
    }

    /// Registers a program with its hash, build options, build time and target.
    ///
    /// Reports add up the programs that have one hash and one set of options. Programs with no
    /// hash always stay apart: the second one named `jit` becomes `jit #2`.
    pub fn program_with(&self, info: ProgramInfo) -> Program {
        self.register_program(info, None)
    }

    /// Registers a program that has only these kernels.
    pub(crate) fn program_with_symbols(
        &self,
        info: ProgramInfo,
        all: Vec<KernelSymbol>,
    ) -> Program {
        let names = all.iter().map(|kernel| Some(&kernel.info.name)).enumerate();
        let symbols = all.iter().map(|kernel| kernel.symbol.as_ref()).enumerate();
        let places = names.chain(symbols).filter_map(|(place, name)| Some((name?.clone(), place)));
        self.register_program(info, Some(Symbols { places: places.collect(), all }))
    }

    fn register_program(&self, mut info: ProgramInfo, symbols: Option<Symbols>) -> Program {
        let (info, registration) = self.register(|numbering| {
            info.id = ProgramId(Numbering::next(&mut numbering.programs));
            if info.hash.is_none() && !info.name.is_empty() {
                let uses = numbering.program_names.entry(crc32fast::hash(info.name.as_bytes()));
                if let count @ 2.. = Numbering::next(uses.or_default()) {
                    info.name += &format!(" #{count}");
                }
            }
            (info.clone(), vec![Definition::Program(info)])
        });
        Program(Arc::new(ProgramState { info, symbols, kernels: Mutex::default(), registration }))
    }
}

impl Program {
    /// What profiles say about it.
    pub fn info(&self) -> &ProgramInfo {
        &self.0.info
    }

    /// The kernels of its code object. `None` if it was not loaded from one.
    pub fn symbols(&self) -> Option<&[KernelSymbol]> {
        self.0.symbols.as_ref().map(|symbols| &symbols.all[..])
    }

    /// The kernel of that name. Asking again gives the same kernel.
    ///
    /// A program that was loaded from a code object has only the kernels in it, which answer to
    /// their symbols and to their demangled names. Any other has whichever is asked for.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let Some(Symbols { all, places }) = &self.0.symbols else {
            return Ok(self.kernel_with(KernelInfo { name: name.into(), ..KernelInfo::default() }));
        };
        let kernel = places.get(name).map(|&place| &all[place]).ok_or_else(|| {
            let program = &self.info().name;
            Error::invalid_argument(format!("program {program:?} has no kernel named {name:?}"))
        })?;
        Ok(self.kernel_at(kernel.symbol.as_ref().unwrap_or(&kernel.info.name), &kernel.info))
    }

    /// The kernel named `info.name`. If it is new, `info` gives its resources.
    pub fn kernel_with(&self, info: KernelInfo) -> Kernel {
        self.kernel_at(&info.name, &info)
    }

    fn kernel_at(&self, key: &str, info: &KernelInfo) -> Kernel {
        let profiler = &self.0.registration.profiler;
        let register = || {
            let (info, _registration) = profiler.register(|numbering| {
                let id = KernelId(Numbering::next(&mut numbering.kernels));
                let info = KernelInfo { id, program: self.info().id, ..info.clone() };
                (info.clone(), vec![Definition::Kernel(info)])
            });
            Arc::new(KernelState { info, _registration })
        };
        let state = lock(&self.0.kernels).entry(key.into()).or_insert_with(register).clone();
        Kernel { id: state.info.id, profiler_key: profiler.key(), state, program: self.clone() }
    }
}

impl Kernel {
    /// Its name and resources.
    pub fn info(&self) -> &KernelInfo {
        &self.state.info
    }

    /// The program that it came from.
    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Its id for `profiler`. Another profiler's id would name some other kernel, so that is none.
    #[inline(always)]
    pub(super) fn id_in(&self, profiler: &Profiler) -> KernelId {
        if self.profiler_key == profiler.key() { self.id } else { KernelId(0) }
    }
}

impl PartialEq for Program {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Program {}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.state, &other.state)
    }
}

impl Eq for Kernel {}

impl fmt::Debug for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(formatter)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.info().fmt(formatter)
    }
}
