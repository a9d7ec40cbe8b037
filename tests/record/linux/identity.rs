//! A kernel is known by its code, and a device by its address, in whichever process.

use super::run::{Run, program};
use super::stand_in::{VENDORS, on_stand_in};
use crate::common::{gpuscope, stdout};

/// Runs a case of `variants.c` in two processes, each in a folder of its own.
const IN_TWO_FOLDERS: &str =
    r#"for name in a b; do mkdir $name && (cd $name && "$0" "$1") || exit; done"#;

#[track_caller]
fn assert_one_row_for_each_variant(run: Run, case: &str) {
    let mut calls: Vec<_> = run.succeed().report().commands.iter().map(|row| row.calls).collect();
    calls.sort_unstable();
    assert_eq!(calls, [2 * 4, 2 * (3 + 2)], "{case}");
}

#[test]
#[ignore = "needs an OpenCL runtime"]
fn programs_that_differ_by_a_header_stay_apart() {
    let variants = program("variants").display().to_string();
    for case in ["header", "include", "macro_include"] {
        assert_one_row_for_each_variant(
            Run::of(&[], "sh", &["-c", IN_TWO_FOLDERS, &variants, case]),
            case,
        );
    }
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn each_way_to_make_other_code_makes_another_row() {
    let variants = program("variants").display().to_string();
    for case in ["link_callback", "constant", "options_by_device", "binary_by_device", "built_in"] {
        assert_one_row_for_each_variant(
            on_stand_in("sh", &["-c", IN_TWO_FOLDERS, &variants, case]),
            case,
        );
    }
}

#[test]
#[ignore = "needs an OpenCL loader"]
fn a_vendors_own_query_gives_the_pci_address() {
    // Both processes use their first device, and then the second uses the first's.
    let script = r#""$0" make_queue launch:1 &&
        STAND_IN_REVERSE=1 "$0" make_queue launch:1 use_device:1 make_queue launch:1"#;
    let steps = program("steps").display().to_string();
    for (vendor, addresses) in
        [("amd", ["0000:c1:1d.1", "0000:e5:1d.1"]), ("nvidia", ["0002:c1:1d.1", "0002:e5:1d.1"])]
    {
        let run = on_stand_in("sh", &["-c", script, &steps]).env("STAND_IN_PCI", vendor).succeed();
        let devices = run.profile().catalog.devices;
        let recorded: Vec<_> = devices.values().map(|it| it.pci_address.as_deref()).collect();
        assert_eq!(recorded, addresses.map(Some));

        let mut topo = gpuscope();
        topo.args(["topo", "--backend", "opencl", "--format", "json"]);
        let shown = stdout(topo.env("OCL_ICD_VENDORS", &*VENDORS).env("STAND_IN_PCI", vendor));
        assert!(addresses.iter().all(|address| shown.contains(address)), "{shown}");
    }
}
