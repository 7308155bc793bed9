//! Finds the variants that cannot launch on their target, whatever a call's arguments.

use super::binary::LaunchBounds;
use crate::model::{Backend, CudaFeatures, Expr, ImageKind, Scope, Target, Value, Variant};
use crate::plan::Job;

const MAX_BLOCK_THREADS: i64 = 1024;
const MAX_CLUSTER_BLOCKS: i64 = 16;
const MAX_CUDA_BLOCK_Z: i64 = 64;
const MAX_CUDA_GRID: [i64; 3] = [i32::MAX as i64, 65535, 65535];
const MAX_CUDA_LOCAL_BYTES: i64 = 512 << 10;

/// Why a variant cannot launch.
pub struct Violation {
    /// The manifest key to point at.
    pub key: &'static str,
    pub reason: String,
    pub help: &'static str,
}

type Outcome = Result<(), Violation>;

/// What is known before compiling, and that compilers would reject in their own words.
pub fn check_job(job: &Job) -> Outcome {
    match job.options.get("num_ctas") {
        Some(&Value::Int(block_count)) => check_cluster_size(&job.target, block_count),
        _ => Ok(()),
    }
}

pub fn check_variant(job: &Job, variant: &Variant, bounds: &LaunchBounds) -> Outcome {
    if job.target == Target::Cpu {
        return Ok(());
    }
    check_block(job, variant, bounds)?;
    check_cluster(variant, bounds)?;
    check_grid(job, variant, bounds)?;
    check_memory(job, variant)
}

/// The value of an expression, if the variant alone fixes it.
pub fn evaluate_constant(job: &Job, expr: &Expr) -> Option<i64> {
    let (function, args) = (&job.function, &job.specialized);
    Scope { function, args, constants: Some(&job.constants), sm_count: None }.eval(expr).ok()
}

/// What a limit counts, the manifest key that drives it, and how to get below it.
struct Resource {
    unit: &'static str,
    key: &'static str,
    help: &'static str,
}

impl Resource {
    fn check(&self, required: i64, limit: i64, owner: impl std::fmt::Display) -> Outcome {
        if required <= limit {
            return Ok(());
        }
        let Self { unit, key, help } = *self;
        let reason = format!("it needs {required} {unit}, and {owner} allows at most {limit}");
        Err(Violation { key, reason, help })
    }
}

const THREADS: Resource = Resource {
    unit: "threads per block",
    key: "block",
    help: "reduce `block` or `num_warps`, or raise the kernel's __launch_bounds__",
};
const THREADS_ALONG_Z: Resource =
    Resource { unit: "threads along z", key: "block", help: "move threads to x or y in `block`" };
const REGISTERS: Resource = Resource {
    unit: "registers per block",
    key: "block",
    help: "reduce `block` or `num_warps`, or give the kernel __launch_bounds__",
};
const CLUSTER_BLOCKS: Resource = Resource {
    unit: "blocks per cluster",
    key: "options.num_ctas",
    help: "reduce `num_ctas` or __cluster_dims__",
};
const GRID_BLOCKS: Resource =
    Resource { unit: "blocks along one axis", key: "grid", help: "reduce `grid`" };
const SHARED_MEMORY: Resource = Resource {
    unit: "bytes of shared memory",
    key: "shared",
    help: "reduce `shared`, the tile sizes or `num_stages`",
};
const TENSOR_MEMORY: Resource =
    Resource { unit: "columns of tensor memory", key: "constants", help: "reduce the tile sizes" };
const LOCAL_MEMORY: Resource = Resource {
    unit: "bytes of local memory per thread",
    key: "source",
    help: "make the kernel's local arrays smaller",
};

fn check_block(job: &Job, variant: &Variant, bounds: &LaunchBounds) -> Outcome {
    let target = &variant.target;
    let sizes = variant.block.each_ref().map(|size| evaluate_constant(job, size));
    // A size that depends on the call is at least 1.
    let block = sizes.map(|size| size.unwrap_or(1).max(1));
    let thread_count = block.into_iter().fold(1, i64::saturating_mul);
    if let Some(required) = bounds.block
        && sizes.iter().zip(required).any(|(size, n)| size.is_some_and(|size| size != i64::from(n)))
    {
        let reason = format!("its block is {block:?}, and the kernel requires {required:?}");
        return Err(Violation { key: "block", reason, help: "change `block` to match" });
    }
    THREADS.check(thread_count, MAX_BLOCK_THREADS, target)?;
    THREADS.check(thread_count, bounds.max_threads.map_or(i64::MAX, i64::from), "the kernel")?;
    // AMD's compiler keeps registers within what `max_threads` leaves.
    let &Target::Cuda { capability, .. } = target else { return Ok(()) };
    THREADS_ALONG_Z.check(block[2], MAX_CUDA_BLOCK_Z, target)?;
    // As in cuda_occupancy.h: registers go to a thread 8 at a time, and to warps 4 at a time.
    let per_thread = u64::from(variant.resources.registers).next_multiple_of(8);
    let per_block = per_thread * thread_count.unsigned_abs().next_multiple_of(4 * 32);
    let limit = if matches!(capability, 53 | 62) { 32 << 10 } else { 64 << 10 };
    REGISTERS.check(per_block.cast_signed(), limit, target)
}

fn check_cluster_size(target: &Target, block_count: i64) -> Outcome {
    if block_count > 1 && !matches!(target, Target::Cuda { capability: 90.., .. }) {
        let reason = format!("its cluster of {block_count} blocks needs sm_90 or later");
        let help = "remove `num_ctas`, or set it for those targets alone under `configs`";
        return Err(Violation { key: CLUSTER_BLOCKS.key, reason, help });
    }
    CLUSTER_BLOCKS.check(block_count, MAX_CLUSTER_BLOCKS, target)
}

fn check_cluster(variant: &Variant, bounds: &LaunchBounds) -> Outcome {
    let cluster = bounds.cluster.unwrap_or(variant.launch.cluster);
    let block_count = cluster.into_iter().map(i64::from).fold(1, i64::saturating_mul);
    if bounds.requires_cluster && bounds.cluster.is_none() && block_count == 1 {
        let reason = "the kernel has __cluster_dims__() and no cluster size".to_owned();
        return Err(Violation { key: "options", reason, help: "set `num_ctas` to 2 or more" });
    }
    check_cluster_size(&variant.target, block_count)?;
    let limit = bounds.max_cluster_size.map_or(i64::MAX, i64::from);
    CLUSTER_BLOCKS.check(block_count, limit, "the kernel")
}

fn check_grid(job: &Job, variant: &Variant, bounds: &LaunchBounds) -> Outcome {
    if variant.target.backend() != Backend::Cuda {
        return Ok(());
    }
    for (axis, size) in variant.grid.iter().enumerate() {
        let Some(program_count) = evaluate_constant(job, size) else { continue };
        let block_count = program_count.saturating_mul(variant.launch.cluster[axis].into());
        GRID_BLOCKS.check(block_count, MAX_CUDA_GRID[axis], &variant.target)?;
        let cluster_size = bounds.cluster.map_or(1, |cluster| cluster[axis].max(1));
        if block_count % i64::from(cluster_size) != 0 {
            let reason = format!(
                "grid[{axis}] is {block_count}, \
                 and __cluster_dims__ requires a multiple of {cluster_size}"
            );
            return Err(Violation { key: "grid", reason, help: "make `grid` count blocks" });
        }
    }
    Ok(())
}

fn check_memory(job: &Job, variant: &Variant) -> Outcome {
    let Variant { target, resources, .. } = variant;
    if let Some(limit_in_kib) = get_shared_limit_in_kib(variant) {
        let dynamic = evaluate_constant(job, &variant.shared).unwrap_or(0);
        let required = dynamic.saturating_add(resources.static_shared.into());
        SHARED_MEMORY.check(required, limit_in_kib << 10, target)?;
    }
    let &Target::Cuda { capability, .. } = target else { return Ok(()) };
    let column_limit = if capability == 107 { 576 } else { 512 };
    TENSOR_MEMORY.check(resources.tensor_memory.into(), column_limit, target)?;
    LOCAL_MEMORY.check(resources.spilled.into(), MAX_CUDA_LOCAL_BYTES, target)
}

/// For a block on the target's own device. Other devices that load the image may have less, so
/// the dispatcher checks again, and it alone checks the targets that are not listed here.
fn get_shared_limit_in_kib(variant: &Variant) -> Option<i64> {
    match &variant.target {
        // It also runs on all later devices.
        Target::Cuda { features: CudaFeatures::Baseline, .. }
            if variant.image.kind == ImageKind::Ptx =>
        {
            None
        }
        Target::Cuda { capability, .. } => match capability {
            ..70 => Some(48),
            70 | 72 => Some(96),
            75 => Some(64),
            80 | 87 => Some(163),
            86 | 89 | 120 | 121 => Some(99),
            90 | 100 | 101 | 103 | 110 => Some(227),
            _ => None,
        },
        Target::Hip(processor) => match u32::from_str_radix(&processor["gfx".len()..], 16) {
            Ok(0x950) => Some(160),
            Ok(..0x950 | 0x1000..0x1210) => Some(64),
            _ => None,
        },
        Target::Cpu => None,
    }
}
