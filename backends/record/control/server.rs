//! The recorder's end of `gpuscope control`. Nothing here waits for a caller.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::socket::{ControlMessage, MsgFlags, getsockopt, sendmsg, sockopt};

use super::messages::{Answer, Request, SOCKET_FILE, State, abstract_address};
use crate::store::snapshot::Snapshot;
use crate::{Error, Result};

/// How long a caller may take to send its request, or to take a part of its answer.
const PATIENCE: Duration = Duration::from_secs(10);
const MOST_AT_ONCE: usize = 64;

pub struct Server {
    sockets: Vec<UnixListener>,
    /// Those whose request has not arrived yet.
    silent: Vec<Caller>,
}

pub struct Caller {
    connection: UnixStream,
    pub called_at: Instant,
}

impl Server {
    /// Listens wherever it can. A caller that finds neither socket says so.
    pub fn bind(folder: &Path) -> Self {
        let first = UnixListener::bind(folder.join(SOCKET_FILE));
        let second = abstract_address(folder).and_then(|address| UnixListener::bind_addr(&address));
        let sockets = [first, second].into_iter().flatten();
        let sockets = sockets.filter(|socket| socket.set_nonblocking(true).is_ok()).collect();
        Self { sockets, silent: Vec::new() }
    }

    /// The requests that have arrived.
    pub fn take_requests(&mut self) -> Vec<(Request, Caller)> {
        self.accept();
        let mut requests = Vec::new();
        for mut caller in std::mem::take(&mut self.silent) {
            match caller.read_request() {
                Ok(Some(request)) => requests.push((request, caller)),
                Ok(None) => caller.refuse(Error::unimplemented("it does not know this request")),
                Err(error) if error.kind() != ErrorKind::WouldBlock => {}
                Err(_) if caller.called_at.elapsed() > PATIENCE => {}
                Err(_) => self.silent.push(caller),
            }
        }
        requests
    }

    fn accept(&mut self) {
        for socket in &self.sockets {
            for connection in socket.incoming().map_while(io::Result::ok).take(MOST_AT_ONCE) {
                if connection.set_nonblocking(true).is_err() {
                    continue;
                }
                let peer = getsockopt(&connection, sockopt::PeerCredentials);
                let caller = Caller { connection, called_at: Instant::now() };
                if !peer.is_ok_and(|peer| peer.uid() == nix::unistd::geteuid().as_raw()) {
                    caller.refuse(Error::failed_precondition("only its own user can control it"));
                } else if self.silent.len() < MOST_AT_ONCE {
                    self.silent.push(caller);
                }
            }
        }
    }
}

impl Caller {
    fn read_request(&mut self) -> io::Result<Option<Request>> {
        let mut byte = [0];
        self.connection.read_exact(&mut byte)?;
        // One that has given up, as on a stopped recorder, was told that nothing was done.
        if matches!(self.connection.read(&mut [0]), Ok(0)) {
            return Err(ErrorKind::ConnectionAborted.into());
        }
        Ok(Request::from_byte(byte[0]))
    }

    pub fn refuse(self, error: Error) {
        // A caller that has gone needs no answer, here and below.
        let _ = self.send(&Err(error), None);
    }

    pub fn answer(self, state: State) {
        let _ = self.send(&Ok(Answer { state, ..Answer::default() }), None);
    }

    /// This one can block.
    pub fn answer_with(self, state: State, snapshot: &Snapshot) {
        let ending_bytes = snapshot.ending.len() as u64;
        let answer = Answer { state, file_bytes: snapshot.length, ending_bytes };
        let _ = self.connection.set_nonblocking(false);
        let _ = self.connection.set_write_timeout(Some(PATIENCE));
        let _ = self.send(&Ok(answer), Some(snapshot));
    }

    fn send(mut self, answer: &Result<Answer>, snapshot: Option<&Snapshot>) -> io::Result<()> {
        let descriptors: Vec<_> = snapshot.iter().map(|it| it.file.as_raw_fd()).collect();
        let attached = [ControlMessage::ScmRights(&descriptors)];
        let socket = self.connection.as_raw_fd();
        sendmsg::<()>(socket, &[IoSlice::new(&[0])], &attached, MsgFlags::MSG_NOSIGNAL, None)?;
        let mut line = serde_json::to_vec(answer)?;
        line.push(b'\n');
        self.connection.write_all(&line)?;
        self.connection.write_all(snapshot.map_or(&[], |it| &it.ending))
    }
}
