//! The standalone C program that runs the cases.

use anyhow::Result;
use serde::Serialize;

use crate::bundle::Index;
use crate::cases::{CHECKER_SOURCES, Case, Cases};
use crate::generate::c::{SHARED_TYPES, c_name, c_string, c_type};
use crate::generate::render;
use crate::model::{Arg, Function};

const PARTS: [(&str, &str); 4] = [
    ("types.h", SHARED_TYPES),
    ("sha256.c", include_str!("sha256.c")),
    ("main.c", include_str!("main.c")),
    ("akg.c", include_str!("akg.c")),
];

#[derive(Serialize)]
struct Program<'a> {
    name: &'a str,
    checker: &'a [&'a str],
    functions: Vec<FunctionRow<'a>>,
    akg: Vec<AkgEntry<'a>>,
}

#[derive(Serialize)]
struct FunctionRow<'a> {
    name: &'a str,
    argument_count: usize,
    backends: Vec<String>,
    labels: Vec<String>,
}

/// AKG's driver passes only buffers, so the sizes and scalars are those of one case.
#[derive(Serialize)]
struct AkgEntry<'a> {
    function: &'a str,
    lines: Vec<String>,
    parameters: Vec<String>,
    buffers: Vec<String>,
}

pub fn generate(index: &Index, cases: &Cases) -> Result<String> {
    let is_akg = |function: &Function| {
        index.tests.kernels.get(&function.kernel).is_some_and(|tests| tests.akg)
    };
    let first_cases = cases.cases.chunk_by(|a, b| a.function == b.function).map(|all| &all[0]);
    let akg = first_cases.map(|case| (&index.functions[case.function], case));
    let program = Program {
        name: &index.name,
        checker: &CHECKER_SOURCES,
        functions: index.functions.iter().map(function_row).collect(),
        akg: akg.filter(|(function, _)| is_akg(function)).map(akg_entry).collect(),
    };
    render(include_str!("harness.c.j2"), &PARTS, &program)
}

fn function_row(function: &Function) -> FunctionRow<'_> {
    FunctionRow {
        name: &function.name,
        argument_count: function.c_args().count(),
        backends: function.backends().iter().map(|backend| backend.name().to_uppercase()).collect(),
        labels: function.variants.iter().map(|variant| c_string(&variant.label)).collect(),
    }
}

fn akg_entry<'a>((function, case): (&'a Function, &Case)) -> AkgEntry<'a> {
    let buffers: Vec<_> = case.buffers().filter_map(|(name, _)| function.arg(name)).collect();
    let parameter = |arg: &&Arg| format!("{} {}", c_type(arg.ty), c_name(&arg.name));
    AkgEntry {
        function: &function.name,
        lines: case.to_string().split_inclusive('\n').map(c_string).collect(),
        parameters: buffers.iter().map(parameter).collect(),
        buffers: buffers.iter().map(|arg| c_name(&arg.name).to_string()).collect(),
    }
}
