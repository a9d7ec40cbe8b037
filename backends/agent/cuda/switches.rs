//! Chooses the records that CUPTI collects, and turns them on and off.
//!
//! Only some calls are traced, and only in the driver. Records of the runtime's calls, or of
//! synchronisation, make CUPTI watch every small call of a framework, which doubles its cost.
//! Before CUDA 12.5 there is no choice of calls, and those that the runtime makes of the driver
//! leave no record, so all calls of both are traced.

use super::cupti::Cupti;
use super::protocol::layout::{
    CONCURRENT_KERNEL, CONTEXT, DRIVER, FUNCTION, MEMCPY, MEMCPY2, MEMORY2, MEMSET, RUNTIME,
};
use super::protocol::messages::CuCallName;
use super::protocol::roles::{Role, function_key, role_of};

const WORK: [u64; 5] = [CONCURRENT_KERNEL, MEMCPY, MEMCPY2, MEMSET, MEMORY2];
/// A call that does nothing, and whose record shows that the buffers are still ours.
const HEARTBEAT: &str = "cuDriverGetVersion";

pub struct Switches {
    /// The driver's functions that are traced.
    functions: Vec<u32>,
}

impl Switches {
    /// Turns on what a pause leaves on, and gives `name` each function that is traced.
    pub fn new(cupti: &Cupti, mut name: impl FnMut(CuCallName)) -> Self {
        let can_choose_calls = cupti.enable_driver_call.is_some();
        let kinds: &[u64] = if can_choose_calls { &[DRIVER] } else { &[DRIVER, RUNTIME] };
        let mut functions = Vec::new();
        for &kind in kinds {
            for (number, text) in cupti.functions(kind) {
                if text == HEARTBEAT {
                    enable_for_good(cupti, number);
                }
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
        // Without these records, kernels lack their module, and idle contexts go unseen.
        let _ = switch_kind(cupti, FUNCTION, true);
        let _ = switch_kind(cupti, CONTEXT, true);
        Self { functions }
    }

    /// Calls go on first and off last, so that no command is without the record of its call.
    pub fn set(&self, cupti: &Cupti, is_on: bool) -> Result<(), String> {
        if is_on {
            self.switch_calls(cupti, true)?;
        }
        for kind in WORK {
            switch_kind(cupti, kind, is_on)?;
        }
        if !is_on {
            self.switch_calls(cupti, false)?;
        }
        Ok(())
    }

    fn switch_calls(&self, cupti: &Cupti, is_on: bool) -> Result<(), String> {
        let Some(switch_call) = cupti.enable_driver_call else {
            // The driver's calls stay on, for the heartbeat.
            return switch_kind(cupti, RUNTIME, is_on);
        };
        for &number in &self.functions {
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

fn switch_kind(cupti: &Cupti, kind: u64, is_on: bool) -> Result<(), String> {
    let switch = if is_on { cupti.enable } else { cupti.disable };
    // SAFETY: any kind can be asked for.
    cupti.check("switching an activity", unsafe { switch(kind as u32) })
}
