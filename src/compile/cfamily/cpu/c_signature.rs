//! Checks a C kernel's parameters without relying on warnings, which `-w` would disable.
//!
//! C cannot enumerate a function's parameters. The adapter asserts that the function has one of the
//! usual types for its `args`. Only if that fails does another compiler run read the actual type.

use anyhow::Result;

use super::{adapter, compiler, dwarf, no_such_function};
use crate::compile::binary::Mismatch;
use crate::compile::cfamily::signature::{self, Declared, Element, Passed};
use crate::compile::cfamily::spelling::Language;
use crate::compile::cfamily::translation::EntryPoint;
use crate::compile::cfamily::workspace::{GENERATED, Workspace, generated};
use crate::model::{Scalar, Type};
use crate::toolchain::Tool;

/// These follow the kernel's flags, and override those that would move or compress the types.
const DEBUG_FLAGS: [&str; 7] = [
    "-w",
    "-g2",
    "-gdwarf-4",
    "-gno-split-dwarf",
    "-gz=none",
    "-fno-debug-types-section",
    "-fno-lto",
];

/// Declarations that compile only if the entry has a prototype that fits. `call` is a call of it.
pub fn format_assertion(entry: &EntryPoint, call: &str) -> String {
    let (mut unions, mut parameters) = (String::new(), Vec::new());
    for (index, passed) in entry.passed.iter().enumerate() {
        // A parameter is compatible with a transparent union if it is with any of its members.
        parameters.push(match &list_usual_types(passed)[..] {
            [only] => only.clone(),
            types => {
                let members = types.iter().enumerate().map(|(at, ty)| format!("{ty} kiln_{at}; "));
                unions += &format!(
                    "typedef union __attribute__((transparent_union)) {{ {}}} kiln_any_{index};\n",
                    members.collect::<String>()
                );
                format!("kiln_any_{index}")
            }
        });
    }
    let parameters = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
    format!("{unions}KILN_ASSERT_TYPE({}, {call}, {parameters});\n", entry.expression)
}

fn list_usual_types(passed: &Passed) -> Vec<String> {
    let long_long = [(Scalar::I64, "long long"), (Scalar::U64, "unsigned long long")];
    let (Type::Scalar(own) | Type::Pointer { to: own, .. }) = passed.ty else { return Vec::new() };
    let scalars = Scalar::all().map(|scalar| (scalar, Language::C.scalar(scalar)));
    // A compiler may have no `kiln_fp16`, so the header's types are named only where they are used.
    let scalars = scalars.filter(|&(scalar, (_, header))| header.is_none() || scalar == own);
    let scalars = scalars.map(|(scalar, (name, _))| (scalar, name)).chain(long_long);
    if !passed.ty.is_pointer() {
        return scalars.filter(|it| it.0 == own).map(|(_, name)| name.to_owned()).collect();
    }
    scalars
        .map(|(scalar, name)| (Element::Scalar(scalar), name))
        .chain([(Element::Signless(1), "char"), (Element::Other, "void")])
        .filter(|&(element, _)| passed.fits(Declared { element, pointer: true }, Language::C))
        .flat_map(|(_, name)| [format!("{name}*"), format!("const {name}*")])
        .collect()
}

/// Compiles the source with debug information, and compares each entry's type with its `args`.
pub fn check_debug_info(workspace: &Workspace) -> Result<()> {
    let translation = workspace.translation;
    let format_variable = |index: usize| format!("kiln_pointer_{index}");
    let epilogue = translation.ending_after(adapter::SUPPORT, |index, entry| {
        let (function, variable) = (&entry.expression, format_variable(index));
        format!(
            "KILN_EXPORT __typeof__(*({function}))* {variable};\n\
             KILN_ENTRY({}) {{ {variable} = {function}; }}\n",
            adapter::symbol(index)
        )
    });
    let mut command = compiler(workspace, Tool::Cc)?;
    command.args(["-c", "-x", "c", "-I", GENERATED, "-o", &generated("types.o")]);
    workspace.run("cc", command.args(workspace.source_arguments(&epilogue)?).args(DEBUG_FLAGS))?;

    let entries = translation.entries.iter().enumerate();
    let names: Vec<_> = entries.map(|(at, it)| (format_variable(at), &*it.expression)).collect();
    let types = dwarf::read_function_types(&workspace.read("types.o")?, &names);
    let types = types.map_err(|error| {
        let cause = format!("cannot read parameter types from the compiler's output: {error}");
        translation.job().place("flags").error(cause, "remove flags that change debug information")
    })?;
    for (entry, ty) in translation.entries.iter().zip(types) {
        check_function_type(entry, &ty.ok_or_else(|| no_such_function(entry, &[]))?)?;
    }
    Ok(())
}

fn check_function_type(entry: &EntryPoint, ty: &dwarf::FunctionType) -> Result<()> {
    if let Some(parameters) = &ty.parameters {
        signature::compare(entry, parameters, Language::C)?;
        // Without a prototype, a call does not convert its arguments.
        let needs_conversion = |(passed, declared): (&Passed, &Declared)| {
            matches!((passed.ty, declared.element),
                (Type::Scalar(from), Element::Scalar(to)) if from != to)
        };
        if ty.has_prototype || !entry.passed.iter().zip(parameters).any(needs_conversion) {
            return Ok(());
        }
    }
    let cause = format!("`{}` has no prototype; declare its parameter types", entry.expression);
    Err(Mismatch { arg: None, cause }.in_job(entry.job))
}
