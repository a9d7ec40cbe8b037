//! The way to the recorder. It keeps no descriptor open, so the program may close them all.

use std::fs::File;
use std::io;
use std::ops::Deref;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::os::{self, check};
use crate::shared::control::{CONTROL_FILE, Control, Greeting, SOCKET_FILE};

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
        match unsafe {
            libc::mmap(ptr::null_mut(), words * 8, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
        } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(Self { start: start.cast(), words }),
        }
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
}

impl Link {
    /// Finds the recorder by the folder that it unpacked this library into.
    pub fn find() -> Option<Self> {
        let agent = os::library_of(Self::find as *const _)?;
        let file =
            File::options().read(true).write(true).open(agent.with_file_name(CONTROL_FILE)).ok()?;
        let page = std::mem::ManuallyDrop::new(Mapping::of(&file, size_of::<Control>() / 8).ok()?);
        // SAFETY: `Control` is atomics alone, and the page is never unmapped.
        let control = unsafe { &*page.start.cast::<Control>() };
        control.loads.fetch_add(1, Relaxed);
        Some(Self { control, socket: agent.with_file_name(SOCKET_FILE) })
    }

    /// The largest ring, in words, that the limit on file sizes allows. A larger one raises a signal.
    pub fn largest_ring() -> usize {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: `limit` is valid for the call to write.
        unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
        usize::try_from(limit.rlim_cur / 8).unwrap_or(usize::MAX)
    }

    /// Makes zeroed memory that has no name, and hands it to the recorder. It never blocks, and
    /// the memory outlives this process even if the recorder has not yet looked.
    pub fn share(&self, greeting: Greeting, words: usize) -> io::Result<Mapping> {
        // SAFETY: the name is a C string, and the new descriptor has no other owner.
        let file = unsafe {
            File::from_raw_fd(check(libc::memfd_create(c"gpuscope".as_ptr(), libc::MFD_CLOEXEC))?)
        };
        file.set_len(words as u64 * 8)?;
        let mapping = Mapping::of(&file, words)?;
        send(&self.connect()?, &greeting, &file)?;
        Ok(mapping)
    }

    fn connect(&self) -> io::Result<OwnedFd> {
        // SAFETY: the address is plain data that stays terminated, and the new descriptor has no other owner.
        unsafe {
            let mut address: libc::sockaddr_un = std::mem::zeroed();
            address.sun_family = libc::AF_UNIX as _;
            let room = address.sun_path.len() - 1;
            address.sun_path[..room]
                .iter_mut()
                .zip(self.socket.as_os_str().as_bytes())
                .for_each(|(to, &from)| *to = from as _);
            let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
            let socket = OwnedFd::from_raw_fd(check(libc::socket(libc::AF_UNIX, kind, 0))?);
            check(libc::connect(
                socket.as_raw_fd(),
                (&raw const address).cast(),
                size_of_val(&address) as _,
            ))?;
            Ok(socket)
        }
    }
}

fn send(socket: &OwnedFd, greeting: &Greeting, file: &File) -> io::Result<()> {
    let mut data = libc::iovec {
        iov_base: greeting.as_ptr().cast_mut().cast(),
        iov_len: size_of_val(greeting),
    };
    let mut ancillary = [0u64; 4];
    // SAFETY: `ancillary` is aligned and has room for one header and one descriptor.
    unsafe {
        let mut message: libc::msghdr = std::mem::zeroed();
        (message.msg_iov, message.msg_iovlen) = (&mut data, 1);
        (message.msg_control, message.msg_controllen) =
            (ancillary.as_mut_ptr().cast(), libc::CMSG_SPACE(4) as _);
        let header = libc::CMSG_FIRSTHDR(&message);
        ((*header).cmsg_level, (*header).cmsg_type) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        (*header).cmsg_len = libc::CMSG_LEN(4) as _;
        libc::CMSG_DATA(header).cast::<libc::c_int>().write_unaligned(file.as_raw_fd());
        check(libc::sendmsg(socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL) as _).map(drop)
    }
}
