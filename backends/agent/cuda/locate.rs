//! Finds the libcupti that suits the program.

use std::env;
use std::path::{Path, PathBuf};

/// Names a libcupti to use in place of any that the search would find.
pub const OVERRIDE_VARIABLE: &str = "GPUSCOPE_CUPTI";

/// The libcupti that must be used, if there is no choice. Two copies in one process break each
/// other, so the program's own comes even before the user's.
pub fn required() -> Option<PathBuf> {
    if let Some(own) = loaded_libraries().into_iter().find(|path| is_named(path, "libcupti.so")) {
        return Some(own);
    }
    env::var_os(OVERRIDE_VARIABLE).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// The paths to try, best first. `driver_major` is the newest CUDA that the driver runs.
pub fn search(driver_major: u32) -> Vec<PathBuf> {
    let loaded = loaded_libraries();
    let mut folders = Vec::new();
    for packages in python_environments(&loaded) {
        folders.push(packages.join("nvidia/cu13/lib"));
        folders.push(packages.join("nvidia/cuda_cupti/lib"));
    }
    for toolkit in toolkits(&loaded) {
        folders.extend(["lib64", "lib", "extras/CUPTI/lib64"].map(|folder| toolkit.join(folder)));
    }
    folders.dedup();

    let majors = [13, 12].into_iter().filter(|&major| major <= driver_major);
    let names: Vec<PathBuf> = majors.map(|major| format!("libcupti.so.{major}").into()).collect();
    let mut paths = Vec::new();
    for folder in &folders {
        paths.extend(names.iter().map(|name| folder.join(name)).filter(|path| path.exists()));
    }
    // A bare name makes the dynamic linker search the system's folders.
    paths.extend(names);
    paths
}

/// The folders of packages that the program has loaded a library from. pip puts CUPTI there.
fn python_environments(loaded: &[PathBuf]) -> impl Iterator<Item = &Path> {
    let holds_packages =
        |folder: &&Path| is_named(folder, "site-packages") || is_named(folder, "dist-packages");
    loaded.iter().filter_map(move |library| library.ancestors().find(holds_packages))
}

/// The folders that may be a CUDA toolkit, best first.
fn toolkits(loaded: &[PathBuf]) -> Vec<PathBuf> {
    let mut toolkits = Vec::new();
    for runtime in loaded.iter().filter(|path| is_named(path, "libcudart.so")) {
        // It is in `lib64`, or in `targets/*/lib`, to which `lib64` can be a link.
        for levels_up in [2, 4] {
            if let Some(toolkit) = runtime.ancestors().nth(levels_up) {
                toolkits.push(toolkit.into());
            }
        }
    }
    for variable in ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"] {
        let toolkit = PathBuf::from(env::var_os(variable).unwrap_or_default());
        if toolkit.is_absolute() {
            toolkits.push(toolkit);
        }
    }
    // nvcc links the runtime statically, so its programs load nothing from their toolkit.
    for folder in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        if folder.is_absolute()
            && let Ok(compiler) = folder.join("nvcc").canonicalize()
            && let Some(toolkit) = compiler.ancestors().nth(2)
        {
            toolkits.push(toolkit.into());
        }
    }
    toolkits.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    toolkits
}

fn is_named(path: &Path, prefix: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
}

fn loaded_libraries() -> Vec<PathBuf> {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    let mut paths = Vec::new();
    for line in String::from_utf8_lossy(&maps).lines() {
        if let Some(start) = line.find('/') {
            paths.push(PathBuf::from(&line[start..]));
        }
    }
    paths.dedup();
    paths
}
