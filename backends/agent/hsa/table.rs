//! The runtime's tables of functions: the originals, and putting hooks in their place.

use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::abi::*;

/// The originals. They outlive every tracer, since a hook must always be able to pass its call on.
static ORIGINALS: [[AtomicUsize; CORE_WORDS]; 2] =
    [const { [const { AtomicUsize::new(0) }; CORE_WORDS] }; 2];

impl<F: Copy> Function<F> {
    #[inline(always)]
    pub fn address(&self) -> usize {
        ORIGINALS[self.table as usize][self.index].load(Relaxed)
    }

    /// The function that was in the table when the agent was loaded.
    ///
    /// # Safety
    /// The runtime has it: either every known release does, or its hook has been called.
    #[inline(always)]
    pub unsafe fn original(self) -> F {
        // SAFETY: `F` is the type of the function at this place.
        unsafe { std::mem::transmute_copy(&self.address()) }
    }
}

/// The tables that the runtime calls through.
pub struct LiveTables<'a> {
    core: &'a mut [usize],
    extension: &'a mut [usize],
    is_first_extension: bool,
}

impl LiveTables<'_> {
    /// Saves the originals. The error names a table that is not understood.
    ///
    /// # Safety
    /// `tables` is what the runtime gave to `OnLoad`, which has not returned.
    pub unsafe fn open(tables: &Tables) -> Result<Self, String> {
        if !(1..=3).contains(&tables.version.major) {
            return Err(describe("root", &tables.version));
        }
        // SAFETY: in these versions the root table points to both.
        let (core, extension) = unsafe { (&*tables.core, &*tables.extension) };
        let core_words = core.bytes as usize / 8;
        if !(1..=2).contains(&core.major) || core_words < CORE_WORDS {
            return Err(describe("core", core));
        }
        let extension_words = extension.bytes as usize / 8;
        let is_first_extension = extension.major == 1 && extension_words == FIRST_EXTENSION_WORDS;
        let is_second_extension = extension.major == 2 && extension_words > FIRST_EXTENSION_WORDS;
        if !is_first_extension && !is_second_extension {
            return Err(describe("extension", extension));
        }
        // SAFETY: each table is as long as it says, and nothing else uses it during `OnLoad`.
        let mut live = unsafe {
            Self {
                core: std::slice::from_raw_parts_mut(tables.core.cast(), core_words),
                extension: std::slice::from_raw_parts_mut(tables.extension.cast(), extension_words),
                is_first_extension,
            }
        };
        for table in [Table::Core, Table::Extension] {
            for (index, original) in ORIGINALS[table as usize].iter().enumerate() {
                original.store(live.entry(table, index).map_or(0, |entry| *entry), Relaxed);
            }
        }
        Ok(live)
    }

    /// How many functions the runtime has that are newer than any that the agent knows of.
    pub fn unknown_functions(&self) -> usize {
        self.core.len() - CORE_WORDS + self.extension.len().saturating_sub(LATEST_EXTENSION_WORDS)
    }

    /// Puts in a hook, if the runtime has the function.
    pub fn replace<F: Copy>(&mut self, function: Function<F>, hook: F) {
        if let Some(entry) = self.entry(function.table, function.index)
            && *entry != 0
        {
            // SAFETY: `F` is a function pointer.
            *entry = unsafe { ptr::from_ref(&hook).cast::<usize>().read() };
        }
    }

    fn entry(&mut self, table: Table, index: usize) -> Option<&mut usize> {
        match table {
            Table::Core => self.core.get_mut(index),
            Table::Extension if self.is_first_extension => {
                self.extension.get_mut(index_in_first_extension(index)?)
            }
            Table::Extension => self.extension.get_mut(index),
        }
    }
}

fn describe(name: &str, version: &TableVersion) -> String {
    format!("its {name} table has version {} and {} bytes", version.major, version.bytes)
}

/// One attribute of an object. `None` if the runtime does not know it.
///
/// # Safety
/// The object is alive, and `T` is the attribute's type.
pub unsafe fn attribute<T: Default>(get: GetInfo, object: Handle, attribute: u32) -> Option<T> {
    let mut value = T::default();
    // SAFETY: the caller vouches for both.
    if unsafe { get(object, attribute, (&raw mut value).cast()) } != SUCCESS {
        return None;
    }
    Some(value)
}

/// An attribute that is a text of up to `length` bytes.
///
/// # Safety
/// The object is alive, and the text is no longer.
pub unsafe fn text(get: GetInfo, object: Handle, attribute: u32, length: u32) -> String {
    let mut bytes = vec![0u8; length as usize + 1];
    // SAFETY: the caller vouches for both.
    unsafe { get(object, attribute, bytes.as_mut_ptr().cast()) };
    crate::os::escaped(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}

/// All that one of the runtime's `iterate` functions visits.
pub fn collect(iterate: impl FnOnce(Visit, Pointer) -> Status) -> Vec<Handle> {
    unsafe extern "C" fn push(handle: Handle, list: Pointer) -> Status {
        // SAFETY: it is the list below.
        unsafe { &mut *list.cast::<Vec<Handle>>() }.push(handle);
        SUCCESS
    }
    let mut list = Vec::new();
    iterate(push, (&raw mut list).cast());
    list
}
