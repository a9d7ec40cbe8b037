//! A request is one byte. An answer is one byte, to which the profile's descriptor may be attached,
//! then a line of JSON, and then the blocks that end a snapshot.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(super) const SOCKET_FILE: &str = "orders";

pub(super) fn abstract_address(folder: &Path) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(folder.file_name().unwrap_or_default().as_bytes())
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Request {
    Pause = b'p',
    Resume = b'r',
    Snapshot = b's',
}

impl Request {
    pub(super) fn from_byte(byte: u8) -> Option<Self> {
        [Self::Pause, Self::Resume, Self::Snapshot].into_iter().find(|&it| it as u8 == byte)
    }
}

/// What a recorder is doing.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    /// Whether nothing is being recorded.
    pub is_paused: bool,
    /// The profile, unless it goes to a stream.
    pub file: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Answer {
    pub state: State,
    /// How much of the attached file belongs to the snapshot.
    pub file_bytes: u64,
    pub ending_bytes: u64,
}
