//! A stream that holds the definitions which its events need.
//!
//! The recorder reads streams in no order, so each repeats the devices and HIP's function names.

use foldhash::HashSet;

use super::caller::{self, Caller};
use super::gpus::Gpus;
use super::messages::{HipFunction, HsaTransfer};
use crate::process::Process;
use crate::python;
use crate::stream::Stream;

pub struct Channel {
    pub stream: Stream,
    named_functions: HashSet<u32>,
    /// Spares most launches the set.
    last_function: u32,
}

impl Channel {
    pub fn new(process: &Process, gpus: &Gpus) -> Self {
        let mut stream = process.new_stream();
        for gpu in &gpus.0 {
            stream.send(&gpu.facts);
        }
        Self { stream, named_functions: HashSet::default(), last_function: 0 }
    }

    /// Call it before sending an event of this caller.
    #[inline(always)]
    pub fn define_caller(&mut self, caller: Caller) {
        if caller.function != self.last_function {
            self.name_other_function(caller.function);
        }
        python::define_in(&mut self.stream, caller.stack);
    }

    #[inline(never)]
    fn name_other_function(&mut self, function: u32) {
        self.last_function = function;
        if function != 0
            && self.named_functions.insert(function)
            && let Some(name) = caller::name_of(function)
        {
            self.stream.send(&HipFunction { id: function.into(), name });
        }
    }

    pub fn send_transfer(&mut self, transfer: HsaTransfer, caller: Caller) {
        self.define_caller(caller);
        self.stream.send(&HsaTransfer {
            thread: caller.thread.into(),
            function: caller.function.into(),
            call: caller.call,
            host_ns: caller.host_ns,
            stack: caller.stack,
            ..transfer
        });
    }
}
