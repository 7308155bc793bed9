//! Proves that one variant takes every call that another does.

use std::ops::RangeInclusive;

use crate::model::expr::Binary;
use crate::model::{Expr, Function, Variant};

pub struct Coverage<'a> {
    variants: &'a [Variant],
    /// The parts of each variant's `when`, with its constants put in.
    conditions: Vec<Vec<Expr>>,
}

impl<'a> Coverage<'a> {
    pub fn of(function: &'a Function) -> Self {
        let conditions = |variant: &Variant| {
            let when = variant.when.as_ref().map_or(Expr::Int(1), |when| function.inline(when));
            // Unfolded, its constants could pass for another variant's; so it counts as false.
            let when = when.fold(&variant.constants).unwrap_or(Expr::Int(0));
            let may_fail = |part: &&Expr| part.as_int().is_none_or(|holds| holds == 0);
            when.conjuncts().into_iter().filter(may_fail).cloned().collect()
        };
        let variants = &function.variants;
        Self { variants, conditions: variants.iter().map(conditions).collect() }
    }

    /// Whether `wide`'s conditions on the arguments provably hold wherever `narrow`'s do.
    pub fn covers(&self, wide: usize, narrow: usize) -> bool {
        let (wanted, given) = (&self.conditions[wide], &self.conditions[narrow]);
        let (wide, narrow) = (&self.variants[wide], &self.variants[narrow]);
        wanted.iter().all(|wanted| given.iter().any(|given| implies(given, wanted)))
            && wide.aligned.iter().all(|name| narrow.aligned.contains(name))
            && wide
                .specialized
                .iter()
                .all(|(name, value)| narrow.specialized.get(name) == Some(value))
    }
}

fn implies(given: &Expr, wanted: &Expr) -> bool {
    given == wanted
        || compared(given).zip(compared(wanted)).is_some_and(
            |((subject, given), (same, wanted))| {
                subject == same && given.start() >= wanted.start() && given.end() <= wanted.end()
            },
        )
}

/// Splits a comparison with a literal into its other side, and the values that satisfy it.
pub fn compared(expr: &Expr) -> Option<(Expr, RangeInclusive<i64>)> {
    let Expr::Binary(operator, operands) = expr else { return None };
    let [left, right] = &**operands;
    let (key, bound, key_is_left) = match (left.as_int(), right.as_int()) {
        (_, Some(bound)) => (left, bound, true),
        (Some(bound), _) => (right, bound, false),
        _ => return None,
    };
    let range = match (operator, key_is_left) {
        (Binary::Equal, _) => bound..=bound,
        (Binary::LessEqual, true) | (Binary::GreaterEqual, false) => i64::MIN..=bound,
        (Binary::GreaterEqual, true) | (Binary::LessEqual, false) => bound..=i64::MAX,
        (Binary::Less, true) | (Binary::Greater, false) => i64::MIN..=bound.checked_sub(1)?,
        (Binary::Greater, true) | (Binary::Less, false) => bound.checked_add(1)?..=i64::MAX,
        _ => return None,
    };
    Some((key.clone(), range))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_implication_that_is_found_holds_for_every_value() {
        let forms = ["n # K", "K # n"];
        let conditions: Vec<Expr> = ["<", "<=", ">", ">=", "==", "!="]
            .iter()
            .flat_map(|operator| forms.map(|form| form.replace('#', operator)))
            .flat_map(|form| (1..4).map(move |k| form.replace('K', &k.to_string())))
            .map(|text| text.parse().unwrap())
            .collect();
        let holds = |condition: &Expr, n| condition.eval(&|_| Ok(n)).unwrap() != 0;
        for (given, wanted) in
            conditions.iter().flat_map(|a| conditions.iter().map(move |b| (a, b)))
        {
            let truth = (-1..6).all(|n| !holds(given, n) || holds(wanted, n));
            assert!(truth || !implies(given, wanted), "{given} implies {wanted}");
        }
        assert!(implies(&"n <= 256".parse().unwrap(), &"1024 > n".parse().unwrap()));
    }
}
