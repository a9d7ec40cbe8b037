//! Picking backends at start-up.

use std::ffi::c_char;
use std::sync::Mutex;

use super::boundary::{self, answer, answer_list, fixed_text};
use super::{gpuscope_status, gpuscope_tape, handles, sized};
use crate::backends::plugin::abi::gpuscope_text;
use crate::backends::{Backend, OpenOptions, Opened, Probe, Registry, plugin};
use crate::{Error, Result, lock};

/// The backends that opened, best first, and those that did not.
pub struct gpuscope_backends {
    pub(super) probe: Mutex<Probe>,
    list: Vec<gpuscope_backend_info>,
}

/// Which backends to open. All zeros probes each that this build has.
#[repr(C)]
pub struct gpuscope_open_options {
    /// The one backend to open. With null, `GPUSCOPE_BACKEND` decides, or else all are probed.
    pub backend: *const c_char,
    /// The path of a plugin, to open in place of any other backend. It is an error if it does not.
    pub plugin: *const c_char,
    /// A copy of the KFD topology folder, to read in place of the machine's own.
    pub sysfs: *const c_char,
    /// A fixture to capture or to replay.
    pub tape: *const gpuscope_tape,
}

/// What became of one backend.
#[repr(C)]
pub struct gpuscope_backend_info {
    /// Its name, such as `kfd`.
    pub name: gpuscope_text,
    /// `GPUSCOPE_STATUS_OK` if it opened.
    pub status: gpuscope_status,
    /// What it found, or why it did not open.
    pub detail: gpuscope_text,
    /// What would make it open. It may be empty.
    pub remedy: gpuscope_text,
}

impl gpuscope_backends {
    pub(super) fn first<T>(&self, ask: impl FnMut(&dyn Backend) -> Result<T>) -> Result<T> {
        Ok(lock(&self.probe).first(ask)?.1)
    }

    pub(super) fn topology(&self) -> Result<Box<dyn crate::TopologyFacts>> {
        Ok(lock(&self.probe).topology()?.1)
    }

    fn of(probe: Probe) -> Self {
        let info = |name: &str, outcome: Result<String>| gpuscope_backend_info {
            name: fixed_text(name),
            status: outcome
                .as_ref()
                .map_or_else(|error| error.kind().into(), |_| gpuscope_status::Ok),
            remedy: fixed_text(outcome.as_ref().err().and_then(Error::remedy).unwrap_or_default()),
            detail: fixed_text(&outcome.unwrap_or_else(|error| error.to_string())),
        };
        let opened = probe
            .opened
            .iter()
            .map(|it| info(&it.name, it.backend.verify().map(|()| it.backend.summary())));
        let refused = probe.refused.iter().map(|it| info(&it.name, Err(it.error.clone())));
        Self { list: opened.chain(refused).collect(), probe: Mutex::new(probe) }
    }
}

/// Opens backends. `options` may be null. A backend that does not open is listed, with its reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_backends_open_sized(
    options: *const gpuscope_open_options,
    backends: *mut *mut gpuscope_backends,
    options_size: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(backends, || {
            let (mut open, mut plugin) = (OpenOptions::default(), None);
            if let Some(options) = sized::read_optional(options, options_size)? {
                open.backend = boundary::optional_text(options.backend);
                open.tape =
                    handles::get_optional(options.tape)?.map(|it| it.0.clone()).unwrap_or_default();
                open.sysfs = boundary::optional_path(options.sysfs)?;
                plugin = boundary::optional_path(options.plugin)?;
            }
            let probe = match plugin {
                Some(path) => {
                    let opened =
                        Opened { name: "plugin".into(), backend: plugin::load(&path, &open.tape)? };
                    Probe { opened: vec![opened], refused: Vec::new() }
                }
                None => Registry::builtin().probe(&open)?,
            };
            handles::create(gpuscope_backends::of(probe))
        })
    }
}

/// Lists each backend that was tried. The list lasts as long as the handle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_backends_list(
    backends: *const gpuscope_backends,
    list: *mut *const gpuscope_backend_info,
    count: *mut usize,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe { answer_list(list, count, || Ok(&handles::get(backends)?.list[..])) }
}
