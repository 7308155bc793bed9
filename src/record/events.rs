//! What the hook reports: functions of the program, and launches that refer to them.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::syntax::Syntax;
use crate::model::Value;

pub const FILE: &str = "events.jsonl";

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Event {
    Function(Box<Function>),
    Launch(Box<Launch>),
    Problem { kernel: String, cause: String },
}

pub type Functions = HashMap<String, Function>;

/// A library's function has only its `module` and `name`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Function {
    pub id: String,
    pub module: String,
    pub name: String,
    pub file: PathBuf,
    syntax: serde_json::Value,
    /// Its code, without comments or layout.
    pub text: String,
    /// The variables that it takes from an enclosing function.
    pub free: Vec<String>,
    /// The ids of the functions that its dotted names stand for.
    pub callees: IndexMap<String, String>,
    pub globals: Sizes,
    /// The globals that are floats, texts or types, spelled out.
    pub constants: IndexMap<String, String>,
}

impl Function {
    pub fn syntax(&self) -> Option<Syntax<'_>> {
        self.syntax.is_object().then_some(Syntax(&self.syntax))
    }
}

/// By dotted name.
pub type Sizes = IndexMap<String, Size>;

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Size {
    One(i64),
    Several(Vec<i64>),
    Tensor(Layout),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub shape: Vec<i64>,
    pub strides: Vec<i64>,
}

impl Layout {
    pub fn is_contiguous(&self) -> bool {
        let expected = |axis: usize| self.shape[axis + 1..].iter().product::<i64>();
        (0..self.shape.len())
            .all(|axis| self.shape[axis] <= 1 || self.strides[axis] == expected(axis))
    }

    /// The elements from the first to the last, gaps included.
    pub fn extent(&self) -> i64 {
        let axes = self.shape.iter().zip(&self.strides);
        let last: i64 = axes.map(|(size, stride)| (size - 1) * stride).sum();
        if self.shape.contains(&0) { 0 } else { last + 1 }
    }
}

#[derive(Deserialize)]
pub struct Launch {
    pub kernel: String,
    /// The name that its module has it under.
    pub entry: Option<String>,
    pub parameters: Vec<Parameter>,
    pub args: IndexMap<String, Argument>,
    pub defaulted: Vec<String>,
    pub options: IndexMap<String, Argument>,
    pub grid: Vec<i64>,
    pub site: Site,
    /// Absent if the grid was a tuple.
    pub grid_function: Option<GridFunction>,
    /// In the order that they run; with no id where it is no plain function.
    pub heuristics: IndexMap<String, Option<String>>,
    pub tuner: Option<Tuner>,
    /// `90` or `gfx942`; absent under the interpreter.
    pub architecture: Option<String>,
    /// Whether to make a test of it.
    pub sample: bool,
    pub recording: Option<Recording>,
    /// What affected the launch and has no equivalent in a manifest.
    pub warnings: Vec<String>,
}

impl Launch {
    /// Whether an autotuner's config gave this argument or option.
    pub fn is_tuned(&self, name: &str) -> bool {
        self.tuner.iter().flat_map(|tuner| &tuner.configs).any(|config| config.contains_key(name))
    }

    pub fn is_constexpr(&self, name: &str) -> bool {
        self.parameters.iter().any(|parameter| parameter.constexpr && parameter.name == name)
    }

    /// The argument as expressions see it, if it is an integer or a bool.
    pub fn integer(&self, name: &str) -> Option<i64> {
        match self.args.get(name)? {
            Argument::Value(value) if *value != Value::Null => value.as_integer(),
            _ => None,
        }
    }

    pub fn is_pointer_or_none(&self, name: &str) -> bool {
        matches!(self.args.get(name), Some(Argument::Pointer { .. } | Argument::Value(Value::Null)))
    }
}

#[derive(Deserialize)]
pub struct Parameter {
    pub name: String,
    pub constexpr: bool,
    pub annotation: String,
    /// Whether the JIT compiles in a value of 1.
    pub specialized: bool,
    /// Whether the JIT notes multiples of 16.
    pub aligned: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Argument {
    Value(Value),
    Dtype(String),
    Pointer {
        dtype: String,
        aligned: bool,
        layout: Option<Layout>,
        block: Option<Vec<i64>>,
    },
    /// Its Python type, and the part of it that is unsupported.
    Unsupported(String),
}

/// Where the program wrote `kernel[grid](…)`.
#[derive(Deserialize)]
pub struct Site {
    pub function: String,
    pub line: u64,
    pub sizes: Sizes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GridFunction {
    pub function: Option<String>,
    pub defined_at_site: bool,
    pub sizes: Sizes,
}

#[derive(Deserialize)]
pub struct Tuner {
    pub configs: Vec<IndexMap<String, Argument>>,
    pub keys: Vec<String>,
    pub pruned: bool,
    pub hooked: bool,
    pub chosen: Option<usize>,
    /// The configs that were timed for this call, and whether each could run.
    pub trials: Vec<(usize, bool)>,
}

#[derive(Deserialize)]
pub struct Recording {
    /// Absent without `--save-data`.
    pub file: Option<String>,
    /// The address of each pointer whose memory the call changed.
    pub changed: IndexMap<String, u64>,
    /// Those of them that share memory with another, through which the change may have come.
    pub overlapping: Vec<String>,
}

/// Hands each launch to `visit`, and returns what kept the hook from reporting others.
pub fn read(folder: &Path, mut visit: impl FnMut(&Launch, &Functions)) -> Result<Vec<String>> {
    let failed = "cannot read the record of the launches; check the free space in TMPDIR";
    let (mut functions, mut problems) = (Functions::new(), Vec::new());
    // Functions first: one thread may launch a kernel that another has yet to report.
    for wants_functions in [true, false] {
        for line in BufReader::new(File::open(folder.join(FILE)).context(failed)?).lines() {
            let line = line.context(failed)?;
            if line.starts_with("{\"function\"") != wants_functions {
                continue;
            }
            match serde_json::from_str(&line).context(failed)? {
                Event::Function(function) => _ = functions.insert(function.id.clone(), *function),
                Event::Launch(launch) => visit(&launch, &functions),
                Event::Problem { kernel, cause } => {
                    problems.push(format!("a launch of `{kernel}` was not recorded: {cause}"));
                }
            }
        }
    }
    Ok(problems)
}
