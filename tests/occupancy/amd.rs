//! Against LLVM's figures.

use std::process::Command;

use gpuscope::occupancy::{Limit, Occupancy};

use crate::common::{gpuscope, installed, json, stdout, succeed};
use crate::kernel;

/// Registers, scalar registers, LDS bytes, and the kernel's attributes.
type Case = (u32, u32, u32, String);

fn cases() -> Vec<Case> {
    let sizes = |range: &str| format!(r#""amdgpu-flat-work-group-size"="{range}""#);
    let mut cases = Vec::new();
    for vgprs in [1, 24, 25, 41, 64, 65, 97, 121, 129, 169, 256] {
        cases.push((vgprs, 1, 0, sizes("1,256")));
    }
    for sgprs in [74, 75, 90, 91, 96] {
        cases.push((1, sgprs, 0, sizes("1,256")));
    }
    // Multiples of 1 KiB, since LLVM 23 hands out RDNA's LDS in halves of the hardware's block.
    for lds in [0, 5120, 7168, 21_504, 32_768, 65_536] {
        cases.extend(["1,64", "1,128", "1,256", "1,1024"].map(|range| (1, 1, lds, sizes(range))));
    }
    cases.push((1, 1, 0, sizes("1,256") + r#" "amdgpu-waves-per-eu"="4,4""#));
    cases
}

fn source(cases: &[Case]) -> String {
    let kernel = |(index, (vgprs, sgprs, lds, attributes)): (usize, &Case)| {
        format!(
            r#"@lds{index} = addrspace(3) global [{lds} x i8] poison
            define amdgpu_kernel void @kernel{index}() {attributes} {{
              call void asm sideeffect "", "~{{v{}}},~{{s{}}}"()
              {}
              ret void
            }}
            "#,
            vgprs - 1,
            sgprs - 1,
            if *lds == 0 {
                String::new()
            } else {
                format!(r#"call void asm sideeffect "", "v"(ptr addrspace(3) @lds{index})"#)
            }
        )
    };
    cases.iter().enumerate().map(kernel).collect()
}

#[test]
#[ignore = "needs clang 23; run .ci/suites/occupancy.sh"]
fn waves_for_each_simd_are_llvms_figure() {
    let (folder, cases) = (tempfile::tempdir().unwrap(), cases());
    std::fs::write(folder.path().join("kernels.ll"), source(&cases)).unwrap();
    let processors = "803 900 906 908 90a 942 950 1010 1030 1036 1100 1102 1150 1151 1170 1201 1250 \
                      9-generic 9-4-generic 10-3-generic 11-generic 12-generic";
    let mut builds: Vec<_> = processors.split(' ').map(|it| format!("-mcpu=gfx{it}")).collect();
    for processor in ["1010", "1030", "1100", "1201"] {
        builds.extend(
            ["-mwavefrontsize64", "-mcumode"].map(|it| format!("-mcpu=gfx{processor} {it}")),
        );
    }
    let mut differences = Vec::new();
    for options in builds {
        let clang = |arguments: &[&str]| {
            let mut command = Command::new(installed("GPUSCOPE_TEST_CLANG"));
            command.args(["--target=amdgcn-amd-amdhsa", "-nogpulib", "-w", "-O1", "kernels.ll"]);
            command.args(options.split(' ')).args(arguments).current_dir(&folder);
            command
        };
        let assembly = stdout(&mut clang(&["-S", "-o", "-"]));
        let figures = assembly.lines().filter_map(|line| line.strip_prefix("; Occupancy: "));
        let figures: Vec<u64> = figures.map(|figure| figure.parse().unwrap()).collect();
        assert_eq!(figures.len(), cases.len());

        succeed(&mut clang(&["-c", "-o", "kernels.co"]));
        let target = options.split([' ', '=']).nth(1).unwrap();
        let arguments = ["kernels", "kernels.co", "--format", "json", "--target", target];
        let listing = json(gpuscope().args(arguments).current_dir(&folder));
        let table = stdout(gpuscope().args(["kernels", "kernels.co"]).current_dir(&folder));
        let limit = |line: &&str| line.starts_with("kernel10 ") && line.contains("  registers  ");
        assert_eq!(table.lines().filter(limit).count(), 1, "{table}");
        for (index, figure) in figures.into_iter().enumerate() {
            let ours = &listing["kernels"][index]["occupancy"]["waves_per_simd"];
            if *ours != figure {
                differences.push(format!("{options} {:?}: {ours}, not {figure}", cases[index]));
            }
        }
    }
    assert_eq!(differences, [""; 0]);
}

#[test]
fn only_whole_groups_fit() {
    // The registers allow 6 waves on each SIMD, which is LLVM's figure. A group needs 4 on each.
    let occupancy = Occupancy::of_launch("gfx942", &kernel(80, 0), 1024).unwrap();
    assert_eq!((occupancy.groups, occupancy.waves_per_simd), (1, 4));
    assert_eq!(occupancy.limited_by, [Limit::Registers]);

    let mut kernel = kernel(80, 0);
    assert_eq!(Occupancy::at_best("gfx942", &kernel).unwrap().waves_per_simd, 6);
    kernel.placement.fixed_group_size = Some(1024);
    assert_eq!(Occupancy::at_best("gfx942", &kernel), Some(occupancy));
}

#[test]
fn lds_is_handed_out_in_each_chips_own_blocks() {
    let groups =
        |target, bytes| Occupancy::of_launch(target, &kernel(8, bytes), 64).unwrap().groups;
    assert_eq!([groups("gfx950", 32_000), groups("gfx950", 32_768)], [5, 4]);
    assert_eq!([groups("gfx1010", 4097), groups("gfx1100", 4097)], [28, 25]);
}

#[test]
fn every_spelling_of_a_target_names_its_processor() {
    let program = |target: &str| gpuscope::program::CodeObject {
        program: gpuscope::profile::ProgramInfo {
            target: Some(target.into()),
            ..Default::default()
        },
        kernels: Vec::new(),
    };
    let expected = Occupancy::of_launch("gfx90a", &kernel(80, 0), 64);
    assert!(expected.is_some());
    let spellings = [
        "gfx90a:xnack-",
        "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-",
        "amdgcn-amd-amdhsa-unknown-gfx90a",
        "amdgpu9.0a-amd-amdhsa-unknown-gfx90a",
        "hip-amdgpu9.0a-amd-amdhsa--gfx90a",
        "amdgpu9.0a-amd-amdhsa",
    ];
    for spelling in spellings {
        assert_eq!(Occupancy::of_launch(spelling, &kernel(80, 0), 64), expected);
        assert!(spellings.iter().all(|other| program(spelling).is_for(other)), "{spelling}");
        assert!(!program(spelling).is_for("gfx908"));
    }
    for family in ["amdgpu9.4-amd-amdhsa-unknown-gfx9-4-generic", "amdgpu9.4-amd-amdhsa"] {
        assert!(program(family).is_for("gfx9-4-generic") && !program(family).is_for("gfx942"));
    }
    let of = |target| Occupancy::of_launch(target, &kernel(80, 0), 64).unwrap();
    for strict in ["amdgpu12.50s-amd-amdhsa--gfx1250-strict:xnack+", "amdgpu12.50s-amd-amdhsa"] {
        assert!(program(strict).is_for("gfx1250-strict") && !program(strict).is_for("gfx1250"));
        assert_eq!(of(strict), of("gfx1250"));
    }
}
