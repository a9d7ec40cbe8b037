//! Where libtorch keeps what the callbacks read, on x86-64.
//!
//! Each number comes with the C++ that gives it, and a test compiles that against PyTorch's headers.
//! Run it on those of a release before accepting that release.

use std::ops::RangeInclusive;

/// The accepted releases are 2.8 to 2.16.
pub const MINOR_VERSIONS: RangeInclusive<u64> = 8..=16;

macro_rules! layout {
    ($minor:ident; $($field:ident $source:literal = $value:expr,)*) => {
        pub struct Layout {
            $(pub $field: usize,)*
        }

        impl Layout {
            /// `None` if the release is not accepted.
            pub fn of(major: u64, $minor: u64) -> Option<Self> {
                if major != 2 || !MINOR_VERSIONS.contains(&$minor) {
                    return None;
                }
                Some(Self { $($field: $value,)* })
            }

            /// Each number, after its C++.
            pub fn facts(&self) -> Vec<(&'static str, usize)> {
                vec![$(($source, self.$field),)*]
            }
        }
    };
}

layout! {
    minor;
    thread "offsetof(at::RecordFunction, step_callbacks_.thread_id_)" = 88,
    scope "offsetof(at::RecordFunction, step_callbacks_.scope_)" = 96,
    sequence "offsetof(at::RecordFunction, sequence_nr_)" = 200,
    inputs "offsetof(at::RecordFunction, inputs_)" = 208,
    forward_thread "offsetof(at::RecordFunction, fwd_thread_id_)" = 304,
    is_async "offsetof(at::RecordFunction, is_async_)" = 320,
    tensor_tag "c10::IValue::Tag::Tensor" = 1,
    float_tag "c10::IValue::Tag::Double" = 3,
    int_tag "c10::IValue::Tag::Int" = 5,
    bool_tag "c10::IValue::Tag::Bool" = if minor < 9 { 9 } else { 10 },
    list_tag "c10::IValue::Tag::GenericList" = if minor < 9 { 13 } else { 14 },
    elements "offsetof(c10::detail::ListImpl, list)" = 16,
    rank "offsetof(c10::TensorImpl, sizes_and_strides_.size_)" = if minor < 13 { 64 } else { 56 },
    sizes "offsetof(c10::TensorImpl, sizes_and_strides_.inlineStorage_)" = if minor < 13 { 72 } else { 64 },
    most_inline_sizes "C10_SIZES_AND_STRIDES_MAX_INLINE_SIZE" = 5,
    element_type "offsetof(c10::TensorImpl, data_type_.index_)" = if minor < 13 { 168 } else { 160 },
}

/// What the `repr(C)` types and the constants of `libtorch.rs` assume in every release.
pub const FIXED: [(&str, usize); 11] = [
    ("sizeof(c10::IValue)", 16),
    ("offsetof(c10::IValue, tag)", 8),
    ("sizeof(c10::IValue::Tag)", 4),
    ("sizeof(at::RecordFunctionCallback)", 40),
    ("std::is_trivially_copyable_v<at::RecordFunctionCallback>", 1),
    ("offsetof(at::RecordFunctionCallback, sampling_prob_)", 16),
    ("offsetof(at::RecordFunctionCallback, scopes_)", 24),
    ("offsetof(at::RecordFunctionCallback, needs_inputs_)", 34),
    ("at::RecordScope::FUNCTION", scope::OPERATOR as usize),
    ("at::RecordScope::BACKWARD_FUNCTION", scope::BACKWARD as usize),
    ("at::RecordScope::USER_SCOPE", scope::USER as usize),
];

pub mod scope {
    pub const OPERATOR: u8 = 0;
    pub const BACKWARD: u8 = 1;
    pub const USER: u8 = 7;
}

/// Each `c10::ScalarType`, its number, and what torch.profiler calls it.
pub const ELEMENT_TYPES: [(&str, u16, &str); 19] = [
    ("Byte", 0, "unsigned char"),
    ("Char", 1, "signed char"),
    ("Short", 2, "short int"),
    ("Int", 3, "int"),
    ("Long", 4, "long int"),
    ("Half", 5, "c10::Half"),
    ("Float", 6, "float"),
    ("Double", 7, "double"),
    ("ComplexHalf", 8, "c10::complex<c10::Half>"),
    ("ComplexFloat", 9, "c10::complex<float>"),
    ("ComplexDouble", 10, "c10::complex<double>"),
    ("Bool", 11, "bool"),
    ("BFloat16", 15, "c10::BFloat16"),
    ("Float8_e5m2", 23, "c10::Float8_e5m2"),
    ("Float8_e4m3fn", 24, "c10::Float8_e4m3fn"),
    ("Float8_e5m2fnuz", 25, "c10::Float8_e5m2fnuz"),
    ("Float8_e4m3fnuz", 26, "c10::Float8_e4m3fnuz"),
    ("Float8_e8m0fnu", 44, "c10::Float8_e8m0fnu"),
    ("Float4_e2m1fn_x2", 45, "c10::Float4_e2m1fn_x2"),
];
