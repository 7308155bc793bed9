//! Compiles CUDA, HIP and CPU sources, and checks prebuilt images.
//!
//! Each compiler gets the user's file between a generated opening, which defines the constants, and
//! a generated ending, which instantiates the entries and checks their types.

mod cached;
mod cpu;
mod flags;
mod hip;
mod launch;
mod nvcc;
mod nvrtc;
mod prebuilt;
mod ptx;
mod signature;
mod spelling;
mod translation;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use self::cached::{Built, Vendor};
pub use self::nvrtc::NVRTC;
use self::translation::Translation;
use super::backend::{Compiled, Context, Unit};
use super::binary;
use crate::digest::{Digest, Hasher};
use crate::files::Blob;
use crate::model::{Image, ImageKind};
use crate::plan::{Compiler, Job};

/// Jobs with equal keys share a compiler call.
pub fn unit_key(job: &Job) -> Option<Digest> {
    // Every call compiles all of a file's plain functions, but only the templates that it asks for.
    let owner = if is_template(job) { &job.function.kernel } else { "" };
    Some(translation::identity(Hasher::new("unit").bytes(owner), job).finish())
}

/// A GPU image holds every kernel of its source that is no template, wanted or not. Splitting a
/// unit of those would only repeat the work.
pub fn is_in_every_image(job: &Job) -> bool {
    use Compiler::{Hip, Nvcc, Nvrtc, Prebuilt};
    matches!(job.recipe.compiler, Nvcc | Nvrtc | Hip | Prebuilt) && !is_template(job)
}

fn is_template(job: &Job) -> bool {
    job.recipe.entry.contains('<')
}

/// One result for each job of each unit, in order.
pub fn compile(context: &Context, units: &[Unit]) -> Result<Vec<Compiled>> {
    let results = context.jobs.map(units, |unit| compile_unit(context, unit))?;
    Ok(results.into_iter().flatten().collect())
}

fn vendor(job: &Job) -> Option<&'static dyn Vendor> {
    match job.recipe.compiler {
        Compiler::Nvcc => Some(&nvcc::Nvcc),
        Compiler::Nvrtc => Some(&nvrtc::Nvrtc),
        Compiler::Hip => Some(&hip::Hip),
        Compiler::Cpu => Some(&cpu::Cpu),
        Compiler::Prebuilt | Compiler::Triton => None,
    }
}

fn compile_unit(context: &Context, unit: &Unit) -> Result<Vec<Compiled>> {
    flags::check(unit[0], context.folder)?;
    let translation = Translation::of(unit)?;
    let Built { images, symbols, files_read } = match vendor(unit[0]) {
        Some(vendor) => cached::build(context, vendor, &translation)?,
        None => Built::new(prebuilt::load(context, &translation)?, Vec::new()),
    };
    let read = |(image, content): &(Image, Blob)| match image.kind {
        ImageKind::So => cpu::describe(&translation, &content.read()?),
        kind => binary::read(kind, &content.read()?),
    };
    let modules = images.iter().map(read).collect::<Result<Vec<_>>>()?;
    let files_read: Arc<[PathBuf]> = files_read.into();
    let compiled = |(job, &entry): (&&Job, &usize)| {
        let symbol = &symbols[entry];
        let (image, content) = images[symbol.image].clone();
        let binary = launch::describe(job, image, &modules[symbol.image], &symbol.name)?;
        Ok(Compiled { binary, content, files_read: files_read.clone() })
    };
    let results = unit.iter().zip(&translation.entry_of_job).map(compiled).collect();
    context.progress.inc(unit.len() as u64);
    results
}
