//! The program and its own tools keep working, and what is not traced is named.

use crate::expected::assert_agrees_with_hipload;
use crate::rig::{RIG, assert_lacks, built, hsa_program};
use crate::run::{Finished, Run};
use crate::truth::assert_true;

/// The user has put the tool into the variable, so it is loaded after the agent.
fn with_later_tool(mode: &str) -> Finished {
    let run = RIG.hipload(&[], &["brief"]);
    run.env("HSA_TOOLS_LIB", built("tool.so")).env("TOOL", mode).succeed()
}

/// The tool is loaded first, as rocprofiler-sdk is.
fn with_earlier_tool(mode: &str) -> Finished {
    let run = RIG.script("HSA_TOOLS_LIB=\"$TOOL_PATH $HSA_TOOLS_LIB\" exec \"$0\" brief");
    run.env("TOOL_PATH", built("tool.so")).env("TOOL", mode).succeed()
}

/// The tool poses as the runtime, and loads the agent itself.
fn on_posed_runtime(mode: &str) -> Run {
    let run = RIG.script("AGENT=$HSA_TOOLS_LIB HSA_TOOLS_LIB=$TOOL_PATH exec \"$0\" brief");
    run.env("TOOL_PATH", built("tool.so")).env("TOOL", mode)
}

/// What the tool has counted, in a program that ran to its end.
fn seen_by_tool(run: &Finished) -> u64 {
    let output = run.stdout();
    output.split_once("done\nseen ").unwrap().1.trim().parse().unwrap()
}

/// How many kernels the simulated GPU has run for the program.
fn launches(run: &Finished) -> u64 {
    let log = std::fs::read_to_string(run.folder.path().join("truth.log")).unwrap();
    log.lines().filter(|line| line.starts_with("kernel") && !line.ends_with("<hsa-blit>")).count()
        as u64
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn the_programs_own_tool_and_the_agent_both_see_everything() {
    for mode in ["doorbell", "intercept"] {
        let run = with_later_tool(mode);
        assert!(seen_by_tool(&run) >= launches(&run), "{mode}");
        assert_true(&run);
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_tool_that_came_first_keeps_its_queues_and_is_named() {
    for (mode, cause) in [("doorbell", "tool.so has hooked"), ("intercept", "intercepts it")] {
        let run = with_earlier_tool(mode);
        assert!(seen_by_tool(&run) >= launches(&run), "{mode}");
        assert!(run.kernels().is_empty());
        assert_lacks(&run, cause);
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn another_tracer_keeps_hips_callback_whenever_it_takes_it() {
    for run in [with_earlier_tool("callback"), with_later_tool("callback")] {
        assert!(seen_by_tool(&run) > 100);
        assert!(run.stderr().contains("tracer has HIP's callback"), "{}", run.stderr());
        assert!(run.records().commands.iter().all(|command| command.stack.0 == 0));
        assert_true(&run);
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn queues_from_the_newer_function_are_traced_unless_they_lie_in_video_memory() {
    let run = on_posed_runtime("newer").succeed();
    assert!(seen_by_tool(&run) > 0);
    assert_true(&run);
    let run = on_posed_runtime("newer").env("IN_VIDEO_MEMORY", "1").succeed();
    assert_lacks(&run, "an HSA queue is not traced: it lies in video memory");
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn an_unknown_table_is_left_alone_and_named() {
    let run = on_posed_runtime("unknown").succeed();
    assert!(seen_by_tool(&run) > 0 && run.records().commands.is_empty());
    assert_lacks(&run, "its extension table has version 3 and 760 bytes");
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn an_unknown_packet_runs_and_is_named() {
    let run = hsa_program("hsaload", "start launch vendor launch");
    assert_eq!(run.kernels()["tiny"], (20, 20));
    assert_lacks(&run, "vendor packets of format 1");
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_program_that_drives_its_queue_directly_gets_it_back() {
    for step in ["own_doorbell", "own_index"] {
        let run = hsa_program("hsaload", &format!("start launch {step} launch"));
        assert_eq!(launches(&run), 30);
        assert_lacks(&run, "writes an HSA queue's index or doorbell directly");
    }
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_runtime_that_is_loaded_and_never_started_is_no_loss() {
    assert!(hsa_program("hsaload", "idle").report().complete);
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn a_runtime_that_starts_without_the_agent_is_a_loss() {
    let paths = ["hsaload", "hipload.hsaco"].map(|name| built(name).display().to_string());
    let command = ["env", "-u", "HSA_TOOLS_LIB", &paths[0], &paths[1], "start", "idle"];
    let run = RIG.run(&[], &command).succeed();
    assert_lacks(&run, "used HSA and could not be traced: HSA_TOOLS_LIB was changed or removed");
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn the_agent_is_found_in_a_folder_with_a_space() {
    let run = RIG.hipload(&[], &["brief"]);
    let folder = run.folder.path().join("two words");
    std::fs::create_dir(&folder).unwrap();
    let run = run.env("TMPDIR", folder).succeed();
    assert_agrees_with_hipload(&run.report(), &run.stdout());
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn the_program_runs_on_when_the_recorder_is_killed() {
    let mut running = RIG.hipload(&[], &["batches"]).start();
    running.launch(100);
    running.signal(nix::sys::signal::Signal::SIGKILL);
    running.launch(50_000);
    assert_eq!(launches(&running.finish()), 50_100);
}
