//! The one form that every language of formulas parses to.
//!
//! An expression is a flat program for a stack machine, so that neither evaluating nor dropping
//! it recurses.

mod dispatch;
pub(super) mod infix;
pub(super) mod machine;
mod operators;
pub(super) mod postfix;

pub(super) use dispatch::Fact;
pub(super) use operators::{Binary, Statistic};

use super::symbols::Symbol;

/// The dimensions along which the instances of a block lie.
const DIMENSIONS: [&str; 7] =
    ["XCC", "AID", "SHADER_ENGINE", "SHADER_ARRAY", "WGP", "INSTANCE", "AGENT"];

/// An index into [`DIMENSIONS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dimension(usize);

impl Dimension {
    pub const DIE: Self = Self(0);
    pub const INSTANCE: Self = Self(5);
    /// Stands for all of them, where nothing says which instance is which. No formula can name it.
    pub const UNKNOWN: Self = Self(usize::MAX);

    pub fn named(name: &str) -> Option<Self> {
        let name = name.strip_prefix("DIMENSION_").unwrap_or(name);
        DIMENSIONS.iter().position(|known| *known == name).map(Self)
    }

    pub fn name(self) -> &'static str {
        DIMENSIONS.get(self.0).unwrap_or(&"UNKNOWN")
    }
}

/// How the reason begins for a formula that was not understood.
pub(super) const UNREADABLE: &str = "a formula cannot be read";

/// One step. It pops its operands and pushes one value.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Op {
    /// NaN is "no value".
    Number(f64),
    Text(Box<str>),
    /// A constant of the machine, by its canonical name.
    Constant(Box<str>),
    Fact(Fact),
    /// One for each dispatch.
    Ones,
    /// It stands for a formula that was not understood, and says why.
    Unreadable(Box<str>),
    Name(Symbol),
    /// One instance of a counter. None is the channel of the row that is being evaluated.
    Instance(Symbol, Option<u32>),
    Binary(Binary),
    /// Pops the false value, the condition and the true value.
    Choose,
    Concatenate,
    /// Sums up the dispatches.
    Aggregate(Statistic),
    /// Sums up the instances along some dimensions, or along all if none is named.
    Reduce(Statistic, Box<[Dimension]>),
    /// Keeps the instances at these indices of a dimension.
    Select(Dimension, Box<[u32]>),
}

/// A well-formed program: it leaves exactly one value.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Expr(pub Vec<Op>);

impl Expr {
    /// What stands for a formula that could not be parsed.
    pub fn unreadable(error: &crate::Error) -> Self {
        Self(vec![Op::Unreadable(format!("{UNREADABLE}: {error}").into())])
    }

    pub fn why_unreadable(&self) -> Option<&str> {
        if let [Op::Unreadable(reason)] = &self.0[..] { Some(reason) } else { None }
    }

    /// Whether it is just `None`.
    pub fn is_none(&self) -> bool {
        matches!(self.0[..], [Op::Number(number)] if number.is_nan())
    }

    /// Each name that it reads, and whether it reads a single instance of it.
    pub fn symbols(&self) -> impl Iterator<Item = (Symbol, bool)> {
        self.0.iter().filter_map(|op| match *op {
            Op::Name(symbol) => Some((symbol, false)),
            Op::Instance(symbol, _) => Some((symbol, true)),
            _ => None,
        })
    }

    /// The name whose instances it adds up, if that is all that it does.
    pub fn summed(&self) -> Option<Symbol> {
        match &self.0[..] {
            [Op::Name(symbol), Op::Reduce(Statistic::Sum, along)] if along.is_empty() => {
                Some(*symbol)
            }
            _ => None,
        }
    }
}
