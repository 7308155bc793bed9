//! Works out what a launch passes to a Triton kernel, and checks it against the binary.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Built;
use super::request::Passed;
use crate::compile::backend::Binary;
use crate::model::{Arg, Expr, Launch, ParamSource, Scalar, TensorMap, Type};
use crate::plan::{Abi, Job};

/// Pointers to global and to profiling scratch memory follow the others, in the versions that have them.
const MAX_HIDDEN: usize = 2;
const MAX_PADDING: usize = 7;

/// Triton's own account of an image.
#[derive(Clone, Serialize, Deserialize)]
pub struct Report {
    pub entry: String,
    threads: u32,
    shared: u32,
    /// Columns.
    pub tensor_memory: u32,
    launch: Launch,
    /// Bytes for each block.
    scratch: u64,
    scratch_align: u32,
    /// One for each descriptor, or none if the target has no such hardware. They name no argument.
    tensor_maps: Vec<TensorMap>,
    /// How many switches come with a descriptor that is no tensor map.
    descriptor_flags: usize,
    /// The parameters that it stores through.
    written: Vec<usize>,
}

pub(super) fn bind(job: &Job, passed: &[Passed], built: &Built) -> Result<Binary> {
    let Built { image, entry, report } = built;
    let mut maps = report.tensor_maps.iter();
    let mut sources = Vec::new();
    for parameter in passed {
        match parameter {
            Passed::Default(ty, bits) => sources.push(computed(*ty, Expr::Int(*bits))),
            Passed::Arg(name) | Passed::NonnullArg(name) => {
                match job.function.arg(name).filter(|arg| arg.descriptor.is_some()) {
                    Some(arg) => {
                        sources.extend(descriptor(arg, maps.next(), report.descriptor_flags)?)
                    }
                    None => sources.push(ParamSource::Arg(name.clone())),
                }
            }
        }
    }
    report
        .written
        .iter()
        .filter_map(|&n| sources.get(n))
        .try_for_each(|to| check_writable(job, to))?;
    // In place of the hidden pointers, a packed kernel has its struct's padding.
    let (size, most) =
        if job.recipe.abi == Abi::Packed { (1, MAX_PADDING) } else { (8, MAX_HIDDEN) };
    let trailing = entry.slots.iter().skip(sources.len()).take(most);
    let count = sources.len() + trailing.take_while(|slot| slot.size == size).count();
    if report.scratch > 0 {
        sources.push(ParamSource::Scratch {
            bytes_per_block: report.scratch,
            align: report.scratch_align,
        });
    }
    sources.resize(count.max(sources.len()), ParamSource::Zero);
    let params = entry.bind(&job.function, sources).map_err(|mismatch| mismatch.in_job(job))?;
    let nonnull = passed.iter().filter_map(|parameter| match parameter {
        Passed::NonnullArg(name) => Some(name.clone()),
        _ => None,
    });
    Ok(Binary {
        threads: Some(report.threads),
        shared: Some(report.shared),
        launch: report.launch,
        nonnull: nonnull.collect(),
        ..Binary::new(*image, entry, params)
    })
}

fn check_writable(job: &Job, source: &ParamSource) -> Result<()> {
    let (ParamSource::Arg(name) | ParamSource::TensorMap(TensorMap { arg: name, .. })) = source
    else {
        return Ok(());
    };
    match job.function.arg(name).map(|arg| arg.ty) {
        Some(Type::Pointer { constant: true, .. }) => {
            Err(job.place(&format!("args.{name}")).error(
                format!("{}: the kernel writes to `{name}`, which is const here", job.title()),
                "remove `const`",
            ))
        }
        _ => Ok(()),
    }
}

fn computed(ty: Scalar, value: Expr) -> ParamSource {
    ParamSource::Computed { ty, value }
}

fn descriptor(arg: &Arg, map: Option<&TensorMap>, flags: usize) -> Result<Vec<ParamSource>> {
    let layout = arg.shape.clone().zip(arg.strides_or_contiguous());
    let (shape, strides) = layout.with_context(|| format!("`{}` has no shape", arg.name))?;
    let all =
        |ty, values: &[Expr]| values.iter().map(|value| computed(ty, value.clone())).collect();
    let start: Vec<Vec<ParamSource>> = match map {
        Some(map) => {
            vec![vec![ParamSource::TensorMap(TensorMap { arg: arg.name.clone(), ..map.clone() })]]
        }
        None => vec![
            vec![ParamSource::Arg(arg.name.clone())],
            all(Scalar::I64, &shape),
            all(Scalar::I64, &strides),
            all(Scalar::Bool, &vec![Expr::Int(0); flags]),
        ],
    };
    Ok([start.concat(), all(Scalar::I32, &shape), all(Scalar::I64, &strides)].concat())
}
