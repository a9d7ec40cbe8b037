//! `gpuscope kernels`

use std::process::Command;

use gpuscope::profile::{KernelInfo, ProgramInfo};
use gpuscope::sinks::FileSink;

use crate::code_objects::{FIXTURES, code_object, fixture, note};
use crate::common::{self, failure, json, stdout};
use crate::runtime::Runtime;

fn kernels(arguments: &[&str]) -> Command {
    let mut command = common::gpuscope();
    command.arg("kernels").args(arguments).current_dir(common::repository("fixtures/embedding"));
    command
}

#[test]
fn each_kind_of_file_is_listed() {
    let tables = [FIXTURES[0], FIXTURES[3], FIXTURES[4]].map(|name| stdout(&mut kernels(&[name])));
    common::snapshot("embedding-kernels-tables", &tables.join("\n"));
    let listing = stdout(&mut kernels(&["tiles.hipfb", "--target", "gfx1100", "--format", "json"]));
    common::snapshot("embedding-kernels-json", &listing);
}

#[test]
fn a_profile_lists_each_build_once_and_names_stay_text() {
    let (runtime, file) = (Runtime::new(), tempfile::NamedTempFile::new().unwrap());
    let profiling = runtime.start(FileSink::create(&file).unwrap());
    let name = "=a\n\u{1b}[31m</script>";
    for options in ["-DN=1", "-DN=2", "-DN=2"] {
        let (hash, build_options) = (Some("00ff".into()), Some(options.into()));
        let info =
            ProgramInfo { hash, build_options, build_ns: Some(31_000_000), ..Default::default() };
        let kernel =
            KernelInfo { name: name.into(), local_bytes: Some(2048), ..Default::default() };
        runtime.profiler.program_with(info).kernel_with(kernel);
    }
    profiling.stop().unwrap();
    let path = file.path().to_str().unwrap();
    common::snapshot("embedding-kernels-profile", &stdout(&mut kernels(&[path])));
    assert_eq!(json(&mut kernels(&[path, "--format", "json"]))["kernels"][2]["name"], name);

    file.as_file().set_len(file.as_file().metadata().unwrap().len() - 5).unwrap();
    assert!(stdout(&mut kernels(&[path])).contains("\n! incomplete"));
}

#[test]
fn a_wrong_file_or_target_is_named() {
    assert!(failure(&mut kernels(&["absent.hsaco"]), 1).contains("absent.hsaco: "));
    assert!(
        failure(&mut kernels(&["tiles.hip"]), 1)
            .contains("tiles.hip: this is not an AMDGPU code object")
    );
    assert!(
        failure(&mut kernels(&["tiles.ptx", "--target", "gfx942"]), 1)
            .contains("no program is for gfx942")
    );
    failure(&mut kernels(&[]), 2);
}

#[test]
fn a_long_name_is_short_in_the_table() {
    let names = ["x".repeat(10_000), "short".into()];
    let kernels_of = names.iter().map(|name| vec![(".name", name.as_str().into())]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, code_object(&[&note(kernels_of)])).unwrap();
    let table = stdout(kernels(&[]).arg(file.path()));
    let widths = table.lines().take(3).map(|line| line.chars().count());
    assert_eq!(widths.collect::<Vec<_>>(), [81, 82, 82]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_pipe_is_read_and_an_endless_device_is_not() {
    let (pipe, mut input) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut input, &fixture(FIXTURES[2])).unwrap();
    drop(input);
    assert!(stdout(kernels(&["/dev/stdin"]).stdin(pipe)).contains("gfx1100"));
    assert!(failure(&mut kernels(&["/dev/zero"]), 1).contains("/dev/zero: this is not"));
}
