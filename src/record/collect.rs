//! Turns the hook's report of one run into a history.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use indexmap::{IndexMap, IndexSet};

use super::events::{self, Argument, Function, Functions, Launch, Recording};
use super::history::{Call, History, Kernel, Parameter, Passed, Seen, Tuner, Tuning};
use super::{derive, writes};
use crate::digest::{Digest, Hasher};
use crate::files::{self, Blob};
use crate::model::{CudaFeatures, Scalar, Target, Value, Values};

#[derive(Default)]
pub struct Run {
    pub history: History,
    /// The files that its calls name.
    pub recordings: HashMap<String, Blob>,
    /// Launches that are left out, and what the manifest cannot reproduce of the others.
    pub problems: IndexSet<String>,
}

struct Collector<'a> {
    report: &'a Path,
    manifest_folder: &'a Path,
    run: Run,
    /// For each of the history's kernels.
    seen: Vec<Seen>,
    /// A kernel's index, by the id of its function, its name and its tuner.
    known: HashMap<String, usize>,
}

pub fn collect(report: &Path, manifest_folder: &Path) -> Result<Run> {
    let (run, seen, known) = Default::default();
    let mut collector = Collector { report, manifest_folder, run, seen, known };
    let problems = events::read(report, |launch, functions| {
        let Some(function) = functions.get(&launch.kernel) else { return };
        if let Err(error) = collector.add(launch, function, functions) {
            collector.run.problems.insert(format!("`{}` is left out: {error:#}", function.name));
        }
    })?;
    collector.run.problems.extend(problems);
    Ok(collector.run)
}

impl Collector<'_> {
    fn add(&mut self, launch: &Launch, function: &Function, functions: &Functions) -> Result<()> {
        let mut call = self.call(launch, functions)?;
        let index = self.kernel_index(launch, function, functions)?;
        let kernel = &mut self.run.history.kernels[index];
        if let Some(recording) = &launch.recording {
            // The code may write in a way that we did not see.
            for Parameter { name, read_only, .. } in &mut kernel.parameters {
                *read_only &=
                    !recording.changed.contains_key(name) || recording.overlapping.contains(name);
            }
            if let Some(file) = &recording.file
                && can_be_replayed(recording, kernel)
            {
                let content = Blob::File(self.report.join(file));
                let stem = kernel.entry.trim_matches('_');
                let name = format!("{stem}-{}.npz", &content.digest()?.short()[..8]);
                call.recorded = Some(name.clone());
                self.run.recordings.insert(name, content);
            }
        }
        let warnings = launch.warnings.iter().map(|text| format!("`{}`: {text}", kernel.entry));
        self.run.problems.extend(warnings);
        self.seen[index].add(kernel, call);

        let targets = &mut self.run.history.targets;
        let new_target = launch.architecture.as_deref().and_then(target);
        targets.extend(new_target.filter(|target| !targets.contains(target)));
        Ok(())
    }

    fn kernel_index(
        &mut self,
        launch: &Launch,
        function: &Function,
        functions: &Functions,
    ) -> Result<usize> {
        let tuner = launch.tuner.as_ref().map(tuner).transpose()?;
        let key = serde_json::to_string(&(&launch.kernel, &launch.entry, &tuner))?;
        if let Some(&index) = self.known.get(&key) {
            return Ok(index);
        }
        let kernel = self.kernel(launch, function, functions, tuner)?;
        // Each process reports the kernel anew.
        let kernels = &mut self.run.history.kernels;
        let index = kernels.iter().position(|known| known.is(&kernel)).unwrap_or(kernels.len());
        if index == kernels.len() {
            kernels.push(kernel);
            self.seen.push(Seen::default());
        }
        self.known.insert(key, index);
        Ok(index)
    }

    fn kernel(
        &self,
        launch: &Launch,
        function: &Function,
        functions: &Functions,
        tuner: Option<Tuner>,
    ) -> Result<Kernel> {
        ensure!(
            function.file.is_file() && function.file.extension().is_some_and(|end| end == "py"),
            "it is not in a .py file; move it into one"
        );
        let entry = launch.entry.clone().context(
            "it is defined inside a function or class; give it a name at the top level of its file",
        )?;
        let mut reached = IndexMap::from([(&function.id, function)]);
        let mut next = 0;
        while let Some((_, caller)) = reached.get_index(next) {
            let callees = caller.callees.values().filter_map(|id| functions.get_key_value(id));
            reached
                .extend(callees.filter(|(_, callee)| !callee.text.is_empty()).collect::<Vec<_>>());
            next += 1;
        }
        let hash = |hasher: Hasher, part: &&Function| {
            let hasher = hasher.bytes(&part.text).value(&part.globals);
            part.constants.iter().fold(hasher, |hasher, constant| hasher.value(&constant))
        };
        let roots = reached.values().filter_map(|part| import_root(part));
        let roots: IndexSet<_> =
            roots.filter(|root| Some(*root) != function.file.parent()).collect();
        let parameter = |given: &events::Parameter| Parameter {
            name: given.name.clone(),
            constexpr: given.constexpr,
            specialized: given.specialized,
            annotation: given.annotation.parse().ok(),
            read_only: !writes::may_write(function, &given.name, functions),
            heuristic: launch.heuristics.contains_key(&given.name),
        };
        Ok(Kernel {
            source: self.path(&function.file)?,
            entry,
            includes: roots.into_iter().map(|root| self.path(root)).collect::<Result<_>>()?,
            digest: reached.values().fold(Hasher::new("recorded kernel"), hash).finish(),
            parameters: launch.parameters.iter().map(parameter).collect(),
            tuner,
            calls: Vec::new(),
        })
    }

    /// From the manifest's folder, unless the two have only the root in common.
    fn path(&self, path: &Path) -> Result<String> {
        let real_folder = files::folder_of(path).canonicalize()?;
        let path = real_folder.join(path.file_name().unwrap_or_default());
        let is_near = path.components().nth(1) == self.manifest_folder.components().nth(1);
        let path: PathBuf =
            if is_near { files::relative(&path, self.manifest_folder)? } else { path };
        let text = path.to_str().ok_or_else(|| anyhow!("{} is not UTF-8", path.display()))?;
        Ok(if text.is_empty() { "." } else { text }.to_owned())
    }

    fn call(&self, launch: &Launch, functions: &Functions) -> Result<Call> {
        let args = launch.args.iter().map(|(name, given)| Ok((name.clone(), passed(name, given)?)));
        let args = args.collect::<Result<_>>()?;
        let is_aligned = |parameter: &&events::Parameter| match launch.args.get(&parameter.name) {
            _ if parameter.constexpr || !parameter.aligned => false,
            Some(Argument::Pointer { aligned, block: None, .. }) => *aligned,
            Some(Argument::Value(Value::Int(value))) => {
                value % 16 == 0 && !parameter.annotation.parse().is_ok_and(Scalar::is_float)
            }
            _ => false,
        };
        let aligned = launch.parameters.iter().filter(is_aligned);
        let (formulas, hosts) = derive::derive(launch, functions);
        let reads_config = |id: &Option<String>| {
            let text = id.as_ref().and_then(|id| functions.get(id)).map_or("", |found| &found.text);
            let is_read = |name: &String| launch.is_tuned(name) && text.contains(name);
            text.is_empty() || launch.args.keys().any(is_read)
        };
        let mut underived =
            launch.heuristics.iter().filter(|(name, _)| !formulas.values.contains_key(*name));
        let tuning = launch.tuner.as_ref().map(|tuner| Tuning {
            chosen: tuner.chosen,
            trials: tuner.trials.clone(),
            grid_varies: launch.grid_function.is_some(),
            opaque: tuner.hooked
                || tuner.chosen.is_none()
                || underived.any(|(_, id)| reads_config(id)),
        });
        let site =
            functions.get(&launch.site.function).ok_or_else(|| anyhow!("its caller is unknown"))?;
        Ok(Call {
            site: (format!("{}.{}", site.module, site.name), Digest::of(&site.text)),
            args,
            options: values(&launch.options)?,
            aligned: aligned.map(|parameter| parameter.name.clone()).collect(),
            grid: std::array::from_fn(|axis| launch.grid.get(axis).copied().unwrap_or(1)),
            formulas,
            hosts,
            tuning,
            is_test: launch.sample,
            recorded: None,
        })
    }
}

/// A test gives each pointer its own memory, so it must be clear which one made each change.
fn can_be_replayed(recording: &Recording, kernel: &Kernel) -> bool {
    let writable = kernel.parameters.iter().filter(|parameter| !parameter.read_only);
    let mut addresses = writable.filter_map(|parameter| recording.changed.get(&parameter.name));
    let mut seen = HashSet::new();
    addresses.all(|address| seen.insert(address))
}

/// The folder on Python's path from which a function's module was imported.
fn import_root(function: &Function) -> Option<&Path> {
    let is_package = function.file.file_stem()? == "__init__";
    function.file.ancestors().nth(function.module.split('.').count() + usize::from(is_package))
}

fn tuner(tuner: &events::Tuner) -> Result<Tuner> {
    let configs = tuner.configs.iter().map(values).collect::<Result<_>>()?;
    Ok(Tuner { configs, keys: tuner.keys.clone(), pruned: tuner.pruned, hooked: tuner.hooked })
}

fn passed(name: &str, argument: &Argument) -> Result<Passed> {
    let scalar = |dtype: &str| {
        dtype
            .parse::<Scalar>()
            .map_err(|_| anyhow!("`{name}` is of the type {dtype}, which manifests lack"))
    };
    Ok(match argument {
        Argument::Value(value) => Passed::Value(value.clone()),
        Argument::Dtype(dtype) => Passed::Value(Value::Dtype { dtype: scalar(dtype)? }),
        Argument::Pointer { dtype, layout, block, .. } => {
            Passed::Pointer { to: scalar(dtype)?, layout: layout.clone(), block: block.clone() }
        }
        Argument::Unsupported(kind) => bail!("`{name}` is a {kind}, which a manifest cannot hold"),
    })
}

fn values(arguments: &IndexMap<String, Argument>) -> Result<Values> {
    let value = |(name, argument): (&String, _)| match passed(name, argument)? {
        Passed::Value(value) => Ok((name.clone(), value)),
        Passed::Pointer { .. } => bail!("`{name}` is a tensor, which a config cannot hold"),
    };
    arguments.iter().map(value).collect()
}

/// From Hopper on, Triton compiles for exactly the device that it runs on.
fn target(architecture: &str) -> Option<Target> {
    let Ok(capability) = architecture.parse() else { return architecture.parse().ok() };
    let features = if capability >= 90 { CudaFeatures::Exact } else { CudaFeatures::Baseline };
    Some(Target::Cuda { capability, features })
}
