//! The way to the recorder. It keeps no descriptor open, so the program may close them all.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::os::{self, check};
use crate::protocol::control::{
    CONTROL_FILE, Choice, Control, Greeting, RingPlace, SOCKET_FILE, Switch,
};
use crate::protocol::wire::kind_of;

/// Shared memory, as words.
pub struct Mapping {
    start: *const AtomicU64,
    words: usize,
}

// SAFETY: it is a slice of atomics that this value alone unmaps.
unsafe impl Send for Mapping {}

impl Mapping {
    fn of(file: &File, words: usize) -> io::Result<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe {
            libc::mmap(ptr::null_mut(), words * 8, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { start: start.cast(), words })
    }
}

impl Deref for Mapping {
    type Target = [AtomicU64];

    #[inline(always)]
    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is this long, and both processes use it only through atomics.
        unsafe { std::slice::from_raw_parts(self.start, self.words) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: no borrow of it is left.
        unsafe { libc::munmap(self.start.cast_mut().cast(), self.words * 8) };
    }
}

pub struct Link {
    pub control: &'static Control,
    socket: PathBuf,
    /// The recorder was killed, or the agent has failed.
    is_broken: AtomicBool,
    /// The order of which the program has chosen the opposite.
    overruled: AtomicU64,
    /// How often the program has chosen.
    choices: AtomicU64,
}

impl Link {
    /// Finds the recorder by the folder that it unpacked this library into.
    pub fn find() -> Option<Self> {
        let agent = os::library_of(Self::find as *const _)?;
        let control_path = agent.with_file_name(CONTROL_FILE);
        let file = File::options().read(true).write(true).open(control_path).ok()?;
        let page = ManuallyDrop::new(Mapping::of(&file, size_of::<Control>() / 8).ok()?);
        // SAFETY: `Control` is atomics alone, and the page is never unmapped.
        let control = unsafe { &*page.start.cast::<Control>() };
        control.loads.fetch_add(1, Relaxed);
        let socket = agent.with_file_name(SOCKET_FILE);
        let overruled = AtomicU64::new(Switch::NONE.0);
        let choices = AtomicU64::new(0);
        Some(Self { control, socket, is_broken: AtomicBool::new(false), overruled, choices })
    }

    /// Whether commands are wanted now. The recorder pauses its agents before it closes.
    #[inline(always)]
    pub fn is_recording(&self) -> bool {
        let switch = Switch(self.control.switch.load(Relaxed));
        if switch.0 == self.overruled.load(Relaxed) {
            return self.is_recording_against(switch);
        }
        !switch.is_pause() && !self.is_broken.load(Relaxed)
    }

    #[cold]
    fn is_recording_against(&self, switch: Switch) -> bool {
        switch.is_pause() && !self.is_closed()
    }

    /// The recorder's latest order.
    pub fn switch(&self) -> Switch {
        Switch(self.control.switch.load(SeqCst))
    }

    /// A number that grows with each pause and each resumption, whoever asked for it.
    #[inline(always)]
    pub fn epoch(&self) -> u64 {
        self.control.switch.load(Relaxed).wrapping_add(self.choices.load(Relaxed))
    }

    /// Whether the program may pause and resume its own recording.
    pub fn obeys_program(&self) -> bool {
        self.control.obeys_program.load(Relaxed) != 0 && !self.is_closed()
    }

    /// Pauses or resumes this process until the recorder's next order, and tells the recorder.
    pub fn choose(&self, is_recording: bool) -> io::Result<()> {
        // Read first, so that a pause never seems to reach past a recorded launch.
        let host_ns = os::now_ns();
        let switch = self.switch();
        let overruled = if is_recording == switch.is_pause() { switch } else { Switch::NONE };
        self.choices.fetch_add(1, SeqCst);
        self.overruled.store(overruled.0, SeqCst);
        self.greet(Greeting::Chose(Choice { switch, is_recording, host_ns }))
    }

    /// A forked child inherits its parent's choice, of which the recorder has to hear again.
    pub fn repeat_choice(&self) {
        if self.switch().0 == self.overruled.load(Relaxed) {
            let _ = self.choose(self.is_recording());
        }
    }

    /// Whether nothing that is sent will ever be read.
    pub fn is_closed(&self) -> bool {
        self.control.closed.load(Relaxed) != 0 || self.is_broken.load(Relaxed)
    }

    /// Ends the recording in this process.
    pub fn close(&self) {
        self.is_broken.store(true, Relaxed);
    }

    /// Tells the recorder that an API's runtime has loaded the agent. Without this word, a process
    /// that has the API's driver is reported as not traced.
    pub fn announce(&self, api: &str) {
        let _ = self.greet(Greeting::Attached(kind_of(api)));
    }

    pub fn greet(&self, greeting: Greeting) -> io::Result<()> {
        self.send(&self.connect()?, greeting, None)
    }

    /// Makes zeroed memory that has no name, and hands it to the recorder. It never blocks, and
    /// the memory outlives this process even if the recorder has not yet looked.
    pub fn share(&self, place: RingPlace, words: usize) -> io::Result<Mapping> {
        let shared = self.try_to_share(place, words);
        if let Err(error) = &shared {
            self.control.last_error.store(error.raw_os_error().unwrap_or(0) as u64, Relaxed);
        }
        shared
    }

    fn try_to_share(&self, place: RingPlace, words: usize) -> io::Result<Mapping> {
        // The C library has no function for this call before glibc 2.27.
        // SAFETY: the name is a C string, and the new descriptor has no other owner.
        let file = unsafe {
            let name = c"gpuscope".as_ptr();
            let descriptor = libc::syscall(libc::SYS_memfd_create, name, libc::MFD_CLOEXEC);
            File::from_raw_fd(check(descriptor as _)?)
        };
        file.set_len(words as u64 * 8)?;
        let mapping = Mapping::of(&file, words)?;
        self.send(&self.connect()?, Greeting::Ring(place), Some(&file))?;
        Ok(mapping)
    }

    fn connect(&self) -> io::Result<OwnedFd> {
        let error = match connect_to(self.socket.as_os_str().as_bytes()) {
            Ok(socket) => return Ok(socket),
            Err(error) => error,
        };
        // The socket is there and no one listens, so the recorder was killed.
        if error.kind() == ErrorKind::ConnectionRefused {
            self.close();
            return Err(error);
        }
        // A name that starts with a zero is in the abstract namespace.
        connect_to(format!("\0{}", self.control.second_socket()).as_bytes()).or(Err(error))
    }

    fn send(&self, socket: &OwnedFd, greeting: Greeting, file: Option<&File>) -> io::Result<()> {
        send_words(socket, greeting.to_words(self.control.password.load(Relaxed)), file)
    }
}

/// The standard library's `connect` would block while the recorder's backlog is full.
fn connect_to(name: &[u8]) -> io::Result<OwnedFd> {
    // SAFETY: an address is plain data.
    let mut address: libc::sockaddr_un = unsafe { std::mem::zeroed() };
    address.sun_family = libc::AF_UNIX as _;
    if name.len() >= address.sun_path.len() {
        return Err(ErrorKind::InvalidFilename.into());
    }
    for (place, &byte) in address.sun_path.iter_mut().zip(name) {
        *place = byte as _;
    }
    let length = std::mem::offset_of!(libc::sockaddr_un, sun_path) + name.len();
    let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the new descriptor has no other owner, and the address has the length that is passed.
    unsafe {
        let socket = OwnedFd::from_raw_fd(check(libc::socket(libc::AF_UNIX, kind, 0))?);
        check(libc::connect(socket.as_raw_fd(), (&raw const address).cast(), length as _))?;
        Ok(socket)
    }
}

/// Sends a greeting, with the file's descriptor attached.
fn send_words(
    socket: &OwnedFd,
    mut words: [u64; Greeting::WORDS],
    file: Option<&File>,
) -> io::Result<()> {
    const DESCRIPTOR_BYTES: u32 = size_of::<libc::c_int>() as u32;
    let mut data =
        libc::iovec { iov_base: words.as_mut_ptr().cast(), iov_len: size_of_val(&words) };
    let mut ancillary = [0u64; 4];
    // SAFETY: `ancillary` is aligned and has room for one header and one descriptor.
    unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        message.msg_iov = &mut data;
        message.msg_iovlen = 1;
        if let Some(file) = file {
            message.msg_control = ancillary.as_mut_ptr().cast();
            message.msg_controllen = libc::CMSG_SPACE(DESCRIPTOR_BYTES) as _;
            let header = libc::CMSG_FIRSTHDR(&message);
            (*header).cmsg_level = libc::SOL_SOCKET;
            (*header).cmsg_type = libc::SCM_RIGHTS;
            (*header).cmsg_len = libc::CMSG_LEN(DESCRIPTOR_BYTES) as _;
            libc::CMSG_DATA(header).cast::<libc::c_int>().write_unaligned(file.as_raw_fd());
        }
        check(libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) as _)?;
    }
    Ok(())
}
