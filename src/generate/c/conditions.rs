//! What calls and variants need, each as a range that some expression must be in.

use std::ops::RangeInclusive;

use super::terms::Names;
use crate::model::expr::{Binary, Unary};
use crate::model::{Expr, Scalar, Type, Value, Variant};
use crate::tuning::compared;

const ALIGNMENT: i64 = 16;

pub struct Condition {
    /// Resolved: it names no constant.
    pub key: Expr,
    pub range: RangeInclusive<i64>,
    /// It completes "needs …" in a message.
    pub text: String,
}

impl Condition {
    /// Holds where `expr` is not zero.
    fn new(names: &Names, expr: &Expr, text: String) -> Self {
        let expr = names.resolve(expr);
        let (key, range) = compared(&expr).unwrap_or_else(|| match is_boolean(&expr) {
            true => (expr, 1..=1),
            false => (Expr::binary(Binary::NotEqual, expr, Expr::Int(0)), 1..=1),
        });
        Self { key, range, text }
    }

    fn each_part(names: &Names, expr: &Expr) -> impl Iterator<Item = Self> {
        expr.conjuncts().into_iter().map(|part| Self::new(names, part, part.to_string()))
    }

    /// Holds where the value of `expr` is one of the type's.
    pub fn fits(names: &Names, expr: &Expr, ty: Type) -> Self {
        let range = if let Type::Scalar(scalar) = ty { scalar.range() } else { None };
        let (least, most) = range.map_or((i128::MIN, i128::MAX), RangeInclusive::into_inner);
        let range = least.try_into().unwrap_or(i64::MIN)..=most.try_into().unwrap_or(i64::MAX);
        Self { key: names.resolve(expr), range, text: format!("{expr} to fit {ty}") }
    }

    /// Whether a message gains from giving the key's value.
    pub fn is_telling(&self) -> bool {
        self.key.as_int().is_none() && !is_boolean(&self.key)
    }

    fn always_holds(&self) -> bool {
        self.key.as_int().is_some_and(|value| self.range.contains(&value))
    }
}

/// What every call of the function must meet, in the order of checking.
pub fn of_function(names: &Names) -> Vec<Condition> {
    let function = names.function;
    let mut all: Vec<Condition> =
        function.requires.iter().flat_map(|expr| Condition::each_part(names, expr)).collect();
    for arg in &function.args {
        let name = Expr::name(&arg.name);
        if arg.ty == Type::Bytes {
            all.push(Condition::new(names, &name, format!("{name} != null")));
        }
        let is_null = |v: &Variant| v.specialized.get(&arg.name) == Some(&Value::Null);
        let is_optional = arg.shape.is_some() && function.variants.iter().any(is_null);
        for size in arg.shape.iter().flatten() {
            let mut needed = Expr::binary(Binary::GreaterEqual, size.clone(), Expr::Int(0));
            let text = needed.to_string();
            if all.iter().any(|earlier| earlier.text == text) || size.as_int().is_some() {
                continue;
            }
            // A pointer that is left out has no size, so its size may be anything.
            if is_optional {
                let is_null = Expr::binary(Binary::Equal, name.clone(), Expr::Null);
                needed = Expr::binary(Binary::Or, is_null, needed);
            }
            let condition = Condition::new(names, &needed, needed.to_string());
            all.extend(names.can_compute(&condition.key).then_some(condition));
        }
    }
    all.retain(|condition| !condition.always_holds());
    all
}

/// What a call must meet for the variant to fit, in the order of checking.
pub fn of_variant(names: &Names, variant: &Variant) -> Vec<Condition> {
    let aligned = variant.aligned.iter().map(|name| Condition {
        key: names.resolve(&misalignment(name)),
        range: 0..=0,
        text: format!("{name} aligned to {ALIGNMENT}"),
    });
    aligned.chain(beyond_alignment(names, variant)).collect()
}

/// The same as [`of_variant`] with fewer keys: all alignments are one.
pub fn for_dispatch(names: &Names, variant: &Variant) -> Vec<Condition> {
    let parts = variant.aligned.iter().map(|name| misalignment(name));
    let worst = parts.reduce(|left, right| Expr::binary(Binary::Max, left, right));
    let aligned =
        worst.map(|worst| Condition { key: names.resolve(&worst), range: 0..=0, text: "".into() });
    aligned.into_iter().chain(beyond_alignment(names, variant)).collect()
}

fn misalignment(name: &str) -> Expr {
    Expr::binary(Binary::Remainder, Expr::name(name), Expr::Int(ALIGNMENT))
}

fn beyond_alignment(names: &Names, variant: &Variant) -> impl Iterator<Item = Condition> {
    let specialized = variant.specialized.iter().map(|(name, value)| {
        let wanted = Expr::Int(value.as_integer().unwrap_or_default());
        let equal = Expr::binary(Binary::Equal, Expr::name(name), wanted);
        let text = format!("{name} == {value}");
        match names.function.arg(name).map(|arg| arg.ty) {
            // As a key of its own, a u64 past the largest i64 would be an error.
            Some(Type::Scalar(Scalar::U64)) => {
                Condition { key: names.resolve(&equal), range: 1..=1, text }
            }
            _ => Condition::new(names, &equal, text),
        }
    });
    let when = variant.when.iter().flat_map(|when| Condition::each_part(names, when));
    specialized.chain(when).filter(|condition| !condition.always_holds())
}

fn is_boolean(expr: &Expr) -> bool {
    use Binary::{And, Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual, Or};
    matches!(
        expr,
        Expr::Int(0 | 1)
            | Expr::Unary(Unary::Not, _)
            | Expr::Binary(
                Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual | And | Or,
                _
            )
    )
}
