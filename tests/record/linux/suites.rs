//! Other projects' test suites give the same results with and without the recorder.

use std::process::{Command, Output};

use super::run::Run;
use crate::common::{installed, stdout};

#[test]
#[ignore = "needs an OpenCL runtime and pyopencl"]
fn pyopencl_passes_the_same_tests() {
    let (python, tests) = (
        installed("GPUSCOPE_TEST_PYTHON"),
        installed("GPUSCOPE_TEST_PYOPENCL").join("test_wrapper.py"),
    );
    let arguments =
        ["-m", "pytest", "-q", "-rA", "-p", "no:cacheprovider", tests.to_str().unwrap()];
    let verdicts = |output: &Output| -> Vec<String> {
        let lines = String::from_utf8_lossy(&output.stdout).into_owned();
        let verdicts = lines.lines().filter(|line| {
            ["PASSED ", "FAILED ", "ERROR "].iter().any(|word| line.starts_with(word))
        });
        verdicts
            .map(|line| {
                format!(
                    "{} {}",
                    &line[..6],
                    line.split("::").nth(1).unwrap().split('[').next().unwrap()
                )
            })
            .collect()
    };
    let alone = Command::new(&python).args(arguments).env("PYOPENCL_TEST", "0").output().unwrap();
    let run = Run::of(&[], &python, &arguments).env("PYOPENCL_TEST", "0").finish();
    assert!(verdicts(&alone).len() > 30, "{}", String::from_utf8_lossy(&alone.stdout));
    assert_eq!((run.output.status, verdicts(&run.output)), (alone.status, verdicts(&alone)));
    assert!(run.kernels().len() > 3 && run.report().complete);
}

#[test]
#[ignore = "needs an OpenCL runtime and piglit"]
fn piglit_gives_the_same_verdicts() {
    let listing = stdout(Command::new("dpkg-query").args(["-L", "piglit"]));
    let programs: Vec<_> = listing
        .lines()
        .filter(|path| path.contains("/bin/cl-api-") || path.contains("/bin/cl-custom-"))
        .collect();
    let verdict = |output: &Output| {
        let stdout = String::from_utf8_lossy(&output.stdout);
        (
            output.status.code(),
            stdout.lines().rfind(|line| line.starts_with("PIGLIT:")).map(String::from),
        )
    };
    let (folder, mut passed) = (tempfile::tempdir().unwrap(), 0);
    for program in programs {
        let alone = verdict(&Command::new(program).current_dir(&folder).output().unwrap());
        assert_eq!(verdict(&Run::of(&[], program, &[]).finish().output), alone, "{program}");
        passed += u32::from(alone.1.is_some_and(|line| line.contains("pass")));
    }
    assert!(passed >= 30, "{passed}");
}

#[test]
#[ignore = "needs an OpenCL runtime and clblast-tests"]
fn clblast_prints_the_same_results() {
    assert_eq!(
        Run::of(&[], "clblast_test_xdot", &["-q"]).succeed().stdout(),
        stdout(Command::new("clblast_test_xdot").arg("-q"))
    );
}
