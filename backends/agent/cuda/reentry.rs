//! Keeps the calls that the agent, CUPTI and the driver make of the driver out of the profile.

use std::cell::Cell;

thread_local! {
    // It has no destructor, so it still works in exit handlers.
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// While it lives, this thread's calls go straight to the driver.
pub struct Inside(());

impl Inside {
    /// `None` if the thread is inside already.
    #[inline(always)]
    pub fn enter() -> Option<Self> {
        if IS_INSIDE.replace(true) {
            return None;
        }
        Some(Self(()))
    }
}

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        IS_INSIDE.set(false);
    }
}
