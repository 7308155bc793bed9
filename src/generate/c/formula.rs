//! An expression as C with its literals left as holes: `k[0]`, `k[1]` and so on.
//! Variants that differ only in constants then share one piece of code.

use anyhow::{Result, bail};

use super::expression::{self, Leaves, Reading};
use super::native;
use crate::model::expr::SM_COUNT;
use crate::model::{Expr, Function, Scalar, Type};

/// How a formula reads `sm_count`.
pub const SM_COUNT_CODE: &str = "call->sm_count";

/// A `value` expression too long to repeat at each use. A call computes its term once.
#[derive(Clone, Copy)]
pub struct Kept<'a> {
    pub name: &'a str,
    pub term: usize,
}

pub struct Formula {
    pub code: String,
    pub literals: Vec<i64>,
}

impl Formula {
    /// `expr` may name only `sm_count`, the function's C arguments and those that are `kept`.
    pub fn of(expr: &Expr, function: &Function, kept: &[Kept]) -> Result<Self> {
        let mut holes = Holes { function, kept, literals: Vec::new(), unknown: None };
        let code = expression::write(expr, &mut holes, Reading::Value);
        if let Some(name) = holes.unknown {
            bail!(
                "`{name}` has no value before a variant is chosen; \
                 keep constants out of `requires` and `tune_by`"
            );
        }
        Ok(Self { code, literals: holes.literals })
    }
}

struct Holes<'a> {
    function: &'a Function,
    kept: &'a [Kept<'a>],
    literals: Vec<i64>,
    unknown: Option<String>,
}

impl Leaves for Holes<'_> {
    fn literal(&mut self, value: i64) -> String {
        self.literals.push(value);
        format!("k[{}]", self.literals.len() - 1)
    }

    fn name(&mut self, name: &str, reading: Reading) -> String {
        if let Some(slot) = self.kept.iter().position(|kept| kept.name == name) {
            return format!(
                "kiln_kept(call, {slot}, {})",
                self.literal(self.kept[slot].term as i64)
            );
        }
        let found = self.function.c_args().enumerate().find(|(_, arg)| arg.name == name);
        match found.map(|(index, arg)| (index, arg.ty)) {
            Some((index, Type::Scalar(Scalar::U64))) if reading == Reading::Value => {
                format!("kiln_unsigned(fault, KILN_ARG(uint64_t, {index}))")
            }
            Some((index, Type::Scalar(scalar))) => {
                format!("KILN_ARG({}, {index})", native(scalar).unwrap_or_default())
            }
            Some((index, _)) => format!("KILN_ARG(void*, {index})"),
            None if name == SM_COUNT => SM_COUNT_CODE.into(),
            None => self.unknown.insert(name.to_owned()).clone(),
        }
    }
}
