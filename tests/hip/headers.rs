//! The agent's layouts, numbers and tables, beside AMD's headers of each release.

#[allow(dead_code, reason = "the agent uses it")]
#[path = "../../backends/agent/hsa/abi.rs"]
mod abi;

use std::mem::offset_of;
use std::process::Command;

use crate::common::succeed;
use crate::rig::{RUNTIMES, built};
use abi::*;

/// ROCm 5.2 lacks these.
const NEWER_CONSTANTS: [&str; 2] =
    ["HSA_AMD_AGENT_INFO_DRIVER_UID", "HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY"];
/// The length of the extension's table in the newest packaged release.
const PACKAGED_EXTENSION_WORDS: usize = 73;

macro_rules! offsets {
    ($($ours:ident $theirs:ident { $($field:ident = $their_field:ident),* })*) => {
        [$($((
            concat!("offsetof(", stringify!($theirs), ", ", stringify!($their_field), ")"),
            offset_of!($ours, $field),
        ),)*)*]
    };
}

fn layouts() -> Vec<(&'static str, usize)> {
    let offsets = offsets! {
        Packet hsa_kernel_dispatch_packet_t {
            header = header, setup = setup, workgroup = workgroup_size_x, grid = grid_size_x,
            scratch_bytes = private_segment_size, lds_bytes = group_segment_size,
            kernel_object = kernel_object, arguments = kernarg_address,
            completion_signal = completion_signal
        }
        Packet hsa_barrier_and_packet_t { completion_signal = completion_signal }
        Packet hsa_barrier_or_packet_t { completion_signal = completion_signal }
        Packet hsa_amd_barrier_value_packet_t { completion_signal = completion_signal }
        Packet hsa_amd_vendor_packet_header_t { setup = AmdFormat }
        RawQueue hsa_queue_t { packets = base_address, doorbell = doorbell_signal, size = size }
        RawQueue amd_queue_t { write_index = write_dispatch_id, read_index = read_dispatch_id }
        Signal amd_signal_t {
            kind = kind, value = value, start_ticks = start_ts, end_ticks = end_ts, queue = queue_ptr
        }
        KernelDescriptor amd_kernel_code_t {
            resources = compute_pgm_rsrc1, properties = kernel_code_properties
        }
        PointerInfo hsa_amd_pointer_info_t { size = size, kind = type, owner = agentOwner }
        TableVersion ApiTableVersion { major = major_id, bytes = minor_id }
        Tables HsaApiTable { core = core_, extension = amd_ext_ }
        Loader hsa_ven_amd_loader_1_01_pfn_t {
            host_address = hsa_ven_amd_loader_query_host_address,
            code_info = hsa_ven_amd_loader_loaded_code_object_get_info
        }
    };
    let sizes = [
        ("sizeof(hsa_kernel_dispatch_packet_t)", size_of::<Packet>()),
        ("sizeof(amd_signal_t)", size_of::<Signal>()),
        ("sizeof(CoreApiTable)", CORE_WORDS * 8),
        ("offsetof(hsa_pitched_ptr_t, base)", 0),
    ];
    [&offsets[..], &sizes].concat()
}

/// Each expression in C++, with the value that the agent takes it to have.
fn claims(is_oldest: bool) -> Vec<(String, i64)> {
    let mut claims = Vec::new();
    for &(name, value) in CONSTANTS {
        if !is_oldest || !NEWER_CONSTANTS.contains(&name) {
            claims.push((name.into(), value));
        }
    }
    claims.extend(layouts().into_iter().map(|(what, bytes)| (what.into(), bytes as i64)));
    if is_oldest {
        claims.push(("sizeof(AmdExtTable)".into(), FIRST_EXTENSION_WORDS as i64 * 8));
    }
    for &(table, index, names) in FUNCTIONS {
        let (table, index) = match table {
            Table::Core => ("CoreApiTable", Some(index)),
            Table::Extension if is_oldest => ("AmdExtTable", index_in_first_extension(index)),
            Table::Extension => {
                ("AmdExtTable", Some(index).filter(|&it| it < PACKAGED_EXTENSION_WORDS))
            }
        };
        let Some(index) = index else { continue };
        let (name, variants) = names.split_once(' ').unwrap_or((names, ""));
        for (index, variant) in (index as i64..).zip(variants.split(' ')) {
            claims.push((format!("offsetof({table}, hsa_{name}{variant}_fn)"), index * 8));
        }
    }
    claims
}

#[test]
#[ignore = "needs the HIP runtimes"]
fn the_agent_agrees_with_the_headers_of_each_release() {
    for runtime in RUNTIMES {
        let mut source = String::from("#include <cstddef>\n#define AMD_INTERNAL_BUILD\n");
        for header in [
            "hsa_api_trace",
            "hsa_ven_amd_loader",
            "amd_hsa_queue",
            "amd_hsa_signal",
            "amd_hsa_kernel_code",
        ] {
            source += &format!("#include <{header}.h>\n");
        }
        for (expression, value) in claims(runtime == "5.2.3") {
            source += &format!("static_assert({expression} == {value});\n");
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("claims.cpp");
        std::fs::write(&path, source).unwrap();
        let headers = built(runtime).join("include/hsa");
        succeed(
            Command::new("c++").args(["-std=c++17", "-fsyntax-only", "-I"]).arg(headers).arg(path),
        );
    }
}
