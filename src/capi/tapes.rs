//! Fixtures: recording what a driver answers, and replaying it with no driver.

use std::ffi::{c_char, c_void};
use std::fs::File;
use std::io::BufWriter;

use super::boundary::{self, answer, call, non_null};
use super::{gpuscope_status, handles};
use crate::backends::plugin::error_kind;
use crate::backends::replay::{Origin, Tape};
use crate::{At, Error};

/// A fixture that is being captured or replayed. Where one is taken, null means live hardware.
pub struct gpuscope_tape(pub(super) Tape);

/// Asks a driver, fills in `values`, and returns a `gpuscope_status`.
pub type gpuscope_live_query =
    Option<unsafe extern "C" fn(user: *mut c_void, values: *mut u64) -> u32>;

/// Begins a fixture at `path`, replacing any file there. `captured_on` describes the machine.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_tape_capture(
    path: *const c_char,
    captured_on: *const c_char,
    tape: *mut *mut gpuscope_tape,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe {
        answer(tape, || {
            let (path, on) = (boundary::path(path)?, boundary::text(captured_on, "captured_on")?);
            let file = BufWriter::new(File::create(&path).at(path.display())?);
            handles::create(gpuscope_tape(Tape::capture(Origin::Captured { on }, file)))
        })
    }
}

/// Opens the fixture at `path` for replay.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_tape_replay(
    path: *const c_char,
    tape: *mut *mut gpuscope_tape,
) -> gpuscope_status {
    // SAFETY: the API's contract.
    unsafe { answer(tape, || handles::create(gpuscope_tape(Tape::open(&boundary::path(path)?)?))) }
}

/// Answers one of the runtime's own queries with `count` numbers.
///
/// With no tape, or one that captures, `live` gives them. A tape that replays never calls it, and
/// gives the answers that were recorded for this `channel` and `query`, in order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_tape_ask(
    tape: *const gpuscope_tape,
    channel: *const c_char,
    query: *const c_char,
    live: gpuscope_live_query,
    user: *mut c_void,
    values: *mut u64,
    count: usize,
) -> gpuscope_status {
    // SAFETY: the API's contract, under which `live` writes at most `count` values.
    call(|| unsafe {
        let tape = handles::get_optional(tape)?.map(|tape| tape.0.clone()).unwrap_or_default();
        let (channel, query) =
            (boundary::text(channel, "the channel")?, boundary::text(query, "the query")?);
        let values = non_null(values, "values")?;
        let reply = tape.ask(&channel, &query, || {
            let live = live.ok_or_else(|| Error::invalid_argument("there is no live query"))?;
            let mut reply = vec![0; count];
            match live(user, reply.as_mut_ptr()) {
                0 => Ok(reply),
                status => Err(Error::new(
                    error_kind(status),
                    format!("{query} failed with status {status}"),
                )),
            }
        })?;
        if reply.len() != count {
            let message =
                format!("the fixture answers {query:?} with {} values, not {count}", reply.len());
            return Err(Error::invalid_argument(message).into());
        }
        values.copy_from(reply.as_ptr(), count);
        Ok(())
    })
}

/// Flushes a capture, and returns the first error that writing it met.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn gpuscope_tape_finish(tape: *const gpuscope_tape) -> gpuscope_status {
    // SAFETY: the API's contract.
    call(|| Ok(unsafe { handles::get_optional(tape) }?.map_or(Ok(()), |tape| tape.0.finish())?))
}
