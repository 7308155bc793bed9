//! Turns an AKG mapping file into ordinary arguments and expressions, so that the launcher needs
//! to know nothing of AKG.

mod access;
mod file;
mod outputs;
mod solver;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use anyhow::Result;

use self::file::{Dynamic, Mapping};
use super::Library;
use super::args::ArgSpec;
use super::kernel::Draft;
use super::read::Written;
use crate::diagnostic::Place;
use crate::model::expr::Binary;
use crate::model::{Arg, Expr, Scalar, Type};
use crate::plan::Abi;
use crate::yaml::{Data, Node};

pub const KEYS: [&str; 3] = ["file", "outputs", "fake_outputs"];

/// What each of AKG's size symbols stands for.
type Symbols = HashMap<String, Expr>;

pub fn apply(node: &Node, draft: &mut Draft, library: &Library) -> Result<()> {
    let fields =
        matches!(node.data, Data::Map(_)).then(|| node.fields("a mapping", &KEYS)).transpose()?;
    let file = fields.as_ref().map_or(Ok(node), |fields| fields.require("file", "kernel.json"))?;
    let mapping = Mapping::read(file, library)?;
    check_config(&mapping, draft, library)?;

    let tensors: Vec<String> =
        draft.args.iter().filter(|spec| !spec.arg.host).map(|spec| spec.arg.name.clone()).collect();
    let picked = |key| {
        fields
            .as_ref()
            .and_then(|fields| fields.get(key))
            .map_or(Ok(Vec::new()), |node| pick(node, &tensors))
    };
    let (outputs, fakes) = (picked("outputs")?, picked("fake_outputs")?);
    let symbols = match &mapping.dynamic {
        Some(dynamic) => bind_shapes(dynamic, draft, &fakes, &file.place)?,
        None => Symbols::new(),
    };
    draft.args.retain(|spec| !fakes.contains(&spec.arg.name));
    outputs::assign_roles(draft, &outputs, &mapping, library)?;

    let solution = solver::solve(&mapping, &symbols)?;
    let computed = |host: bool| {
        move |(name, value): (String, Expr)| Arg {
            host,
            value: Some(value),
            ..Arg::new(name, Type::Scalar(Scalar::I64))
        }
    };
    for arg in solution
        .tile_args
        .into_iter()
        .map(computed(false))
        .chain(solution.steps.into_iter().map(computed(true)))
    {
        if let Some(spec) = draft.args.iter().find(|spec| spec.arg.name == arg.name) {
            return Err(spec.place.error(
                format!("the mapping needs the name `{}`", arg.name),
                "rename this argument",
            ));
        }
        draft.args.push(ArgSpec::new(arg, &file.place));
    }
    draft.args.sort_by_key(|spec| spec.arg.host);
    let written = |axes: &[Expr]| {
        axes.iter().map(|expr| Written { expr: expr.clone(), place: file.place.clone() }).collect()
    };
    for config in &mut draft.configs {
        (config.grid, config.block) = (written(&solution.grid), written(&solution.block));
        config.entry = config.entry.take().or(Some(mapping.entry.clone()));
    }
    Ok(())
}

fn check_config(mapping: &Mapping, draft: &Draft, library: &Library) -> Result<()> {
    for config in &draft.configs {
        if let Some(place) = ["grid", "block"].iter().find_map(|key| config.places.get(*key)) {
            return Err(place.error("the mapping file already gives this", "remove it"));
        }
        for source in &config.sources {
            let actual = library.inputs.digest(&library.folder.join(&source.path));
            if let Some((_, place)) =
                mapping.sha256.as_ref().filter(|(expected, _)| Some(*expected) != actual)
            {
                let cause = format!("{} does not have this sha256", source.path.display());
                return Err(place.error(
                    cause,
                    "take both files from one run of AKG, and keep their line ends as they were",
                ));
            }
        }
    }
    Ok(())
}

/// The tensors at a list of indices, which count from the end if negative.
fn pick(node: &Node, tensors: &[String]) -> Result<Vec<String>> {
    let tensor = |item: &Node| {
        let index: isize = item.integer()?;
        let position = if index < 0 {
            tensors.len().checked_add_signed(index)
        } else {
            Some(index.unsigned_abs())
        };
        position.and_then(|position| tensors.get(position)).cloned().ok_or_else(|| {
            item.place.error(
                format!("there is no tensor {index}"),
                format!("`args` has {}; count from 0, or from -1 at the end", tensors.len()),
            )
        })
    };
    node.items().iter().map(tensor).collect()
}

/// Lays the manifest's shapes over the mapping's. A symbol that no shape binds becomes a host
/// argument, and one that two shapes bind becomes a condition on every call.
fn bind_shapes(
    dynamic: &Dynamic,
    draft: &mut Draft,
    fakes: &[String],
    place: &Place,
) -> Result<Symbols> {
    let count = draft.args.iter().filter(|spec| !spec.arg.host).count();
    if count != dynamic.host_shapes.len() {
        let cause = format!(
            "the mapping has {} tensors, and `args` has {count}",
            dynamic.host_shapes.len()
        );
        return Err(place.error(cause, "list every tensor, inputs then outputs, and nothing else"));
    }
    let mut symbols = Symbols::new();
    let mut conditions = Vec::new();
    for (spec, host_shape) in draft.args.iter().zip(&dynamic.host_shapes) {
        if !spec.arg.ty.is_pointer()
            || spec.arg.strides.is_some()
            || spec.arg.shape.as_ref().is_some_and(|shape| shape.len() != host_shape.len())
        {
            let cause = format!(
                "the mapping has `{}` as a contiguous tensor of rank {}",
                spec.arg.name,
                host_shape.len()
            );
            return Err(spec.place.error(
                cause,
                "make it a pointer with a `shape` of that rank or none, and no `strides`",
            ));
        }
        for (given, axis) in spec.layout.iter().zip(host_shape) {
            match axis.as_name().filter(|symbol| !symbols.contains_key(*symbol)) {
                Some(symbol) => _ = symbols.insert(symbol.to_owned(), given.expr.clone()),
                None => conditions.push((given.clone(), axis)),
            }
        }
    }
    for symbol in dynamic.host_shapes.iter().flatten().flat_map(Expr::names) {
        let is_bound = symbols.contains_key(symbol);
        if !is_bound && !draft.args.iter().any(|spec| spec.arg.name == symbol) {
            draft.args.push(ArgSpec::new(
                Arg { host: true, ..Arg::new(symbol, Type::Scalar(Scalar::I64)) },
                place,
            ));
        }
        symbols.entry(symbol.to_owned()).or_insert_with(|| Expr::name(symbol));
    }
    for (given, axis) in conditions {
        draft.requires.extend(agreement(given, bind(axis, &symbols))?);
    }
    let bound =
        |shape: &Vec<Expr>| shape.iter().map(|axis| bind(axis, &symbols)).collect::<Vec<_>>();
    for ((spec, host_shape), device_shape) in
        draft.args.iter_mut().zip(&dynamic.host_shapes).zip(&dynamic.device_shapes)
    {
        spec.arg.shape.get_or_insert_with(|| bound(host_shape));
        if !fakes.contains(&spec.arg.name) {
            draft.device_shapes.insert(spec.arg.name.clone(), bound(device_shape));
        }
    }
    draft.abi = Abi::Memref;
    Ok(symbols)
}

fn bind(expr: &Expr, symbols: &Symbols) -> Expr {
    expr.substitute(&|symbol| symbols.get(symbol).cloned())
}

/// What a call must meet for an axis to have the size that the mapping gives it.
fn agreement(given: Written, wanted: Expr) -> Result<Option<Written>> {
    if given.expr == wanted {
        return Ok(None);
    }
    if given.expr.as_int().is_some() && wanted.as_int().is_some() {
        return Err(given
            .place
            .error(format!("the mapping needs this axis to be {wanted}"), "correct the shape"));
    }
    Ok(Some(Written { expr: Expr::binary(Binary::Equal, given.expr, wanted), place: given.place }))
}
