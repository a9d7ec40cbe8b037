//! The CUDA collector, as far as it goes without a GPU.

use std::fmt::Write;
use std::process::Command;

use super::run::{Run, program};
use crate::common::{installed, stdout, succeed};

mod control;
#[allow(dead_code, reason = "the test needs only the table")]
#[path = "../../../../backends/agent/cuda/protocol/layout.rs"]
mod layout;
mod records;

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
