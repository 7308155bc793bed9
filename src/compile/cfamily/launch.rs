//! Works out how to launch a job's entry, and checks the manifest against what the image says.

use anyhow::Result;

use super::signature::{self, Origin};
use crate::compile::backend::Binary;
use crate::compile::binary::{Entry, Module};
use crate::compile::limits::evaluate_constant;
use crate::diagnostic::suggest;
use crate::model::{Arg, Expr, Image, Launch, ParamSource, Scalar, Target, TensorMap, Type, Value};
use crate::plan::Job;

const OPTIONS: [&str; 3] = ["num_ctas", "launch_cooperative_grid", "launch_pdl"];

pub fn describe(job: &Job, image: Image, module: &Module, symbol: &str) -> Result<Binary> {
    if !module.serves(&job.target) {
        return Err(job.place("source").error(
            format!("this code is for {}, and cannot serve {}", module.target, job.target),
            format!("give the kernel `targets: [{}]`, or code for the other target", module.target),
        ));
    }
    let entry = module.entry(symbol).ok_or_else(|| {
        let kernels = module.entries.iter().map(|entry| &entry.name);
        let source = job.recipe.source.display();
        let cause = format!("{source} has no __global__ function `{symbol}`");
        job.place("entry").error(cause, suggest(symbol, kernels))
    })?;
    let params =
        entry.bind(&job.function, sources(job)?).map_err(|mismatch| mismatch.in_job(job))?;
    job.function.args.iter().try_for_each(|arg| check_symbol(job, arg, module))?;
    Ok(Binary { launch: launch(job, entry)?, ..Binary::new(image, entry, params) })
}

/// What the runtime passes. On the CPU, the adapter adds the rest.
fn sources(job: &Job) -> Result<Vec<ParamSource>> {
    let mut sources = Vec::new();
    for passed in signature::passed(job)? {
        let arg = passed.arg.and_then(|name| job.function.arg(&name));
        match (passed.origin, arg) {
            (Origin::Arg | Origin::Descriptor, Some(arg)) => {
                sources.push(ParamSource::Arg(arg.name.clone()));
            }
            (Origin::TensorMap, Some(arg)) => {
                sources.push(ParamSource::TensorMap(tensor_map(job, arg)?));
            }
            (Origin::Computed(value), _) => {
                sources.push(ParamSource::Computed { ty: Scalar::I64, value });
            }
            _ => {}
        }
    }
    Ok(sources)
}

fn is_hopper_or_later(target: &Target) -> bool {
    matches!(target, Target::Cuda { capability: 90.., .. })
}

fn tensor_map(job: &Job, arg: &Arg) -> Result<TensorMap> {
    let name = &arg.name;
    let refuse = |cause: &str, remedy| {
        let cause = format!("{}: the descriptor `{name}` {cause}", job.title());
        Err(job.place(&format!("args.{name}")).error(cause, remedy))
    };
    let (Type::Pointer { to, .. }, true) = (arg.ty, is_hopper_or_later(&job.target)) else {
        return refuse("needs sm_90 or later", "narrow the kernel's `targets`");
    };
    let size = |expr| {
        u32::try_from(evaluate_constant(job, expr)?).ok().filter(|size| (1..=256).contains(size))
    };
    let block = arg.descriptor.iter().flatten().map(size).collect::<Option<Vec<u32>>>();
    let Some(block) = block.filter(|block| (1..=5).contains(&block.len())) else {
        return refuse("has a block that TMA cannot move", "give 1 to 5 sizes, each from 1 to 256");
    };
    if !(block[block.len() - 1] * to.size()).is_multiple_of(16) {
        return refuse(
            "has rows that TMA cannot move",
            "make the last size a multiple of 16 bytes",
        );
    }
    // The values of CUtensorMapDataType. A copy does not mind the sign.
    let data_type = match to {
        Scalar::Bool | Scalar::I8 | Scalar::U8 | Scalar::Fp8E4Nv | Scalar::Fp8E5 => 0,
        Scalar::I16 | Scalar::U16 => 1,
        Scalar::U32 => 2,
        Scalar::I32 => 3,
        Scalar::U64 => 4,
        Scalar::I64 => 5,
        Scalar::Fp16 => 6,
        Scalar::Fp32 => 7,
        Scalar::Fp64 => 8,
        Scalar::Bf16 => 9,
    };
    Ok(TensorMap { arg: name.clone(), data_type, swizzle: 0, block })
}

fn check_symbol(job: &Job, arg: &Arg, module: &Module) -> Result<()> {
    let (Some(symbol), Type::Pointer { to, .. }) = (&arg.symbol, arg.ty) else { return Ok(()) };
    let refuse = |cause: String, remedy: &str| {
        Err(job
            .place(&format!("args.{}", arg.name))
            .error(format!("{}: {cause}", job.title()), remedy))
    };
    let Some(&room) = module.variables.get(symbol) else {
        let plain = symbol.rsplit("::").next().unwrap_or(symbol);
        let is_mangled = |name: &String| name.contains(&format!("{}{plain}", plain.len()));
        let remedy = if job.target == Target::Cpu {
            "a CPU kernel has none; pass the array under `args`".to_owned()
        } else if module.variables.keys().any(is_mangled) {
            "declare it outside any namespace, or `extern \"C\"`, and not `static`".to_owned()
        } else {
            suggest(symbol, module.variables.keys().filter(|name| !name.starts_with(['$', '_'])))
        };
        return refuse(format!("the code has no __constant__ variable `{symbol}`"), &remedy);
    };
    let count = evaluate_constant(job, &Expr::product(arg.shape.as_deref().unwrap_or_default()));
    match count.map(|count| i128::from(count) * i128::from(to.size())) {
        Some(needed) if needed > room.into() => refuse(
            format!("`{}` has {needed} bytes, and `{symbol}` holds {room}", arg.name),
            "make the variable larger, or the `shape` smaller",
        ),
        _ => Ok(()),
    }
}

fn launch(job: &Job, entry: &Entry) -> Result<Launch> {
    let mut launch = Launch::default();
    if entry.bounds.blocks_are_clusters {
        launch.blocks_are_clusters = true;
        launch.cluster = entry.bounds.cluster.unwrap_or(launch.cluster);
    }
    for (name, value) in &job.options {
        let refuse = |cause: &str, remedy: &str| {
            let cause = format!("{}: `{name}` {cause}", job.title());
            Err(job.place(&format!("options.{name}")).error(cause, remedy))
        };
        match (name.as_str(), value) {
            ("num_ctas", Value::Int(1)) => {}
            ("num_ctas", &Value::Int(blocks @ 2..)) => {
                launch.cluster = [blocks.try_into()?, 1, 1];
                if let Some(own) = entry.bounds.cluster.filter(|own| *own != launch.cluster) {
                    return refuse(&format!("differs from __cluster_dims__ {own:?}"), "remove it");
                }
            }
            ("num_ctas", _) => return refuse("is out of range", "give 1 to 16"),
            ("launch_cooperative_grid", Value::Bool(true)) if job.target == Target::Cpu => {
                return refuse("is for GPUs", "remove it");
            }
            ("launch_cooperative_grid", &Value::Bool(on)) => launch.cooperative = on,
            // It only lets a kernel start early, so a device without it computes the same.
            ("launch_pdl", &Value::Bool(on)) => {
                launch.dependent = on && is_hopper_or_later(&job.target);
            }
            ("launch_cooperative_grid" | "launch_pdl", _) => {
                return refuse("is a switch", "give true or false");
            }
            _ => return refuse("is no option of a C-family kernel", &suggest(name, OPTIONS)),
        }
    }
    Ok(launch)
}
