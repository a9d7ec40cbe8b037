//! A trace gives what it has, and says what it lacks.

use super::{Read, gzipped, text_of};

#[test]
fn a_cut_trace_gives_its_whole_events_and_is_incomplete() {
    for (name, marks) in [
        ("torch.json", &["\"kernel\"", "\"gpu_mem"][..]),
        ("rocprofv3/results.json", &["dispatch_info", "src_agent_id"]),
    ] {
        let text = text_of(name);
        let mut readable = 0;
        for length in (1..text.trim_end().len()).step_by(7) {
            // The fixtures have an event on each line.
            let commands = |text: &str| {
                text.lines().filter(|line| marks.iter().any(|mark| line.contains(mark))).count()
            };
            let whole = commands(&text[..text[..length].rfind('\n').unwrap_or(0)]);
            match Read::content(&text[..length]) {
                Ok(read) => {
                    readable += 1;
                    assert!((whole..=whole + 1).contains(&read.records.commands.len()), "{length}");
                    assert_eq!(
                        read.notices(),
                        [format!("incomplete: it is cut off at byte {length} of its text")]
                    );
                }
                Err(error) => {
                    assert!(whole == 0 && error.to_string().contains("cut off"), "{error}")
                }
            }
        }
        assert!(readable > 300);
    }
}

#[test]
fn a_cut_csv_file_gives_its_whole_rows() {
    let text = text_of("rocprofv3/7_kernel_trace.csv");
    let last_row = text.trim_end().rfind('\n').unwrap() + 1;
    for length in last_row + 2..text.len() - 3 {
        let read = Read::content(&text[..length]).unwrap();
        assert_eq!(read.records.commands.len(), 1);
        assert_eq!(read.notices()[0], "incomplete: trace is cut off or damaged at line 3");
    }
}

#[test]
fn a_gzip_file_that_is_cut_or_fails_its_checksum_is_incomplete() {
    for name in ["torch.json", "rocprofv3/7_kernel_trace.csv"] {
        let whole = gzipped(text_of(name));
        let mut changed = whole.clone();
        changed[whole.len() - 6] ^= 1;
        for content in [&whole[..whole.len() - 20], &whole[..whole.len() - 1], &changed] {
            let read = Read::content(content).unwrap();
            assert!(!read.profile.is_complete() && !read.records.commands.is_empty(), "{name}");
        }
    }
}

#[test]
fn a_malformed_event_costs_only_itself() {
    let text = text_of("torch.json");
    let place = text[..text.find("gemm_backward").unwrap()].rfind('{').unwrap();
    let read = Read::content(text.replace("gemm_backward", "gemm \"backward")).unwrap();
    assert_eq!(read.records.commands.len(), 4);
    assert_eq!(
        read.notices(),
        [format!("dropped 1 records: their JSON is malformed, the first at byte {place}")]
    );
}

#[test]
fn nothing_is_lost_silently() {
    let text = text_of("torch.json");
    for (changed, notice) in [
        (
            text.replace("gpu_memset", "warp_drive"),
            "dropped 1 records: `warp_drive` is an unknown kind of device activity",
        ),
        (text.replace("\"Trace\"", "\"other\""), "records that are not read: 1 of `other`"),
        (
            text.replace("\"ts\": 1340", "\"ts\": -1"),
            "dropped 1 records: they are host events with no usable time",
        ),
        (text.repeat(2), &format!("incomplete: what follows byte {} is not read", text.len())),
        (
            text.replace(
                "\"schemaVersion\": 1",
                "\"WARNING\": [\"Exceeded max GPU buffer count (9)\"]",
            ),
            "incomplete: torch.profiler ran out of buffers, and stopped tracing the GPU",
        ),
    ] {
        assert_eq!(Read::content(changed).unwrap().notices(), [notice]);
    }
}

#[test]
fn a_command_without_times_is_counted_as_untimed() {
    let folder = crate::folder();
    for times in [r#""ts": 0, "dur": 0"#, r#""ts": 1220, "dur": -30"#, r#""ts": 0, "dur": 1e15"#] {
        let text = text_of("torch.json").replace(r#""ts": 1220, "dur": 30"#, times);
        let report = crate::report(&[&super::save(folder.path(), "trace", text)], &[]);
        let rows =
            crate::list(&report["commands"]).iter().filter(|row| row["name"] == "gemm_backward");
        assert_eq!(crate::pick(rows, &["calls", "timed"]), serde_json::json!([[1, 0]]));
    }
}
