//! `gpuscope record` on real programs, and replay of what it captured.
//!
//! The tests that need an OpenCL runtime are ignored. `.ci/suites/record.sh` runs them.
#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
mod cuda_captures;
mod custom_backend;
mod nvml;
mod replay;

#[cfg(target_os = "linux")]
mod linux {
    mod choices;
    mod clocks;
    mod control;
    mod counts;
    mod cupti;
    mod extensions;
    mod failures;
    mod flight;
    mod gpu;
    mod hangs;
    mod harmless;
    mod identity;
    mod joined;
    mod lines;
    mod losses;
    mod operators;
    mod outputs;
    mod plain;
    mod processes;
    mod python;
    mod reach;
    mod ring_model;
    mod run;
    mod signals;
    mod stand_in;
    mod suites;
}
