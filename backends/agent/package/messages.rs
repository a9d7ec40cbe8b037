//! What the agent tells the recorder about `gpuscope.range`. The recorder compiles this file too.

use super::wire;

wire::messages! {
    Event "package_begin" PackageBegin {
        thread: u64,
        /// Its end has the same. A recursive call, or another thread, can use it meanwhile.
        key: u64,
        is_paused: u64,
        text: String,
        host_ns: u64,
    }

    Event "package_end" PackageEnd {
        thread: u64,
        key: u64,
        host_ns: u64,
    }

    /// Ends a range and those inside it, which begin again when it does.
    Event "package_suspend" PackageSuspend {
        thread: u64,
        key: u64,
        host_ns: u64,
    }
}
