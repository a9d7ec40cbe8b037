//! Running on recorded machines: their dumps, and the fake driver that serves them.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{installed, succeed};

/// A file that the suite built or unpacked.
pub fn prepared(name: &str) -> PathBuf {
    let path = installed("GPUSCOPE_TOPOLOGY_SUITE").join(name);
    assert!(path.exists(), "{} is missing", path.display());
    path
}

/// Makes `command` see `machine` as its own, with the real HSA runtime on its library path.
pub fn on_machine<'a>(command: &'a mut Command, machine: &Path) -> &'a mut Command {
    command
        .env("LD_PRELOAD", prepared("fakekfd.so"))
        .env("LD_LIBRARY_PATH", installed("GPUSCOPE_ROCR").join("lib"))
        .env("FAKEKFD_TOPOLOGY", machine)
}

/// Runs the calling test again, in a process that `prepare` sets up. True in that process.
pub fn in_own_process(prepare: impl FnOnce(&mut Command)) -> bool {
    const MARK: &str = "GPUSCOPE_TEST_OWN_PROCESS";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    let thread = std::thread::current();
    command.args([thread.name().unwrap(), "--exact", "--include-ignored", "--nocapture"]);
    prepare(command.env(MARK, "1"));
    let report = String::from_utf8(succeed(&mut command).stdout).unwrap();
    assert!(report.contains("1 passed"), "{report}");
    false
}

/// Compiles C source into `output`.
pub fn compile(source: &str, arguments: &[&str], output: &Path) {
    let file = output.with_extension("c");
    std::fs::write(&file, source).unwrap();
    succeed(Command::new("cc").arg(file).args(arguments).arg("-o").arg(output));
}

/// Has the C compiler check that each expression has its value.
pub fn assert_in_c(includes: &str, arguments: &[&str], facts: &[(String, usize)]) {
    let checks: String = facts
        .iter()
        .map(|(expression, value)| format!("_Static_assert({expression} == {value}u, \"\");\n"))
        .collect();
    let folder = tempfile::tempdir().unwrap();
    let source = format!("#include <stddef.h>\n{includes}\n{checks}");
    compile(&source, &[&["-c"], arguments].concat(), &folder.path().join("layout.o"));
}

/// The size of a struct and the offset of each field, as C expressions with Rust's values.
macro_rules! layout {
    ($rust:ty, $c:literal, $($field:ident),*) => {
        vec![
            (format!("sizeof({})", $c), size_of::<$rust>()),
            $((
                format!("offsetof({}, {})", $c, stringify!($field)),
                std::mem::offset_of!($rust, $field),
            )),*
        ]
    };
}
pub(crate) use layout;
