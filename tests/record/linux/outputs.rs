//! A profile's file is never mixed or spoilt, and what `record` says of it is true.

use std::os::unix::process::CommandExt;

use gpuscope::analysis::Profile;
use gpuscope::store::ProfileFile;
use nix::sys::resource::{Resource, setrlimit};

use super::run::Run;
use crate::common::{failure, gpuscope, succeed};

#[test]
fn a_second_recorder_is_refused_the_file_and_runs_nothing() {
    let running = Run::of(&[], "sh", &["-c", "echo ready; read line; true"]).start();
    let mut second = gpuscope();
    second.current_dir(&running.folder).args(["record", "-o", "run.gscope", "--", "touch", "ran"]);
    assert!(failure(&mut second, 1).contains("run.gscope: another recorder is writing this file"));
    let run = running.finish();
    assert!(run.report().complete && run.files() == ["run.gscope"]);
}

#[test]
fn a_profile_that_the_program_removes_or_replaces_is_written_again() {
    for (script, name) in
        [("rm -r out", "out/p.gscope"), ("echo mine >x; mv x out/p.gscope", "out/p.2.gscope")]
    {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("out")).unwrap();
        let arguments = ["record", "-o", "out/p.gscope", "--", "sh", "-c", script];
        let output = succeed(gpuscope().current_dir(&folder).args(arguments));
        assert!(output.stderr.ends_with(format!("wrote {name}\n").as_bytes()));
        assert!(Profile::open(folder.path().join(name)).unwrap().is_complete());
    }
}

#[test]
fn standard_output_by_another_name_is_not_mixed_with_the_programs() {
    for name in ["/dev/stdout", "/dev/fd/1"] {
        let output = succeed(gpuscope().args(["record", "-o", name, "--", "echo", "hello"]));
        assert!(output.stderr.starts_with(b"hello\n"));
        let file = ProfileFile::from_bytes("-", output.stdout).unwrap();
        assert!(Profile::read(file).unwrap().is_complete());
    }
    let refusal = failure(gpuscope().args(["record", "-o", "/dev/stderr", "--", "true"]), 1);
    assert!(refusal.contains("standard error goes there too"));
}

#[test]
fn a_stream_that_fails_is_not_said_to_be_written() {
    let output = succeed(gpuscope().args(["record", "-o", "/dev/full", "--", "true"]));
    let told = String::from_utf8_lossy(&output.stderr);
    assert!(told.contains("No space left on device") && !told.contains("wrote"), "{told}");
}

#[test]
fn a_limit_on_file_sizes_that_leaves_no_room_for_the_agent_is_named() {
    let mut run = Run::of(&[], "true", &[]);
    // SAFETY: the call is safe between fork and exec.
    unsafe { run.command.pre_exec(|| Ok(setrlimit(Resource::RLIMIT_FSIZE, 4096, 4096)?)) };
    assert!(failure(&mut run.command, 1).contains("ulimit -f"));
}

#[test]
fn a_program_that_cannot_start_gives_a_shells_status() {
    failure(&mut Run::of(&[], "no-such-program", &[]).command, 127);
    failure(&mut Run::of(&[], "/etc/passwd", &[]).command, 126);
}

#[test]
fn each_launcher_gives_its_rank_its_size_and_its_job() {
    let slurm = "SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=9 SLURM_STEP_ID=0";
    for (variables, expected) in [
        (slurm.to_owned(), (Some(1), Some(2), true)),
        (format!("{slurm} RANK=0 WORLD_SIZE=2"), (Some(1), Some(2), true)),
        (format!("{slurm} RANK=5 WORLD_SIZE=8 LOCAL_RANK=1"), (Some(5), Some(8), false)),
        (format!("{slurm} RANK=0 WORLD_SIZE=8"), (Some(1), Some(2), true)),
        ("RANK=5 WORLD_SIZE=8".into(), (Some(5), Some(8), false)),
        (
            "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=4 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=2"
                .into(),
            (Some(1), Some(2), false),
        ),
        (
            format!("{slurm} OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1"),
            (Some(1), Some(2), true),
        ),
        (format!("{slurm} RANK=0 WORLD_SIZE=2 TORCHELASTIC_RUN_ID=a"), (Some(0), Some(2), true)),
        (format!("{slurm} PMI_ID=3 PMI_PORT=host:1"), (Some(3), None, false)),
        (
            "RANK=0 WORLD_SIZE=4 OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=4".into(),
            (Some(2), Some(4), false),
        ),
        ("OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0".into(), (None, None, false)),
        ("PMIX_RANK=6 PMIX_NAMESPACE=job".into(), (Some(6), None, true)),
        ("SLURM_PROCID=0 SLURM_NTASKS=8".into(), (None, None, false)),
    ] {
        let mut command = gpuscope();
        command.envs(variables.split(' ').map(|assignment| assignment.split_once('=').unwrap()));
        let output = succeed(command.args(["record", "-o", "-", "--", "true"]));
        let info =
            Profile::read(ProfileFile::from_bytes("-", output.stdout).unwrap()).unwrap().info;
        assert_eq!((info.rank, info.ranks, info.job.is_some()), expected, "{variables}");
    }
}

#[test]
fn a_fixture_survives_its_folder_and_replaces_none_that_was_written_meanwhile() {
    for (script, name) in
        [("rm -r out", "out/f.jsonl"), ("echo other >out/f.jsonl", "out/f.2.jsonl")]
    {
        let run = Run::of(&["--capture", "out/f.jsonl"], "sh", &["-c", script]);
        std::fs::create_dir(run.folder.path().join("out")).unwrap();
        let run = run.succeed();
        succeed(gpuscope().arg("replay").arg(run.folder.path().join(name)));
    }
}

#[test]
fn a_standard_stream_that_is_closed_stays_closed_for_the_program() {
    let script = "\"$0\" record -q -o /dev/null -- sh -c 'test ! -e /proc/$$/fd/0' <&-";
    succeed(std::process::Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_gpuscope")]));
}
