//! Reads one entry of `kernels` into its typed functions, their jobs and their tests.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::args::{self, ArgSpec};
use super::config::{self, Config};
use super::read::{self, Types, Written};
use super::{Library, akg, names, sweep, test_calls};
use crate::diagnostic::Place;
use crate::model::{Expr, Function, Scalar, Values};
use crate::plan::{Abi, Compiler, Plan};
use crate::yaml::{Entry, Fields, Node};

/// Besides [`config::KEYS`].
pub const KEYS: [&str; 16] = [
    "types",
    "args",
    "host_args",
    "configs",
    "fallback",
    "requires",
    "compiler",
    "includes",
    "line_info",
    "abi",
    "mapping",
    "reference",
    "inputs",
    "tolerance",
    "tune_by",
    "tests",
];

const ABIS: [(&str, Abi); 6] = [
    ("plain", Abi::Plain),
    ("memref", Abi::Memref),
    ("packed", Abi::Packed),
    ("triton-cpu", Abi::TritonCpu),
    ("triton-shared", Abi::TritonShared),
    ("triton-ascend", Abi::TritonAscend),
];

/// One typed function as written, before its sweeps are multiplied out.
pub struct Draft {
    pub place: Place,
    pub args: Vec<ArgSpec>,
    pub requires: Vec<Written>,
    pub tune_by: Vec<Written>,
    /// Never empty.
    pub configs: Vec<Config>,
    pub fallback: Option<bool>,
    pub abi: Abi,
    pub device_shapes: BTreeMap<String, Vec<Expr>>,
    pub includes: Vec<PathBuf>,
    pub line_info: bool,
}

impl Draft {
    pub fn expressions(&self) -> impl Iterator<Item = &Written> {
        let of_args = self.args.iter().flat_map(ArgSpec::expressions);
        let of_configs = self.configs.iter().flat_map(Config::expressions);
        of_args.chain(of_configs).chain(&self.requires).chain(&self.tune_by)
    }
}

pub fn add(plan: &mut Plan, entry: Entry, library: &Library) -> Result<()> {
    read::identifier(entry.name, entry.place)?;
    let fields = entry.value.fields("a kernel", &[&config::KEYS[..], &KEYS].concat())?;
    let typings = typings(&fields)?;
    let first = plan.functions.len();
    for (done, types) in typings.iter().enumerate() {
        let draft = draft(entry, &fields, types, library)?;
        let expected = sweep::count(&draft, &library.targets).saturating_mul(typings.len() - done);
        sweep::check_limit(plan.jobs.len().saturating_add(expected), entry.place)?;
        let function = Arc::new(function(entry.name, types, &draft)?);
        let jobs = sweep::expand(&function, &draft, &library.targets)?;
        // A command line that picks other targets may leave a kernel with none.
        if jobs.is_empty() && library.overrides.targets.is_empty() {
            let cause = format!(
                "`{}` has no variant for {}",
                function.name,
                read::listed(&library.targets)
            );
            return Err(entry.place.error(
                cause,
                "check its `source`, `targets` and `when` against the library's `targets`",
            ));
        }
        if !jobs.is_empty() {
            plan.functions.push(function);
            plan.jobs.extend(jobs);
        }
    }
    let functions = plan.functions[first..].to_vec();
    if functions.is_empty() { Ok(()) } else { test_calls::add(plan, &fields, &functions, library) }
}

/// Every combination of the type variables.
fn typings(fields: &Fields) -> Result<Vec<Types>> {
    let Some(node) = fields.get("types") else { return Ok(vec![Types::new()]) };
    let mut variables = Vec::new();
    for entry in node.entries("a map such as {T: [fp32, fp16]}")? {
        let words = read::words(entry.value, "a type")?;
        let scalars =
            words.into_iter().map(|(name, place)| read::scalar(name, place, &Types::new()));
        let scalars: indexmap::IndexSet<Scalar> = scalars.collect::<Result<_>>()?;
        if scalars.is_empty() {
            return Err(entry
                .place
                .error(format!("`{}` has no types", entry.name), "list at least one"));
        }
        variables.push((read::variable(&entry)?.to_owned(), Vec::from_iter(scalars)));
    }
    let axes = || variables.iter().map(|(name, scalars)| (name, scalars));
    sweep::check_limit(sweep::size(axes()), &node.place)?;
    Ok(sweep::combinations(axes()))
}

fn draft(entry: Entry, fields: &Fields, types: &Types, library: &Library) -> Result<Draft> {
    let list = |key| fields.get(key).map_or(Ok(Vec::new()), read::expressions);
    let switch = |key| fields.get(key).map(Node::bool).transpose();
    let args = args::read(fields, types)?;
    let mut draft = Draft {
        place: entry.place.clone(),
        requires: list("requires")?,
        tune_by: list("tune_by")?,
        configs: configs(fields, types, &args, library)?,
        args,
        fallback: switch("fallback")?,
        abi: fields.get("abi").map_or(Ok(Abi::Plain), |node| read::choice(node, "ABI", &ABIS))?,
        device_shapes: BTreeMap::new(),
        includes: fields
            .get("includes")
            .map_or(&[][..], Node::items)
            .iter()
            .map(|node| include(node, library))
            .collect::<Result<_>>()?,
        line_info: switch("line_info")?.unwrap_or(false) || library.overrides.line_info,
    };
    if draft.configs.iter().any(|config| config.sources.is_empty()) {
        return Err(entry.place.error(
            format!("`{}` has no `source`", entry.name),
            "add a line such as `source: kernels.py`",
        ));
    }
    if let Some(mapping) = fields.get("mapping") {
        akg::apply(mapping, &mut draft, library)?;
    }
    Ok(draft)
}

fn configs(
    fields: &Fields,
    types: &Types,
    args: &[ArgSpec],
    library: &Library,
) -> Result<Vec<Config>> {
    let compilers = [("nvcc", Compiler::Nvcc), ("nvrtc", Compiler::Nvrtc)];
    let compiler = fields
        .get("compiler")
        .map_or(Ok(Compiler::Nvcc), |node| read::choice(node, "CUDA compiler", &compilers))?;
    let mut base = Config { targets: library.targets.clone(), ..Config::default() }
        .with(fields, types, compiler, library)?;
    base.places
        .extend(args.iter().map(|spec| (format!("args.{}", spec.arg.name), spec.place.clone())));
    for entry in fields.get("types").map_or(Ok(Vec::new()), |node| node.entries("a map"))? {
        base.places.insert(format!("types.{}", entry.name), entry.place.clone());
    }
    let written = fields.get("configs").map_or(&[][..], Node::items);
    if written.is_empty() {
        return Ok(vec![base]);
    }
    written
        .iter()
        .map(|node| {
            base.clone().with(&node.fields("a config", &config::KEYS)?, types, compiler, library)
        })
        .collect()
}

fn include(node: &Node, library: &Library) -> Result<PathBuf> {
    let path = read::path(node.text("a folder")?);
    let full = library.folder.join(&path);
    if !full.is_dir() {
        let remedy = "paths start at the manifest's folder; under Bazel or Nix, also declare its files as sources";
        return Err(node.place.error(format!("there is no folder {}", full.display()), remedy));
    }
    Ok(if path.as_os_str().is_empty() { ".".into() } else { path })
}

fn function(kernel: &str, types: &Types, draft: &Draft) -> Result<Function> {
    let bare = |list: &[Written]| list.iter().map(|written| written.expr.clone()).collect();
    let mut function = Function {
        name: types.values().fold(kernel.to_owned(), |name, scalar| format!("{name}_{scalar}")),
        kernel: kernel.to_owned(),
        types: types.clone(),
        args: draft.args.iter().map(|spec| spec.arg.clone()).collect(),
        requires: bare(&draft.requires),
        tune_by: bare(&draft.tune_by),
        variants: Vec::new(),
    };
    draft
        .configs
        .iter()
        .try_for_each(|config| names::check_config(&function, &draft.args, config))?;
    names::check_computed_args(&function, &draft.args)?;
    let uniform = names::uniform_constants(&draft.configs);
    for written in
        draft.args.iter().flat_map(|spec| &spec.layout).chain(&draft.requires).chain(&draft.tune_by)
    {
        names::check(written, &function, &draft.configs[0])?;
        names::check_same_for_all_variants(written, &function, &uniform)?;
    }
    put_in_constants(&mut function, &uniform);
    Ok(function)
}

/// What describes a call is later read without any variant at hand.
fn put_in_constants(function: &mut Function, uniform: &Values) {
    let of_args = function.args.iter_mut().flat_map(|arg| {
        arg.shape.iter_mut().chain(&mut arg.strides).flatten().chain(&mut arg.value)
    });
    for expr in of_args.chain(&mut function.requires).chain(&mut function.tune_by) {
        *expr = expr.substitute(&|name| uniform.get(name)?.as_integer().map(Expr::Int));
    }
}
