//! The integer language of grids, shapes and conditions: 64-bit, and checked.

mod parse;
mod print;

use std::fmt;

pub use parse::{KEYWORDS, SyntaxError};

/// The name that stands for the device's number of multiprocessors, or the CPU's threads.
pub const SM_COUNT: &str = "sm_count";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expr {
    Int(i64),
    /// Zero, as an address.
    Null,
    Name(String),
    Unary(Unary, Box<Expr>),
    Binary(Binary, Box<[Expr; 2]>),
    /// The condition, then the value if it holds, then the value if not.
    If(Box<[Expr; 3]>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Negate,
    Not,
    /// The least power of two that is at least the operand; 1 for anything below 1.
    NextPow2,
}

/// `Divide` and `Remainder` round down, as in Python. `And` and `Or` short-circuit, and like the
/// comparisons give 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    CeilDivide,
    Min,
    Max,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    And,
    Or,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum EvalError {
    Overflow,
    DivisionByZero,
    Unknown(String),
}

impl fmt::Display for EvalError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Overflow => f.write_str("it overflows 64 bits"),
            Self::DivisionByZero => f.write_str("it divides by zero"),
            Self::Unknown(name) => write!(f, "`{name}` has no integer value here"),
        }
    }
}

impl std::error::Error for EvalError {}

impl Unary {
    fn apply(self, value: i64) -> Result<i64, EvalError> {
        let result = match self {
            Self::Negate => value.checked_neg(),
            Self::Not => Some((value == 0).into()),
            Self::NextPow2 => value.max(1).unsigned_abs().next_power_of_two().try_into().ok(),
        };
        result.ok_or(EvalError::Overflow)
    }
}

impl Binary {
    fn apply(self, left: i64, right: i64) -> Result<i64, EvalError> {
        let (left, right) = (i128::from(left), i128::from(right));
        let floor = |top: i128| {
            (top * right.signum()).checked_div_euclid(right.abs()).ok_or(EvalError::DivisionByZero)
        };
        let result = match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide => floor(left)?,
            Self::Remainder => left - floor(left)? * right,
            Self::CeilDivide => -floor(-left)?,
            Self::Min => left.min(right),
            Self::Max => left.max(right),
            Self::Equal => (left == right).into(),
            Self::NotEqual => (left != right).into(),
            Self::Less => (left < right).into(),
            Self::LessEqual => (left <= right).into(),
            Self::Greater => (left > right).into(),
            Self::GreaterEqual => (left >= right).into(),
            Self::And => (left != 0 && right != 0).into(),
            Self::Or => (left != 0 || right != 0).into(),
        };
        result.try_into().map_err(|_| EvalError::Overflow)
    }

    /// The result, if the left operand alone decides it.
    fn short_circuit(self, left: i64) -> Option<i64> {
        match self {
            Self::And if left == 0 => Some(0),
            Self::Or if left != 0 => Some(1),
            _ => None,
        }
    }
}

impl Expr {
    pub fn name(name: impl Into<String>) -> Self {
        Self::Name(name.into())
    }

    pub fn unary(operator: Unary, operand: Self) -> Self {
        Self::Unary(operator, Box::new(operand))
    }

    pub fn binary(operator: Binary, left: Self, right: Self) -> Self {
        Self::Binary(operator, Box::new([left, right]))
    }

    pub fn choose(condition: Self, then: Self, otherwise: Self) -> Self {
        Self::If(Box::new([condition, then, otherwise]))
    }

    pub fn product(factors: &[Self]) -> Self {
        let multiply = |left, right| Self::binary(Binary::Multiply, left, right);
        factors.iter().cloned().reduce(multiply).unwrap_or(Self::Int(1))
    }

    pub fn as_int(&self) -> Option<i64> {
        match self {
            Self::Int(value) => Some(*value),
            Self::Null => Some(0),
            _ => None,
        }
    }

    pub fn as_name(&self) -> Option<&str> {
        match self {
            Self::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn operands(&self) -> &[Self] {
        match self {
            Self::Int(_) | Self::Null | Self::Name(_) => &[],
            Self::Unary(_, operand) => std::slice::from_ref(operand),
            Self::Binary(_, operands) => &operands[..],
            Self::If(operands) => &operands[..],
        }
    }

    /// Every name used, with repeats.
    pub fn names(&self) -> Vec<&str> {
        self.as_name().into_iter().chain(self.operands().iter().flat_map(Self::names)).collect()
    }

    /// The parts of a chain of `and`.
    pub fn conjuncts(&self) -> Vec<&Self> {
        match self {
            Self::Binary(Binary::And, operands) => {
                operands.iter().flat_map(Self::conjuncts).collect()
            }
            _ => vec![self],
        }
    }

    /// Whether a conjunct is `pointer != null`, alone or as the first operand of an `or` chain.
    pub fn has_null_guard(&self, pointer: &str) -> bool {
        match self {
            Self::Binary(Binary::And, sides) => sides.iter().any(|it| it.has_null_guard(pointer)),
            Self::Binary(Binary::Or, sides) => {
                !matches!(sides[0], Self::Binary(Binary::And, _))
                    && sides[0].has_null_guard(pointer)
            }
            _ => *self == Self::binary(Binary::NotEqual, Self::name(pointer), Self::Null),
        }
    }

    pub fn eval(&self, lookup: &dyn Fn(&str) -> Result<i64, EvalError>) -> Result<i64, EvalError> {
        match self {
            Self::Int(value) => Ok(*value),
            Self::Null => Ok(0),
            Self::Name(name) => lookup(name),
            Self::Unary(operator, operand) => operator.apply(operand.eval(lookup)?),
            Self::Binary(operator, operands) => {
                let left = operands[0].eval(lookup)?;
                operator
                    .short_circuit(left)
                    .map_or_else(|| operator.apply(left, operands[1].eval(lookup)?), Ok)
            }
            Self::If(operands) => {
                operands[if operands[0].eval(lookup)? != 0 { 1 } else { 2 }].eval(lookup)
            }
        }
    }

    /// Replaces the names that `replacement` knows.
    #[must_use]
    pub fn substitute(&self, replacement: &dyn Fn(&str) -> Option<Self>) -> Self {
        self.rewrite(&|expr| replacement(expr.as_name()?))
    }

    /// Replaces the outermost parts that `replacement` knows.
    #[must_use]
    pub fn rewrite(&self, replacement: &dyn Fn(&Self) -> Option<Self>) -> Self {
        let inner = |operand: &Self| operand.rewrite(replacement);
        replacement(self).unwrap_or_else(|| match self {
            Self::Int(_) | Self::Null | Self::Name(_) => self.clone(),
            Self::Unary(operator, operand) => Self::unary(*operator, inner(operand)),
            Self::Binary(operator, operands) => {
                Self::Binary(*operator, Box::new(operands.each_ref().map(inner)))
            }
            Self::If(operands) => Self::If(Box::new(operands.each_ref().map(inner))),
        })
    }

    /// Puts in the integer `constants` and computes what no longer depends on a call.
    /// It fails only if every evaluation would.
    pub fn fold(&self, constants: &super::Values) -> Result<Self, EvalError> {
        // An operand that a call may skip keeps its fault until a call reaches it.
        let lazily = |expr: &Self| {
            expr.fold(constants).unwrap_or_else(|_| {
                expr.substitute(&|name| constants.get(name)?.as_integer().map(Self::Int))
            })
        };
        Ok(match self {
            Self::Int(_) | Self::Null => self.clone(),
            Self::Name(name) => constants
                .get(name)
                .and_then(|value| value.as_integer())
                .map_or_else(|| self.clone(), Self::Int),
            Self::Unary(operator, operand) => {
                let operand = operand.fold(constants)?;
                match operand.as_int() {
                    Some(value) => Self::Int(operator.apply(value)?),
                    None => Self::unary(*operator, operand),
                }
            }
            Self::Binary(operator, operands) => {
                let left = operands[0].fold(constants)?;
                if let Some(result) = left.as_int().and_then(|left| operator.short_circuit(left)) {
                    return Ok(Self::Int(result));
                }
                let skippable =
                    matches!(operator, Binary::And | Binary::Or) && left.as_int().is_none();
                let right =
                    if skippable { lazily(&operands[1]) } else { operands[1].fold(constants)? };
                match (left.as_int(), right.as_int()) {
                    (Some(left), Some(right)) => Self::Int(operator.apply(left, right)?),
                    (None, Some(right))
                        if operator.apply(0, right) == Err(EvalError::DivisionByZero) =>
                    {
                        return Err(EvalError::DivisionByZero);
                    }
                    _ => Self::binary(*operator, left, right),
                }
            }
            Self::If(operands) => {
                let condition = operands[0].fold(constants)?;
                match condition.as_int() {
                    Some(holds) => operands[if holds != 0 { 1 } else { 2 }].fold(constants)?,
                    None => Self::choose(condition, lazily(&operands[1]), lazily(&operands[2])),
                }
            }
        })
    }
}

crate::serde_as_text!(Expr);

#[cfg(test)]
pub mod tests;
