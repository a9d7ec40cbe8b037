//! The names that compilers give to GPUs.

use std::borrow::Cow;

/// A target without its triple: `gfx90a:xnack-` of `amdgcn-amd-amdhsa-unknown-gfx90a:xnack-`.
pub(crate) fn target_id(target: &str) -> Cow<'_, str> {
    if let Some(dash) = target.find("-gfx").or_else(|| target.find("-sm_")) {
        return target[dash + 1..].into();
    }
    // A triple can name the processor itself: `amdgpu9.0a` is gfx90a, while `amdgpu9.4` is a family.
    let version = target.split('-').next().and_then(|it| it.strip_prefix("amdgpu"));
    if let Some((major, minor)) = version.and_then(|it| it.split_once('.'))
        && minor.len() == 2
    {
        let features = target.find(':').map_or("", |colon| &target[colon..]);
        return format!("gfx{major}{minor}{features}").into();
    }
    target.split_once("--").map_or(target, |(_, id)| id).into()
}
