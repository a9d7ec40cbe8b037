//! The CUDA collector, as far as it goes without a GPU.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use super::run::{Run, program};
use crate::common::{installed, stdout, succeed};

mod control;
mod counters;
#[allow(dead_code, reason = "the test needs only the table")]
#[path = "../../../../backends/agent/cuda/functions.rs"]
mod functions;
mod launches;
#[allow(dead_code, reason = "the test needs only the table")]
#[path = "../../../../backends/agent/cuda/protocol/layout.rs"]
mod layout;
#[allow(dead_code, reason = "the test needs only the table")]
#[path = "../../../../backends/agent/cuda/perf/calls.rs"]
mod perf_calls;
mod records;
mod sampling;

/// Has the agent take `library`, a build of `odd_cuda.c`, for CUPTI.
pub(super) fn with_stand_in(run: Run, library: &Path) -> Run {
    run.env("GPUSCOPE_CUPTI", library).env("ODD_VERSION", "130001").env("ODD_CUPTI", "")
}

/// The newest version of a record that `header` declares, such as `CUpti_ActivityKernel10`.
fn newest(header: &str, record: &str) -> String {
    let prefix = format!("}} CUpti_Activity{record}");
    let versions =
        header.lines().filter_map(|line| line.strip_prefix(&prefix)?.trim_end().strip_suffix(';'));
    let newest = versions
        .filter(|version| version.bytes().all(|byte| byte.is_ascii_digit()))
        .max_by_key(|version| version.parse::<u32>().ok());
    format!("CUpti_Activity{record}{}", newest.unwrap())
}

#[test]
#[ignore = "needs the headers of each CUPTI release"]
fn headers_agree_with_every_field_that_is_read() {
    let (folder, mut versions) = (tempfile::tempdir().unwrap(), Vec::new());
    for release in
        installed("GPUSCOPE_TEST_CUPTI").read_dir().unwrap().map(|entry| entry.unwrap().path())
    {
        let header = std::fs::read_to_string(release.join("cupti_activity.h")).unwrap();
        let mut source = "#include <cupti.h>\n#include <stddef.h>\n#include <stdio.h>\n".to_owned();
        let mut check =
            |claim: String| writeln!(source, "_Static_assert({claim}, \"{claim}\");").unwrap();
        for layout::Layout { kinds, record, fields } in layout::LAYOUTS {
            let record = newest(&header, record);
            kinds
                .iter()
                .for_each(|(kind, value)| check(format!("CUPTI_ACTIVITY_KIND_{kind} == {value}")));
            for layout::Field { name, offset, size } in *fields {
                check(format!(
                    "offsetof({record}, {name}) == {offset} && sizeof((({record} *)0)->{name}) == {size}"
                ));
            }
        }
        let constants = [
            "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED == 39",
            "CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM == 1 && CUPTI_ACTIVITY_FLAG_FLUSH_FORCED == 1",
            "CUPTI_ERROR_MAX_LIMIT_REACHED == 12 && CUPTI_ERROR_NOT_COMPATIBLE == 14",
            "CUPTI_ACTIVITY_KIND_DEVICE == 8 && CUPTI_ACTIVITY_KIND_STREAM == 37 && sizeof(&cuptiActivityEnableAndDump)",
            "CUPTI_ACTIVITY_KIND_KERNEL == 3 && CUPTI_CORRELATION_ID_UNKNOWN == 0",
            "CUPTI_CB_DOMAIN_DRIVER_API == 1 && CUPTI_CB_DOMAIN_RUNTIME_API == 2",
            "CUPTI_DRIVER_TRACE_CBID_SIZE < 2048 && CUPTI_RUNTIME_TRACE_CBID_SIZE < 2048",
            "CUPTI_ACTIVITY_MEMCPY_KIND_HTOA == 3 && CUPTI_ACTIVITY_MEMCPY_KIND_ATOH == 4 && CUPTI_ACTIVITY_MEMCPY_KIND_PTOP == 10",
            "CUPTI_ACTIVITY_MEMORY_KIND_PINNED == 2 && CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE == 2",
        ];
        let per_thread = "CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER";
        constants
            .into_iter()
            .map(String::from)
            .chain(header.contains(per_thread).then(|| format!("{per_thread} == 9")))
            .for_each(check);
        std::fs::write(
            folder.path().join("check.c"),
            source + "int main(void) { printf(\"%d\", CUPTI_API_VERSION); }",
        )
        .unwrap();
        succeed(
            Command::new("cc").current_dir(&folder).args(["-w", "check.c", "-I"]).arg(&release),
        );
        versions
            .push(stdout(&mut Command::new(folder.path().join("a.out"))).parse::<u64>().unwrap());
    }
    assert!(versions.iter().all(|&version| layout::is_accepted(version)), "{versions:?}");
    let release = |version: u64| if version < 100 { version } else { version / 100 };
    let unchecked = (0..200_000).find(|&version| {
        layout::is_accepted(version)
            && !versions.iter().any(|&known| release(known) == release(version))
    });
    assert_eq!(unchecked, None, "{versions:?}");
}

#[test]
#[ignore = "needs the headers of each CUPTI release"]
fn headers_agree_with_every_struct_of_the_profiler() {
    const HEADERS: [&str; 4] = ["range_profiler", "profiler_host", "profiler_target", "target"];
    let mut claims = vec![
        "CUPTI_AutoRange == 1 && CUPTI_UserReplay == 3 && CUPTI_PROFILER_TYPE_RANGE_PROFILER == 0".to_owned(),
        "CUPTI_METRIC_TYPE_COUNTER == 0 && CUPTI_METRIC_TYPE_RATIO == 1 && CUPTI_METRIC_TYPE_THROUGHPUT == 2".into(),
        "CUPTI_ERROR_HARDWARE_BUSY == 26 && CUPTI_ERROR_INSUFFICIENT_PRIVILEGES == 35".into(),
        "CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES == 40".into(),
    ];
    for signature in perf_calls::SIGNATURES {
        let (function, name) = (signature.function.to_str().unwrap(), signature.name);
        claims.push(format!(
            "__builtin_types_compatible_p(typeof({function}), CUptiResult({name} *))"
        ));
        // A later release may add fields, and tells by the size that they are absent.
        claims.push(format!("{name}_STRUCT_SIZE >= {}", signature.size()));
        for (field, offset, size) in signature.fields {
            claims.push(format!(
                "offsetof({name}, {field}) == {offset} && sizeof((({name} *)0)->{field}) == {size}"
            ));
        }
    }
    let mut source = HEADERS.map(|name| format!("#include <cupti_{name}.h>\n")).concat();
    for claim in claims {
        writeln!(source, "_Static_assert({claim}, \"{claim}\");").unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("check.c"), source).unwrap();
    // Some releases include this header of C++, and use nothing of it.
    std::fs::write(folder.path().join("string"), "").unwrap();
    let releases =
        installed("GPUSCOPE_TEST_CUPTI").read_dir().unwrap().map(|it| it.unwrap().path());
    let releases: Vec<_> =
        releases.filter(|it| it.join("cupti_range_profiler.h").exists()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        succeed(
            Command::new("cc")
                .current_dir(&folder)
                .args(["-fsyntax-only", "check.c", "-include", "stdbool.h", "-I.", "-I"])
                .arg(release),
        );
    }
}

/// The types of a function's parameters, if the header declares it.
fn parameters_of<'a>(header: &'a str, function: &str) -> Option<Vec<&'a str>> {
    let declaration = format!("CUresult CUDAAPI {function}(");
    // Where a macro gives the name to a later version, the first version is declared last.
    let is_renamed = header.lines().any(|line| {
        let mut words = line.split_whitespace();
        [words.next(), words.next()] == [Some("#define"), Some(function)] && line.contains("_v2")
    });
    let (_, rest) = if is_renamed {
        header.rsplit_once(&declaration)
    } else {
        header.split_once(&declaration)
    }?;
    Some(rest.split_once(')')?.0.split(',').map(str::trim).collect())
}

#[test]
#[ignore = "needs the driver's header"]
fn the_drivers_header_agrees_with_every_argument_that_a_hook_reads() {
    use functions::{Call, Work};
    let header = std::fs::read_to_string(installed("CPATH").join("cuda.h")).unwrap();
    for &(name, call) in functions::FUNCTIONS {
        let declared = parameters_of(&header, name);
        let plain =
            || parameters_of(&header, name.trim_end_matches("_v2").trim_end_matches("WithFlags"));
        let Some(parameters) = declared.or_else(plain) else {
            assert!(name.starts_with("cuProfiler"), "{name} is not declared");
            continue;
        };
        let mut expected = match call {
            Call::Launch { work: Work::Kernel, .. } => vec![(0, "CUfunction"), (7, "sharedMem")],
            Call::Launch { work: Work::ConfiguredKernel, .. } => {
                vec![(0, "CUlaunchConfig"), (1, "CUfunction")]
            }
            Call::Launch { work: Work::Copy(_) | Work::Fill(_), .. } => vec![(2, "size_t")],
            Call::Launch { work: Work::Batch, .. } => {
                vec![(2, "size_t *sizes"), (3, "size_t count")]
            }
            Call::Launch { work: Work::Graph, .. } | Call::ChangeGraph | Call::DestroyGraph => {
                vec![(0, "CUgraphExec ")]
            }
            Call::WaitForStream | Call::DestroyStream => vec![(0, "CUstream ")],
            Call::WaitForEvent => vec![(0, "CUevent ")],
            Call::WaitForContext { context: Some(place) } => vec![(place, "CUcontext ")],
            Call::RecordEvent => vec![(0, "CUevent "), (1, "CUstream ")],
            Call::Instantiate(_) => vec![(0, "CUgraphExec *"), (1, "CUgraph ")],
            _ => Vec::new(),
        };
        if let Call::Launch { stream, .. } = call {
            let has_stream = parameters.iter().any(|it| it.starts_with("CUstream "));
            assert_eq!(has_stream, stream.is_some(), "{name}");
            expected.extend(stream.map(|place| (place, "CUstream ")));
        }
        assert!(parameters.len() <= 11, "{name}");
        for (place, text) in expected {
            assert!(parameters[place].contains(text), "{name}: {parameters:?}");
        }
    }

    let claims = [
        "offsetof(CUlaunchConfig, sharedMemBytes) == 24 && offsetof(CUlaunchConfig, hStream) == 32",
        "offsetof(CUDA_KERNEL_NODE_PARAMS_v2, gridDimX) == 8 && offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kern) == 56",
        "sizeof(CUDA_KERNEL_NODE_PARAMS_v2) == 72 && offsetof(CUDA_GRAPH_INSTANTIATE_PARAMS, flags) == 0",
        "CU_GRAPH_NODE_TYPE_MEMCPY == 1 && CU_GRAPH_NODE_TYPE_MEMSET == 2 && CU_GRAPH_NODE_TYPE_HOST == 3",
        "CU_GRAPH_NODE_TYPE_GRAPH == 4 && CU_GRAPH_NODE_TYPE_CONDITIONAL == 13",
        "CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH == 4 && CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD == 908",
    ];
    let folder = tempfile::tempdir().unwrap();
    let claims = claims.map(|claim| format!("_Static_assert({claim}, \"\");\n")).concat();
    let source = format!("#include <cuda.h>\n#include <stddef.h>\n{claims}");
    std::fs::write(folder.path().join("check.c"), source).unwrap();
    succeed(Command::new("cc").current_dir(&folder).args(["-fsyntax-only", "check.c"]));
}

/// No GPU is needed to put the hooks in, or to go through one.
#[test]
#[ignore = "needs builds of NVIDIA's driver library"]
fn real_drivers_are_hooked() {
    for driver in std::env::split_paths(&std::env::var_os("GPUSCOPE_TEST_DRIVERS").unwrap()) {
        let library = driver.join("cuda-compat/libcuda.so.1");
        let steps = "call:cuProfilerStart sleep:50 call:cuProfilerStop sleep:50";
        let arguments: Vec<_> = library.to_str().into_iter().chain(steps.split(' ')).collect();
        let run = Run::of(&["--paused"], program("odd_cuda_user"), &arguments).succeed();
        assert_eq!(run.stderr().matches("was paused from").count(), 2, "{}", run.stderr());
    }
}

#[test]
#[ignore = "needs NVTX's headers"]
fn headers_of_nvtx_give_ranges_that_pair_up() {
    let run = Run::of(&[], program("ranges"), &[]).succeed();
    let (labels, spans) = (run.profile().catalog.labels, run.records().spans);
    let ended: Vec<_> = spans.iter().map(|span| labels[&span.label].text.as_str()).collect();
    assert_eq!(
        ended,
        [
            "mark",
            "wide µ",
            "outer",
            "started",
            "solver: unnamed",
            "unnamed",
            "solver: sweep",
            "left open (never ended)"
        ]
    );
    assert!(
        spans[2].begin_ns <= spans[1].begin_ns && run.stderr().contains("NVTX ranges never ended")
    );
}
