use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::{Error, ErrorKind, Result};
use proptest::prelude::*;

use crate::common::seeded;

fn captured() -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    let tape = Tape::capture(Origin::Synthetic { about: "a test".into() }, file.reopen().unwrap());
    for reply in [Ok(1), Err(Error::unavailable("busy")), Ok(u64::MAX)] {
        assert_eq!(tape.ask("clock", "sample", || reply.clone()), reply);
    }
    tape.ask_fact("sysfs", "name", || Ok(None::<String>)).unwrap();
    tape.finish().unwrap();
    std::fs::read_to_string(file.path()).unwrap()
}

fn sample(tape: &Tape) -> Result<u64> {
    tape.ask("clock", "sample", || unreachable!("replay asked the transport"))
}

#[test]
fn replay_gives_replies_and_errors_in_order_and_nothing_more() {
    let clean = captured();
    let marked = format!("\u{feff}{}\r\n", clean.replace('\n', "\r\n\r\n"));
    let wide = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [wide, Vec::from(marked), clean.replace('\n', "\r").into(), clean.into()] {
        let tape = Tape::replay("t.jsonl", &text[..]).unwrap();
        assert_eq!(
            [sample(&tape), sample(&tape), sample(&tape)],
            [Ok(1), Err(Error::unavailable("busy")), Ok(u64::MAX)]
        );
        assert_eq!(
            sample(&tape).unwrap_err().to_string(),
            r#"t.jsonl has no reply to "sample" on channel "clock""#
        );
        for _ in 0..2 {
            assert_eq!(tape.ask_fact("sysfs", "name", || Ok(Some(String::new()))), Ok(None));
        }
    }
}

#[test]
fn a_bad_fixture_names_its_line() {
    let error = |text: String| {
        Tape::replay("t.jsonl", text.as_bytes()).and_then(|tape| sample(&tape)).unwrap_err()
    };
    assert!(
        error(captured().replace("\"error\"", "\"eror\""))
            .to_string()
            .starts_with("t.jsonl:3: unknown field `eror`")
    );
    assert!(
        error(captured().replace(":1}", ":\"one\"}"))
            .to_string()
            .starts_with("t.jsonl:2: the reply: invalid type")
    );
    assert!(
        error("{}".into())
            .to_string()
            .starts_with("t.jsonl:1: not the header of a gpuscope fixture")
    );
    let newer = error(captured().replace("_fixture\":2", "_fixture\":3"));
    assert_eq!((newer.kind(), newer.remedy()), (ErrorKind::Unimplemented, Some("update gpuscope")));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_changed_byte_gives_a_reply_or_an_error_that_names_the_file(place: prop::sample::Index, byte: u8) {
        let mut bytes = captured().into_bytes();
        *place.get_mut(&mut bytes) = byte;
        if let Err(error) = Tape::replay("t.jsonl", &bytes[..]).and_then(|tape| sample(&tape)) {
            prop_assert!(error.to_string().starts_with("t.jsonl") || error == Error::unavailable("busy"), "{error}");
        }
    }
}
