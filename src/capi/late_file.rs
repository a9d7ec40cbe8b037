//! A session's file, which is replaced only once the session has started.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex};

use crate::{At, Result, lock};

/// Holds what a session writes while it starts, and can still fail. Clones share it.
#[derive(Clone, Default)]
pub(super) struct LateFile(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    held: Vec<u8>,
    file: Option<File>,
}

impl LateFile {
    /// Replaces the file at `path` with what has been written. The rest goes straight to it.
    pub fn create(&self, path: &Path) -> Result<()> {
        let mut state = lock(&self.0);
        let mut file = crate::store::create_file(path)?;
        file.write_all(&std::mem::take(&mut state.held)).at(path.display())?;
        state.file = Some(file);
        Ok(())
    }
}

impl Write for LateFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let state = &mut *lock(&self.0);
        match &mut state.file {
            Some(file) => file.write(bytes),
            None => state.held.write(bytes),
        }
    }

    /// A file has no buffer of its own.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
