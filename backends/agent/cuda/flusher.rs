//! The thread that flushes CUPTI on a timer and at exit. Where no hook does, it also follows pauses.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use super::channel::Channel;
use super::collector::{Collector, Level};
use super::driver::Driver;
use super::exit::{self, ExitRequest};
use super::protocol::messages::CuFlushed;
use super::reentry::Inside;
use super::tracer::Tracer;
use crate::follower::Follower;
use crate::os;
use crate::process::{Process, with_process};

const FLUSH_EVERY: Duration = Duration::from_millis(100);
const FOLLOW_EVERY: Duration = Duration::from_millis(2);

pub struct Flusher {
    pub process: &'static Process,
    pub driver: &'static Driver,
    pub collector: &'static Collector,
    pub follower: Option<Follower>,
}

impl Flusher {
    pub fn spawn(self) -> Result<(), String> {
        let exit_requests = exit::requests(self.process);
        let spawned = os::spawn(move || {
            let _inside = Inside::enter();
            with_process(|_| self.run(&exit_requests));
        });
        spawned.map_err(|error| format!("no thread could start to flush it: {error}"))
    }

    fn run(mut self, exit_requests: &Receiver<ExitRequest>) {
        let channel = Channel::of(self.process);
        let mut request = None;
        while request.is_none() {
            request = self.sleep(exit_requests);
            self.flush(channel, request.is_some());
        }
        drop(request);
        // CUPTI is being torn down, so it is only called while a thread of the program waits.
        self.follower = None;
        for _request in exit_requests {
            self.flush(channel, true);
        }
    }

    fn flush(&self, channel: &Channel, is_last: bool) {
        Tracer::tend_counters(is_last);
        // Until the driver has started, CUPTI has nothing to give.
        if channel.send_devices(self.driver) {
            self.collector.flush(is_last);
        } else if is_last {
            channel.send(&CuFlushed { is_last: 1, ..CuFlushed::default() });
        }
        channel.flush();
        self.process.flush();
    }

    /// Sleeps until the next flush is due, or the process exits.
    fn sleep(&mut self, exit_requests: &Receiver<ExitRequest>) -> Option<ExitRequest> {
        let step = if self.follower.is_some() { FOLLOW_EVERY } else { FLUSH_EVERY };
        let began = Instant::now();
        while began.elapsed() < FLUSH_EVERY {
            if let Ok(request) = exit_requests.recv_timeout(step) {
                return Some(request);
            }
            if let Some(follower) = &mut self.follower {
                follower.follow(|is_recording| {
                    self.collector.aim_for(if is_recording { Level::Work } else { Level::Nothing });
                });
            }
        }
        None
    }
}
