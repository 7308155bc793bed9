//! Evaluates what a variant's constants already decide: whether any call can reach it, and whether
//! its launch can be computed.

use anyhow::Result;

use super::args::ArgSpec;
use super::config::Config;
use super::kernel::Draft;
use super::names;
use super::read::Written;
use crate::model::expr::Binary;
use crate::model::{Expr, Function, Value, Values};

/// One variant, with its constants and specialized arguments as `known`.
pub struct Candidate<'a> {
    pub function: &'a Function,
    pub draft: &'a Draft,
    pub config: &'a Config,
    pub known: Values,
}

impl Candidate<'_> {
    fn fold(&self, written: &Written) -> Result<Expr> {
        let specialized = names::fold(written, &written.expr, &self.known)?;
        names::fold(written, &self.function.inline(&specialized), &self.known)
    }

    /// The value for all calls that get this far, if they share one. A call gets to an argument's
    /// `any` only if it has none of the listed values.
    fn settled(&self, written: &Written) -> Result<Option<i64>> {
        let is_listed = |name: &Expr, value: &Expr| {
            let spec = self.draft.args.iter().find(|spec| Some(&*spec.arg.name) == name.as_name());
            let listed = spec.into_iter().flat_map(|spec| spec.specialize.iter().flatten());
            listed.map(Value::as_integer).any(|listed| listed == value.as_int())
        };
        let narrowed = self.fold(written)?.rewrite(&|expr| match expr {
            Expr::Binary(test @ (Binary::Equal | Binary::NotEqual), sides)
                if is_listed(&sides[0], &sides[1]) || is_listed(&sides[1], &sides[0]) =>
            {
                Some(Expr::Int((*test == Binary::NotEqual).into()))
            }
            _ => None,
        });
        Ok(narrowed.fold(&self.known).ok().and_then(|folded| folded.as_int()))
    }

    pub fn is_reachable(&self) -> Result<bool> {
        if let Some(when) = &self.config.when
            && self.settled(when)? == Some(0)
        {
            return Ok(false);
        }
        for spec in &self.draft.args {
            let computed =
                spec.value.as_ref().map(|value| self.settled(value)).transpose()?.flatten();
            let assumed = self.known.get(&spec.arg.name).and_then(Value::as_integer);
            if computed.zip(assumed).is_some_and(|(computed, assumed)| computed != assumed) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// What is left to check at launch. Code that expects a pointer must not get the null that a
    /// specialized variant stands for, even if tuning prefers it.
    pub fn when(&self) -> Result<Option<Expr>> {
        let optional = |spec: &&ArgSpec| spec.specialize.contains(&Some(Value::Null));
        let present = self
            .draft
            .args
            .iter()
            .filter(optional)
            .filter(|spec| !self.known.contains_key(&spec.arg.name));
        let mut conditions: Vec<Expr> = present
            .map(|spec| Expr::binary(Binary::NotEqual, Expr::name(&spec.arg.name), Expr::Null))
            .collect();
        if let Some(when) = &self.config.when
            && self.fold(when)?.as_int().is_none()
        {
            conditions.push(when.expr.clone());
        }
        Ok(conditions.into_iter().reduce(|all, next| Expr::binary(Binary::And, all, next)))
    }

    pub fn check_sizes(&self) -> Result<()> {
        let Config { grid, block, shared, .. } = self.config;
        let sizes = grid
            .iter()
            .chain(shared)
            .map(|size| (size, 0))
            .chain(block.iter().map(|size| (size, 1)));
        for (written, least) in sizes {
            if let Some(value) = self.fold(written)?.as_int().filter(|value| *value < least) {
                return Err(written.place.error(
                    format!("this comes to {value}"),
                    format!("it must be at least {least}"),
                ));
            }
        }
        for written in self.draft.args.iter().flat_map(|spec| &spec.descriptor) {
            if self.fold(written)?.as_int().is_none_or(|size| size < 1) {
                let cause = "a descriptor's block must be a positive size, known at build time";
                return Err(written.place.error(cause, "use constants and specialized arguments"));
            }
        }
        Ok(())
    }
}
