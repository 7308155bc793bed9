//! Turns a kernel's expressions and conditions into rows, and the formulas that they share.

use anyhow::Result;
use indexmap::IndexMap;

use super::conditions::Condition;
use super::formula::{Formula, Kept};
use super::spell::int64;
use super::table::{Table, Text};
use crate::model::{Expr, Function, Values};

/// A longer `value` is computed once in a call, since chains of them would double at each link.
const MAX_INLINED_NODES: usize = 12;

/// What the names in one variant's expressions stand for.
pub struct Names<'a> {
    pub function: &'a Function,
    constants: &'a Values,
    inlined: IndexMap<&'a str, Expr>,
    kept: Vec<Kept<'a>>,
}

impl Names<'_> {
    /// `expr` with its constants and short computed arguments put in.
    pub fn resolve(&self, expr: &Expr) -> Expr {
        let whole = expr.substitute(&|name| {
            let constant = || self.constants.get(name)?.as_integer().map(Expr::Int);
            let is_arg = || self.function.arg(name).is_some();
            self.inlined.get(name).cloned().or_else(|| constant().filter(|_| !is_arg()))
        });
        // One that cannot be computed is an error only for the calls that reach it.
        whole.fold(&Values::new()).unwrap_or(whole)
    }

    /// Whether a resolved expression can be computed with these names.
    pub fn can_compute(&self, expr: &Expr) -> bool {
        Formula::of(expr, self.function, &self.kept).is_ok()
    }
}

#[derive(Default)]
pub struct Terms {
    pub text: Text,
    pub numbers: Table,
    pub terms: Table,
    pub conditions: Table,
    /// Each formula's code, and the first expression that had it.
    pub formulas: IndexMap<String, String>,
    pub most_kept: usize,
}

impl Terms {
    pub fn names<'a>(&mut self, function: &'a Function, constants: &'a Values) -> Names<'a> {
        let mut names = Names { function, constants, inlined: IndexMap::new(), kept: Vec::new() };
        for arg in function.computed_args_in_order().unwrap_or_default() {
            let Some(value) = arg.value.as_ref().map(|value| names.resolve(value)) else {
                continue;
            };
            if nodes(&value) <= MAX_INLINED_NODES {
                names.inlined.insert(&arg.name, value);
            } else if let Ok(term) = self.resolved(&names, &value) {
                // One that needs constants that these names lack fails where it is used.
                names.kept.push(Kept { name: &arg.name, term });
            }
        }
        self.most_kept = self.most_kept.max(names.kept.len());
        names
    }

    pub fn term(&mut self, names: &Names, expr: &Expr) -> Result<usize> {
        self.resolved(names, &names.resolve(expr))
    }

    pub fn terms<'a>(
        &mut self,
        names: &Names,
        exprs: impl IntoIterator<Item = &'a Expr>,
    ) -> Result<Vec<usize>> {
        exprs.into_iter().map(|expr| self.term(names, expr)).collect()
    }

    /// As `term`, for an expression that is already resolved.
    pub fn resolved(&mut self, names: &Names, expr: &Expr) -> Result<usize> {
        if let Some(value) = expr.as_int() {
            let nothing = self.text.offset("");
            return Ok(self.terms.row(format!("{{0, {nothing}, {}}}", int64(value))));
        }
        let Formula { code, literals } = Formula::of(expr, names.function, &names.kept)?;
        let source = expr.to_string();
        let text = self.text.offset(&source);
        let entry = self.formulas.entry(code);
        let formula = entry.index() + 1;
        entry.or_insert(source);
        let literals = self.numbers.span(literals.into_iter().map(int64)).first;
        Ok(self.terms.row(format!("{{{formula}, {text}, {literals}}}")))
    }

    pub fn condition(&mut self, names: &Names, condition: &Condition) -> Result<usize> {
        let term = self.resolved(names, &condition.key)?;
        let text = self.text.offset(&condition.text);
        let [least, most] = [condition.range.start(), condition.range.end()].map(|n| int64(*n));
        let telling = condition.is_telling();
        Ok(self.conditions.row(format!("{{{term}, {text}, {least}, {most}, {telling}}}")))
    }
}

fn nodes(expr: &Expr) -> usize {
    1 + expr.operands().iter().map(nodes).sum::<usize>()
}
