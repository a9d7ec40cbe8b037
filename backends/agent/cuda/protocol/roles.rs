//! Which of CUDA's functions are traced, and what a call of each means.

use super::layout::RUNTIME;

/// What a wait is for. Its record does not say which one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Stream,
    Context,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It gives one command.
    Launch,
    /// It can give several.
    Batch,
    /// It gives a copy, and can wait for it.
    BlockingCopy,
    Wait(Option<Scope>),
    /// What it does leaves no record, so the profile names it.
    Unseen,
}

/// Without the version, or the variant for default streams, that follows an underscore.
pub fn plain_name(name: &str) -> &str {
    name.split('_').next().unwrap_or_default()
}

/// `None` if the function, of the driver or of the runtime, is not traced.
pub fn role_of(name: &str) -> Option<Role> {
    const UNSEEN: [&str; 5] = [
        "LaunchHostFunc",
        "MemBatchDecompress",
        "MemCreate",
        "MemDiscardAndPrefetch",
        "MemPrefetch",
    ];
    let name = plain_name(name);
    let verb = name.strip_prefix("cuda").or(name.strip_prefix("cu"))?;
    let is_copy = verb.starts_with("Memcpy");
    Some(match verb {
        "StreamSynchronize" => Role::Wait(Some(Scope::Stream)),
        "CtxSynchronize" | "DeviceSynchronize" => Role::Wait(Some(Scope::Context)),
        "GraphLaunch" | "LaunchCooperativeKernelMultiDevice" => Role::Batch,
        _ if verb.ends_with("Synchronize") => Role::Wait(None),
        _ if UNSEEN.iter().any(|start| verb.starts_with(start)) => Role::Unseen,
        _ if is_copy && verb.contains("Batch") => Role::Batch,
        _ if is_copy && !verb.contains("Async") => Role::BlockingCopy,
        _ if is_copy || verb.starts_with("Launch") || verb.starts_with("Memset") => Role::Launch,
        _ => return None,
    })
}

/// One number for each function, since the driver and the runtime both count theirs from 1.
#[inline]
pub fn function_key(kind: u64, number: u64) -> u64 {
    u64::from(kind == RUNTIME) << 32 | number
}
