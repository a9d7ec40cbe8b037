//! Running programs on `stand_in_opencl.c`, a driver whose every count is known.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::LazyLock;

use super::run::{Run, program};

/// A folder for `OCL_ICD_VENDORS` that names the stand-in alone. The CUDA toolkit's loader needs
/// the last slash.
pub static VENDORS: LazyLock<PathBuf> = LazyLock::new(|| {
    let driver = program("stand_in_opencl");
    let folder = driver.with_file_name("stand-in-vendors/");
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("stand-in.icd"), format!("{}\n", driver.display())).unwrap();
    folder
});

pub fn on_stand_in(program: impl AsRef<OsStr>, arguments: &[&str]) -> Run {
    Run::of(&[], program, arguments).env("OCL_ICD_VENDORS", &*VENDORS)
}

/// Runs `steps.c`.
pub fn steps(steps: &str) -> Run {
    on_stand_in(program("steps"), &steps.split_whitespace().collect::<Vec<_>>())
}
