//! Takes the agents' connections, each of which brings one greeting.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use nix::errno::Errno;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, getsockopt, recvmsg, sockopt};
use nix::unistd::Pid;

use super::protocol::control::{Control, Greeting};

/// An agent sends as soon as it has connected. Only a stranger would keep more than this waiting.
const MOST_WAITING: usize = 256;

/// What one connection brought.
pub(super) struct Arrival {
    /// As this process sees it, which inside a container is not what the agent would say.
    pub pid: Pid,
    pub greeting: Greeting,
    pub file: Option<File>,
}

pub(super) struct Listener {
    sockets: Vec<UnixListener>,
    password: u64,
    /// Connections whose greeting has not arrived yet.
    waiting: VecDeque<UnixStream>,
}

impl Listener {
    pub fn bind(path: &Path, control: &Control) -> io::Result<Self> {
        let mut sockets = vec![UnixListener::bind(path)?];
        // A sandbox can forbid the second. What an agent then cannot send is counted.
        if let Ok(second) =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(control.second_socket())?)
        {
            sockets.push(second);
        }
        for socket in &sockets {
            socket.set_nonblocking(true)?;
        }
        Ok(Self { sockets, password: control.password.load(Relaxed), waiting: VecDeque::new() })
    }

    /// Gives `take` all that has arrived.
    pub fn accept(&mut self, mut take: impl FnMut(Arrival)) {
        for index in 0..self.sockets.len() {
            while let Ok((connection, _)) = self.sockets[index].accept() {
                self.receive(connection, &mut take);
            }
        }
        // Last, so that no ring is known without the one before it.
        for connection in std::mem::take(&mut self.waiting) {
            self.receive(connection, &mut take);
        }
    }

    fn receive(&mut self, connection: UnixStream, take: &mut impl FnMut(Arrival)) {
        match read_greeting(&connection, self.password) {
            Ok(Some(arrival)) => take(arrival),
            Err(Errno::EAGAIN | Errno::EINTR) => {
                if self.waiting.len() == MOST_WAITING {
                    self.waiting.pop_front();
                }
                self.waiting.push_back(connection);
            }
            Ok(None) | Err(_) => {}
        }
    }
}

/// `None` if the connection is not from an agent, or was closed with nothing sent.
fn read_greeting(connection: &UnixStream, password: u64) -> nix::Result<Option<Arrival>> {
    let mut words = [[0; 8]; Greeting::WORDS];
    let file = receive_with_file(connection, words.as_flattened_mut(), MsgFlags::MSG_DONTWAIT)?;
    let Some(greeting) = Greeting::from_words(words.map(u64::from_ne_bytes), password) else {
        return Ok(None);
    };
    let pid = getsockopt(connection, sockopt::PeerCredentials).map_or(0, |peer| peer.pid());
    Ok(Some(Arrival { pid: Pid::from_raw(pid), greeting, file }))
}

/// Receives bytes, and the file that is attached to them, unless this process has no descriptor left.
pub(super) fn receive_with_file(
    connection: &UnixStream,
    bytes: &mut [u8],
    flags: MsgFlags,
) -> nix::Result<Option<File>> {
    let mut ancillary = nix::cmsg_space!(RawFd);
    let mut buffers = [IoSliceMut::new(bytes)];
    let flags = flags | MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(connection.as_raw_fd(), &mut buffers, Some(&mut ancillary), flags)?;
    let mut files = Vec::new();
    for control_message in message.cmsgs().into_iter().flatten() {
        if let ControlMessageOwned::ScmRights(descriptors) = control_message {
            // SAFETY: the kernel has just made these descriptors for us.
            files.extend(descriptors.into_iter().map(|it| unsafe { File::from_raw_fd(it) }));
        }
    }
    Ok(files.pop())
}
