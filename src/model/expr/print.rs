//! Prints expressions with only the brackets that they need to parse back the same.

use std::fmt;

use super::{Binary, Expr, Unary};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    If,
    Or,
    And,
    Not,
    Comparison,
    Sum,
    Product,
    Operand,
}

impl Binary {
    /// The operator, or the function's name.
    pub fn spelling(self) -> &'static str {
        self.syntax().0
    }

    fn syntax(self) -> (&'static str, Binding) {
        match self {
            Self::Add => ("+", Binding::Sum),
            Self::Subtract => ("-", Binding::Sum),
            Self::Multiply => ("*", Binding::Product),
            Self::Divide => ("/", Binding::Product),
            Self::Remainder => ("%", Binding::Product),
            Self::CeilDivide => ("cdiv", Binding::Operand),
            Self::Min => ("min", Binding::Operand),
            Self::Max => ("max", Binding::Operand),
            Self::Equal => ("==", Binding::Comparison),
            Self::NotEqual => ("!=", Binding::Comparison),
            Self::Less => ("<", Binding::Comparison),
            Self::LessEqual => ("<=", Binding::Comparison),
            Self::Greater => (">", Binding::Comparison),
            Self::GreaterEqual => (">=", Binding::Comparison),
            Self::And => ("and", Binding::And),
            Self::Or => ("or", Binding::Or),
        }
    }
}

impl Expr {
    fn binding(&self) -> Binding {
        match self {
            Self::If(_) => Binding::If,
            Self::Unary(Unary::Not, _) => Binding::Not,
            Self::Binary(operator, _) => operator.syntax().1,
            _ => Binding::Operand,
        }
    }
}

/// An operand, and whether it needs brackets.
struct Part<'a>(&'a Expr, bool);

impl fmt::Display for Part<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1 { write!(f, "({})", self.0) } else { self.0.fmt(f) }
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = self.binding();
        let at_least = |expr| Part(expr, Self::binding(expr) < own);
        let above = |expr| Part(expr, Self::binding(expr) <= own);
        match self {
            Self::Int(value) => write!(f, "{value}"),
            Self::Null => f.write_str("null"),
            Self::Name(name) => f.write_str(name),
            Self::Unary(Unary::Negate, operand) => {
                write!(f, "-{}", Part(operand, operand.as_name().is_none()))
            }
            Self::Unary(Unary::Not, operand) => write!(f, "not {}", at_least(operand)),
            Self::Unary(Unary::NextPow2, operand) => write!(f, "next_pow2({operand})"),
            Self::Binary(operator, operands) => {
                let ([left, right], spelling) = (&**operands, operator.spelling());
                match own {
                    Binding::Operand => write!(f, "{spelling}({left}, {right})"),
                    Binding::Comparison => write!(f, "{} {spelling} {}", above(left), above(right)),
                    _ => write!(f, "{} {spelling} {}", at_least(left), above(right)),
                }
            }
            Self::If(operands) => {
                let [condition, then, otherwise] = &**operands;
                write!(f, "{} if {} else {otherwise}", above(then), above(condition))
            }
        }
    }
}
