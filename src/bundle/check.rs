//! Checks that an index from disk is consistent, so that generators can rely on it.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};

use super::Index;
use crate::files::stays_inside;
use crate::model::expr::SM_COUNT;
use crate::model::{Arg, Expr, Function, ParamSource, Type, Values, Variant, is_identifier};

pub fn index(index: &Index) -> Result<()> {
    ensure!(is_identifier(&index.name), "`{}` is no library name", index.name);
    ensure!(
        index.shard.as_ref().is_none_or(|shard| shard.index < shard.count),
        "its shard number is out of range"
    );
    let (mut functions, mut kernels) = (HashSet::new(), HashSet::new());
    ensure!(index.kernels().all(|kernel| kernels.insert(kernel.name)), "a kernel is listed twice");
    for function in &index.functions {
        ensure!(functions.insert(&function.name), "`{}` is listed twice", function.name);
        check_function(function).with_context(|| format!("in `{}`", function.name))?;
    }
    let files = &index.tests.files;
    ensure!(files.keys().all(|name| stays_inside(name)), "a test file's name leaves the bundle");
    for tests in index.tests.kernels.values() {
        let python = tests.reference.iter().chain(&tests.inputs).map(|function| &function.file);
        for name in python.chain(tests.calls.iter().filter_map(|call| call.recorded.as_ref())) {
            ensure!(files.contains_key(name), "the test file `{name}` is not listed");
        }
    }
    Ok(())
}

/// What holds only once all shards are together.
pub fn whole(index: &Index) -> Result<()> {
    for function in &index.functions {
        let name = &function.name;
        ensure!(
            !function.variants.is_empty(),
            "`{name}` has no variants; compile the bundle again"
        );
        for arg in function.kernel_args().filter(|arg| arg.ty == Type::Bytes) {
            let params = function.variants.iter().flat_map(|variant| &variant.params);
            let source = ParamSource::Arg(arg.name.clone());
            let sizes: HashSet<u32> =
                params.filter(|param| param.source == source).map(|param| param.size).collect();
            ensure!(
                sizes.len() == 1,
                "the variants of `{name}` disagree on the size of the struct `{}`; make them separate kernels",
                arg.name
            );
        }
    }
    Ok(())
}

fn check_function(function: &Function) -> Result<()> {
    let names = [&function.name, &function.kernel].into_iter().chain(function.types.keys());
    for name in names.chain(function.args.iter().map(|arg| &arg.name)) {
        ensure!(is_identifier(name), "`{name}` is no identifier");
    }
    ensure!(function.computed_args_in_order().is_ok(), "computed arguments form a cycle");
    let layouts =
        function.args.iter().flat_map(|arg| arg.shape.iter().chain(&arg.strides).flatten());
    check_names(
        function,
        &Values::new(),
        layouts.chain(&function.requires).chain(&function.tune_by),
    )?;
    function.args.iter().try_for_each(check_arg)?;
    function.variants.iter().try_for_each(|variant| check_variant(function, variant))
}

fn check_arg(arg: &Arg) -> Result<()> {
    let rank = arg.shape.as_ref().map(Vec::len);
    let same_rank =
        [&arg.strides, &arg.descriptor].into_iter().flatten().all(|list| Some(list.len()) == rank);
    ensure!(same_rank, "the ranks of `{}` disagree", arg.name);
    Ok(())
}

fn check_variant(function: &Function, variant: &Variant) -> Result<()> {
    let mut args: Vec<&String> = variant.specialized.keys().chain(&variant.aligned).collect();
    for param in &variant.params {
        match &param.source {
            ParamSource::Arg(name) => {
                let size = function.arg(name).and_then(|arg| arg.ty.size());
                ensure!(size.is_none_or(|size| size == param.size), "`{name}` has the wrong size");
                args.push(name);
            }
            ParamSource::TensorMap(map) => {
                let rank = function.arg(&map.arg).and_then(|arg| arg.shape.as_ref()).map(Vec::len);
                ensure!(
                    rank == Some(map.block.len()),
                    "the descriptor of `{}` has the wrong rank",
                    map.arg
                );
            }
            ParamSource::Computed { .. } | ParamSource::Scratch { .. } | ParamSource::Zero => {}
        }
    }
    for name in args {
        ensure!(function.arg(name).is_some(), "`{name}` is no argument");
    }
    ensure!(
        variant.constants.keys().all(|name| is_identifier(name)),
        "a constant's name is no identifier"
    );
    ensure!(
        variant.specialized.values().all(|value| value.as_integer().is_some()),
        "a specialized value is no integer"
    );
    let values = function.args.iter().filter_map(|arg| arg.value.as_ref());
    check_names(function, &variant.constants, variant.expressions().map(|it| it.1).chain(values))
}

fn check_names<'a>(
    function: &Function,
    constants: &Values,
    exprs: impl IntoIterator<Item = &'a Expr>,
) -> Result<()> {
    for name in exprs.into_iter().flat_map(Expr::names) {
        let is_arg = function.arg(name).is_some_and(|arg| arg.ty.is_integer_valued());
        let is_constant = || constants.get(name).is_some_and(|value| value.as_integer().is_some());
        ensure!(
            is_arg || is_constant() || name == SM_COUNT,
            "an expression names the unknown `{name}`"
        );
    }
    Ok(())
}
