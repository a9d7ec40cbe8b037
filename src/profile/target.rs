//! The names that compilers give to GPUs.

use std::borrow::Cow;

/// The chip that a target is for, in lower case. `gfx1250-strict` is a gfx1250 with fewer instructions.
pub(crate) fn processor_of(target: &str) -> String {
    let target = target.trim().to_ascii_lowercase();
    let id = target_id(&target);
    id.split([':', '+']).next().unwrap_or_default().trim_end_matches("-strict").into()
}

/// A target without its triple: `gfx90a:xnack-` of `amdgcn-amd-amdhsa-unknown-gfx90a:xnack-`.
pub(crate) fn target_id(target: &str) -> Cow<'_, str> {
    if let Some(dash) = target.find("-gfx").or_else(|| target.find("-sm_")) {
        return target[dash + 1..].into();
    }
    // A triple can name the processor itself: `amdgpu9.0a` is gfx90a, and `amdgpu9.4` gfx9-4-generic.
    let version = target.split('-').next().and_then(|it| it.strip_prefix("amdgpu"));
    if let Some(version) = version.filter(|it| !it.is_empty()) {
        let features = target.find(':').map_or("", |colon| &target[colon..]);
        return match version.split_once('.') {
            Some(("12", "50s")) => format!("gfx1250-strict{features}"),
            Some((major, minor)) if minor.len() == 2 => format!("gfx{major}{minor}{features}"),
            _ => format!("gfx{}-generic{features}", version.replace('.', "-")),
        }
        .into();
    }
    target.split_once("--").map_or(target, |(_, id)| id).into()
}
