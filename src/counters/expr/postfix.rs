//! GPUPerfAPI's equations: reverse Polish notation with commas.

use foldhash::HashSet;

use super::{Binary, Expr, Op};
use crate::counters::constants::canonical;
use crate::counters::input::{excerpt, too_many};
use crate::counters::symbols::{Symbol, Symbols};
use crate::{Error, Result};

/// The most terms that the parsing of one equation may make, copy or search. Vector operators
/// repeat their scalars, so a short equation could otherwise grow without bound.
const MAX_WORK: usize = 1 << 18;

const CONSTANTS: [&str; 8] = [
    "num_shader_engines",
    "num_shader_arrays",
    "num_simds",
    "num_cus",
    "num_prim_pipes",
    "su_clocks_prim",
    "max_waves",
    "ts_freq",
];

type Term = Vec<Op>;

struct Parser<'a> {
    inputs: &'a [Symbol],
    input_set: HashSet<Symbol>,
    symbols: &'a Symbols,
    integer: bool,
    stack: Vec<Term>,
    work: usize,
}

pub(in crate::counters) fn parse(
    equation: &str,
    inputs: &[Symbol],
    symbols: &Symbols,
    integer: bool,
) -> Result<Expr> {
    let input_set = inputs.iter().copied().collect();
    let mut parser = Parser { inputs, input_set, symbols, integer, stack: Vec::new(), work: 0 };
    for token in equation.split(',').map(str::trim).filter(|token| !token.is_empty()) {
        parser.token(&token.to_ascii_lowercase()).map_err(|error| error.at(excerpt(token)))?;
    }
    match <[Term; 1]>::try_from(parser.stack) {
        Ok([term]) => Ok(Expr(term)),
        Err(stack) => Err(Error::invalid_argument(format!(
            "the equation leaves {} values, not one",
            stack.len()
        ))),
    }
}

fn number(value: f64) -> Term {
    vec![Op::Number(value)]
}

impl Parser<'_> {
    fn charge(&mut self, work: usize) -> Result<()> {
        self.work = self.work.saturating_add(work);
        if self.work > MAX_WORK { Err(too_many("terms in an equation", MAX_WORK)) } else { Ok(()) }
    }

    fn pop(&mut self, count: usize) -> Result<Vec<Term>> {
        match self.stack.len().checked_sub(count) {
            Some(rest) => Ok(self.stack.split_off(rest)),
            None => Err(Error::invalid_argument(format!(
                "it needs {count} values and has {}",
                self.stack.len()
            ))),
        }
    }

    fn binary(&mut self, mut left: Term, right: &[Op], operator: Binary) -> Result<Term> {
        self.charge(right.len() + 1)?;
        left.extend_from_slice(right);
        left.push(Op::Binary(operator));
        if self.integer && operator == Binary::DivideOrZero {
            left.extend([Op::Number(0.0), Op::Binary(Binary::Truncate)]);
        }
        Ok(left)
    }

    fn choose(&mut self, if_true: &[Op], condition: &[Op], if_false: &[Op]) -> Result<Term> {
        self.charge(if_true.len() + condition.len() + if_false.len())?;
        Ok([if_true, condition, if_false, &[Op::Choose]].concat())
    }

    fn fold(&mut self, terms: Vec<Term>, operator: Binary) -> Result<Term> {
        let mut terms = terms.into_iter();
        let first = terms.next().unwrap_or_else(|| number(0.0));
        terms.try_fold(first, |left, right| self.binary(left, &right, operator))
    }

    fn push_inputs(&mut self, symbols: &[Symbol]) -> Result<()> {
        self.charge(symbols.len())?;
        self.stack.extend(symbols.iter().map(|&symbol| vec![Op::Name(symbol)]));
        Ok(())
    }

    fn token(&mut self, token: &str) -> Result<()> {
        self.charge(1)?;
        if let Some(literal) = token.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
            let value = literal.trim().parse().ok().filter(|value: &f64| value.is_finite());
            self.stack
                .push(number(value.ok_or_else(|| Error::invalid_argument("it is not a number"))?));
        } else if token.starts_with(|c: char| c.is_ascii_digit()) {
            let (first, last) = token.split_once("..").unwrap_or((token, token));
            let inputs = self.inputs;
            let run = first
                .parse()
                .ok()
                .zip(last.parse().ok())
                .and_then(|(first, last): (usize, usize)| inputs.get(first..=last));
            let error = || {
                Error::invalid_argument(format!(
                    "it is not a position among the {} inputs",
                    inputs.len()
                ))
            };
            self.push_inputs(run.ok_or_else(error)?)?;
        } else if CONSTANTS.contains(&token) {
            self.stack.push(vec![Op::Constant(canonical(token).into())]);
        } else if !self.operator(token)? {
            let named = self.named_inputs(token)?;
            if named.is_empty() {
                return Err(Error::invalid_argument(
                    "it is not an input, a constant or an operator",
                ));
            }
            self.push_inputs(&named)?;
        }
        Ok(())
    }

    /// The input with this name or, where `*` stands for an instance's number, each of them.
    fn named_inputs(&mut self, token: &str) -> Result<Vec<Symbol>> {
        let Some((before, after)) = token.split_once('*') else {
            return Ok(self
                .symbols
                .find(token)
                .into_iter()
                .filter(|symbol| self.input_set.contains(symbol))
                .collect());
        };
        self.charge(self.inputs.len())?;
        let matches = |symbol: &Symbol| {
            let name = self.symbols.names[*symbol].to_ascii_lowercase();
            let instance = name.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
            instance.is_some_and(|digits| digits.parse::<u32>().is_ok())
        };
        Ok(self.inputs.iter().copied().filter(matches).collect())
    }

    /// Applies `token` if it is an operator.
    fn operator(&mut self, token: &str) -> Result<bool> {
        let name = token.trim_end_matches(|c: char| c.is_ascii_digit());
        let width = match token[name.len()..].parse::<u16>() {
            _ if name == token => 2,
            Ok(width @ 1..) => usize::from(width),
            _ => return Ok(false),
        };
        let operator = match name {
            "+" | "sum" | "avg" | "vecsum" => Binary::Add,
            "-" | "vecsub" | "scalarsub" => Binary::Subtract,
            "*" | "scalarmul" => Binary::Multiply,
            "/" | "vecdiv" | "scalardiv" => Binary::DivideOrZero,
            "max" | "comparemax" | "ifnotzero" => Binary::Max,
            "min" => Binary::Min,
            _ => return Ok(false),
        };
        let mut results = Vec::new();
        match name {
            "ifnotzero" => {
                let terms = self.pop(3)?;
                results.push(self.choose(&terms[1], &terms[2], &terms[0])?);
            }
            "comparemax" => {
                let (guards, values) = (self.pop(width)?, self.pop(width)?);
                let guarded = (values.iter().zip(&guards))
                    .map(|(value, guard)| self.choose(value, guard, &number(f64::NEG_INFINITY)))
                    .collect::<Result<_>>()?;
                let (largest, any) =
                    (self.fold(guarded, operator)?, self.fold(guards, Binary::Or)?);
                results.push(self.choose(&largest, &any, &number(0.0))?);
            }
            "vecsum" | "vecsub" | "vecdiv" => {
                let (rights, lefts) = (self.pop(width)?, self.pop(width)?);
                for (left, right) in lefts.into_iter().zip(rights) {
                    results.push(self.binary(left, &right, operator)?);
                }
            }
            "scalardiv" => {
                let scalar = self.pop(1)?.concat();
                for element in self.pop(width)? {
                    results.push(self.binary(element, &scalar, operator)?);
                }
            }
            "scalarsub" | "scalarmul" => {
                let (elements, scalar) = (self.pop(width)?, self.pop(1)?.concat());
                for element in elements {
                    self.charge(scalar.len())?;
                    let result = self.binary(scalar.clone(), &element, operator)?;
                    results.push(if name == "scalarsub" {
                        self.binary(result, &number(0.0), Binary::Max)?
                    } else {
                        result
                    });
                }
            }
            _ => {
                let terms = self.pop(width)?;
                let result = self.fold(terms, operator)?;
                let count = number(width as f64);
                results.push(if name == "avg" {
                    self.binary(result, &count, Binary::DivideOrZero)?
                } else {
                    result
                });
            }
        }
        self.stack.append(&mut results);
        Ok(true)
    }
}
