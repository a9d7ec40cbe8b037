//! Every process of the program is traced, or makes the profile incomplete with its cause.

use nix::sys::signal::Signal;

use super::run::{Finished, Run, program};

/// Runs a script in which `$0` is the program `wanderer`.
fn script(options: &[&str], script: &str) -> Run {
    Run::of(options, "sh", &["-c", script, program("wanderer").to_str().unwrap()])
}

/// Asserts that the profile lacks one thing, whose cause has all these parts.
#[track_caller]
fn assert_lacks(run: &Finished, parts: &[&str]) {
    let report = run.report();
    let losses: Vec<_> = report.notices.iter().filter(|notice| notice.is_loss()).collect();
    let [loss] = losses[..] else { panic!("{losses:?}") };
    assert!(parts.iter().all(|part| loss.to_string().contains(part)), "{loss}");
    assert!(!report.complete);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn late_children_and_daemons_are_traced_with_wait() {
    let late = "(sleep 1.5; \"$0\" init go:20) >/dev/null 2>&1 & \"$0\" daemon ms:1500 init go:300";
    script(&["--wait"], late).succeed().assert_timed(&[("tick", 320)]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_compiler_that_a_traced_process_starts_is_not_taken_for_a_user_of_the_gpu() {
    let run = script(&[], "\"$0\" init go:5 spawn:40").succeed();
    assert!(run.report().complete, "{}", run.stderr());
}

#[test]
fn processes_that_outlive_the_recording_are_counted_and_named() {
    let run =
        Run::of(&[], "sh", &["-c", "exec >/dev/null 2>&1; sleep 4 & (setsid sleep 4 &); exit 0"]);
    assert_lacks(&run.succeed(), &["2 processes (sleep ", "outlived the recording", "--wait"]);
}

#[test]
fn a_process_that_ends_just_after_the_program_is_no_loss() {
    assert!(Run::of(&[], "sh", &["-c", "sleep 0.1 &"]).succeed().report().complete);
}

#[test]
fn an_interrupt_ends_the_wait_for_daemons() {
    let script = "(while kill -0 $$; do sleep 0.05; done; sleep 0.3; echo ready; exec sleep 5 >&- 2>&-) 2>&- &";
    let running = Run::of(&["--wait"], "sh", &["-c", script]).start();
    running.signal(Signal::SIGINT);
    let run = running.finish();
    assert_lacks(&run, &["1 process ", "outlived the recording"]);
    assert!(run.output.status.success());
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn processes_that_lose_their_environment_are_counted_once_each() {
    let bare = "env -u OPENCL_LAYERS -u OCL_ICD_FILENAMES \"$0\" init go:5";
    let run =
        script(&[], &format!("\"$0\" init go:10; {bare}; {bare} fork; exec {bare}")).succeed();
    assert_lacks(
        &run,
        &[
            "3 processes (wanderer ",
            "and perhaps 1 forked",
            "used OpenCL",
            "OPENCL_LAYERS was changed",
        ],
    );
    assert_eq!(run.kernels()["tick"], (10, 10));
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_process_that_links_the_loader_and_never_calls_it_is_no_loss() {
    let run = script(&[], "env -i \"$0\" ms:300; \"$0\" init go:10 fork sh:true").succeed();
    run.assert_timed(&[("tick", 10)]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_cleared_temporary_folder_costs_only_processes_that_start_later() {
    let clear = "'sh:rm -r \"$TMPDIR\"/gpuscope-agent-*'";
    let run = script(&[], &format!("\"$0\" init go:1 {clear} go:20; \"$0\" init go:300")).succeed();
    assert_lacks(&run, &["1 process ", "temporary folder had been removed"]);
    assert_eq!(run.kernels()["tick"], (21, 21));
}

#[test]
#[ignore = "needs Debian's PoCL, and root"]
fn on_debian_pocl_a_process_is_still_traced_after_it_changes_its_user_or_its_root() {
    for change in ["setuid:65534", "chroot:/usr/share"] {
        let run = script(&[], &format!("exec \"$0\" init go:1 {change} go:200")).succeed();
        run.assert_timed(&[("tick", 201)]);
    }
}

#[test]
#[ignore = "needs Debian's PoCL, and root"]
fn on_debian_pocl_a_process_that_starts_as_another_user_or_in_a_container_is_named() {
    let other_user = "\"$0\" setuid:65534 init ms:100; true";
    assert_lacks(&script(&[], other_user).succeed(), &["1 process ", "runs as another user"]);

    let private =
        "unshare -m sh -c 'mount -t tmpfs none \"$TMPDIR\" && exec \"$0\" init go:1' \"$0\"";
    assert_lacks(
        &script(&[], private).succeed(),
        &["1 process ", "another root or temporary folder"],
    );
}

#[test]
#[ignore = "needs Mesa's Vulkan driver"]
fn an_api_that_is_not_traced_is_named_even_in_a_traced_process() {
    let run = script(&[], "\"$0\" init go:10 load:libvulkan_lvp.so ms:300").succeed();
    assert_lacks(&run, &["1 process (wanderer ", "used Vulkan, which gpuscope does not trace"]);
}

#[test]
fn a_variable_that_another_tool_has_taken_makes_the_profile_incomplete() {
    let run = Run::of(&[], "true", &[]).env("CUDA_INJECTION64_PATH", "/opt/tool.so").succeed();
    assert_lacks(&run, &["CUDA_INJECTION64_PATH already names another tool"]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn outside_the_launcher_each_process_has_its_own_rank() {
    let ranks =
        "for r in 0 1; do RANK=$r WORLD_SIZE=2 TORCHELASTIC_RUN_ID=7 \"$0\" init go:1; done";
    let processes = script(&[], ranks).succeed().profile().catalog.processes;
    let ranks: Vec<_> =
        processes.values().map(|it| (it.rank, it.ranks, it.job.is_some())).collect();
    assert_eq!(ranks, [(Some(0), Some(2), true), (Some(1), Some(2), true)]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn neither_a_profile_nor_a_fixture_names_the_user() {
    let run = script(&["--capture", "run.jsonl"], "\"$0\" init go:1");
    let home = run.folder.path().join("people/someone");
    std::fs::create_dir_all(&home).unwrap();
    let options = format!(
        "-I{0}/src -I {0} -I /tmp/cache_someone -DBY=someone -DTO=someones",
        home.display()
    );
    let run = run.env("HOME", &home).env("USER", "someone").env("BUILD_OPTIONS", options).succeed();
    let scrubbed = "-I~/src -I ~ -I /tmp/cache_user -DBY=user -DTO=someones";
    let programs = run.profile().catalog.programs;
    assert_eq!(programs.values().next().unwrap().build_options.as_deref(), Some(scrubbed));
    let fixture = std::fs::read_to_string(run.folder.path().join("run.jsonl")).unwrap();
    assert_eq!(fixture.matches("someone").count(), fixture.matches(scrubbed).count());
}

#[test]
fn a_child_that_the_recorder_had_before_the_program_is_not_the_programs() {
    let mut run = Run::of(&[], "true", &[]);
    let script = "sleep 5 >&- 2>&- & exec \"$0\" record --wait -o run.gscope -- true";
    run.command = std::process::Command::new("sh");
    run.command.current_dir(&run.folder).args(["-c", script, env!("CARGO_BIN_EXE_gpuscope")]);
    assert!(run.succeed().report().complete);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn many_idle_processes_hide_no_other() {
    let idle = "for i in $(seq 200); do sleep 60 & all=\"$all $!\"; done; sleep 1";
    let bare = "env -u OPENCL_LAYERS -u OCL_ICD_FILENAMES \"$0\" init go:1 ms:50";
    let run = script(&[], &format!("{idle}; for i in $(seq 10); do {bare}; done; kill $all; wait"));
    assert_lacks(&run.succeed(), &["10 processes (wanderer "]);
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_traced_process_that_is_killed_is_told_of_though_its_parent_succeeds() {
    // Its parent never reaps it, so that a kernel of any age knows its status.
    let run = script(&[], "\"$0\" init go:5 ms:200 'sh:kill -KILL $PPID' & exec sleep 4").succeed();
    assert_lacks(&run, &["(wanderer) was killed by SIGKILL"]);
}
