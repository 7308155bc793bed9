//! Gets inputs and expected values from Python, through the cache.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};

use super::Data;
use super::call::{Call, Slot};
use crate::bundle::{Bundle, PythonFunction};
use crate::cache::{self, Cache};
use crate::digest::{Digest, Hasher};
use crate::files::Blob;
use crate::model::{Role, Scalar, Values};
use crate::process::{self, Jobs, Worker};
use crate::toolchain::{Tool, Toolchain, python};

const SCRIPT: &str = include_str!("reference.py");

/// What Python gave for one call, by argument.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Computed {
    /// Only where a recording or `inputs` replaced the data.
    pub initial: BTreeMap<String, Digest>,
    pub expected: BTreeMap<String, Digest>,
    /// The elements in each array that has no shape.
    pub counts: BTreeMap<String, i64>,
}

#[derive(Serialize)]
struct Task<'a> {
    reference: Option<FunctionName<'a>>,
    inputs: Option<FunctionName<'a>>,
    recorded: &'a Option<String>,
    values: Values,
    arrays: BTreeMap<&'a str, ArraySpec<'a>>,
}

#[derive(Clone, Copy, Serialize)]
struct FunctionName<'a> {
    path: &'a str,
    function: &'a str,
}

#[derive(Serialize)]
struct ArraySpec<'a> {
    element: Scalar,
    role: Role,
    axes: Option<&'a [(usize, isize)]>,
    origin: usize,
    span: usize,
    initial: Option<Digest>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Reply {
    Failed { error: String },
    Done(Done),
}

#[derive(Deserialize)]
struct Done {
    initial: Files,
    expected: Files,
    counts: BTreeMap<String, i64>,
}

type ImportedPaths<'a> = [Option<&'a str>; 2];
type Files = BTreeMap<String, PathBuf>;

pub fn compute(
    bundle: &Bundle,
    source_directory: Option<&Path>,
    calls: &[Call],
    data: &mut Data,
    toolchain: &Toolchain,
    cache: &Cache,
    jobs: &Jobs,
) -> Result<Vec<Computed>> {
    let mut results = vec![Computed::default(); calls.len()];
    let tasks = calls.iter().map(|call| Task::of(call, source_directory.is_some()));
    let tasks = Vec::from_iter(tasks.enumerate().filter_map(|(index, task)| Some((index, task?))));
    if tasks.is_empty() {
        return Ok(results);
    }
    let python = toolchain.path(Tool::Python).context("references and recordings need Python")?;
    let sources = source_directory.map(std::path::absolute).transpose()?;
    let (base, files) = (sources.as_deref().unwrap_or("/".as_ref()), &bundle.index.tests.files);
    // The tracer sees the sources, but not the temporary copies.
    let key = cache::key("references").value(python.as_os_str());
    let paths = BTreeSet::from_iter(tasks.iter().map(|(_, task)| task.get_paths()));
    let key = key.value(&paths).value(&sources.is_none().then_some(files)).finish();
    let hash_task = |task: &Task| {
        let recording = task.recorded.as_ref().and_then(|name| files.get(name));
        Hasher::new("task").value(task).value(&recording).finish()
    };

    let (mut cached, mut dependencies): (HashMap<Digest, Computed>, _) =
        cache.get_with_dependencies(key, base).unwrap_or_default();
    let mut missing = Vec::new();
    for (index, task) in &tasks {
        match cached.get(&hash_task(task)).filter(|it| it.load_data(cache, data).is_some()) {
            Some(computed) => results[*index] = computed.clone(),
            None => missing.push((*index, task)),
        }
    }
    if missing.is_empty() {
        return Ok(results);
    }

    missing.sort_by_key(|(_, task)| task.get_paths());
    let (directory, tracer) = (process::scratch()?, cache.create_tracer(sources.as_deref()));
    unpack_inputs(directory.path(), bundle, missing.iter().map(|(_, task)| *task), data)?;
    let mut command = toolchain.python()?;
    // How a sum is split among threads changes its last bits; the tasks run in parallel instead.
    for library in ["OPENBLAS", "OMP", "MKL"] {
        command.env(format!("{library}_NUM_THREADS"), "1");
    }
    command.env("TMPDIR", directory.path()).current_dir(directory.path()).arg("main.py");
    command.arg(sources.clone().unwrap_or_else(|| directory.path().join("files")));
    let server = Mutex::new((Worker::spawn_traced("Python", &mut command, &tracer)?, None));
    let replies = jobs.map(&missing, |&(index, task)| {
        let reply = run(&server, directory.path(), index, task);
        let reply = reply.map_err(|error| suggest_sources(error, sources.is_some()));
        reply.with_context(|| calls[index].whereabouts.clone())
    })?;
    for (&(index, task), Done { initial, expected, counts }) in missing.iter().zip(replies) {
        let mut load = |files: Files| {
            let one = |(name, file)| Ok((name, data.add(fs::read(directory.path().join(file))?)));
            files.into_iter().map(one).collect::<Result<_>>()
        };
        let computed = Computed { initial: load(initial)?, expected: load(expected)?, counts };
        if cache.is_enabled() {
            computed.digests().for_each(|digest| _ = cache.put_blob(data.get(digest)));
            cached.insert(hash_task(task), computed.clone());
        }
        results[index] = computed;
    }
    dependencies.add(&tracer.take_accesses(None), base, &toolchain.list_installations());
    cache.put_with_dependencies(key, base, &dependencies, &cached);
    Ok(results)
}

fn suggest_sources(error: anyhow::Error, has_sources: bool) -> anyhow::Error {
    let text = error.to_string();
    if has_sources || !["NotFound", "not found", "there is no"].iter().any(|it| text.contains(it)) {
        return error;
    }
    anyhow!(
        "{text}\n  = help: a bundle holds only a reference and the modules that it imports by \
         name; pass the manifest's directory with --sources"
    )
}

impl Computed {
    fn digests(&self) -> impl Iterator<Item = Digest> {
        self.initial.values().chain(self.expected.values()).copied()
    }

    /// `None` if the cache has evicted some of it.
    fn load_data(&self, cache: &Cache, data: &mut Data) -> Option<()> {
        self.digests().try_for_each(|digest| {
            let Blob::Memory(bytes) = cache.get_blob(digest)? else { return None };
            data.add(bytes);
            Some(())
        })
    }
}

impl<'a> Task<'a> {
    fn get_paths(&self) -> ImportedPaths<'a> {
        [self.inputs, self.reference].map(|name| Some(name?.path))
    }

    fn of(call: &'a Call, has_sources: bool) -> Option<Self> {
        let locate = |named: &'a PythonFunction| FunctionName {
            path: named.source.as_ref().filter(|_| has_sources).unwrap_or(&named.file),
            function: &named.function,
        };
        let [reference, inputs] =
            [&call.tests.reference, &call.tests.inputs].map(|it| it.as_ref().map(locate));
        let recorded = &call.test.recorded;
        let arrays = call.slots.iter().filter_map(|(arg, slot)| {
            let Slot::Array(array) = slot else { return None };
            let layout = array.layout.as_ref();
            let spec = ArraySpec {
                element: array.element,
                role: arg.role,
                axes: layout.map(|layout| layout.axes()),
                origin: layout.map_or(0, |layout| layout.origin()),
                span: layout.map_or(0, |layout| layout.span()),
                initial: array.initial,
            };
            Some((arg.name.as_str(), spec))
        });
        (reference.is_some() || inputs.is_some() || recorded.is_some()).then(|| Self {
            reference,
            inputs,
            recorded,
            values: call.values(),
            arrays: arrays.collect(),
        })
    }
}

fn unpack_inputs<'a>(
    directory: &Path,
    bundle: &Bundle,
    tasks: impl Iterator<Item = &'a Task<'a>>,
    data: &Data,
) -> Result<()> {
    let mut files = python::list_importer_files();
    files.add("main.py", SCRIPT);
    files.add("kiln_arrays.py", include_str!("kiln_arrays.py"));
    for (name, &digest) in &bundle.index.tests.files {
        bundle.read(digest)?;
        files.add(format!("files/{name}"), bundle.blobs[&digest].clone());
    }
    for digest in tasks.flat_map(|task| task.arrays.values()).filter_map(|array| array.initial) {
        files.add(digest.to_string(), data.blob(digest));
    }
    files.unpack(directory).context("cannot write temporary files; check TMPDIR and free space")
}

/// `server` has the files that it imported last.
fn run<'a>(
    server: &Mutex<(Worker, Option<ImportedPaths<'a>>)>,
    directory: &Path,
    number: usize,
    task: &Task<'a>,
) -> Result<Done> {
    {
        let (worker, imported) = &mut *server.lock().unwrap_or_else(PoisonError::into_inner);
        if imported.replace(task.get_paths()).is_some_and(|paths| paths != task.get_paths()) {
            worker.call::<()>(&())?;
        }
        worker.call::<()>(&(number, task))?;
    }
    let path = directory.join(format!("{number}.json"));
    File::open(&path)?.lock_shared().context("cannot lock a temporary file; check TMPDIR")?;
    match serde_json::from_slice(&fs::read(&path)?) {
        Ok(Reply::Done(done)) => Ok(done),
        Ok(Reply::Failed { error }) => bail!(error),
        Err(_) => bail!("Python died with no answer; if memory ran out, lower --jobs"),
    }
}
