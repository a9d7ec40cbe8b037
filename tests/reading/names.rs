//! Short names: they tell kernels apart, and filters match them.

use std::collections::HashSet;

use gpuscope::analysis::{ReportOptions, Selection};
use gpuscope::internals::short_name;
use gpuscope::profile::*;
use proptest::prelude::*;

use crate::build::Build;
use crate::common::{self, gpuscope, seeded, stdout};
use crate::{folder, list, report};

#[test]
fn a_short_name_keeps_what_tells_kernels_apart() {
    for (name, short) in [
        ("gemm", "gemm"),
        ("blur (pass 2)", "blur (pass 2)"),
        ("std::enable_if<((8)>(0))&&a::has<int>::value, void>::type a::norm<8>(int*)", "norm<8>"),
        ("saxpy(int, float*)", "saxpy"),
        ("void a::(anonymous namespace)::sum<b::Half, (unsigned int)4>(float*)", "sum<Half, 4>"),
        (
            "void at::native::elementwise_kernel<128, 4, at::native::gpu_kernel_impl_nocast<\
             at::native::neg_kernel(at::TensorIteratorBase&)::{lambda()#2}::operator()() const::\
             {lambda(c10::Half)#1}>(at::TensorIteratorBase&)::{lambda(int)#1}>(int)",
            "elementwise_kernel<neg_kernel, Half>",
        ),
    ] {
        assert_eq!(short_name(name), short);
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn each_row_has_its_own_short_name_which_selects_it_alone(
        tails in prop::collection::hash_set("(void |::|[a-c<>(), é]|long_word_of_a_library){0,30}", 1..8),
    ) {
        let mut build = Build::new();
        for (index, tail) in (0..).zip(&tails) {
            build.run(1, &format!("k<{tail}>(int)"), index * 100, index * 100 + 10);
        }
        let rows = build.report(&ReportOptions::default()).commands;
        let shorts: HashSet<_> = rows.iter().map(|row| &row.short_name).collect();
        prop_assert_eq!(shorts.len(), tails.len());
        for row in &rows {
            prop_assert!(row.short_name.chars().count() <= 80);
            let selection = Selection { names: vec![row.short_name.clone()], ..Selection::default() };
            let selected = build.report(&ReportOptions { selection, ..Default::default() }).commands;
            prop_assert_eq!(selected.iter().map(|it| &it.name).collect::<Vec<_>>(), [&row.name]);
        }
    }
}

#[test]
fn cuda_users_see_cudas_words() {
    let folder = folder();
    let mut build = Build::new();
    build.on_card("GPU", "0000:01:00.0").api = "cuda".into();
    build.run(1, "k", 0, 10);
    build.command(1, Work::transfer(CommandKind::FillBuffer, 8), 20, 30);
    let profile = build.save(&folder, "a.gscope");
    let table = stdout(gpuscope().args(["report", "--verbose"]).arg(&profile));
    assert!(
        table.contains("k [grid 16 block 64]") && table.contains("memset [8 bytes]"),
        "{table}"
    );
    assert_eq!(report(&[&profile], &["--filter", "memset"])["commands"][0]["name"], "fill buffer");
}

#[test]
fn the_table_sums_the_rows_that_it_leaves_out() {
    let folder = folder();
    let mut build = Build::new();
    for index in 0..40 {
        build.run(1, &format!("k{index}"), index * 1000, index * 1000 + 10);
    }
    let profile = build.save(&folder, "a.gscope");
    let table = |options: &[&str]| stdout(gpuscope().arg("report").arg(&profile).args(options));
    let rest = |text: String| {
        let line = text.lines().find(|line| line.contains(" more)"))?;
        Some(line.split_whitespace().take(6).collect::<Vec<_>>().join(" "))
    };
    assert_eq!(rest(table(&[])).unwrap(), "(25 more) 25 250 ns 62.5%");
    assert_eq!(rest(table(&["--top", "38"])).unwrap(), "(2 more) 2 20 ns 5.0%");
    assert_eq!(rest(table(&["--verbose"])), None);
    assert_eq!(table(&["--format", "csv", "--top", "3"]).lines().count(), 41);
    assert_eq!(list(&report(&[&profile], &["--top", "3"])["commands"]).len(), 40);
}

#[test]
#[ignore = "needs ../shared"]
fn a_name_from_the_table_of_a_real_run_selects_its_kernel() {
    let selected =
        report(&[&common::shared("data/profiles/train-1.gscope")], &["--filter", "cunn_SoftMax*"]);
    assert_eq!(list(&selected["commands"]).len(), 2);
}
