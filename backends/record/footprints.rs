//! How to tell from a process's mapped files that it uses a GPU, and through which API.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "recording needs Linux"))]

/// One way in which an API shows. Each pattern is a glob for the last part of a path.
///
/// Programs link many libraries that they never call, so it names what only use loads: a driver,
/// or a device.
pub struct Footprint {
    /// All of these are mapped.
    pub with: &'static [&'static str],
    /// None of these is: they are other APIs' drivers, which load the same files.
    pub without: &'static [&'static str],
}

impl Footprint {
    /// One file is enough.
    pub const fn of(file: &'static [&'static str; 1]) -> Self {
        Self { with: file, without: &[] }
    }

    pub(super) fn is_among(&self, file_names: &[&str]) -> bool {
        let is_mapped = |glob: &&str| {
            let glob = wildmatch::WildMatch::new(glob);
            file_names.iter().any(|name| glob.matches(name))
        };
        self.with.iter().all(is_mapped) && !self.without.iter().any(is_mapped)
    }
}

/// The APIs that gpuscope does not trace.
pub(super) const UNTRACED_APIS: &[(&str, &[Footprint])] = &[
    (
        "Vulkan",
        &[
            Footprint::of(&["libvulkan_*.so*"]),
            Footprint::of(&["amdvlk*.so*"]),
            Footprint::of(&["libvk_swiftshader.so*"]),
            Footprint { with: &["libvulkan.so*", "libnvidia-glcore.so*"], without: &[] },
            Footprint { with: &["libvulkan.so*", "libnvidia-eglcore.so*"], without: &[] },
        ],
    ),
    (
        "OpenGL",
        &[
            Footprint::of(&["*_dri.so"]),
            Footprint { with: &["libgallium-*.so"], without: &["*_drv_video.so"] },
            Footprint { with: &["libnvidia-glcore.so*", "nvidiactl"], without: &["libvulkan.so*"] },
            Footprint {
                with: &["libnvidia-eglcore.so*", "nvidiactl"],
                without: &["libvulkan.so*"],
            },
        ],
    ),
    ("Level Zero", &[Footprint::of(&["libze_intel_gpu.so*"])]),
    ("VA-API", &[Footprint::of(&["*_drv_video.so"])]),
    ("NVENC", &[Footprint::of(&["libnvidia-encode.so*"])]),
];
