//! Writes framework operators, and compiles them into Python packages.
//!
//! `model` decides what each operator takes and returns. `tables` prints that for the C in
//! `shared/`, which checks and launches every call. A framework's folder holds only its glue.

mod build;
mod layout;
mod model;
mod spell;
mod tables;
mod tensorflow;
mod torch;

use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

pub use build::build;

use super::{c, render};
use crate::bundle::Index;
use crate::files::Tree;
use model::Operator;

const PARTIALS: &[(&str, &str)] = &[
    ("bind.c", include_str!("shared/bind.c")),
    ("run.c", include_str!("shared/run.c")),
    ("overlap.c", include_str!("shared/overlap.c")),
    ("symbols.c", include_str!("shared/symbols.c")),
    ("device.h", include_str!("shared/device.h")),
    ("arrays.c", include_str!("python/arrays.c")),
    ("pytorch.c", include_str!("python/pytorch.c")),
    ("abi.h", include_str!("torch/abi.h")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Framework {
    #[value(alias = "pytorch")]
    Torch,
    #[value(alias = "tf")]
    Tensorflow,
    Jax,
    Python,
}

impl fmt::Display for Framework {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["torch", "tensorflow", "jax", "python"][*self as usize])
    }
}

impl Framework {
    /// The package's folder, and the name that Python imports.
    pub fn package(self, library: &str) -> String {
        format!("{library}_{self}")
    }

    /// The compiled file in the package.
    pub fn binary(self) -> &'static str {
        if self == Self::Python { "__init__.abi3.so" } else { "_native.so" }
    }

    fn writes_in_place(self) -> bool {
        matches!(self, Self::Torch | Self::Python)
    }

    fn templates(self) -> &'static [(&'static str, &'static str)] {
        const FUNCTIONAL: &str = include_str!("shared/functional.py.j2");
        match self {
            Self::Torch => &[
                ("glue.cc", include_str!("torch/glue.cc")),
                ("_support.py", include_str!("torch/torch_support.py")),
                ("__init__.py", include_str!("torch/package.py.j2")),
            ],
            Self::Tensorflow => &[
                ("glue.cc", include_str!("tensorflow/glue.cc")),
                ("_support.py", include_str!("tensorflow/tensorflow_support.py")),
                ("__init__.py", FUNCTIONAL),
            ],
            Self::Jax => &[
                ("glue.cc", include_str!("jax/glue.cc")),
                ("_support.py", include_str!("jax/jax_support.py")),
                ("__init__.py", FUNCTIONAL),
            ],
            Self::Python => &[("glue.c", include_str!("python/glue.c"))],
        }
    }
}

/// The source of the package.
pub fn generate(index: &Index, framework: Framework) -> Result<Tree> {
    Ok(in_package(index, framework, sources(index, framework)?))
}

fn in_package(index: &Index, framework: Framework, files: Tree) -> Tree {
    let mut tree = Tree::default();
    tree.nest(&framework.package(&index.name), files);
    tree
}

fn sources(index: &Index, framework: Framework) -> Result<Tree> {
    let name = &index.name;
    ensure!(!index.functions.is_empty(), "`{name}` has no kernels to make operators of");
    let operators = (index.kernels())
        .map(|kernel| Operator::new(kernel, framework != Framework::Python))
        .collect::<Result<Vec<_>>>()?;
    if framework == Framework::Tensorflow {
        tensorflow::check_names(name, &operators)?;
    }
    let rows: Vec<_> = operators.iter().map(|op| tables::op_row(name, op, framework)).collect();
    let context = serde_json::json!({
        "name": name,
        "framework": framework,
        "operators": rows,
        "shared_types": c::SHARED_TYPES,
        "arithmetic": c::ARITHMETIC,
    });
    let shared = [
        ("kiln-ops.h", include_str!("shared/kiln-ops.h")),
        ("ops.c", include_str!("shared/ops.c.j2")),
    ];
    let mut tree = Tree::default();
    for (file, template) in shared.iter().chain(framework.templates()) {
        tree.add(*file, render(template, PARTIALS, &context)?);
    }
    Ok(tree)
}
