//! `signal-witness`, a process that stands beside the profiled program and notes its signals.
//!
//! `backends/record/witness.rs` says why, and starts it with every signal blocked. It is a program
//! of its own so that `pidof gpuscope` and `killall gpuscope` do not find it.
//!
//! Standard input is a socket to the recorder, and standard output a `signalfd`. A request is a pid:
//! - zero asks for the signals since the last request, and a record of zeros ends the answer;
//! - any other is that of a stopped program, for whose sake the recorder is about to stop too.

#[cfg(target_os = "linux")]
fn main() -> std::io::Result<()> {
    use std::fs::File;
    use std::io::{ErrorKind, Read, Write};
    use std::os::fd::FromRawFd;
    use std::os::unix::net::UnixStream;
    use std::time::Duration;

    const RECORD_BYTES: usize = size_of::<libc::signalfd_siginfo>();
    const LOOK_EVERY: Duration = Duration::from_millis(50);

    let recorder = std::os::unix::process::parent_id();
    // SAFETY: nothing else here uses the standard streams, or any descriptor that was inherited.
    let (mut socket, mut signals) = unsafe {
        // A pipe that stayed open here would keep its reader waiting.
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        (UnixStream::from_raw_fd(0), File::from_raw_fd(1))
    };
    let mut stopped_program = 0;
    loop {
        socket.set_read_timeout(if stopped_program == 0 { None } else { Some(LOOK_EVERY) })?;
        let mut request = [0; 4];
        match socket.read_exact(&mut request) {
            Ok(()) => stopped_program = u32::from_ne_bytes(request),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => return Ok(()),
        }
        if stopped_program == 0 {
            let mut record = [0; RECORD_BYTES];
            while signals.read_exact(&mut record).is_ok() {
                socket.write_all(&record)?;
            }
            socket.write_all(&[0; RECORD_BYTES])?;
        } else if is_stopped(recorder) && !is_stopped(stopped_program) {
            // Someone has continued or killed the program alone.
            // SAFETY: the call takes two numbers.
            unsafe { libc::kill(recorder as i32, libc::SIGCONT) };
        }
    }
}

#[cfg(target_os = "linux")]
fn is_stopped(pid: u32) -> bool {
    let status = std::fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    String::from_utf8_lossy(&status).contains("\nState:\tT")
}

#[cfg(not(target_os = "linux"))]
fn main() {}
