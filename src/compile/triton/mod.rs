//! Compiles Triton kernels.
//!
//! There are two caches. The first goes by the files that a kernel read, and needs no Python. The
//! second goes by the hash of a variant's first IR, so an edit recompiles only what it changed.

mod environment;
mod fault;
mod memo;
mod params;
mod request;
mod server;
pub mod table;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context as _, Result};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use self::environment::Environment;
use self::memo::Memo;
use self::params::Report;
use self::request::{Lowered, Request};
use self::server::{Fork, Server};
use super::backend::{Binary, Compiled, Context, image_of};
use super::binary::{self, Entry};
use crate::cache::{self, Dependencies};
use crate::digest::Digest;
use crate::files::Blob;
use crate::model::{Backend, Image, ImageKind, Resources};
use crate::plan::Job;

/// One result for each job, in order.
pub fn compile(context: &Context, jobs: &[&Job]) -> Result<Vec<Compiled>> {
    let mut server = None;
    let environment = Environment::find(context, &mut server)?;
    let mut memos = IndexMap::new();
    let mut tasks = Vec::new();
    for &job in jobs {
        let request = Request::new(job)?;
        let memo = memos.entry((&job.recipe.source, &job.recipe.includes, &job.target));
        let index = memo.index();
        memo.or_insert_with(|| {
            Memo::<Binary>::open(context, &environment, "triton kernels", &request.kernel)
        });
        let linker = environment.linker(job.target.backend(), context.toolchain)?;
        let key = cache::key("triton variant").value(&(&request, &job.function.args, &linker));
        tasks.push(Task { job, request, key: key.finish(), linker, memo: index });
    }

    let mut blobs: HashMap<Digest, Option<Blob>> = HashMap::new();
    let mut recall = |task: &Task| {
        let binary = memos[task.memo].get(task.key)?;
        let digest = binary.image.sha256;
        let content = blobs.entry(digest).or_insert_with(|| context.cache.get_blob(digest));
        Some((binary, content.clone()?))
    };
    let mut results: Vec<_> = tasks.iter().map(&mut recall).collect();
    let mut missing: Vec<usize> = (0..tasks.len()).filter(|&n| results[n].is_none()).collect();
    context.progress.inc((tasks.len() - missing.len()) as u64);

    if !missing.is_empty() {
        let server = Server::ready(&mut server, context)?;
        let session =
            Session { context, environment: &environment, server, built: Mutex::default() };
        order_longest_first(&mut missing, &tasks);
        let compiled = context.jobs.map_with(
            &missing,
            || None,
            |fork, &n| session.compile(fork, &tasks[n], &memos[tasks[n].memo]),
        );
        memos.values().for_each(|memo| memo.save(context));
        for (n, result) in missing.into_iter().zip(compiled?) {
            results[n] = Some(result);
        }
    }
    let files: Vec<_> = memos.values().map(|memo| memo.list_files(context, &environment)).collect();
    let compiled = |(task, (binary, content)): (&Task, _)| Compiled {
        binary,
        content,
        files_read: files[task.memo].clone(),
    };
    Ok(tasks.iter().zip(results.into_iter().flatten()).map(compiled).collect())
}

struct Task<'a> {
    job: &'a Job,
    request: Request<'a>,
    /// Finds its result in its memo.
    key: Digest,
    linker: Option<PathBuf>,
    memo: usize,
}

/// The variants of one file and target stay together, since a worker serves only those.
fn order_longest_first(missing: &mut [usize], tasks: &[Task]) {
    // Block sizes are the best guide to the size of the code.
    let cost = |n: usize| {
        let job = tasks[n].job;
        let sizes = job.constants.values().chain(job.specialized.values());
        sizes
            .filter_map(|value| value.as_integer())
            .fold(1, |cost: i64, size| cost.saturating_mul(size.max(1)))
    };
    let mut dearest = HashMap::new();
    for &n in missing.iter() {
        let known = dearest.entry(tasks[n].memo).or_insert(0);
        *known = cost(n).max(*known);
    }
    missing.sort_by_cached_key(|&n| {
        let memo = tasks[n].memo;
        (Reverse(dearest[&memo]), memo, Reverse(cost(n)))
    });
}

/// What one IR compiles to.
#[derive(Clone, Serialize, Deserialize)]
struct Built {
    image: Image,
    entry: Entry,
    report: Report,
}

type Shared = Arc<Mutex<Option<(Built, Blob, Arc<Dependencies>)>>>;

struct Session<'a> {
    context: &'a Context<'a>,
    environment: &'a Environment,
    server: &'a Server,
    /// By IR, as variants often turn out the same.
    built: Mutex<HashMap<Digest, Shared>>,
}

impl Session<'_> {
    fn compile<'s>(
        &'s self,
        slot: &mut Option<Fork<'s>>,
        task: &Task,
        memo: &Memo<Binary>,
    ) -> Result<(Binary, Blob)> {
        let Self { context, server, environment, .. } = self;
        let fork = server.fork_for(&task.request.kernel, slot)?;
        let explain = |failure: Box<fault::Failure>| failure.in_job(task.job, context.folder);
        let lowered = fork.ask::<Lowered>("lower", &task.request, context.folder);
        let mut accesses = fork.take_accesses();
        memo.add_dependencies(&environment.to_dependencies(&accesses, context));
        accesses.retain(|path| path.starts_with(&environment.triton));
        fork.compiler_accesses.merge(&accesses);
        let lowered = lowered.map_err(explain)?.0;

        let key = (environment.triton_digest, &task.linker, lowered.digest);
        let key = cache::key("triton ir").value(&key).finish();
        let shared = self
            .built
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(key)
            .or_default()
            .clone();
        let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
        let cached = || {
            let (built, dependencies) =
                context.cache.get_with_dependencies::<Built>(key, context.folder)?;
            let content = context.cache.get_blob(built.image.sha256)?;
            Some((built, content, Arc::new(dependencies)))
        };
        let (built, content, dependencies) = match shared.clone().or_else(cached) {
            Some(known) => known,
            None => {
                let finish = serde_json::json!({ "linker": task.linker });
                let (report, bytes) =
                    fork.ask("finish", &finish, context.folder).map_err(explain)?;
                let built = inspect(task.job.target.backend(), report, &bytes)?;
                let accesses = fork.take_accesses();
                fork.compiler_accesses.merge(&accesses);
                let dependencies = environment.to_dependencies(&fork.compiler_accesses, context);
                context.cache.put_blob(&bytes);
                context.cache.put_with_dependencies(key, context.folder, &dependencies, &built);
                (built, bytes.into(), Arc::new(dependencies))
            }
        };
        memo.add_dependencies(&dependencies);
        let binary = params::bind(task.job, &lowered.passed, &built)?;
        *shared = Some((built, content.clone(), dependencies));
        memo.insert(task.key, binary.clone());
        context.progress.inc(1);
        Ok((binary, content))
    }
}

fn inspect(backend: Backend, report: Report, bytes: &[u8]) -> Result<Built> {
    let kind = if backend == Backend::Hip { ImageKind::Hsaco } else { ImageKind::Cubin };
    let module = binary::read(kind, bytes).context("cannot read Triton's output")?;
    let entry = module.entry(&report.entry);
    let entry = entry.with_context(|| format!("Triton's output has no `{}`", report.entry))?;
    let resources = Resources { tensor_memory: report.tensor_memory, ..entry.resources };
    Ok(Built { image: image_of(kind, bytes), entry: Entry { resources, ..entry.clone() }, report })
}
