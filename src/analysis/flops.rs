//! Counts the arithmetic of PyTorch's matrix products, from the shapes of their inputs.

/// One matrix product, or one batch of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Product {
    /// A multiplication and an addition for each term, and an addition for each element of a bias.
    pub flops: u64,
    /// Such as `M=4096 N=768 K=768 bf16`. A batch begins with `B=`.
    pub shape: String,
}

/// `shapes` is a list such as `[[768],[4096,768],[768,768],[],[]]`, and `types` a list of names.
///
/// `None` for operators such as `aten::linear` and `aten::matmul`, which only call one of these.
pub(super) fn matrix_product(operator: &str, shapes: &str, types: &str) -> Option<Product> {
    let name = operator.strip_prefix("aten::")?.trim_end_matches('_');
    let has_bias = match name {
        "mm" | "bmm" | "_int_mm" | "_scaled_mm" => false,
        "addmm" | "baddbmm" | "_addmm_activation" => true,
        _ => return None,
    };
    // An input that is a list of tensors has a list of shapes, so not all are lists of numbers.
    let shapes: Vec<serde_json::Value> = serde_json::from_str(shapes).ok()?;
    let shape = |input: usize| -> Option<Vec<u64>> {
        shapes.get(input)?.as_array()?.iter().map(serde_json::Value::as_u64).collect()
    };
    let left = usize::from(has_bias);
    let (batch, m, n, k) = match (&shape(left)?[..], &shape(left + 1)?[..]) {
        (&[m, k], &[rows, n]) if rows == k => (None, m, n, k),
        (&[batch, m, k], &[_, rows, n]) if rows == k => (Some(batch), m, n, k),
        _ => return None,
    };
    let input_type = types.trim_matches(['[', ']']).split(',').nth(left).map_or("", type_name);
    // Two values share each element of this type.
    let k = if input_type == "fp4" { k.checked_mul(2)? } else { k };
    let has_bias = has_bias || (name == "_scaled_mm" && shape(4).is_some_and(|it| it == [n]));

    let per_element = k.checked_mul(2)?.checked_add(has_bias.into())?;
    let flops = [batch.unwrap_or(1), m, n].into_iter().try_fold(per_element, u64::checked_mul)?;
    let batch = batch.map_or(String::new(), |batch| format!("B={batch} "));
    let shape = format!("{batch}M={m} N={n} K={k} {input_type}").trim_end().into();
    Some(Product { flops, shape })
}

fn type_name(name: &str) -> &str {
    match name.trim().trim_matches('"').trim_start_matches("c10::") {
        "BFloat16" | "bfloat16" => "bf16",
        "Half" | "float16" => "fp16",
        "float" | "Float" | "float32" => "fp32",
        "double" | "Double" | "float64" => "fp64",
        "signed char" | "Char" => "int8",
        name if name.starts_with("Float8") => "fp8",
        name if name.starts_with("Float4") => "fp4",
        name => name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn products_are_counted_from_their_shapes() {
        let count = |operator, shapes, types| {
            matrix_product(operator, shapes, types).map(|it| (it.flops, it.shape))
        };
        assert_eq!(
            count("aten::addmm", "[[5],[2,3],[3,5],[],[]]", r#"["float","c10::Half"]"#),
            Some((70, "M=2 N=5 K=3 fp16".into()))
        );
        assert_eq!(
            count("aten::bmm", "[[7, 2, 3], [7, 3, 5]]", ""),
            Some((420, "B=7 M=2 N=5 K=3".into()))
        );
        assert_eq!(
            count("aten::_scaled_mm", "[[2,3],[3,5],[],[],[5]]", r#"["c10::Float8_e4m3fn"]"#),
            Some((70, "M=2 N=5 K=3 fp8".into()))
        );
        assert_eq!(count("aten::linear", "[[2,3],[3,3],[3]]", ""), None);
        assert_eq!(count("aten::mm", "[[2,3],[4,5]]", ""), None);
        assert_eq!(count("aten::mm", "[[4294967296,4294967296],[4294967296,2]]", ""), None);
    }
}
