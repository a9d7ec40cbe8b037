//! C programs against the C libraries, and the examples as their users run them.

use std::path::{Path, PathBuf};
use std::process::Command;

use gpuscope::analysis::Profile;
use gpuscope::backends::replay::{Origin, Tape, TapedSession};
use gpuscope::backends::{OpenOptions, Registry};
use gpuscope::profile::{Batch, Definition, SessionInfo};
use gpuscope::sinks::FileSink;
use serde_json::json;

use crate::common::{self, failure, installed, repository, stdout, succeed};

pub const FIXTURE: &str = "fixtures/embedding/opencl-runtime.jsonl";

/// Compiles `source` with every warning on, into `folder`.
pub fn compile(folder: &Path, source: &Path, arguments: &[&str]) -> PathBuf {
    let output = folder.join(source.file_stem().unwrap());
    let prefix = installed("GPUSCOPE_C_PREFIX");
    let libraries = prefix.join("lib");
    let mut cc = Command::new("cc");
    cc.args(["-std=c11", "-g", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]);
    cc.arg(format!("-Wl,-rpath,{}", libraries.display())).arg("-L").arg(libraries);
    // The headers come after `arguments`, which can name others.
    cc.arg(source).args(arguments).arg("-I").arg(prefix.join("include"));
    succeed(cc.arg("-o").arg(&output));
    output
}

pub fn example_plugin(folder: &Path) -> PathBuf {
    compile(folder, &repository("examples/c/plugin.c"), &["-shared", "-fPIC"])
}

pub fn example(name: &str) -> Command {
    Command::new(installed("GPUSCOPE_EXAMPLES").join(name))
}

pub fn valgrind(program: &Path) -> Command {
    let mut command = Command::new("valgrind");
    command.args(["-q", "--error-exitcode=9", "--leak-check=full"]).arg(program);
    command
}

pub fn records(path: &Path) -> Batch {
    let mut records = Batch::default();
    let keep = |chunk: gpuscope::profile::Chunk| {
        records.push(chunk);
        Ok(())
    };
    Profile::open(path).unwrap().for_each_chunk(keep).unwrap();
    records
}

#[test]
#[ignore = "needs the C libraries, a C compiler and valgrind"]
fn the_c_api_keeps_its_contract_shared_and_static_and_is_clean_under_valgrind() {
    let folder = tempfile::tempdir().unwrap();
    let (plugin, profile) = (example_plugin(folder.path()), folder.path().join("api.gscope"));
    for libraries in
        [&["-lgpuscope", "-lpthread"][..], &["-l:libgpuscope.a", "-lpthread", "-ldl", "-lm"]]
    {
        let program = compile(folder.path(), &repository("tests/embedding/c/api.c"), libraries);
        let mut command = valgrind(&program);
        command.arg(&plugin).arg(repository("fixtures/embedding/tiles.hipfb")).arg(&profile);
        assert_eq!(stdout(&mut command).trim(), env!("CARGO_PKG_VERSION"));

        let report =
            common::json(common::gpuscope().arg("report").arg(&profile).args(["--format", "json"]));
        let row = &report["commands"][0];
        assert_eq!(
            json!([report["complete"], row["name"], row["calls"], row["total_ns"]]),
            json!([true, "saxpy", 600, 30_000])
        );
        let kernel = &common::json(
            common::gpuscope().arg("kernels").arg(&profile).args(["--format", "json"]),
        )["kernels"][0];
        assert_eq!(
            json!([kernel["program"], kernel["vgprs"], kernel["sgprs"], kernel["local_bytes"]]),
            json!(["blas", 12, null, 0])
        );
        let records = records(&profile);
        assert!(
            records.spans.len() == 1 && records.memory.len() == 2 && records.metrics.len() >= 2
        );
    }
}

#[test]
#[ignore = "needs a C++ compiler"]
fn the_headers_are_valid_c99_and_cpp() {
    for (compiler, language, standard) in [("cc", "c", "-std=c99"), ("c++", "c++", "-std=c++11")] {
        let flags = [
            "-fsyntax-only",
            "-Wall",
            "-Wextra",
            "-Wpedantic",
            "-Werror",
            standard,
            "-x",
            language,
        ];
        succeed(Command::new(compiler).args(flags).arg(repository("include/gpuscope.h")));
    }
}

#[test]
#[ignore = "needs the examples, the C libraries, a C compiler and OpenCL"]
fn both_runtimes_run_on_opencl_and_replay_each_others_fixtures() {
    let folder = tempfile::tempdir().unwrap();
    let c =
        compile(folder.path(), &repository("examples/c/runtime.c"), &["-lgpuscope", "-lOpenCL"]);
    let runtimes = || [example("opencl_runtime"), Command::new(&c)];
    let run = |mut runtime: Command, arguments: &[&str]| {
        stdout(runtime.args(arguments).current_dir(&folder))
    };
    // The one in C also has a zone.
    for (runtime, commands) in runtimes().into_iter().zip([6, 7]) {
        let live = run(runtime, &["live.gscope", "--capture", "run.jsonl"]);
        assert!(live.ends_with("1 doubled 4 times is 16\n") && live.lines().count() == 7, "{live}");
        let profile = Profile::open(folder.path().join("live.gscope")).unwrap();
        let clock = &profile.clock_summaries().unwrap()[0];
        assert_eq!(
            (profile.is_complete(), clock.commands, clock.outside_host_window),
            (true, commands, 0)
        );
        for mut runtime in runtimes() {
            runtime.env("OCL_ICD_VENDORS", folder.path().join("no drivers"));
            assert_eq!(run(runtime, &["replayed.gscope", "--replay", "run.jsonl"]), live);
        }
    }
}

#[test]
#[ignore = "needs the examples, the C libraries, a C compiler and OpenCL"]
fn under_the_recorder_both_runtimes_count_once_and_their_clock_probes_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let c =
        compile(folder.path(), &repository("examples/c/runtime.c"), &["-lgpuscope", "-lOpenCL"]);
    // The one in C also has a zone, and asks for the topology.
    for (runtime, commands) in [(example("opencl_runtime"), 6), (Command::new(&c), 7)] {
        let mut record = common::gpuscope();
        record.current_dir(&folder).args(["record", "-o", "one.gscope", "--"]);
        succeed(record.arg(runtime.get_program()).arg("own.gscope"));
        for file in ["one.gscope", "own.gscope"] {
            let path = folder.path().join(file);
            let profile = Profile::open(&path).unwrap();
            let (devices, queues) = (&profile.catalog.devices, &profile.catalog.queues);
            // A zone has no traced twin, so it stays on the runtime's own queue.
            let zone_queues = if file == "one.gscope" { commands - 6 } else { 0 };
            assert!(profile.is_complete() && devices.len() == 1 && queues.len() == 1 + zone_queues);
            assert_eq!(records(&path).commands.len(), commands, "{file}");
        }
    }
}

#[test]
#[ignore = "needs the examples, the C libraries, a C compiler and valgrind"]
fn the_kept_fixture_gives_one_answer_and_the_c_runtime_is_clean_under_valgrind() {
    let folder = tempfile::tempdir().unwrap();
    let c =
        compile(folder.path(), &repository("examples/c/runtime.c"), &["-lgpuscope", "-lOpenCL"]);
    let [from_rust, from_c] = [example("opencl_runtime"), valgrind(&c)].map(|mut runtime| {
        stdout(
            runtime.arg(folder.path().join("run.gscope")).arg("--replay").arg(repository(FIXTURE)),
        )
    });
    assert_eq!(from_rust, from_c);
    let durations: Vec<_> = from_c.lines().filter_map(|line| line.split(" from ").next()).collect();
    common::snapshot("embedding-opencl-runtime", &durations.join("\n"));
}

#[test]
#[ignore = "needs the examples and a C compiler"]
fn the_c_plugin_conforms_and_serves_the_command() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = example_plugin(folder.path());
    common::snapshot("embedding-plugin-conformance", &stdout(example("conformance").arg(&plugin)));

    let topo = || {
        let mut command = common::gpuscope();
        command.args(["topo", "--format", "json", "--backend", "plugin"]).current_dir(&folder);
        command
    };
    // A bare name means the file in this folder, and not one on the loader's path.
    assert_eq!(
        common::json(topo().env("GPUSCOPE_PLUGIN", "plugin"))["edges"].as_array().unwrap().len(),
        9
    );
    assert!(
        failure(topo().env("GPUSCOPE_PLUGIN", "libc.so.6"), 1).contains("libc.so.6: No such file")
    );
    let probed = stdout(common::gpuscope().arg("backends").env("GPUSCOPE_PLUGIN", &plugin));
    assert!(!probed.contains("imaginary"), "{probed}");
}

fn activity_plugin(folder: &Path) -> PathBuf {
    compile(folder, &repository("examples/c/activity_plugin.c"), &["-shared", "-fPIC"])
}

#[test]
#[ignore = "needs the examples and a C compiler"]
fn a_c_plugins_activity_conforms_is_recorded_and_replays_with_no_library() {
    let folder = tempfile::tempdir().unwrap();
    let plugin = activity_plugin(folder.path());
    let checked = stdout(example("conformance").arg(&plugin));
    assert!(checked.contains("passed   activity: each profile has the work"), "{checked}");

    let at = |name| folder.path().join(name);
    let fixture = std::fs::File::create(at("run.jsonl")).unwrap();
    let tape = Tape::capture(Origin::Synthetic { about: "a test".into() }, fixture);
    let mut registry = Registry::empty();
    registry.register_plugin("imaginary", &plugin);
    let probe = registry.probe_all(&OpenOptions { tape: tape.clone(), ..Default::default() });
    let mut session = TapedSession::of_backends(&tape, &probe, Default::default());
    let info = SessionInfo { families: session.families(), ..Default::default() };
    session.begin(&info, FileSink::create(at("live.gscope")).unwrap()).unwrap();
    std::thread::sleep(std::time::Duration::from_millis(100));
    session.end().unwrap();
    tape.finish().unwrap();

    let gpuscope = |line: &str| {
        let mut command = common::gpuscope();
        command.args(line.split(' ')).current_dir(&folder);
        command
    };
    std::fs::remove_file(plugin).unwrap();
    succeed(&mut gpuscope("replay run.jsonl -o replayed.gscope"));
    let live = records(&at("live.gscope"));
    assert_eq!(records(&at("replayed.gscope")), live);

    let report = common::json(&mut gpuscope("report live.gscope --format json"));
    let rows = report["commands"].as_array().unwrap();
    let blur = rows.iter().find(|row| row["name"] == "blur").unwrap();
    let frames = live.commands.len() / 4;
    assert!(frames >= 100, "{frames}");
    assert_eq!(json!([blur["calls"], blur["total_ns"]]), json!([frames, frames * 300_000]));
}

#[test]
#[ignore = "needs the C libraries and a C compiler"]
fn a_c_device_has_the_width_of_its_sampled_clock() {
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("width.gscope");
    let program = compile(folder.path(), &repository("tests/embedding/c/width.c"), &["-lgpuscope"]);
    succeed(Command::new(program).arg(activity_plugin(folder.path())).arg(&profile));
    let widths = records(&profile).definitions.into_iter().filter_map(|it| match it {
        Definition::Clock(clock) => Some(clock.valid_bits),
        _ => None,
    });
    // The last is the plugin's own device.
    assert_eq!(widths.collect::<Vec<_>>(), [32, 24, 32]);
}

#[test]
#[ignore = "needs the examples, a C compiler, the HSA runtime and ../shared"]
fn the_amd_backends_conform_on_a_recorded_machine_with_the_real_runtime() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let archive = common::shared("data/amd/kfd/mi210-2hives-8.tar.gz");
    succeed(Command::new("tar").arg("-xzf").arg(archive).current_dir(&folder));
    std::os::unix::fs::symlink("/usr/include/libdrm", at("drm")).unwrap();
    let flags = ["-shared", "-fPIC", "-I.", "-Idrm", "-o", "fakekfd.so", "-ldl"];
    succeed(
        Command::new("cc").arg(repository("tests/rigs/fakekfd.c")).args(flags).current_dir(&folder),
    );
    // One of its cards gets the metrics table of another GPU.
    let topology = common::json(
        common::gpuscope().args(["topo", "--format", "json", "--sysfs"]).arg(at("mi210-2hives-8")),
    );
    let card =
        topology["devices"].as_array().unwrap().iter().find_map(|it| it["pci_address"].as_str());
    std::os::unix::fs::symlink(common::shared("data/amd/gpu_metrics/rx7800xt"), at(card.unwrap()))
        .unwrap();

    let mut suite = example("conformance");
    suite.env("LD_PRELOAD", at("fakekfd.so")).env("FAKEKFD_TOPOLOGY", at("mi210-2hives-8"));
    suite
        .env("LD_LIBRARY_PATH", installed("GPUSCOPE_ROCR").join("lib"))
        .env("GPUSCOPE_PCI_DEVICES", folder.path());
    let text = stdout(&mut suite);
    let section = |name| {
        text.split("\n\n")
            .find(|it| it.lines().next() == Some(name))
            .unwrap_or_else(|| panic!("{text}"))
    };
    assert!(!section("kfd").contains("skipped"), "{text}");
    assert!(
        section("hsa").contains("passed   topology: each device reaches its own memory"),
        "{text}"
    );
}

#[test]
#[ignore = "needs a C compiler"]
fn a_library_that_is_no_plugin_of_this_version_is_a_clear_error() {
    let folder = tempfile::tempdir().unwrap();
    let cases = [
        ("int other;", "it does not export gpuscope_plugin_table"),
        (
            "const void *gpuscope_plugin_table(void) { return 0; }",
            "gpuscope_plugin_table returned null",
        ),
        (
            "const void *gpuscope_plugin_table(void) { static const unsigned table[] = {2, 8}; return table; }",
            "its table has version 2, and this build loads version 1",
        ),
    ];
    for (text, expected) in cases {
        let source = folder.path().join("wrong.c");
        std::fs::write(&source, text).unwrap();
        let library = compile(folder.path(), &source, &["-shared", "-fPIC"]);
        let error = failure(
            common::gpuscope()
                .args(["topo", "--backend", "plugin"])
                .env("GPUSCOPE_PLUGIN", library),
            1,
        );
        assert!(error.contains("/wrong: ") && error.contains(expected), "{error}");
    }
}

#[test]
#[ignore = "needs the examples"]
fn the_async_example_writes_every_command() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(stdout(example("async_sink").arg(file.path())), "1000 lines\n");
    assert_eq!(std::fs::read_to_string(file).unwrap().lines().count(), 1000);
}

#[test]
#[ignore = "needs the C libraries and a C compiler"]
fn the_program_in_the_manual_writes_its_profile() {
    let (folder, manual) = (tempfile::tempdir().unwrap(), include_str!("../../docs/c-api.md"));
    let source = folder.path().join("manual.c");
    std::fs::write(&source, manual.split("```c\n").nth(1).unwrap().split("```").next().unwrap())
        .unwrap();
    succeed(Command::new(compile(folder.path(), &source, &["-lgpuscope"])).current_dir(&folder));
    assert_eq!(records(&folder.path().join("run.gscope")).commands[0].ticks.ended, 5250);
}

#[test]
#[ignore = "needs the C libraries, a C compiler and valgrind"]
fn structs_of_other_sizes_are_read_and_written_within_their_bounds() {
    let folder = tempfile::tempdir().unwrap();
    let profile = folder.path().join("sizes.gscope");
    let program = compile(folder.path(), &repository("tests/embedding/c/sizes.c"), &["-lgpuscope"]);
    succeed(valgrind(&program).arg(&profile));
    let records = records(&profile);
    let commands = records.commands.iter().map(|it| (it.ticks.ended, it.launch, it.work.global[0]));
    assert_eq!(commands.collect::<Vec<_>>(), [(10, 0, 64), (10, 0, 0), (20, 9, 0)]);
    let values: Vec<_> = records.spans[0].arguments.iter().map(|it| it.value.clone()).collect();
    assert_eq!(values, [(-1).into(), 2_u64.into(), 0.5.into(), "four".into()]);
}

#[test]
#[ignore = "needs a C compiler"]
fn a_plugin_with_a_longer_table_loads_and_its_further_calls_are_told() {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("longer.c");
    let text = r#"
        #include <gpuscope_plugin.h>
        static uint32_t start(void **state, gpuscope_text *summary, gpuscope_error *error) {
          (void)state, (void)error;
          (*summary)[0] = 'x';
          return GPUSCOPE_STATUS_OK;
        }
        static void later(void) {}
        const gpuscope_plugin *gpuscope_plugin_table(void) {
          static const struct { gpuscope_plugin known; void (*later)(void); } table = {
              {.version = GPUSCOPE_PLUGIN_VERSION, .size = sizeof table, .open = start}, later};
          return &table.known;
        }
    "#;
    std::fs::write(&source, text).unwrap();
    let library = compile(folder.path(), &source, &["-shared", "-fPIC"]);
    let plugin = gpuscope::backends::plugin::load(&library, &Default::default()).unwrap();
    assert_eq!(plugin.summary(), "x (it has further calls, which only a newer gpuscope makes)");
}
