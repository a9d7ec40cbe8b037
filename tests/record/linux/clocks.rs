//! Real runtimes behind clocks that are offset, drift, or cannot be read.

use super::run::{Run, program};
use super::stand_in::steps;
use crate::common::{gpuscope, json};

#[test]
#[ignore = "needs an OpenCL runtime, and a loader that supports layers"]
fn through_layers_a_drifting_clock_is_found_and_bounded() {
    for ppm in [100.0, -100.0] {
        let run = Run::on_odd_runtime(&["steady", "2"]).env("ODD_PPM", ppm.to_string()).succeed();
        let [clock] = &run.profile().clock_summaries().unwrap()[..] else { panic!() };
        assert!(
            clock.commands > 100 && clock.outside_host_window == 0 && clock.contradictions == 0,
            "{clock:?}"
        );
        let drift = clock.drift.unwrap();
        assert!(
            (drift.ppm - ppm).abs() < drift.error_ppm + 20.0 && drift.error_ppm < 20.0,
            "{drift:?}"
        );
    }
}

#[test]
#[ignore = "needs Debian's PoCL"]
fn on_debian_pocl_the_true_time_lies_inside_each_bound() {
    // Its ticks are the host clock, so undoing the layer's skew gives the truth.
    let run = Run::on_odd_runtime(&["steady", "2"]).env("ODD_PPM", "100").succeed();
    let mut checked = 0;
    run.profile()
        .for_each_command(|timed| {
            let skewed = timed.command.ticks.started - 3_600_000_000_000;
            let truth = skewed - (skewed as f64 * (100e-6 / (1.0 + 100e-6))) as u64;
            assert!(timed.placement.started.unwrap().contains(truth), "{timed:?}");
            checked += 1;
            Ok(())
        })
        .unwrap();
    assert!(checked > 100);
}

#[test]
#[ignore = "needs an OpenCL runtime, and a loader that supports layers"]
fn through_layers_a_timer_that_gives_zero_is_rejected_and_the_fallback_named() {
    let run = Run::on_odd_runtime(&["launches", "10"]).env("ODD_TIMER", "1").succeed();
    let recorded = json(gpuscope().args(["clock", "--format", "json"]).arg(run.path()));
    let mut live = gpuscope();
    live.args(["clock", "--backend", "opencl", "--format", "json"])
        .env("ODD_TIMER", "1")
        .env("OPENCL_LAYERS", program("odd_layer"));
    for clock in [recorded, json(&mut live)].map(|output| output["clocks"][0].clone()) {
        let method = clock["method"].as_str().unwrap();
        assert!(
            method.starts_with("the host clock around")
                && method.ends_with("clGetDeviceAndHostTimer gives 0"),
            "{method}"
        );
        assert!(clock["median_error_ns"].is_u64(), "{clock}");
    }
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn a_live_clock_shows_its_frequency_drift_and_bound() {
    let clock =
        &json(gpuscope().args(["clock", "--backend", "opencl", "--format", "json"]))["clocks"][0];
    assert_eq!(
        (clock["frequency_hz"].as_f64(), clock["segments"][0]["samples"].as_u64()),
        (Some(1e9), Some(51))
    );
    assert!(
        clock["drift"]["ppm"].as_f64().unwrap().abs() < 500.0 && clock["median_error_ns"].is_u64(),
        "{clock}"
    );
}

#[test]
#[ignore = "needs Debian's PoCL"]
fn on_debian_pocl_nothing_on_a_queue_of_two_threads_is_seen_done_before_it_ends() {
    // Its ticks are the host clock.
    let run = Run::on_odd_runtime(&["shared_queue"]).env("ODD_SLOW", "1").succeed();
    run.assert_timed(&[("tick", 3)]);
    for command in run.records().commands {
        assert!(command.ticks.ended <= command.host.seen_done_ns, "{command:?}");
    }
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn the_return_of_a_blocking_write_is_no_evidence_that_it_has_ended() {
    // The stand-in's ticks are the host clock.
    let commands = steps("make_queue write_and_read").succeed().records().commands;
    let [write, read] = commands[..] else { panic!("{commands:?}") };
    assert!(write.ticks.ended <= write.host.seen_done_ns, "{write:?}");
    assert_eq!(read.host.seen_done_ns, read.host.enqueue_end_ns);
}
