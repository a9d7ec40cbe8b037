//! The KFD clock source, on recorded replies.

use gpuscope::backends::replay::Tape;
use gpuscope::backends::{OpenOptions, kfd};
use gpuscope::clock::ClockSample;
use gpuscope::internals::best_sample;
use gpuscope::{ClockSource, ErrorKind};
use serde_json::json;

use crate::common::repository;

pub fn kfd_clock(tape: &Tape) -> Box<dyn ClockSource> {
    let options = OpenOptions { tape: tape.clone(), ..OpenOptions::default() };
    kfd::open(&options).unwrap().clock().unwrap()
}

fn recorded_clock() -> Box<dyn ClockSource> {
    kfd_clock(&Tape::open(&repository("fixtures/topology/clock.jsonl")).unwrap())
}

#[test]
fn replay_gives_samples_and_errors_in_their_order_and_then_no_more() {
    let mut clock = recorded_clock();
    let devices = clock.devices().unwrap();
    assert_eq!((devices.len(), devices[0].driver_uid, &*devices[0].name), (1, 4242, "gfx90a"));
    assert_eq!(devices[0].frequency_hz, None, "this fixture has no reply about the rate");

    assert_eq!(clock.sample(4242).unwrap().device_ticks, 500_000);
    assert!(clock.sample(4242).unwrap_err().to_string().contains("EINTR"));
    assert_eq!(clock.sample(4242).unwrap().device_ticks, 600_000);
    assert!(clock.sample(4242).unwrap_err().to_string().contains("has no reply"));
}

#[test]
fn a_recorded_zero_counter_is_a_failed_precondition() {
    let error = best_sample(&mut *recorded_clock(), 7).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FailedPrecondition);
    assert_eq!(error.to_string(), "the clock sample of driver uid 7 has a zero device_ticks");
}

#[test]
fn a_discrete_cards_rate_is_the_drivers_and_an_apus_is_measured() {
    let rate = |version: &str| {
        let path = repository("fixtures/topology/clock.jsonl");
        let mut fixture = std::fs::read_to_string(path).unwrap().replace("90010", version);
        let mut add = |query: &str, reply| {
            fixture += &format!("{}\n", json!({"channel": "kfd", "query": query, "reply": reply}));
        };
        add("counter kHz of /dev/dri/renderD0", json!(100_000));
        for ns in [1_000_000u64, 1_010_000, 11_000_000] {
            let sample = ClockSample {
                device_ticks: ns * 9981 / 100_000,
                host_before_ns: ns - 1000,
                cpu_ns: ns + 1000,
                host_after_ns: ns + 1100,
                system_ticks: 1,
                system_frequency: 1,
            };
            add("clock counters of 4242, for its rate", json!(sample));
        }
        let mut clock = kfd_clock(&Tape::replay("rates", fixture.as_bytes()).unwrap());
        let devices = clock.devices().unwrap();
        assert_eq!(clock.devices().unwrap(), devices);
        assert_eq!(clock.sample(4242).unwrap().device_ticks, 500_000);
        devices[0].frequency_hz.unwrap()
    };
    assert_eq!(rate("90010"), 100e6);
    assert!((rate("110003") / 99.81e6 - 1.0).abs() < 200e-6);
}
