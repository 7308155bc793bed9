//! The calls that recordings have seen, kept beside the manifest so that the next one can add to them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::derive::Formulas;
use super::events::Layout;
use crate::digest::Digest;
use crate::files;
use crate::model::{Scalar, Target, Value, Values};

pub const FILE: &str = "calls.json";
const FORMAT: u32 = 1;
const MAX_FILE_SIZE: u64 = 256 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    format: u32,
    pub targets: Vec<Target>,
    pub kernels: Vec<Kernel>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kernel {
    /// From the manifest's folder, as are `includes`.
    pub source: String,
    pub entry: String,
    pub includes: Vec<String>,
    /// Of its code and its helpers'.
    pub digest: Digest,
    pub parameters: Vec<Parameter>,
    pub tuner: Option<Tuner>,
    pub calls: Vec<Call>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    pub name: String,
    pub constexpr: bool,
    /// Whether the JIT compiles in a value of 1.
    pub specialized: bool,
    pub annotation: Option<Scalar>,
    pub read_only: bool,
    /// Set by `@triton.heuristics`.
    pub heuristic: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tuner {
    /// Constants and options together.
    pub configs: Vec<Values>,
    pub keys: Vec<String>,
    /// Python code rules out some configs for each key.
    pub pruned: bool,
    /// A config runs Python code before its launch.
    pub hooked: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// The launching function, and the digest of its code.
    pub site: (String, Digest),
    pub args: IndexMap<String, Passed>,
    pub options: Values,
    /// The arguments that the JIT took to be multiples of 16.
    pub aligned: Vec<String>,
    pub grid: [i64; 3],
    pub formulas: Formulas,
    pub hosts: IndexMap<String, i64>,
    pub tuning: Option<Tuning>,
    pub is_test: bool,
    /// A file beside this one.
    pub recorded: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Passed {
    Value(Value),
    Pointer { to: Scalar, layout: Option<Layout>, block: Option<Vec<i64>> },
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tuning {
    pub chosen: Option<usize>,
    /// The configs that were timed for this call, and whether each could run.
    pub trials: Vec<(usize, bool)>,
    /// The grid is a function, and may differ between configs.
    pub grid_varies: bool,
    /// Other Python code that we cannot express may depend on the config.
    pub opaque: bool,
}

impl Default for History {
    fn default() -> Self {
        Self { format: FORMAT, targets: Vec::new(), kernels: Vec::new() }
    }
}

impl History {
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let damaged = || {
            let remedy = "restore it, or record into a new manifest";
            format!("{} is damaged; {remedy}", path.display())
        };
        let text = files::read_text(path, MAX_FILE_SIZE)?;
        let Header { format } = serde_json::from_str(&text).with_context(damaged)?;
        ensure!(format == FORMAT, "{} is from a newer kernelkiln; upgrade", path.display());
        let history: Self = serde_json::from_str(&text).with_context(damaged)?;
        ensure!(history.kernels.iter().all(Kernel::is_consistent), damaged());
        Ok(history)
    }

    /// One call a line, so that recording again makes a small difference.
    pub fn to_text(&self) -> Result<String> {
        let text = serde_json::to_string(self)?;
        Ok(text.replace("{\"source\":", "\n{\"source\":").replace("{\"site\":", "\n  {\"site\":")
            + "\n")
    }

    pub fn recordings(&self) -> impl Iterator<Item = &String> {
        self.kernels
            .iter()
            .flat_map(|kernel| &kernel.calls)
            .filter_map(|call| call.recorded.as_ref())
    }

    /// Adds a later recording. What its code has made obsolete is dropped.
    pub fn extend(&mut self, later: Self) {
        self.targets = IndexSet::<Target>::from_iter([&self.targets[..], &later.targets].concat())
            .into_iter()
            .collect();
        let is_current: Vec<bool> =
            self.kernels.iter().map(|old| later.kernels.iter().any(|new| new.is(old))).collect();
        let mut obsolete: Vec<usize> =
            (0..is_current.len()).filter(|&at| !is_current[at]).collect();
        for kernel in later.kernels {
            let is_replaced = |&at: &usize| self.kernels[at].has_name_of(&kernel);
            let replaced = obsolete.iter().position(is_replaced);
            match (self.kernels.iter_mut().find(|old| old.is(&kernel)), replaced) {
                (Some(old), _) => old.extend(kernel),
                (None, Some(at)) => self.kernels[obsolete.remove(at)] = kernel,
                (None, None) => self.kernels.push(kernel),
            }
        }
    }
}

impl Kernel {
    pub fn has_name_of(&self, other: &Self) -> bool {
        self.source == other.source && self.entry == other.entry
    }

    pub fn is(&self, other: &Self) -> bool {
        self.has_name_of(other) && self.digest == other.digest && self.tuner == other.tuner
    }

    pub fn configs(&self) -> &[Values] {
        self.tuner.as_ref().map_or(&[], |tuner| &tuner.configs)
    }

    /// Whether the rest of `record` can index it without looking.
    fn is_consistent(&self) -> bool {
        let is_whole = |layout: &Layout| layout.shape.len() == layout.strides.len();
        self.calls.iter().all(|call| {
            let mut configs = call.tuning.iter().flat_map(|tuning| {
                tuning.chosen.into_iter().chain(tuning.trials.iter().map(|(config, _)| *config))
            });
            call.args.keys().eq(self.parameters.iter().map(|parameter| &parameter.name))
                && call.args.values().filter_map(Passed::layout).all(is_whole)
                && call.recorded.iter().all(|file| files::stays_inside(file))
                && configs.all(|config| config < self.configs().len())
        })
    }

    fn extend(&mut self, later: Self) {
        let is_obsolete = |old: &Call| {
            let mut namesakes =
                later.calls.iter().filter(|new| new.site.0 == old.site.0).peekable();
            let was_edited = namesakes.peek().is_some_and(|new| new.site.1 != old.site.1);
            was_edited && !namesakes.any(|new| new.formulas == old.formulas)
        };
        self.calls.retain(|old| !is_obsolete(old));
        self.includes = later.includes;
        for (old, new) in self.parameters.iter_mut().zip(later.parameters) {
            old.read_only &= new.read_only;
        }
        self.calls.extend(later.calls);
        self.deduplicate_calls();
    }

    pub fn deduplicate_calls(&mut self) {
        let mut seen = Seen::default();
        for call in std::mem::take(&mut self.calls) {
            seen.add(self, call);
        }
    }
}

impl Call {
    pub fn has_integer_tensors(&self) -> bool {
        self.args.values().any(|arg| matches!(arg, Passed::Pointer { to, .. } if !to.is_float()))
    }
}

impl Passed {
    pub fn value(&self) -> Option<&Value> {
        if let Self::Value(value) = self { Some(value) } else { None }
    }

    pub fn layout(&self) -> Option<&Layout> {
        if let Self::Pointer { layout, .. } = self { layout.as_ref() } else { None }
    }
}

/// Thins a kernel's calls to the tests, and one of each kind that bears on the manifest.
#[derive(Default)]
pub struct Seen {
    kinds: HashSet<String>,
    /// The index of each test among the kernel's calls, by its summary.
    tests: HashMap<String, usize>,
}

impl Seen {
    pub fn add(&mut self, kernel: &mut Kernel, mut call: Call) {
        if call.is_test {
            let next_index = kernel.calls.len();
            let index = *self.tests.entry(summary(kernel, &call, true)).or_insert(next_index);
            match kernel.calls.get_mut(index) {
                // The whole call is replaced, since the data is valid only with its float arguments.
                Some(earlier) if earlier.recorded.is_none() && call.recorded.is_some() => {
                    std::mem::swap(earlier, &mut call);
                    self.kinds.remove(&describe_kind(kernel, &call));
                    self.kinds.insert(describe_kind(kernel, &kernel.calls[index]));
                    call.is_test = false;
                }
                earlier => call.is_test = earlier.is_none(),
            }
        }
        call.recorded = call.recorded.filter(|_| call.is_test);
        if self.kinds.insert(describe_kind(kernel, &call)) || call.is_test {
            kernel.calls.push(call);
        }
    }
}

/// Equal for calls that contribute the same to the manifest, apart from its tests.
fn describe_kind(kernel: &Kernel, call: &Call) -> String {
    let trials = call.tuning.as_ref().map(|tuning| (tuning.opaque, &tuning.trials));
    format!("{:?}", (summary(kernel, call, false), &call.formulas, &call.aligned, trials))
}

/// Leaves out floats and what an autotuner chose, which differ from run to run; and sizes too,
/// unless `exact`.
fn summary(kernel: &Kernel, call: &Call, exact: bool) -> String {
    let is_tuned = |name: &String| kernel.configs().iter().any(|config| config.contains_key(name));
    let is_key =
        |name: &String| kernel.tuner.iter().any(|tuner| tuner.pruned && tuner.keys.contains(name));
    let brief = |(parameter, passed): (&Parameter, &Passed)| match passed {
        _ if is_tuned(&parameter.name) || (exact && parameter.heuristic) => String::new(),
        Passed::Pointer { to, layout, block } => {
            format!("{to} {block:?} {:?}", layout.as_ref().filter(|_| exact))
        }
        Passed::Value(Value::Float(_)) if !parameter.constexpr => "float".to_owned(),
        Passed::Value(Value::Int(value))
            if !(exact || parameter.constexpr || is_key(&parameter.name)) =>
        {
            format!("{} {}", *value == 1, i32::try_from(*value).is_ok())
        }
        Passed::Value(value) => format!("{value:?}"),
    };
    let args: Vec<String> = kernel.parameters.iter().zip(call.args.values()).map(brief).collect();
    let options: Vec<_> = call.options.iter().filter(|(name, _)| !is_tuned(name)).collect();
    format!("{args:?} {options:?}")
}
