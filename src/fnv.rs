//! The hash behind the kinds of messages and the tokens of jobs. The agent compiles this file too.

/// 32-bit FNV-1a, which unlike the hashing crates works at compile time. Profiles store its values.
pub const fn fnv1a(text: &str) -> u32 {
    let mut hash: u32 = 0x811C_9DC5;
    let mut index = 0;
    while index < text.len() {
        hash = (hash ^ text.as_bytes()[index] as u32).wrapping_mul(0x0100_0193);
        index += 1;
    }
    hash
}
