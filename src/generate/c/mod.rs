//! Writes a library's C header and source.
//!
//! The source is the kernels' tables and a small function for each launch, followed by the files
//! of `runtime/` that they need.

pub(super) mod conditions;
mod describe;
mod dispatch;
mod expression;
mod formula;
mod kernel;
mod needs;
mod signature;
mod spell;
mod table;
mod targets;
pub(super) mod terms;

use anyhow::Result;
use serde::Serialize;

pub use describe::{Description, describe};
pub use expression::{ARITHMETIC, c_expression};
pub use signature::check_names;
pub use spell::{c_comment, c_name, c_string, c_type, native};

use super::render;
use crate::bundle::Index;
use crate::bundle::linkage::Linkage;
use crate::files::Tree;
use crate::tuning::Tuning;
use needs::Needs;
use signature::Signature;

/// `kiln_queue` and `kiln_status`. It needs `<stddef.h>` and `<stdint.h>`.
pub const SHARED_TYPES: &str = include_str!("types.h");

const HEADER: &str = include_str!("header.h.j2");
const SOURCE: &str = include_str!("source.c.j2");

#[derive(Serialize)]
struct Library<'a> {
    name: &'a str,
    digest: String,
    built_for: String,
    shared_types: &'static str,
    functions: Vec<Signature<'a>>,
    kernels: Vec<kernel::KernelSource<'a>>,
    evaluators: Vec<(&'a Vec<String>, &'a Vec<String>)>,
    unpacker: String,
    settings: Vec<(&'static str, usize)>,
    tuned_devices: Vec<String>,
    declarations: [&'static str; 3],
    runtime: Vec<&'static str>,
}

/// `NAME.h` and `NAME.c`.
pub fn generate(index: &Index, tuning: Option<&Tuning>) -> Result<Tree> {
    tuning.map_or(Ok(()), |tuning| tuning.check(index))?;
    let name = &index.name;
    let linkage = Linkage::of(index);
    let mut needs = Needs::default();
    let (mut kernels, mut functions) = (Vec::new(), Vec::new());
    for each in index.kernels() {
        kernels.push(kernel::source(each, linkage.image_table(&each), tuning, &mut needs)?);
        functions.extend((0..).zip(each.functions).map(|(at, f)| Signature::of(name, f, at)));
    }
    let library = Library {
        name,
        digest: index.digest().to_string(),
        built_for: kernel::built_for(&index.functions),
        shared_types: SHARED_TYPES,
        functions,
        kernels,
        evaluators: needs.evaluators.iter().collect(),
        unpacker: linkage.unpacker(),
        settings: needs.settings(),
        tuned_devices: needs.tuned_device_rows(),
        declarations: needs::DECLARATIONS,
        runtime: needs.runtime(),
    };
    let fixed = [&[SHARED_TYPES, HEADER, SOURCE], &library.declarations[..], &library.runtime];
    check_names(index, &fixed.concat())?;
    let mut tree = Tree::default();
    tree.add(format!("{name}.h"), render(HEADER, &[], &library)?);
    tree.add(format!("{name}.c"), render(SOURCE, &[], &library)?);
    Ok(tree)
}

#[cfg(test)]
mod tests;
