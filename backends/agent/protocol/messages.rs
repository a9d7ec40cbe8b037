//! The messages that belong to no traced API.

use super::wire;

wire::messages! {
    /// Opens every stream.
    Definition "hello" Hello {
        pid: u64,
        name: String,
        /// These three are from its `Launch`.
        rank: Option<u64>,
        ranks: Option<u64>,
        job: Option<u64>,
    }

    /// Something that the profile will lack, or that its reader should know.
    Definition "remark" Remark {
        is_loss: u64,
        text: String,
    }

    /// What the process enqueued during pauses is over, or lies ahead of a recorded command on an
    /// in-order queue.
    Event "caught_up" CaughtUp {
        thread: u64,
        host_ns: u64,
    }

    /// A line of Python, and the stack that called its function. Each stream repeats those that it
    /// needs, outermost first.
    Definition "python_stack" PythonStack {
        id: u64,
        prefix: u64,
        function: String,
        file: String,
        line: u64,
    }

    /// A time between a thread's GPU calls, and the stack that samples found in it.
    Event "python_sample" PythonSample {
        thread: u64,
        stack: u64,
        begin_ns: u64,
        end_ns: u64,
    }
}
