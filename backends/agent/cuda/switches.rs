//! Chooses the records that CUPTI collects, and turns them on and off.
//!
//! Calls are recorded only where the driver is not hooked, and then only some, and only in the
//! driver. Records of the runtime's calls, or of synchronisation, make CUPTI watch every small call
//! of a framework, which doubles its cost. Before CUDA 12.5 there is no choice of calls, and those
//! that the runtime makes of the driver leave no record, so all calls of both are recorded.

use super::cupti::Cupti;
use super::protocol::layout::{
    CONCURRENT_KERNEL, CONTEXT, DRIVER, FUNCTION, MEMCPY, MEMCPY2, MEMORY2, MEMSET, RUNTIME,
};
use super::protocol::messages::CuCallName;
use super::protocol::roles::{Role, function_key, role_of};

const WORK: [u64; 4] = [CONCURRENT_KERNEL, MEMCPY, MEMCPY2, MEMSET];

/// What is recorded. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Nothing,
    Memory,
    Work,
}

pub struct Switches {
    cupti: &'static Cupti,
    /// The driver's functions whose calls are recorded. `None` if the hooks see them.
    functions: Option<Vec<u32>>,
    records_work: bool,
}

impl Switches {
    /// Turns on what a pause leaves on.
    pub fn without_calls(cupti: &'static Cupti) -> Self {
        // Without these records, kernels lack their module, and idle contexts go unseen.
        let _ = cupti.switch(FUNCTION, true);
        let _ = cupti.switch(CONTEXT, true);
        Self { cupti, functions: None, records_work: false }
    }

    /// Also gives `name` each function whose calls are recorded.
    pub fn with_calls(cupti: &'static Cupti, mut name: impl FnMut(CuCallName)) -> Self {
        let can_choose_calls = cupti.enable_driver_call.is_some();
        let kinds: &[u64] = if can_choose_calls { &[DRIVER] } else { &[DRIVER, RUNTIME] };
        let mut functions = Vec::new();
        for &kind in kinds {
            for (number, text) in cupti.functions(kind) {
                let Some(role) = role_of(&text) else { continue };
                if kind == DRIVER && role == Role::NewStream {
                    // A stream that is made during a pause is still there after it.
                    enable_for_good(cupti, number);
                } else if kind == DRIVER {
                    functions.push(number);
                }
                name(CuCallName { function: function_key(kind, number.into()), name: text });
            }
        }
        Self { functions: Some(functions), ..Self::without_calls(cupti) }
    }

    /// Calls go on first and off last, so that no command is without the record of its call.
    pub fn set(&mut self, level: Level) -> Result<(), String> {
        let records_work = level == Level::Work;
        if records_work {
            self.switch_calls(true)?;
        }
        self.cupti.switch(MEMORY2, level >= Level::Memory)?;
        if std::mem::replace(&mut self.records_work, records_work) == records_work {
            return Ok(());
        }
        for kind in WORK {
            self.cupti.switch(kind, records_work)?;
        }
        if !records_work {
            self.switch_calls(false)?;
        }
        Ok(())
    }

    pub fn turn_all_off(&mut self) {
        let _ = self.set(Level::Nothing);
        let _ = self.cupti.switch(FUNCTION, false);
        let _ = self.cupti.switch(CONTEXT, false);
    }

    fn switch_calls(&self, is_on: bool) -> Result<(), String> {
        let Some(functions) = &self.functions else { return Ok(()) };
        let Some(switch_call) = self.cupti.enable_driver_call else {
            // The driver's calls stay on, for the streams.
            return self.cupti.switch(RUNTIME, is_on);
        };
        for &number in functions {
            // SAFETY: the function's number is CUPTI's own.
            unsafe { switch_call(number, is_on.into()) };
        }
        Ok(())
    }
}

fn enable_for_good(cupti: &Cupti, number: u32) {
    // SAFETY: the function's number and the kind are CUPTI's own.
    unsafe {
        match cupti.enable_driver_call {
            Some(switch_call) => switch_call(number, 1),
            None => (cupti.enable)(DRIVER as u32),
        }
    };
}
