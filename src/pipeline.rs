//! Runs the two halves of a job side by side: one makes parcels, and the other takes them.

use std::sync::mpsc;
use std::thread;

use crate::{Error, Result};

/// How many parcels may wait to be taken.
const AHEAD: usize = 2;

/// A smaller file is read before a second thread would pay.
pub const TWO_THREADS_FROM_BYTES: u64 = 1 << 18;

/// Hands a parcel over, and may return a spent buffer that can be filled again.
pub type Deliver<'a, Parcel, Buffer> = &'a mut (dyn FnMut(Parcel) -> Result<Option<Buffer>> + Send);

/// Runs `make`, and gives `take` each parcel that it delivers, in order.
///
/// `take` runs on a second thread if `wants_thread`, and if there is one to be had. Its error ends
/// the job, and is returned as it is.
pub fn pipeline<Parcel: Send, Buffer: Send>(
    wants_thread: bool,
    mut make: impl FnMut(Deliver<'_, Parcel, Buffer>) -> Result<()>,
    mut take: impl FnMut(Parcel) -> Result<Option<Buffer>> + Send,
) -> Result<()> {
    if wants_thread && let Some(result) = on_two_threads(&mut make, &mut take) {
        return result;
    }
    let mut taken = Ok(());
    let made = make(&mut |parcel| take(parcel).inspect_err(|error| taken = Err(error.clone())));
    taken.and(made)
}

/// `None` if there is no thread to be had, and then nothing has happened.
fn on_two_threads<Parcel: Send, Buffer: Send>(
    make: &mut dyn FnMut(Deliver<'_, Parcel, Buffer>) -> Result<()>,
    take: Deliver<'_, Parcel, Buffer>,
) -> Option<Result<()>> {
    thread::scope(|scope| {
        let (parcels, incoming) = mpsc::sync_channel(AHEAD);
        let (spent, reusable) = mpsc::channel();
        let take_all = move || {
            for parcel in incoming {
                if let Some(buffer) = take(parcel)? {
                    // The maker may be done, and want no buffer back.
                    let _ = spent.send(buffer);
                }
            }
            Ok(())
        };
        let taker = thread::Builder::new().spawn_scoped(scope, take_all).ok()?;
        let mut deliver = move |parcel| {
            parcels.send(parcel).map_err(|_| Error::internal("the second thread has stopped"))?;
            Ok(reusable.try_recv().ok())
        };
        let made = make(&mut deliver);
        // This closes the channel, which ends the taker's loop.
        drop(deliver);
        let taken = taker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Some(taken.and(made))
    })
}
