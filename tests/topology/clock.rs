//! The KFD clock source, on recorded replies.

use gpuscope::backends::replay::Tape;
use gpuscope::backends::{OpenOptions, kfd};
use gpuscope::clock::best_sample;
use gpuscope::{ClockSource, ErrorKind};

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
    assert_eq!(devices[0].frequency_hz, None, "the system counter's rate is not the GPU's");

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
