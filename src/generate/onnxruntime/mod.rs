//! Writes the kernel table that ONNX Runtime loads.
//!
//! Its loader finds every entry's image by `dlsym`, sets no attribute, and launches with one C
//! struct of arguments. A variant that needs more is refused.

mod fatbin;

use std::collections::{BTreeSet, HashMap};

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use serde::Serialize;

use super::c::c_string;
use crate::bundle::{Bundle, Index};
use crate::files::{Blob, Tree};
use crate::model::{Backend, Function, ImageKind, Launch, ParamSource, Target, Variant};

/// What CUDA allows a kernel whose limit nobody has raised.
const MAX_CUDA_SHARED: i64 = 48 << 10;

/// `NAME.h`.
pub fn generate(index: &Index) -> Result<Tree> {
    let mut tree = Tree::default();
    tree.add(format!("{}.h", index.name), header(&entries(index)?)?);
    Ok(tree)
}

/// Files whose `_binary_*` symbols are those that the header names.
pub fn images(bundle: &Bundle) -> Result<Vec<(String, Blob)>> {
    let image = |entry: &Entry| {
        let read =
            |variant: &&Variant| Ok((variant.target.clone(), bundle.read(variant.image.sha256)?));
        let parts = entry.variants.iter().map(read).collect::<Result<Vec<_>>>()?;
        let bytes = match &parts[..] {
            [(_, only)] => only.to_vec(),
            _ => fatbin::join(&parts),
        };
        Ok((format!("{}.{}", entry.stem, entry.extension()), bytes.into()))
    };
    entries(&bundle.index)?.iter().map(image).collect()
}

/// One row of the table.
pub struct Entry<'a> {
    pub name: String,
    pub group: String,
    stem: String,
    /// One for each target.
    variants: Vec<&'a Variant>,
}

impl Entry<'_> {
    fn extension(&self) -> &'static str {
        self.variants[0].image.kind.extension()
    }
}

/// Each function is a group. Variants that differ only in their target share an entry.
pub fn entries(index: &Index) -> Result<Vec<Entry<'_>>> {
    let variants = index.functions.iter().flat_map(|function| &function.variants);
    let targets: BTreeSet<&Target> = variants.map(|variant| &variant.target).collect();
    check_targets(&Vec::from_iter(targets.iter().copied().cloned()))?;
    let mut entries = Vec::new();
    let mut owners = HashMap::new();
    for function in &index.functions {
        let mut by_label: IndexMap<&str, Vec<&Variant>> = IndexMap::new();
        for variant in &function.variants {
            let refused =
                || format!("ONNX Runtime cannot launch {} [{}]", function.name, variant.label);
            check_launch(function, variant).with_context(refused)?;
            let label = variant.label.split_once(' ').map_or("", |(_target, rest)| rest);
            by_label.entry(label).or_default().push(variant);
        }
        let several = by_label.len() > 1;
        for (label, variants) in by_label {
            let title = format!("{} {label}", function.name);
            let title = title.trim_end();
            let first = variants[0];
            ensure!(
                variants.len() == targets.len()
                    && variants
                        .iter()
                        .all(|other| (&other.block, &other.entry) == (&first.block, &first.entry)),
                "`{title}` is not launched alike on every target, and ONNX Runtime loads every entry; build one target at a time"
            );
            let title = if several { title } else { &function.name };
            if let Some(other) = owners.insert(underscored(title), title.to_owned()) {
                bail!("`{other}` and `{title}` would have the same symbol; rename one");
            }
            let name = underscored(title);
            entries.push(Entry {
                stem: name.clone(),
                name,
                group: function.name.clone(),
                variants,
            });
        }
    }
    Ok(entries)
}

pub fn check_targets(targets: &[Target]) -> Result<()> {
    let all = |backend| targets.iter().all(|target| target.backend() == backend);
    let names: Vec<_> = targets.iter().map(Target::to_string).collect();
    ensure!(
        all(Backend::Cuda) || (all(Backend::Hip) && targets.len() == 1),
        "a table for ONNX Runtime serves NVIDIA targets or one AMD target, not {}; choose with --target",
        names.join(" and ")
    );
    Ok(())
}

fn check_launch(function: &Function, variant: &Variant) -> Result<()> {
    ensure!(
        matches!(variant.image.kind, ImageKind::Cubin | ImageKind::Hsaco),
        "it is no cubin or hsaco; compile it for the GPU"
    );
    ensure!(
        variant.launch == Launch::default(),
        "it needs clusters, or a cooperative or dependent launch; remove that option"
    );
    let [Some(threads), Some(1), Some(1)] = variant.block.each_ref().map(|axis| axis.as_int())
    else {
        bail!("its block is not a fixed number of threads along x");
    };
    ensure!(threads % warp_size(&variant.target) == 0, "its block is no whole number of warps");
    let shared = variant.shared.as_int().context("its shared memory depends on the call")?;
    let total = shared + i64::from(variant.resources.static_shared);
    ensure!(
        variant.target.backend() != Backend::Cuda || total <= MAX_CUDA_SHARED,
        "it needs {total} bytes of shared memory, and the loader leaves the limit at {MAX_CUDA_SHARED}; use smaller blocks or fewer stages"
    );
    for param in &variant.params {
        match &param.source {
            ParamSource::Arg(name)
                if function.arg(name).is_some_and(|arg| arg.descriptor.is_none()) => {}
            // CUDA accepts a buffer that ends before parameters which the kernel never reads.
            ParamSource::Zero => ensure!(
                param.size == 1 || variant.target.backend() == Backend::Cuda,
                "it has Triton's hidden parameters, which the struct lacks; give the kernel `abi: packed`"
            ),
            _ => bail!(
                "it takes a descriptor, scratch memory or a default; list plain arguments only"
            ),
        }
    }
    let end = variant.params.last().map_or(0, |param| param.offset + param.size);
    let alignment = variant.params.iter().map(|param| param.size).filter(|size| *size <= 8).max();
    ensure!(
        variant.target.backend() != Backend::Cuda || end.is_multiple_of(alignment.unwrap_or(1)),
        "a struct of its arguments ends in padding, and CUDA refuses a buffer that long; add a last argument to fill it"
    );
    Ok(())
}

/// As objcopy spells a file's name in a symbol.
fn underscored(name: &str) -> String {
    name.bytes().map(|byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' }).collect()
}

fn warp_size(target: &Target) -> i64 {
    if matches!(target, Target::Hip(processor) if processor.starts_with("gfx9")) { 64 } else { 32 }
}

#[derive(Serialize)]
struct Row {
    strings: [String; 4],
    num_warps: i64,
    shared: i64,
    constants: Vec<(String, i32)>,
    warp_size: i64,
}

pub fn header(entries: &[Entry]) -> Result<String> {
    let row = |entry: &Entry| {
        let first = entry.variants[0];
        let symbol = format!("_binary_{}_{}_start", entry.stem, entry.extension());
        let constants = first.constants.iter().chain(&first.specialized);
        let as_int = |value: &crate::model::Value| i32::try_from(value.as_integer()?).ok();
        let warp_size = warp_size(&first.target);
        Row {
            strings: [&symbol, &first.entry, &entry.group, &entry.name].map(|text| c_string(text)),
            num_warps: first.block[0].as_int().unwrap_or(0) / warp_size,
            shared: entry
                .variants
                .iter()
                .filter_map(|variant| variant.shared.as_int())
                .max()
                .unwrap_or(0),
            constants: constants
                .filter_map(|(name, value)| Some((c_string(name), as_int(value)?)))
                .collect(),
            warp_size,
        }
    };
    let rows: Vec<Row> = entries.iter().map(row).collect();
    super::render(include_str!("infos.h.jinja"), &[], &HashMap::from([("rows", rows)]))
}
