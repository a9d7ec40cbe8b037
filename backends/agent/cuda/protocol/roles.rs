//! Which of CUDA's functions are traced, and what a call of each means.

use super::layout::RUNTIME;

/// What a wait is for. Its record does not say which one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Stream,
    /// A stream, where each thread has a default one of its own.
    StreamOfThread,
    Context,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It gives one command.
    Launch,
    /// It gives one copy, and does not wait for it.
    AsyncCopy,
    /// It can give several.
    Batch,
    /// It gives a copy, and can wait for it.
    BlockingCopy,
    Wait(Option<Scope>),
    /// What it does leaves no record, so the profile names it.
    Unseen,
    /// It allocates managed memory, whose migration leaves no record.
    AllocateManaged,
    NewStream,
    /// It makes a stream wait for something other than its own commands.
    Dependency,
}

pub const MANAGED_MEMORY_NOTE: &str = "the program uses managed memory, whose page migration is not traced and lengthens the kernel that causes it";

pub fn unseen_note(function: &str) -> String {
    format!("the program called {}, whose work is not traced", plain_name(function))
}

/// Without the version, or the variant for default streams, that follows an underscore.
pub fn plain_name(name: &str) -> &str {
    name.split('_').next().unwrap_or_default()
}

/// `None` if the function, of the driver or of the runtime, is not traced.
pub fn role_of(name: &str) -> Option<Role> {
    const UNSEEN: [&str; 4] =
        ["LaunchHostFunc", "MemBatchDecompress", "MemDiscardAndPrefetch", "MemPrefetch"];
    const DEPENDENCIES: [&str; 4] =
        ["StreamWait", "StreamAddCallback", "StreamBatchMemOp", "WaitExternalSemaphores"];
    let is_per_thread = name.contains("_ptsz");
    let name = plain_name(name);
    let verb = name.strip_prefix("cuda").or(name.strip_prefix("cu"))?;
    let is_copy = verb.starts_with("Memcpy");
    Some(match verb {
        "StreamSynchronize" if is_per_thread => Role::Wait(Some(Scope::StreamOfThread)),
        "StreamSynchronize" => Role::Wait(Some(Scope::Stream)),
        "CtxSynchronize" | "DeviceSynchronize" => Role::Wait(Some(Scope::Context)),
        _ if verb.contains("StreamCreate") => Role::NewStream,
        _ if DEPENDENCIES.iter().any(|start| verb.starts_with(start)) => Role::Dependency,
        "MemAllocManaged" | "MallocManaged" => Role::AllocateManaged,
        "GraphLaunch" | "LaunchCooperativeKernelMultiDevice" => Role::Batch,
        _ if verb.ends_with("Synchronize") => Role::Wait(None),
        _ if UNSEEN.iter().any(|start| verb.starts_with(start)) => Role::Unseen,
        _ if is_copy && verb.contains("Batch") => Role::Batch,
        _ if is_copy && !verb.contains("Async") => Role::BlockingCopy,
        _ if is_copy => Role::AsyncCopy,
        _ if verb.starts_with("Launch") || verb.starts_with("Memset") => Role::Launch,
        _ => return None,
    })
}

/// One number for each function, since the driver and the runtime both count theirs from 1.
#[inline]
pub fn function_key(kind: u64, number: u64) -> u64 {
    u64::from(kind == RUNTIME) << 32 | number
}
