//! Writes an expression as checked C.

use super::spell::int64;
use crate::model::Expr;
use crate::model::expr::{Binary, Unary};

/// The functions that the code calls. They need `<stdbool.h>` and `<stdint.h>`.
pub const ARITHMETIC: &str = include_str!("runtime/arithmetic.h");

/// C for `expr`, where `name` gives each name's `int64_t` value. It uses [`ARITHMETIC`], and a
/// `const char** fault` that must be in scope.
pub fn c_expression(expr: &Expr, name: &dyn Fn(&str) -> String) -> String {
    struct Plain<'a>(&'a dyn Fn(&str) -> String);
    impl Leaves for Plain<'_> {
        fn literal(&mut self, value: i64) -> String {
            format!("(int64_t){}", int64(value))
        }
        fn name(&mut self, name: &str, _: Reading) -> String {
            self.0(name)
        }
    }
    write(expr, &mut Plain(name), Reading::Value)
}

/// How the ends of an expression are written.
pub trait Leaves {
    fn literal(&mut self, value: i64) -> String;
    fn name(&mut self, name: &str, reading: Reading) -> String;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    Value,
    /// A `u64` past the largest `i64` need be no error. Alignment and specialization can be told
    /// from the bits, and must work for any seed or mask.
    Bits,
}

pub fn write(expr: &Expr, leaves: &mut impl Leaves, reading: Reading) -> String {
    let mut value = |operand| write(operand, leaves, Reading::Value);
    match expr {
        Expr::Int(literal) => leaves.literal(*literal),
        Expr::Null => leaves.literal(0),
        Expr::Name(name) => leaves.name(name, reading),
        Expr::Unary(Unary::Negate, operand) => format!("kiln_sub(fault, 0, {})", value(operand)),
        Expr::Unary(Unary::Not, operand) => format!("({} == 0)", value(operand)),
        Expr::Unary(Unary::NextPow2, operand) => {
            format!("kiln_next_pow2(fault, {})", value(operand))
        }
        Expr::Binary(operator, operands) => binary(*operator, operands, leaves),
        Expr::If(operands) => {
            let [condition, then, otherwise] = operands.each_ref().map(value);
            format!("({condition} ? {then} : {otherwise})")
        }
    }
}

fn binary(operator: Binary, [left, right]: &[Expr; 2], leaves: &mut impl Leaves) -> String {
    let literal = right.as_int().filter(|literal| *literal >= 0);
    if let Some(divisor) = literal.filter(|literal| literal.count_ones() == 1)
        && operator == Binary::Remainder
    {
        return format!(
            "({} & {})",
            write(left, leaves, Reading::Bits),
            leaves.literal(divisor - 1)
        );
    }
    let by_bits = operator == Binary::Equal && literal.is_some();
    let left = write(left, leaves, if by_bits { Reading::Bits } else { Reading::Value });
    let right = write(right, leaves, Reading::Value);
    match operator {
        Binary::Add => format!("kiln_add(fault, {left}, {right})"),
        Binary::Subtract => format!("kiln_sub(fault, {left}, {right})"),
        Binary::Multiply => format!("kiln_mul(fault, {left}, {right})"),
        Binary::Divide => format!("kiln_divide(fault, {left}, {right}, KILN_FLOOR)"),
        Binary::CeilDivide => format!("kiln_divide(fault, {left}, {right}, KILN_CEILING)"),
        Binary::Remainder => format!("kiln_divide(fault, {left}, {right}, KILN_REMAINDER)"),
        Binary::Min => format!("kiln_min({left}, {right})"),
        Binary::Max => format!("kiln_max({left}, {right})"),
        Binary::And => format!("({left} && {right})"),
        Binary::Or => format!("({left} || {right})"),
        _ => format!("({left} {} {right})", operator.spelling()),
    }
}
