use gpuscope::analysis::{Profile, Report};
use gpuscope::backends::replay::Tape;

use super::{FRAMES, capture, render};

const FIXTURE: &str = "../../fixtures/embedding/wgpu-lavapipe.jsonl";

/// The bytes of the profile, and its report.
fn profile_on(tape: &Tape) -> (Vec<u8>, Report) {
    let file = tempfile::NamedTempFile::new().unwrap();
    render(tape, file.path().to_str().unwrap()).unwrap();
    let report = Report::of(&Profile::open(file.path()).unwrap(), &Default::default()).unwrap();
    (std::fs::read(file.path()).unwrap(), report)
}

#[test]
fn the_fixture_gives_its_times() {
    let (_, report) = profile_on(&Tape::open(FIXTURE.as_ref()).unwrap());
    let rows = report.zones.iter().map(|zone| &zone.row).chain(&report.commands);
    let lines: Vec<_> =
        rows.map(|row| format!("{}: {} calls, {} ns", row.name, row.calls, row.total_ns)).collect();
    insta::assert_snapshot!(lines.join("\n"));
    insta::assert_json_snapshot!("devices", report.devices);
}

#[test]
#[ignore = "needs Vulkan"]
fn a_run_has_every_frame_and_replays_byte_for_byte() {
    let fixture = tempfile::NamedTempFile::new().unwrap();
    let (bytes, report) = profile_on(&capture(fixture.path().to_str().unwrap()).unwrap());
    assert!(report.complete, "{:?}", report.notices);
    for name in ["attract", "advance", "points"] {
        let row = report.commands.iter().find(|row| row.name == name).unwrap();
        assert_eq!((row.calls, row.timed), (FRAMES.into(), FRAMES.into()), "{name}");
    }
    assert!(bytes == profile_on(&Tape::open(fixture.path()).unwrap()).0);
}
