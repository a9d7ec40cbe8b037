//! Keeps several loads running, and lets each work in turn for a fraction of a second.
//!
//! A machine's speed wanders by more than a paused recorder costs, and in short turns all loads
//! see the same of it. A load connects to the socket in `TURNS` once it has warmed up. For each
//! byte that it reads, it works and answers with a line: the nanoseconds of one unit.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

struct Load {
    child: Child,
    socket: BufReader<UnixStream>,
    total_ns: f64,
}

impl Load {
    fn connect(mut child: Child, listener: &UnixListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        loop {
            if let Ok((socket, _)) = listener.accept() {
                return Self { child, socket: BufReader::new(socket), total_ns: 0.0 };
            }
            assert!(child.try_wait().unwrap().is_none(), "a load ended before its first turn");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    fn take_turn(&mut self) -> f64 {
        self.socket.get_mut().write_all(b"\n").unwrap();
        let mut answer = String::new();
        self.socket.read_line(&mut answer).unwrap();
        answer.trim().parse().expect("a load ended during its turn")
    }
}

/// Loads that have had their turns. Dropping it waits for them, which can take nsys a minute.
pub struct Ending(Vec<Child>);

impl Drop for Ending {
    fn drop(&mut self) {
        for child in &mut self.0 {
            assert!(child.wait().unwrap().success());
        }
    }
}

/// The mean nanoseconds of a unit, for each line. A median would hide what sampling costs.
pub fn mean_times(lines: &[Vec<String>], turns: usize) -> (Vec<f64>, Ending) {
    let sockets = tempfile::tempdir().unwrap();
    let mut started = Vec::new();
    for (number, line) in lines.iter().enumerate() {
        let path = sockets.path().join(number.to_string());
        let listener = UnixListener::bind(&path).unwrap();
        let mut command = Command::new(&line[0]);
        command.args(&line[1..]).env("TURNS", path).stdout(Stdio::null());
        started.push((command.spawn().expect(&line[0]), listener));
    }
    let mut loads: Vec<_> =
        started.into_iter().map(|(child, listener)| Load::connect(child, &listener)).collect();

    // The first turn falls among the others' start-ups.
    for load in &mut loads {
        load.take_turn();
    }
    for _ in 0..turns {
        for load in &mut loads {
            load.total_ns += load.take_turn();
        }
    }

    let times = loads.iter().map(|load| load.total_ns / turns as f64).collect();
    // Closing its socket ends a load.
    (times, Ending(loads.into_iter().map(|load| load.child).collect()))
}
