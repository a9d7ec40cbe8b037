//! Counts the arithmetic of PyTorch's matrix products, convolutions and attention, from their inputs.

use serde_json::Value;

/// One matrix product, or work that comes down to several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Product {
    /// A multiplication and an addition for each term, and an addition for each element of a bias.
    pub flops: u64,
    /// Such as `M=4096 N=768 K=768 bf16`. A batch begins with `B=`.
    pub shape: String,
}

/// Three JSON lists, with an entry for each of an operator's inputs.
#[derive(Clone, Copy, Default)]
pub(super) struct InputTexts<'a> {
    /// Such as `[[768],[4096,768],[768,768],[],[]]`.
    pub shapes: &'a str,
    pub types: &'a str,
    /// The inputs that are no tensors, such as `["","[2,2]","False"]`.
    pub settings: &'a str,
}

type Counter = fn(&str, &Inputs) -> Option<Product>;

/// `None` for operators such as `aten::linear` and `aten::conv2d`, which only call one of these.
fn counter_of(operator: &str) -> Option<(&str, Counter)> {
    let name = operator.strip_prefix("aten::")?.trim_end_matches('_');
    let count: Counter = match name {
        "mm" | "bmm" | "_int_mm" | "_scaled_mm" | "addmm" | "baddbmm" | "_addmm_activation" => {
            matrix_product
        }
        "convolution" | "convolution_backward" => convolution,
        _ if name.starts_with("_scaled_dot_product_") => attention,
        _ => return None,
    };
    Some((name, count))
}

pub(super) fn is_product(operator: &str) -> bool {
    counter_of(operator).is_some()
}

pub(super) fn product(operator: &str, inputs: InputTexts<'_>) -> Option<Product> {
    let (name, count) = counter_of(operator)?;
    let list = |text| serde_json::from_str(text).unwrap_or_default();
    let InputTexts { shapes, types, settings } = inputs;
    let inputs = Inputs { shapes: list(shapes), types: list(types), settings: list(settings) };
    let Product { flops, shape } = count(name, &inputs)?;
    Some(Product { flops, shape: shape.trim_end().into() })
}

struct Inputs {
    shapes: Vec<Value>,
    types: Vec<Value>,
    settings: Vec<Value>,
}

impl Inputs {
    /// An input that is a list of tensors has a list of shapes, so not all are lists of numbers.
    fn shape(&self, input: usize) -> Option<Vec<u64>> {
        self.shapes.get(input)?.as_array()?.iter().map(Value::as_u64).collect()
    }

    fn type_name(&self, input: usize) -> &str {
        let name = self.types.get(input).and_then(Value::as_str).unwrap_or_default();
        match name.trim_start_matches("c10::") {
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

    /// A setting is one value or a list of them.
    fn settings<T>(&self, input: usize, parse: fn(&str) -> Option<T>) -> Option<Vec<T>> {
        let text = self.settings.get(input)?.as_str()?.trim_matches(['[', ']']);
        text.split(',').map(|value| parse(value.trim())).collect()
    }

    fn numbers(&self, input: usize) -> Option<Vec<u64>> {
        self.settings(input, |text| text.parse().ok())
    }

    fn flags(&self, input: usize) -> Option<Vec<bool>> {
        self.settings(input, |text| text.to_lowercase().parse().ok())
    }

    fn flag(&self, input: usize) -> Option<bool> {
        self.flags(input)?.first().copied()
    }
}

fn times(factors: &[u64]) -> Option<u64> {
    factors.iter().copied().try_fold(1, u64::checked_mul)
}

fn matrix_product(name: &str, inputs: &Inputs) -> Option<Product> {
    let has_bias = name.contains("add");
    let left = usize::from(has_bias);
    let (batch, m, n, k) = match (&inputs.shape(left)?[..], &inputs.shape(left + 1)?[..]) {
        (&[m, k], &[rows, n]) if rows == k => (None, m, n, k),
        (&[batch, m, k], &[_, rows, n]) if rows == k => (Some(batch), m, n, k),
        _ => return None,
    };
    let input_type = inputs.type_name(left);
    // Two values share each element of this type.
    let k = if input_type == "fp4" { k.checked_mul(2)? } else { k };
    let has_bias =
        has_bias || (name == "_scaled_mm" && inputs.shape(4).is_some_and(|it| it == [n]));

    let per_element = k.checked_mul(2)?.checked_add(has_bias.into())?;
    let flops = times(&[batch.unwrap_or(1), m, n, per_element])?;
    let batch = batch.map_or(String::new(), |batch| format!("B={batch} "));
    Some(Product { flops, shape: format!("{batch}M={m} N={n} K={k} {input_type}") })
}

/// It counts as a direct convolution, whichever method the library chooses.
fn convolution(name: &str, inputs: &Inputs) -> Option<Product> {
    // The backward operator has the output's gradient first, and then the same inputs.
    let first = usize::from(name.ends_with("backward"));
    let (input, weight) = (inputs.shape(first)?, inputs.shape(first + 1)?);
    if input.len() != weight.len() || input.len() < 3 {
        return None;
    }
    let is_transposed = inputs.flag(first + 6)?;
    // One value can stand for every axis.
    let along = |input: usize, axis: usize| {
        let values = inputs.numbers(first + input)?;
        values.get(axis).or(values.first()).copied()
    };
    let groups = along(8, 0)?;
    let channels = if is_transposed { weight[1].checked_mul(groups)? } else { weight[0] };
    let mut output = vec![input[0], channels];
    for (axis, (&size, &taps)) in input[2..].iter().zip(&weight[2..]).enumerate() {
        let (stride, padding) = (along(3, axis)?, along(4, axis)?.checked_mul(2)?);
        let reach = taps.checked_sub(1)?.checked_mul(along(5, axis)?)?;
        let last = if is_transposed {
            let spread = size.checked_sub(1)?.checked_mul(stride)?.checked_add(reach)?;
            spread.checked_add(along(7, axis)?)?.checked_sub(padding)?
        } else {
            size.checked_add(padding)?.checked_sub(reach)?.checked_sub(1)?.checked_div(stride)?
        };
        output.push(last.checked_add(1)?);
    }
    // Each weight is used once at each of these places.
    let places = if is_transposed { &input[2..] } else { &output[2..] };
    let pass = times(&[2, input[0], times(places)?, times(&weight)?])?;

    let (passes, has_bias, gradients) = if first == 0 {
        (1, inputs.shape(2).is_some_and(|bias| !bias.is_empty()), "")
    } else {
        match inputs.flags(10)?[..] {
            [true, true, bias] => (2, bias, ""),
            [true, false, bias] => (1, bias, " for input"),
            [false, true, bias] => (1, bias, " for weight"),
            _ => return None,
        }
    };
    let bias_flops = if has_bias { times(&output)? } else { 0 };
    let flops = pass.checked_mul(passes)?.checked_add(bias_flops)?;
    let text = |sizes: &[u64]| sizes.iter().map(u64::to_string).collect::<Vec<_>>().join("x");
    let [input, weight, output] = [&input, &weight, &output].map(|sizes| text(sizes));
    let bias = if has_bias { " +bias" } else { "" };
    let input_type = inputs.type_name(first);
    let shape = format!("{input} * {weight}{bias} -> {output}{gradients} {input_type}");
    Some(Product { flops, shape })
}

/// Only its products count, and under a causal mask only the pairs that the mask lets through.
fn attention(name: &str, inputs: &Inputs) -> Option<Product> {
    // The places of the query, and of `is_causal`. The plain method calls `bmm`, which counts itself.
    let (first, causal) = match name.strip_prefix("_scaled_dot_product_")? {
        "flash_attention" | "flash_attention_for_cpu" => (0, 4),
        "efficient_attention" | "cudnn_attention" => (0, 6),
        "flash_attention_for_cpu_backward" => (1, 7),
        "flash_attention_backward" | "efficient_attention_backward" => (1, 11),
        "cudnn_attention_backward" => (1, 14),
        _ => return None,
    };
    let [batch, heads, queries, width] = inputs.shape(first)?.try_into().ok()?;
    let [_, _, keys, value_width] = inputs.shape(first + 2)?.try_into().ok()?;
    let is_causal = inputs.flag(causal)?;
    let mut pairs = queries.checked_mul(keys)?;
    if is_causal {
        // A query sees the keys up to its own place.
        let side = queries.min(keys);
        pairs = side.checked_mul(side.checked_add(1)?)? / 2 + (queries - side) * keys;
    }
    // The backward pass works the scores out again, and has two products for each forward one.
    let (scores, values) = if first == 0 { (1, 1) } else { (3, 2) };
    let terms = times(&[scores, width])?.checked_add(times(&[values, value_width])?)?;
    let flops = times(&[2, batch, heads, pairs, terms])?;

    let mut shape = format!("B={batch} H={heads} L={queries} S={keys} D={width} ");
    if value_width != width {
        shape += &format!("Dv={value_width} ");
    }
    if is_causal {
        shape += "causal ";
    }
    Some(Product { flops, shape: shape + inputs.type_name(first) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(operator: &str, shapes: &str, types: &str, settings: &str) -> Option<(u64, String)> {
        let settings = serde_json::to_string(&settings.split(';').collect::<Vec<_>>()).unwrap();
        let inputs = InputTexts { shapes, types, settings: &settings };
        product(operator, inputs).map(|it| (it.flops, it.shape))
    }

    #[test]
    fn products_are_counted_from_their_shapes() {
        let count = |operator, shapes, types| count(operator, shapes, types, "");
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

    #[test]
    fn convolutions_are_counted_from_their_settings() {
        let forward = |shapes, settings| count("aten::convolution", shapes, "", settings);
        // The first layer of ResNet has 118,013,952 terms.
        let stem = "[[1,3,224,224],[64,3,7,7],[]]";
        assert_eq!(
            forward(stem, ";;;[2, 2];[3, 3];[1];False;[0, 0];1"),
            Some((2 * 118_013_952, "1x3x224x224 * 64x3x7x7 -> 1x64x112x112".into()))
        );
        assert_eq!(
            forward("[[2,4,5],[4,3,3],[6]]", ";;;[2];[1];[1];True;[1];2"),
            Some((2 * 2 * 5 * 36 + 120, "2x4x5 * 4x3x3 +bias -> 2x6x10".into()))
        );
        assert_eq!(forward(stem, ""), None);
        assert_eq!(forward(stem, ";;;[0];[3];[1];False;[0];1"), None);

        let backward = |mask| {
            let settings = format!(";;;[0];[1];[0];[2];False;[0];1;{mask}");
            count("aten::convolution_backward", "[[1,2,6],[1,1,10],[2,1,3]]", "", &settings)
        };
        assert_eq!(backward("[True,True,False]"), Some((144, "1x1x10 * 2x1x3 -> 1x2x6".into())));
        assert_eq!(
            backward("[False,True,True]"),
            Some((84, "1x1x10 * 2x1x3 +bias -> 1x2x6 for weight".into()))
        );
    }

    #[test]
    fn attention_counts_the_pairs_that_are_seen() {
        let flash = "aten::_scaled_dot_product_flash_attention";
        let (query, key) = ("[2,3,4,8]", "[2,1,6,8]");
        let shapes = format!("[{query},{key},{key}]");
        assert_eq!(
            count(flash, &shapes, r#"["c10::BFloat16"]"#, ";;;;False"),
            Some((2 * 6 * 24 * 16, "B=2 H=3 L=4 S=6 D=8 bf16".into()))
        );
        assert_eq!(
            count(flash, &shapes, "", ";;;;True"),
            Some((2 * 6 * 10 * 16, "B=2 H=3 L=4 S=6 D=8 causal".into()))
        );
        let shapes = format!("[{query},{query},{key},[2,1,6,4]]");
        assert_eq!(
            count(&format!("{flash}_backward"), &shapes, "", ";;;;;;;;;;;False"),
            Some((2 * 6 * 24 * (24 + 8), "B=2 H=3 L=4 S=6 D=8 Dv=4".into()))
        );
        assert_eq!(count(flash, &shapes, "", ""), None);
        assert_eq!(count("aten::_scaled_dot_product_attention_math", &shapes, "", ""), None);
    }
}
