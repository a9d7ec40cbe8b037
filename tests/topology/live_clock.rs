//! The KFD clock transport, against the kernel's header and the fake driver.

use std::process::Command;

use gpuscope::ErrorKind;
use gpuscope::backends::replay::{Origin, Tape};
use gpuscope::internals::{ClockCounters, best_sample};

use crate::clock::kfd_clock;
use crate::fakekfd::{assert_in_c, compile, in_own_process, layout, on_machine, prepared};
use crate::tree::{QPI, Tree};

/// The first of the four GPUs of [`Tree::two_sockets`].
const UID: u32 = 102;

/// Like [`in_own_process`], on the fake driver.
fn on_fake_driver(prepare: impl FnOnce(&mut Command)) -> bool {
    let tree = Tree::two_sockets(QPI);
    in_own_process(|command| prepare(on_machine(command, tree.path())))
}

/// Like [`on_fake_driver`], with the functions of C `source` in front of the driver's.
fn on_fake_driver_behind(source: &str) -> bool {
    let folder = tempfile::tempdir().unwrap();
    on_fake_driver(|command| {
        let front = folder.path().join("front.so");
        compile(source, &["-shared", "-fPIC"], &front);
        command.env("LD_PRELOAD", std::env::join_paths([front, prepared("fakekfd.so")]).unwrap());
    })
}

#[test]
#[ignore = "needs a C compiler and the kernel's headers"]
fn the_layout_and_the_request_are_the_kernels() {
    let mut facts = layout!(
        ClockCounters,
        "struct kfd_ioctl_get_clock_counters_args",
        gpu_clock_counter,
        cpu_clock_counter,
        system_clock_counter,
        system_clock_freq,
        gpu_id,
        pad
    );
    facts.push(("AMDKFD_IOC_GET_CLOCK_COUNTERS".into(), ClockCounters::REQUEST as usize));
    let include = format!("-I{}", prepared("include").display());
    assert_in_c("#include <linux/kfd_ioctl.h>", &[&include], &facts);
}

#[test]
#[ignore = "needs fakekfd"]
fn each_sample_is_raw_and_lies_inside_its_bracket_through_interruptions() {
    if !on_fake_driver(|command| {
        command.env("FAKEKFD_EINTR", "2");
    }) {
        return;
    }
    let mut clock = kfd_clock(&Tape::default());
    let uids: Vec<_> = clock.devices().unwrap().iter().map(|device| device.driver_uid).collect();
    assert_eq!(uids, [102, 103, 104, 105]);
    for uid in uids.into_iter().cycle().take(100) {
        let sample = clock.sample(uid).unwrap().validate(uid).unwrap();
        assert_eq!(sample.system_frequency, 1_000_000_000);
        // The fake counter is the host clock in steps of 10 ns.
        assert!((sample.host_before_ns / 10..=sample.cpu_ns / 10).contains(&sample.device_ticks));
        assert!(sample.cpu_ns <= sample.host_after_ns);
    }
}

#[test]
#[ignore = "needs fakekfd"]
fn an_unknown_uid_is_a_failed_precondition_live_and_on_replay() {
    if !on_fake_driver(|_| {}) {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let tape = Tape::capture(Origin::Captured { on: "fakekfd".into() }, file.reopen().unwrap());
    let run = |tape: &Tape| {
        let mut clock = kfd_clock(tape);
        [UID, 77, UID].map(|uid| best_sample(&mut *clock, uid))
    };
    let live = run(&tape);
    tape.finish().unwrap();
    let error = live[1].clone().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::FailedPrecondition);
    assert!(error.to_string().contains("uid 77 has a zero device_ticks"), "{error}");
    assert!(live[0].is_ok() && live[2].is_ok());
    assert_eq!(run(&Tape::open(file.path()).unwrap()), live);
}

#[test]
#[ignore = "needs fakekfd"]
fn a_forked_child_reopens_the_device() {
    use nix::sys::wait::{WaitStatus, waitpid};
    use nix::unistd::{ForkResult, fork};

    if !on_fake_driver(|_| {}) {
        return;
    }
    let mut clock = kfd_clock(&Tape::default());
    clock.sample(UID).unwrap();
    // SAFETY: the only other thread of this process waits for this test, and holds no lock.
    match unsafe { fork() }.unwrap() {
        // SAFETY: the child leaves without running the harness's exit handlers.
        ForkResult::Child => unsafe { libc::_exit(best_sample(&mut *clock, UID).is_err().into()) },
        ForkResult::Parent { child } => {
            assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
        }
    }
    clock.sample(UID).unwrap();
}

#[test]
#[ignore = "needs fakekfd and a C compiler"]
fn a_driver_that_always_says_try_again_is_given_up_on() {
    let source = "#include <errno.h>\nint ioctl(void) { errno = EAGAIN; return -1; }";
    if !on_fake_driver_behind(source) {
        return;
    }
    let error = kfd_clock(&Tape::default()).sample(UID).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unavailable);
    assert!(error.to_string().contains("uid 102: EAGAIN: Try again, 64 times"), "{error}");
}

/// Answers `AMDGPU_INFO_DEV_INFO` as the kernel does, by the kernel's header.
const RENDER_NODE: &str = "#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
#include <libdrm/amdgpu_drm.h>
int ioctl_(int file, unsigned long request, struct drm_amdgpu_info *info) __asm__(\"ioctl\");
int ioctl_(int file, unsigned long request, struct drm_amdgpu_info *info) {
  if (request != DRM_IOCTL_AMDGPU_INFO || info->query != AMDGPU_INFO_DEV_INFO)
    return ((__typeof__(&ioctl_))dlsym(RTLD_NEXT, \"ioctl\"))(file, request, info);
  struct drm_amdgpu_info_device device = {.gpu_counter_freq = 25000};
  memcpy((void *)info->return_pointer, &device, info->return_size);
  return 0;
}";

#[test]
#[ignore = "needs fakekfd, a C compiler and libdrm's headers"]
fn the_render_node_tells_the_rate_live_and_on_replay() {
    if !on_fake_driver_behind(RENDER_NODE) {
        return;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let tape = Tape::capture(Origin::Captured { on: "fakekfd".into() }, file.reopen().unwrap());
    let live = kfd_clock(&tape).devices().unwrap();
    tape.finish().unwrap();
    assert_eq!(live.iter().map(|device| device.frequency_hz).collect::<Vec<_>>(), [Some(25e6); 4]);
    assert_eq!(kfd_clock(&Tape::open(file.path()).unwrap()).devices().unwrap(), live);
}
