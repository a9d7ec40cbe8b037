//! AMDGPU code objects and offload bundles, whole and damaged.

use std::process::Command;

use gpuscope::program::limits::MAX_FILE_BYTES;
use gpuscope::program::{CodeFile, CodeObject};
use gpuscope::{Error, ErrorKind, Profiler};
use proptest::prelude::*;
use rmpv::Value;

use crate::allocations::usage_of;
use crate::common;

pub const FIXTURES: [&str; 5] =
    ["tiles-gfx942.hsaco", "tiles.hipfb", "tiles-zstd.hipfb", "tiles-host.o", "tiles.ptx"];

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(common::repository("fixtures/embedding").join(name)).unwrap()
}

fn objects(bytes: &[u8]) -> Vec<CodeObject> {
    CodeFile::parse("file", bytes).unwrap().objects
}

/// The error, which must have cost little memory.
#[track_caller]
pub fn refusal(bytes: &[u8]) -> Error {
    let mut error = None;
    let usage = usage_of(|| error = CodeFile::parse("file", bytes).err());
    assert!(usage.peak_bytes < 16 << 20, "{usage:?}");
    error.expect("it was read")
}

fn words(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// A bundle whose parts are ranges of `data`.
fn bundle(parts: &[(&str, std::ops::Range<usize>)], data: &[u8]) -> Vec<u8> {
    let start = 32 + parts.iter().map(|(id, _)| 24 + id.len()).sum::<usize>();
    let mut bytes = [b"__CLANG_OFFLOAD_BUNDLE__", &words(&[parts.len() as u64])[..]].concat();
    for (id, range) in parts {
        bytes.extend(words(&[start + range.start, range.len(), id.len()].map(|it| it as u64)));
        bytes.extend(id.bytes());
    }
    [&bytes, data].concat()
}

fn zlib_bundle(plain: &[u8], claimed: u64) -> Vec<u8> {
    let packed = miniz_oxide::deflate::compress_to_vec_zlib(plain, 1);
    [b"CCOB\x03\0\0\0", &words(&[32 + packed.len() as u64, claimed, 0])[..], &packed].concat()
}

/// A code object with no sections, and one note segment.
pub fn code_object(notes: &[&[u8]]) -> Vec<u8> {
    let mut segment = Vec::new();
    for note in notes {
        segment.extend([7, note.len() as u32, 32].map(u32::to_le_bytes).concat());
        segment.extend(b"AMDGPU\0\0".iter().chain(*note));
        segment.resize(segment.len().next_multiple_of(4), 0);
    }
    let mut header = fixture(FIXTURES[0])[..64].to_vec();
    header[40..48].fill(0);
    header[56..].copy_from_slice(&[1, 0, 64, 0, 0, 0, 0, 0]);
    [header, words(&[4, 120, 0, 0, segment.len() as u64, 0, 4]), segment].concat()
}

pub fn note(kernels: impl Iterator<Item = Vec<(&'static str, Value)>>) -> Vec<u8> {
    let map = |fields: Vec<(&str, Value)>| {
        Value::Map(fields.into_iter().map(|(key, value)| (key.into(), value)).collect())
    };
    let mut bytes = Vec::new();
    rmpv::encode::write_value(
        &mut bytes,
        &map(vec![("amdhsa.kernels", kernels.map(map).collect())]),
    )
    .unwrap();
    bytes
}

/// A host file with these sections, each a name and a range of `data`.
fn host_file(sections: &[(&str, std::ops::Range<usize>)], data: &[u8]) -> Vec<u8> {
    let names: String = sections.iter().map(|(name, _)| format!("\0{name}")).collect();
    let start = 64 + names.len() + 1;
    let entry = |name: usize, kind: u64, offset: usize, size: usize| {
        words(&[name as u64 | kind << 32, 0, 0, offset as u64, size as u64, 0, 0, 0])
    };
    let mut header = fixture("tiles-host.o")[..64].to_vec();
    header[40..48].copy_from_slice(&words(&[(start + data.len()) as u64]));
    header[60..].copy_from_slice(&[sections.len() as u8 + 2, 0, 1, 0]);
    let mut table = [entry(0, 0, 0, 0), entry(0, 3, 64, names.len() + 1)].concat();
    for (name, range) in sections {
        // An empty one takes no room in the file.
        let kind = if range.is_empty() { 8 } else { 1 };
        table.extend(entry(names.find(name).unwrap(), kind, start + range.start, range.len()));
    }
    [&header, names.as_bytes(), &[0], data, &table].concat()
}

/// A symbol whose name doubles with each level.
fn swelling_symbol(levels: usize) -> String {
    let digit = |level: usize| char::from_digit(level as u32, 36).unwrap().to_ascii_uppercase();
    let pairs = (0..levels).map(|level| format!("S_IS{0}_S{0}_E", digit(level)));
    format!("_Z1f1AIiiE{}", pairs.collect::<String>())
}

#[test]
fn every_wrapping_of_a_bundle_gives_the_same_programs() {
    let plain = fixture("tiles.hipfb");
    let expected = objects(&plain);
    assert!(expected[0].is_for("gfx1100") && expected[1].is_for("GFX90A") && expected.len() == 2);
    let zstd = fixture("tiles-zstd.hipfb");
    let sizes = [zstd.len() as u32 - 8, plain.len() as u32].map(u32::to_le_bytes);
    let version_1 = [b"CCOB\x01\0\x01\0", &sizes[1][..], &zstd[24..]].concat();
    let version_2 = [b"CCOB\x02\0\x01\0", &sizes.concat()[..], &zstd[24..]].concat();
    let zlib = zlib_bundle(&plain, plain.len() as u64);
    let zlib_1 = [b"CCOB\x01\0\0\0", &sizes[1][..], &zlib[24..]].concat();
    for bytes in [&zstd, &version_1, &version_2, &zlib, &zlib_1, &fixture("tiles-host.o")] {
        assert_eq!(objects(bytes), expected);
    }
    let linked = [plain, version_1, zlib_1, zstd, zlib].join(&[0; 100][..]);
    assert_eq!(objects(&linked), [&expected[..]; 5].concat());
}

#[test]
fn a_part_that_cannot_be_read_is_named() {
    let code = fixture(FIXTURES[0]);
    let parts = [("hip-spirv64", 0..4), ("hipv4-gfx942", 4..4 + code.len())];
    let file =
        CodeFile::parse("file", &bundle(&parts, &[b"BC\xc0\xde", &code[..]].concat())).unwrap();
    assert_eq!(file.objects, objects(&code));
    assert_eq!(file.unread, ["hip-spirv64: this is LLVM bitcode, which has no resources yet"]);
}

#[test]
fn code_of_an_older_version_or_another_vendor_beside_what_is_read_is_named() {
    let (old, code) = (code_object(&[]), fixture(FIXTURES[0]));
    let parts = [("hip-gfx803", 0..old.len()), ("hipv4-gfx942", old.len()..old.len() + code.len())];
    let both = bundle(&parts, &[&old[..], &code].concat());
    let host = host_file(&[(".hip_fatbin", 0..both.len()), (".nv_fatbin", 0..1)], &both);
    let file = CodeFile::parse("file", &host).unwrap();
    assert_eq!(file.objects, objects(&code));
    let unread = [
        "hip-gfx803: this code object has no metadata note of version 3 or later",
        "section .nv_fatbin: this is NVIDIA machine code, whose layout is not published",
    ];
    assert_eq!(file.unread, unread);
}

#[test]
fn metadata_with_no_target_takes_that_of_the_header() {
    let mut bytes = code_object(&[&note([].into_iter())]);
    for (machine, processor) in
        [(0x2a, "gfx803"), (0x2f, "gfx906"), (0x3f, "gfx90a"), (0x47, "gfx1102")]
    {
        bytes[48] = machine;
        assert!(objects(&bytes)[0].is_for(processor), "{processor}");
    }
}

#[test]
fn a_feature_that_one_side_leaves_open_fits_either_setting() {
    let fits = |built: &str, wanted| {
        let mut object = CodeObject::default();
        object.program.target = Some(format!("amdgcn-amd-amdhsa--{built}"));
        object.is_for(wanted)
    };
    let device = "amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-";
    assert!(fits("gfx90a", device) && fits("gfx90a:xnack-", device));
    assert!(!fits("gfx90a:xnack+", device) && !fits("gfx908:xnack-", device));
    assert!(fits("gfx90a:sramecc-:xnack+", "gfx90a:XNACK+") && fits("gfx90a:xnack+", "gfx90a"));
}

#[test]
fn one_part_of_a_library_is_in_memory_at_a_time() {
    let mut code = fixture(FIXTURES[0]);
    code.resize(100_000, 0);
    let parts: Vec<_> = (0..40).map(|at| ("hip", at * code.len()..(at + 1) * code.len())).collect();
    let plain = bundle(&parts, &code.repeat(parts.len()));
    let both = [zlib_bundle(&plain, plain.len() as u64), plain].concat();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, host_file(&[(".hip_fatbin", 0..both.len())], &both)).unwrap();
    let usage = usage_of(|| assert_eq!(CodeFile::open(&file).unwrap().objects.len(), 80));
    assert!(usage.peak_bytes < 3_500_000, "{usage:?}");
}

#[test]
fn names_that_swell_are_refused_in_proportion_to_the_file() {
    let kernels = (0..5000).map(|_| vec![(".name", swelling_symbol(9).into())]);
    let bytes = code_object(&[&note(kernels)]);
    let mut error = String::new();
    let usage = usage_of(|| error = CodeFile::parse("file", &bytes).unwrap_err().to_string());
    assert!(error.ends_with("32 times its size in kernels and their names"), "{error}");
    assert!(usage.peak_bytes < 40 << 20, "{usage:?}");
}

#[test]
fn a_loaded_program_has_the_kernels_of_its_code_object_and_no_others() {
    let file = CodeFile::parse("tiles", &fixture("tiles.hipfb")).unwrap();
    let ambiguous = file.clone().select(None).unwrap_err();
    assert!(ambiguous.remedy().unwrap().contains("gfx90a"), "{ambiguous:?}");
    assert_eq!(
        file.clone().select(Some("gfx90")).unwrap_err().to_string(),
        "the file has 0 programs for gfx90"
    );
    let program = Profiler::new().load(file.select(Some("gfx90a")).unwrap());
    let kernel = program.kernel("_Z6rotateIdLi64EEvPT_").unwrap();
    assert_eq!(program.kernel("void rotate<double, 64>(double*)").unwrap(), kernel);
    assert_eq!(
        (kernel.info().local_bytes, kernel.program(), program.symbols().unwrap().len()),
        (Some(512), &program, 3)
    );
    assert_eq!(
        program.kernel("nope").unwrap_err().to_string(),
        r#"program "tiles" has no kernel named "nope""#
    );
}

#[test]
fn each_note_of_a_stripped_object_counts_and_memory_follows_the_kernels() {
    let kernel = |index: usize| {
        vec![(".name", format!("k{index}").into()), (".args", vec![Value::Nil; 50].into())]
    };
    let bytes = code_object(&[&note((0..20).map(kernel)), &note((20..4000).map(kernel))]);
    let usage = usage_of(|| assert_eq!(objects(&bytes)[0].kernels.len(), 4000));
    assert!(usage.peak_bytes < 4000 * 400 + bytes.len() as isize, "{usage:?}");
}

#[test]
fn what_is_past_a_limit_or_malformed_is_refused_at_once() {
    let (code, plain) = (fixture(FIXTURES[0]), fixture("tiles.hipfb"));
    let in_note = |bytes: &[u8]| code_object(&[&[b"\x81\xaeamdhsa.kernels", bytes].concat()]);
    let with_field =
        |key, value| code_object(&[&note([vec![(".name", "k".into()), (key, value)]].into_iter())]);
    let mut newer = fixture("tiles-zstd.hipfb");
    newer[4] = 4;
    let mut endless_sections = host_file(&[], b"");
    endless_sections[60] = 0;
    endless_sections[65 + 32..][..4].fill(0xff);
    let wide_window = b"CCOB\x01\0\x01\0\0\0\x10\0hashhash\x28\xb5\x2f\xfd\0\xa8".to_vec();
    let mut spoilt = zlib_bundle(&plain, plain.len() as u64);
    *spoilt.last_mut().unwrap() ^= 1;
    let cases = [
        ("empty", vec![]),
        ("text", b"kernel void k() {}".to_vec()),
        ("cubin", [&code[..18], &[190], &code[19..]].concat()),
        ("host file", [&code[..18], &[62], &code[19..]].concat()),
        ("half a code object", code[..code.len() / 2].to_vec()),
        ("no note", code_object(&[])),
        ("four billion kernels", in_note(b"\xdd\xff\xff\xff\xff")),
        ("deep metadata", in_note(&[0x91; 100_000])),
        ("huge kernel", with_field(".doc", "x".repeat(5 << 20).into())),
        ("negative registers", with_field(".vgpr_count", (-1).into())),
        (
            "long target",
            code_object(&[&[b"\x81\xadamdhsa.target\xda\x01\x01", &[b'x'; 257][..]].concat()]),
        ),
        ("archive", b"!<arch>\n".to_vec()),
        ("offload package", host_file(&[(".llvm.offloading", 0..1)], b"x")),
        (".kpack archive", host_file(&[(".hip_fatbin", 0..1), (".rocm_kpack_ref", 1..2)], b"\0x")),
        ("debug symbols", host_file(&[(".hip_fatbin", 0..0)], b"")),
        ("half a section", host_file(&[(".hip_fatbin", 0..1 << 20)], &plain)),
        ("overlapping sections", host_file(&vec![(".hip_fatbin", 0..plain.len()); 9], &plain)),
        ("endless sections", endless_sections),
        ("long id", bundle(&[(&"x".repeat(257), 0..0)], b"")),
        ("half a bundle", plain[..plain.len() / 2].to_vec()),
        ("endless parts", [&plain[..24], &[0xff; 8]].concat()),
        ("overlapping parts", bundle(&vec![("hip", 0..code.len()); 100], &code)),
        ("trailing bytes", [&plain[..], b"junk"].concat()),
        ("newer compression", newer),
        ("wide window", wide_window),
        ("wrong checksum", spoilt),
        ("claims a terabyte", zlib_bundle(&plain, 1 << 40)),
        ("claims a gigabyte", zlib_bundle(&plain, 1 << 30)),
        ("claims too much", zlib_bundle(&plain, 1 << 20)),
        ("claims too little", zlib_bundle(&plain, 100)),
    ];
    let lines = cases.map(|(case, bytes)| format!("{case}\n  {}\n", refusal(&bytes)));
    common::snapshot("embedding-code-refusals", &lines.concat());
}

#[test]
fn a_huge_sparse_file_is_not_read() {
    let (code, plain) = (fixture(FIXTURES[0]), fixture("tiles.hipfb"));
    let far = (3 << 30) + 100;
    for (start, length, complaint) in [
        (vec![], MAX_FILE_BYTES + 1, "a file of GPU code holds at most 16 GiB"),
        (code, far, "one code object or module of PTX holds at most 2 GiB"),
        (bundle(&[("hip", 0..3 << 30)], b""), far, "hip: one code object or module of PTX holds"),
        (bundle(&[("hip", 3 << 30..(3 << 30) + 1)], b""), far, "hip: padding holds at most 16 MiB"),
        (plain, far, "the zeros at byte 21400: padding holds at most 16 MiB"),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, start).unwrap();
        file.as_file().set_len(length).unwrap();
        let mut error = None;
        let usage = usage_of(|| error = CodeFile::open(&file).err());
        let error = error.unwrap();
        assert!(error.to_string().contains(complaint), "{error}");
        assert!(error.kind() == ErrorKind::OutOfRange && usage.peak_bytes < 16 << 20, "{usage:?}");
    }
}

proptest! {
    #![proptest_config(common::seeded(1000))]

    #[test]
    fn mutated_files_never_panic_or_swell(
        name in prop::sample::select(&FIXTURES[..]),
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<bool>(), any::<u8>()), 1..8),
        cut in prop::option::weighted(0.2, any::<prop::sample::Index>()),
    ) {
        let mut bytes = fixture(name);
        for (place, is_in_header, byte) in changes {
            let place = place.index(if is_in_header { 256 } else { bytes.len() });
            bytes[place] = byte;
        }
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        let usage = usage_of(|| drop(CodeFile::parse(name, &bytes)));
        prop_assert!(usage.peak_bytes < 64 << 20, "{:?}", usage);
    }
}

/// The name and the six resources of each kernel, and the target, as `llvm-readelf` prints them.
fn readelf(path: &std::path::Path) -> (Vec<Vec<String>>, String) {
    let text = common::stdout(Command::new("llvm-readelf-22").arg("--notes").arg(path));
    let value = |text: &str, key: &str| {
        let found = text.lines().find_map(|line| line.strip_prefix(key));
        found.unwrap_or_else(|| panic!("no {key} in {text}")).trim().trim_matches('\'').to_owned()
    };
    let keys = "name vgpr_count sgpr_count group_segment_fixed_size private_segment_fixed_size kernarg_segment_size wavefront_size";
    let kernels = text.split("amdhsa.target").next().unwrap().split("\n  - ").skip(1);
    let row = |kernel: &str| {
        keys.split(' ')
            .map(|key| value(&format!("    {kernel}"), &format!("    .{key}:")))
            .collect()
    };
    (kernels.map(row).collect(), value(&text, "amdhsa.target:"))
}

#[cfg(feature = "cli")]
#[test]
#[ignore = "needs clang-22, lld-22, llvm-22, clang-tools-22 and ../shared"]
fn the_values_equal_those_of_llvm_readelf() {
    let (folder, source) =
        (tempfile::tempdir().unwrap(), common::shared("data/code-objects/kernels.cl"));
    let run = |line: &str| {
        let mut words = line
            .split(' ')
            .map(|word| if word == "SOURCE" { source.as_os_str() } else { word.as_ref() });
        common::succeed(Command::new(words.next().unwrap()).args(words).current_dir(&folder));
    };
    let listed = |file: &str, target: &str| {
        let arguments = ["kernels", file, "--target", target, "--format", "json"];
        let json = common::json(common::gpuscope().args(arguments).current_dir(&folder));
        let keys = [
            "symbol",
            "vgprs",
            "sgprs",
            "local_bytes",
            "scratch_bytes",
            "kernarg_bytes",
            "simd_width",
        ];
        let row = |kernel: &serde_json::Value| {
            keys.map(|key| kernel[key].to_string().replace('"', "")).to_vec()
        };
        let rows: Vec<_> = json["kernels"].as_array().unwrap().iter().map(row).collect();
        (rows, json["kernels"][0]["target"].as_str().unwrap().to_owned())
    };
    for target in ["gfx90a", "gfx942", "gfx1100"] {
        for version in 4..=6 {
            run(&format!(
                "clang-22 -x cl -cl-std=CL2.0 --target=amdgcn-amd-amdhsa -mcpu={target} -mcode-object-version={version} -nogpulib -O2 SOURCE -o k.hsaco"
            ));
            let expected = readelf(&folder.path().join("k.hsaco"));
            assert_eq!((listed("k.hsaco", target), expected.0.len()), (expected.clone(), 3));
            for kind in ["-type=bc", "-type=bc -compress"] {
                run(&format!(
                    "clang-offload-bundler-22 {kind} -targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--{target} -input=/dev/null -input=k.hsaco -output=k.hipfb"
                ));
                assert_eq!(listed("k.hipfb", target), expected);
            }
        }
    }
    run(
        "clang-22 -x cl -cl-std=CL1.2 --target=nvptx64-nvidia-cuda -march=sm_90 --cuda-feature=+ptx80 -nogpulib -O2 -S SOURCE -o k.ptx",
    );
    let rows: Vec<_> = listed("k.ptx", "sm_90").0.iter().map(|row| row.join(" ")).collect();
    let expected = [
        "saxpy null null 0 0 24 32",
        "reverse_tile null null 1024 0 8 32",
        "scratchy null null 0 1200 12 32",
    ];
    assert_eq!(rows, expected);
}
