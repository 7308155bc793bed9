//! Turns a plan into a bundle, by handing its jobs to the compiler back ends.

pub mod backend;
pub mod binary;
pub mod cfamily;
mod limits;
pub mod triton;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use self::backend::{Compiled, Context, Unit};
use self::limits::Violation;
use crate::bundle::{self, Bundle, Index, Shard};
use crate::cache::Cache;
use crate::digest::Hasher;
use crate::model::{DroppedVariant, Expr, Function, Variant};
use crate::plan::{Compiler, Job, Plan};
use crate::process::{self, Jobs};
use crate::toolchain::Toolchain;

/// A larger unit would leave cores idle, and load more code than one launch needs.
const MAX_UNIT_SIZE: usize = 32;

/// Which part of a build to do: `index` counts from 0.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub index: usize,
    pub count: usize,
}

impl Share {
    pub const ALL: Self = Self { index: 0, count: 1 };
}

pub struct Output {
    pub bundle: Bundle,
    /// From the plan's folder.
    pub files_read: BTreeSet<PathBuf>,
}

pub fn compile(
    plan: &Plan,
    share: Share,
    toolchain: &Toolchain,
    cache: &Cache,
    jobs: &Jobs,
) -> Result<Output> {
    let mut units: Vec<Unit> =
        units(plan).into_iter().skip(share.index).step_by(share.count).collect();
    let mut violations = Vec::new();
    for unit in &mut units {
        unit.retain(|&job| limits::check_job(job).map_err(|it| violations.push((job, it))).is_ok());
    }
    units.retain(|unit| !unit.is_empty());
    let progress = ProgressBar::new(units.iter().map(|unit| unit.len() as u64).sum())
        .with_style(
            ProgressStyle::with_template("compiling {msg} [{bar:30}] {pos}/{len} variants")?
                .progress_chars("=> "),
        )
        .with_message(plan.name.clone())
        .with_finish(ProgressFinish::AndClear);
    let folder = std::path::absolute(&plan.folder)?;
    let context = Context { folder: &folder, toolchain, cache, jobs, progress: &progress };

    let (triton, others): (Vec<Unit>, Vec<Unit>) =
        units.into_iter().partition(|unit| unit[0].recipe.compiler == Compiler::Triton);
    let triton = triton.concat();
    let (from_triton, from_others) = process::both(
        || if triton.is_empty() { Ok(Vec::new()) } else { triton::compile(&context, &triton) },
        || if others.is_empty() { Ok(Vec::new()) } else { cfamily::compile(&context, &others) },
    );
    let results =
        triton.into_iter().zip(from_triton?).chain(others.concat().into_iter().zip(from_others?));
    progress.finish_and_clear();
    let mut output = assemble(plan, results, &mut violations)?;
    let complete_functions = (share.count == 1).then_some(&output.bundle.index.functions[..]);
    let dropped = report_dropped(violations, complete_functions)?;
    if share.count > 1 {
        let shard = describe_shard(plan, share, &output.files_read, dropped, &context);
        output.bundle.index.shard = Some(shard);
    } else {
        output.bundle.check_whole()?;
    }
    Ok(output)
}

fn units(plan: &Plan) -> Vec<Unit<'_>> {
    let mut groups: IndexMap<_, Unit> = IndexMap::new();
    for (position, job) in plan.jobs.iter().enumerate() {
        let shared_call =
            (job.recipe.compiler != Compiler::Triton).then(|| cfamily::unit_key(job)).flatten();
        groups.entry(shared_call.ok_or(position)).or_default().push(job);
    }
    // Splitting kernels that every image holds anyway would only compile that image again.
    let size =
        |jobs: &Unit| if cfamily::is_in_every_image(jobs[0]) { jobs.len() } else { MAX_UNIT_SIZE };
    groups.values().flat_map(|jobs| jobs.chunks(size(jobs))).map(<[_]>::to_vec).collect()
}

/// Leaves out the variants that cannot launch, and adds them to `violations`.
fn assemble<'a>(
    plan: &Plan,
    results: impl Iterator<Item = (&'a Job, Compiled)>,
    violations: &mut Vec<(&'a Job, Violation)>,
) -> Result<Output> {
    let mut files_read: BTreeSet<PathBuf> = plan.files_read.iter().cloned().collect();
    let mut blobs = plan.test_files.clone();
    let mut variants: HashMap<&str, Vec<Variant>> = HashMap::new();
    let mut previous_files: Option<Arc<[PathBuf]>> = None;
    for (job, compiled) in results {
        if previous_files.as_ref().is_none_or(|files| !Arc::ptr_eq(files, &compiled.files_read)) {
            files_read.extend(compiled.files_read.iter().chain([&job.recipe.source]).cloned());
        }
        previous_files = Some(compiled.files_read);
        let bounds = compiled.binary.bounds;
        let variant = variant(job, compiled.binary);
        let siblings = variants.entry(&job.function.name).or_default();
        if siblings.is_empty() {
            check_limits(job, job.function.expressions())?;
        }
        check_limits(job, variant.expressions())?;
        if let Err(violation) = limits::check_variant(job, &variant, &bounds) {
            violations.push((job, violation));
            continue;
        }
        blobs.insert(variant.image.sha256, compiled.content);
        siblings.push(variant);
    }
    let function = |planned: &Arc<Function>| {
        let mut variants = variants.remove(planned.name.as_str()).unwrap_or_default();
        variants.sort_by_key(|variant| variant.order);
        Function { variants, ..Function::clone(planned) }
    };
    let index = Index {
        format: bundle::FORMAT,
        name: plan.name.clone(),
        shard: None,
        functions: plan.functions.iter().map(function).collect(),
        tests: plan.tests.clone(),
    };
    Ok(Output { bundle: Bundle { index, blobs }, files_read })
}

/// Warns of each dropped variant. Given the functions of a complete bundle, it fails if one has
/// no variant left for a target.
fn report_dropped(
    violations: Vec<(&Job, Violation)>,
    complete_functions: Option<&[Function]>,
) -> Result<Vec<DroppedVariant>> {
    let (mut dropped, mut first_error) = (Vec::new(), None);
    for (job, Violation { key, reason, help }) in violations {
        let (function, label) = (job.function.name.clone(), job.label.clone());
        let variant = DroppedVariant { function, label, target: job.target.clone(), reason };
        match complete_functions.map(|functions| variant.check_replaced(functions)) {
            Some(Err(cause)) if first_error.is_none() => {
                let help = format!("{help}; or remove {} from the kernel's `targets`", job.target);
                first_error = Some(job.place(key).error(cause, help));
            }
            _ => {
                let (title, reason) = (job.title(), &variant.reason);
                _ = writeln!(std::io::stderr(), "warning: dropped {title}: {reason}");
            }
        }
        dropped.push(variant);
    }
    first_error.map_or(Ok(dropped), Err)
}

/// An index holds expressions as text, so one past the parser's limits would not open again.
fn check_limits<'a>(
    job: &Job,
    mut stored: impl Iterator<Item = (&'a str, &'a Expr)>,
) -> Result<()> {
    stored.try_for_each(|(key, expr)| {
        expr.check_limits().map_err(|error| {
            let cause = format!("{}: `{key}` is too large once spelled out", job.title());
            job.place(key).error(format!("{cause}; {}", error.cause), error.remedy)
        })
    })
}

fn variant(job: &Job, binary: backend::Binary) -> Variant {
    let threads = || [binary.threads.unwrap_or(1).into(), 1, 1].map(Expr::Int);
    Variant {
        label: job.label.clone(),
        order: job.order,
        target: job.target.clone(),
        constants: job.format_constants(),
        options: job.options.clone(),
        specialized: job.specialized.clone(),
        aligned: job.aligned.clone(),
        when: job.build_guard(&binary.nonnull),
        grid: job.grid.clone(),
        block: job.block.clone().unwrap_or_else(threads),
        shared: job.shared.clone().unwrap_or(Expr::Int(binary.shared.unwrap_or(0).into())),
        launch: binary.launch,
        image: binary.image,
        entry: binary.entry,
        params: binary.params,
        resources: binary.resources,
    }
}

fn describe_shard(
    plan: &Plan,
    share: Share,
    files_read: &BTreeSet<PathBuf>,
    dropped: Vec<DroppedVariant>,
    context: &Context,
) -> Shard {
    let all_jobs = plan
        .jobs
        .iter()
        .fold(Hasher::new("plan").bytes(&plan.name), |hasher, job| hasher.value(job));
    let sources: BTreeMap<_, _> = files_read
        .iter()
        .filter(|file| file.is_relative())
        .filter_map(|file| {
            Some((
                file.to_str()?.to_owned(),
                context.cache.inputs.digest(&context.folder.join(file))?,
            ))
        })
        .collect();
    Shard { index: share.index, count: share.count, plan: all_jobs.finish(), sources, dropped }
}
