//! Checks that every name in a kernel's expressions means something there.

use std::collections::HashMap;

use anyhow::Result;

use super::args::ArgSpec;
use super::config::Config;
use super::read::Written;
use crate::diagnostic::suggest;
use crate::model::expr::SM_COUNT;
use crate::model::{Expr, Function, Value, Values};

/// Bounds an expression once the computed arguments in it are spelled out.
const MAX_EXPANDED_SIZE: usize = 20_000;

/// The constants that have one value in all of a function's variants.
pub fn uniform_constants(configs: &[Config]) -> Values {
    let is_uniform = |name: &String, value: &Value| {
        configs.iter().all(|config| {
            config.constants.get(name).is_some_and(|values| values == std::slice::from_ref(value))
        })
    };
    let firsts = configs[0].constants.iter().map(|(name, values)| (name, &values[0]));
    firsts
        .filter(|(name, value)| is_uniform(name, value))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Checks what one config's variants evaluate.
pub fn check_config(function: &Function, specs: &[ArgSpec], config: &Config) -> Result<()> {
    for name in config.constants.keys() {
        if function.arg(name).is_some() || function.types.contains_key(name) {
            let remedy =
                "keep one of the two; to compile in values of an argument, give it `specialize`";
            let cause = format!("`{name}` is both a constant and an argument or a type");
            return Err(config.places[&format!("constants.{name}")].error(cause, remedy));
        }
    }
    for (name, place) in config.aligned.iter().flatten() {
        let fits =
            || function.args.iter().filter(|arg| arg.ty.is_integer_valued()).map(|arg| &arg.name);
        if !fits().any(|known| known == name) {
            return Err(place.error(
                format!("`{name}` is no pointer or integer argument"),
                suggest(name, fits()),
            ));
        }
    }
    let of_args = specs.iter().flat_map(ArgSpec::expressions);
    of_args.chain(config.expressions()).try_for_each(|written| check(written, function, config))
}

pub fn check(written: &Written, function: &Function, config: &Config) -> Result<()> {
    for name in written.expr.names() {
        let is_integer = match (function.arg(name), config.constants.get(name)) {
            (Some(arg), _) => arg.ty.is_integer_valued(),
            (_, Some(values)) => values.iter().all(|value| value.as_integer().is_some()),
            _ if name == SM_COUNT => true,
            _ => {
                let args = function.args.iter().map(|arg| &arg.name);
                let known =
                    args.chain(config.constants.keys()).map(String::as_str).chain([SM_COUNT]);
                return Err(
                    at(written, name).error(format!("unknown name `{name}`"), suggest(name, known))
                );
            }
        };
        if !is_integer {
            let remedy =
                "expressions take integers, bools and pointers; a constant in quotes is text";
            return Err(at(written, name).error(format!("`{name}` is not an integer"), remedy));
        }
    }
    Ok(())
}

fn at(written: &Written, name: &str) -> crate::diagnostic::Place {
    let text = written.place.text();
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let whole_word = |&(at, _): &(usize, &str)| {
        !text[..at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word)
    };
    let span = text
        .match_indices(name)
        .find(whole_word)
        .map_or(0..text.len(), |(at, _)| at..at + name.len());
    written.place.within(text, span)
}

/// Refuses computed arguments that depend on themselves, or that grow without bound.
pub fn check_computed_args(function: &Function, specs: &[ArgSpec]) -> Result<()> {
    let place_of = |name: &str| {
        &specs[function.args.iter().position(|arg| arg.name == name).unwrap_or(0)].place
    };
    let ordered = function.computed_args_in_order().map_err(|arg| {
        place_of(&arg.name).error(
            format!("the `value` of `{}` leads into a cycle", arg.name),
            "compute it from the call's arguments",
        )
    })?;
    let mut sizes = HashMap::new();
    for arg in ordered {
        let size = arg.value.as_ref().map_or(0, |value| expanded_size(value, &sizes));
        if size > MAX_EXPANDED_SIZE {
            let cause =
                format!("the `value` of `{}` expands to over {MAX_EXPANDED_SIZE} terms", arg.name);
            return Err(place_of(&arg.name).error(cause, "compute it in the caller and pass it in"));
        }
        sizes.insert(arg.name.as_str(), size);
    }
    Ok(())
}

fn expanded_size(expr: &Expr, sizes: &HashMap<&str, usize>) -> usize {
    let own = expr.as_name().and_then(|name| sizes.get(name)).copied().unwrap_or(1);
    own + expr.operands().iter().map(|operand| expanded_size(operand, sizes)).sum::<usize>()
}

/// Checks an expression that describes a call, and so must not depend on the variant that serves it.
pub fn check_same_for_all_variants(
    written: &Written,
    function: &Function,
    uniform: &Values,
) -> Result<()> {
    let expanded = function.inline(&written.expr);
    let varies = |name: &&str| {
        function.arg(name).is_none() && *name != SM_COUNT && !uniform.contains_key(*name)
    };
    if let Some(name) = expanded.names().into_iter().find(varies) {
        let remedy =
            format!("make `{name}` an argument with `specialize`, so that the caller chooses it");
        return Err(at(written, name).error(
            format!("this describes the call, but `{name}` differs between variants"),
            remedy,
        ));
    }
    fold(written, &expanded, uniform).map(drop)
}

/// Folds `expr`, which is `written` or its expansion.
pub fn fold(written: &Written, expr: &Expr, constants: &Values) -> Result<Expr> {
    expr.fold(constants).map_err(|error| {
        let used = constants.iter().filter(|(name, _)| expr.names().contains(&name.as_str()));
        let values = super::read::listed(used.map(|(name, value)| format!("{name} = {value}")));
        let with = if values.is_empty() { values } else { format!(" with {values}") };
        written.place.error(
            format!("this cannot be computed{with}: {error}"),
            "change it, or leave such variants out with `when`",
        )
    })
}
