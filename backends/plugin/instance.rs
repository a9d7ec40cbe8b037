//! A plugin's library, its table and its state.

use std::ffi::c_void;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use libloading::Library;

use super::abi::*;
use super::convert::{error_kind, known, text};
use crate::clock::SampledDevice;
use crate::{At, Error, ErrorKind, Result, lock};

const SYMBOL: &str = "gpuscope_plugin_table";
/// The most items of one list.
const MAX_LISTED: u32 = 1 << 16;
/// No table will ever be this long, so such a size is a mistake.
const MAX_TABLE_BYTES: usize = 4096;

/// A call of the table that takes one number and fills in one output.
pub(super) type Query<T> =
    Option<unsafe extern "C" fn(*mut c_void, u32, *mut T, *mut gpuscope_error) -> u32>;

/// A call of the table that has no input and no output.
type Switch = Option<unsafe extern "C" fn(*mut c_void, *mut gpuscope_error) -> u32>;

/// An output for which every bit pattern is valid.
///
/// # Safety
/// The type holds only numbers.
pub(super) unsafe trait Plain: Copy {}

macro_rules! plain {
    ($($type:ty),*) => {$(
        // SAFETY: it is made of integers and floats.
        unsafe impl Plain for $type {}
    )*};
}

plain!(
    (),
    u8,
    u64,
    f64,
    gpuscope_text,
    gpuscope_clock_device,
    gpuscope_topology_device,
    gpuscope_pair,
    gpuscope_metric,
    gpuscope_activity_device,
    gpuscope_activity_queue,
    gpuscope_activity_kernel,
    gpuscope_activity_zone,
    gpuscope_activity_command
);

/// An open plugin.
pub(super) struct Instance {
    pub table: gpuscope_plugin,
    pub summary: String,
    /// Its activity is going into a profile.
    pub is_collecting: AtomicBool,
    state: Mutex<State>,
}

struct State(*mut c_void);

// SAFETY: the table's contract lets any thread use the state, one at a time.
unsafe impl Send for State {}

impl Instance {
    /// The library stays loaded: it may leave threads and exit handlers behind.
    pub fn load(path: &Path) -> Result<Self> {
        // A bare name would make the loader search the system's folders.
        let file = std::fs::canonicalize(path)?;
        // SAFETY: the user has named this library as one to run.
        let library = unsafe { Library::new(&file) }.map_err(|error| {
            let cause =
                std::error::Error::source(&error).map_or(error.to_string(), |it| it.to_string());
            let cause = cause.replace(&format!("{}: ", file.display()), "");
            Error::invalid_argument(format!("it does not load as a shared library: {cause}"))
        })?;
        let library = std::mem::ManuallyDrop::new(library);
        // SAFETY: a library that exports this name promises this signature.
        let entry =
            unsafe { library.get::<unsafe extern "C" fn() -> *const gpuscope_plugin>(SYMBOL) };
        let entry = entry.map_err(|_| {
            Error::invalid_argument(format!(
                "it is no gpuscope plugin: it does not export {SYMBOL}"
            ))
            .with_remedy("export that function with C linkage, as gpuscope_plugin.h declares it")
        })?;
        // SAFETY: and it promises the table's contract.
        unsafe { Self::open(entry()) }
    }

    /// # Safety
    /// `table` is null, or begins with its true version and size and keeps that version's contract.
    pub unsafe fn open(table: *const gpuscope_plugin) -> Result<Self> {
        if table.is_null() {
            return Err(Error::invalid_argument(format!("{SYMBOL} returned null")));
        }
        let rebuild = "build the plugin against the gpuscope_plugin.h of this release";
        // SAFETY: the table of every version begins with these two.
        let [version, size] = unsafe { table.cast::<[u32; 2]>().read() };
        if version != GPUSCOPE_PLUGIN_VERSION {
            let message = format!(
                "its table has version {version}, and this build loads version {GPUSCOPE_PLUGIN_VERSION}"
            );
            return Err(Error::failed_precondition(message).with_remedy(rebuild));
        }
        let size = size as usize;
        // A size that ended within a call would leave half a pointer.
        if size > MAX_TABLE_BYTES || !size.is_multiple_of(align_of::<gpuscope_plugin>()) {
            let message = format!("its table has {size} bytes, which no release's table has");
            return Err(Error::failed_precondition(message).with_remedy(rebuild));
        }
        // SAFETY: the table has `size` bytes, and no padding.
        let bytes = unsafe { std::slice::from_raw_parts(table.cast::<u8>(), size) };
        let (ours, further) = bytes.split_at(size.min(size_of::<gpuscope_plugin>()));
        let mut filled = [0; size_of::<gpuscope_plugin>()];
        filled[..ours.len()].copy_from_slice(ours);
        // SAFETY: each call is whole, or all zeros, which is `None`.
        let table = unsafe { filled.as_ptr().cast::<gpuscope_plugin>().read_unaligned() };
        let has_activity = table.take_command.is_some();
        let pairs = [
            (
                "clock_device and read_clock",
                table.clock_device.is_some(),
                table.read_clock.is_some(),
            ),
            ("topology_device and pair", table.topology_device.is_some(), table.pair.is_some()),
            ("metric and read_metric", table.metric.is_some(), table.read_metric.is_some()),
            ("take_command and activity_device", has_activity, table.activity_device.is_some()),
            ("take_command and activity_queue", has_activity, table.activity_queue.is_some()),
            ("take_command and start_activity", has_activity, table.start_activity.is_some()),
            ("take_command and stop_activity", has_activity, table.stop_activity.is_some()),
        ];
        if let Some((names, ..)) = pairs.iter().find(|(_, first, second)| first != second) {
            return Err(Error::invalid_argument(format!("its table has only one of {names}")));
        }
        let open = table.open.ok_or_else(|| Error::invalid_argument("its table has no open"))?;
        let mut state = std::ptr::null_mut();
        // SAFETY: the table's contract, with outputs that are valid.
        let summary = checked(|summary, error| unsafe { open(&mut state, summary, error) })?;
        let mut summary = text(&summary);
        if further.iter().any(|&byte| byte != 0) {
            summary += " (it has further calls, which only a newer gpuscope makes)";
        }
        Ok(Self {
            table,
            summary,
            is_collecting: AtomicBool::new(false),
            state: Mutex::new(State(state)),
        })
    }

    /// Makes a call of the table that takes one number.
    pub fn query<T: Plain>(&self, query: Query<T>, number: u32) -> Result<T> {
        let (query, state) = (query.ok_or_else(absent)?, lock(&self.state));
        // SAFETY: the table's contract, with its own state and outputs that are valid.
        checked(|output, error| unsafe { query(state.0, number, output, error) })
    }

    pub fn pair(&self, from: u32, to: u32) -> Result<gpuscope_pair> {
        let (pair, state) = (self.table.pair.ok_or_else(absent)?, lock(&self.state));
        // SAFETY: as in `query`.
        checked(|output, error| unsafe { pair(state.0, from, to, output, error) })
    }

    pub fn switch(&self, switch: Switch) -> Result<()> {
        let (switch, state) = (switch.ok_or_else(absent)?, lock(&self.state));
        // SAFETY: as in `query`.
        checked(|_, error| unsafe { switch(state.0, error) })
    }

    /// Takes up to `most` commands. Returns whether none is left. Those before an error are kept.
    pub fn take_commands(
        &self,
        taken: &mut Vec<gpuscope_activity_command>,
        most: usize,
    ) -> Result<bool> {
        let take = self.table.take_command.ok_or_else(absent)?;
        for _ in 0..most {
            let state = lock(&self.state);
            // SAFETY: as in `query`.
            match checked(|output, error| unsafe { take(state.0, output, error) }) {
                Err(error) if error.kind() == ErrorKind::OutOfRange => return Ok(true),
                command => taken.push(command?),
            }
        }
        Ok(false)
    }

    pub fn take_dropped(&self) -> Result<u64> {
        let Some(take) = self.table.take_dropped else { return Ok(0) };
        let state = lock(&self.state);
        // SAFETY: as in `query`.
        checked(|output, error| unsafe { take(state.0, output, error) })
    }

    /// The devices whose counters can be read, each with its width.
    pub fn clocks(&self) -> Result<Vec<SampledDevice>> {
        let mut devices: Vec<SampledDevice> = self.list(self.table.clock_device)?;
        if self.table.clock_valid_bits.is_some() {
            for device in &mut devices {
                device.valid_bits =
                    known(self.query(self.table.clock_valid_bits, device.driver_uid)?);
            }
        }
        Ok(devices)
    }

    /// The whole of a list that counts from 0.
    pub fn list<T: Plain, Item: From<T>>(&self, query: Query<T>) -> Result<Vec<Item>> {
        self.items(query, 0..=MAX_LISTED)
    }

    /// What follows the first `count` items of a list that counts from 1.
    pub fn list_after<T: Plain>(&self, query: Query<T>, count: u32) -> Result<Vec<T>> {
        self.items(query, count + 1..=MAX_LISTED + 1)
    }

    /// Asks for each number until one is out of range. A list that the plugin lacks is empty.
    fn items<T: Plain, Item: From<T>>(
        &self,
        query: Query<T>,
        numbers: RangeInclusive<u32>,
    ) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        if query.is_none() {
            return Ok(items);
        }
        for number in numbers {
            match self.query(query, number) {
                Err(error) if error.kind() == ErrorKind::OutOfRange => return Ok(items),
                item => items.push(item.at(format_args!("item {number}"))?.into()),
            }
        }
        Err(Error::out_of_range(format!("the plugin's list does not end by {MAX_LISTED} items")))
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if let Some(close) = self.table.close {
            // SAFETY: the state came from `open`, and nothing uses it after this.
            unsafe { close(lock(&self.state).0) }
        }
    }
}

fn absent() -> Error {
    Error::unimplemented("the plugin lacks this call")
}

fn checked<T: Plain>(call: impl FnOnce(*mut T, *mut gpuscope_error) -> u32) -> Result<T> {
    // SAFETY: both are plain numbers.
    let (mut output, mut error): (T, gpuscope_error) = unsafe { std::mem::zeroed() };
    let status = call(&mut output, &mut error);
    if status == gpuscope_status::Ok as u32 {
        return Ok(output);
    }
    let failure = match text(&error.message) {
        message if message.is_empty() => format!("the plugin failed with status {status}"),
        message => message,
    };
    let failure = Error::new(error_kind(status), failure);
    Err(match text(&error.remedy) {
        remedy if remedy.is_empty() => failure,
        remedy => failure.with_remedy(remedy),
    })
}
