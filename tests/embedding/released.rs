//! The examples of gpuscope 0.2.0 compile unchanged and run, and its plugins load.

use std::path::PathBuf;
use std::process::Command;

use gpuscope::analysis::Profile;

use crate::c_programs::{compile, example};
use crate::common::{repository, stdout};

fn released(path: &str) -> PathBuf {
    repository("tests/released").join(path)
}

#[test]
#[ignore = "needs the examples, the C libraries, a C compiler and OpenCL"]
fn its_runtimes_replay_its_fixture() {
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("run.gscope");
    let c = compile(folder.path(), &released("examples/c/runtime.c"), &["-lgpuscope", "-lOpenCL"]);
    let [from_rust, from_c] =
        [example("released_opencl_runtime"), Command::new(c)].map(|mut runtime| {
            let fixture = repository("fixtures/version-1/opencl-runtime.jsonl");
            let printed = stdout(runtime.arg(&profile).arg("--replay").arg(fixture));
            assert!(Profile::open(&profile).unwrap().is_complete());
            printed
        });
    assert_eq!(from_rust, from_c);

    // As it was built then, it calls the functions that take no sizes.
    let headers = released("include");
    let flags = ["-I", headers.to_str().unwrap(), "-lgpuscope", "-lOpenCL"];
    let built_then = compile(folder.path(), &released("examples/c/runtime.c"), &flags);
    assert!(!stdout(Command::new("nm").arg(&built_then)).contains("_sized"));
    let fixture = repository("fixtures/version-1/opencl-runtime.jsonl");
    assert_eq!(stdout(Command::new(built_then).arg(&profile).arg("--replay").arg(fixture)), from_c);
    assert!(
        from_c.ends_with("1 doubled 4 times is 16\n") && from_c.lines().count() == 7,
        "{from_c}"
    );
}

#[test]
#[ignore = "needs the examples and a C compiler"]
fn its_plugin_conforms_with_its_own_header_and_with_todays() {
    let folder = tempfile::tempdir().unwrap();
    let headers = released("include");
    let with_old_header = ["-shared", "-fPIC", "-I", headers.to_str().unwrap()];
    for arguments in [&with_old_header[..], &with_old_header[..2]] {
        let plugin = compile(folder.path(), &released("examples/c/plugin.c"), arguments);
        let printed = stdout(example("released_conformance").arg(plugin));
        for part in ["passed   clock", "passed   topology", "passed   metrics"] {
            assert!(printed.contains(part), "{printed}");
        }
    }
}

#[test]
#[ignore = "needs the examples"]
fn its_async_sink_writes_every_command() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(stdout(example("released_async_sink").arg(file.path())), "1000 lines\n");
}
