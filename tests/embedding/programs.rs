//! Programs and kernels as handles.

use gpuscope::analysis::Profile;
use gpuscope::embed::{Grid, Run};
use gpuscope::profile::{KernelInfo, ProgramInfo};

use crate::runtime::{Runtime, report};

#[test]
fn a_kernel_leads_to_the_very_program_that_made_it() {
    let profiler = Runtime::new().profiler;
    let (first, second) = (profiler.program("same"), profiler.program("same"));
    let kernel =
        first.kernel_with(KernelInfo { name: "k".into(), vgprs: Some(9), ..Default::default() });
    assert!(*kernel.program() == first && *kernel.program() != second);
    assert!(first.kernel("k").unwrap() == kernel && second.kernel("k").unwrap() != kernel);
    assert_eq!((kernel.info().vgprs, kernel.info().program), (Some(9), first.info().id));
}

#[test]
fn a_kernel_keeps_its_program_in_later_profiles_until_it_goes_too() {
    let runtime = Runtime::new();
    let programs = || {
        let catalog = Profile::read(runtime.profile(|_| {})).unwrap().catalog;
        catalog.programs.into_values().map(|program| program.name).collect::<Vec<_>>()
    };
    let kernel = runtime.profiler.program("fft").kernel("radix4").unwrap();
    assert_eq!(programs(), ["blas", "fft"]);
    drop(kernel);
    assert_eq!(programs(), ["blas"]);
}

#[test]
fn equal_names_from_two_programs_stay_distinct() {
    let runtime = Runtime::new();
    let built = |options: &str| ProgramInfo {
        hash: Some("abc".into()),
        build_options: Some(options.into()),
        ..Default::default()
    };
    let named = ProgramInfo { name: "jit".into(), ..Default::default() };
    let programs = [named.clone(), named, built("-O0"), built("-O3"), built("-O3")];
    let memory = runtime.profile(|_| {
        for (info, ticks) in programs.into_iter().zip([1, 2, 4, 8, 16]) {
            // Each is gone before the rings are drained.
            let kernel = runtime.profiler.program_with(info).kernel("main").unwrap();
            runtime.queue.dispatch(&kernel, Grid::default(), Run::ticks(100, 100 + ticks));
        }
    });
    let rows: Vec<_> = report(&memory)
        .commands
        .into_iter()
        .map(|row| (row.program.unwrap(), row.total_ns))
        .collect();
    let expected = [
        (built("-O3").identity(), 24),
        (built("-O0").identity(), 4),
        ("jit #2".into(), 2),
        ("jit".into(), 1),
    ];
    assert_eq!(rows, expected);
}
