//! A bounded wait for a lock whose holder may be this very thread, or be stuck behind it.

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

pub fn try_lock<T>(mutex: &Mutex<T>) -> Option<MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// The pauses double, so a holder that has lost its processor costs the waiter only a few tries.
pub fn lock_within<T>(mutex: &Mutex<T>, patience: Duration) -> Option<MutexGuard<'_, T>> {
    if let Some(guard) = try_lock(mutex) {
        return Some(guard);
    }
    let began = Instant::now();
    let mut pause = FIRST_PAUSE;
    while began.elapsed() < patience {
        std::thread::sleep(pause);
        if let Some(guard) = try_lock(mutex) {
            return Some(guard);
        }
        pause = LONGEST_PAUSE.min(2 * pause);
    }
    None
}
