//! Assembly and LLVM IR, which other compilers have lowered and which link as objects of their own.

use std::path::PathBuf;

use anyhow::Result;
use object::{Object, ObjectSymbol};

use super::{compiler, llvm, no_such_function};
use crate::compile::cfamily::signature;
use crate::compile::cfamily::spelling::Language;
use crate::compile::cfamily::translation::Translation;
use crate::compile::cfamily::workspace::{Workspace, as_argument, generated};
use crate::toolchain::Tool;

/// Makes `kernel.o`.
pub fn assemble(workspace: &Workspace) -> Result<()> {
    let (translation, recipe) = (workspace.translation, &workspace.translation.job().recipe);
    let bytes = workspace.read_source()?;
    let unmarked = bytes.strip_prefix("\u{feff}".as_bytes());
    // Neither the assembler nor LLVM skips a byte-order mark.
    let copy = unmarked.map(|text| workspace.write("kernel", text)).transpose()?;
    let source = copy.map_or_else(|| as_argument(&recipe.source), PathBuf::from);
    let has_directives = recipe.source.extension() == Some("S".as_ref());
    let (name, mut command);
    if translation.language == Language::LlvmIr {
        let mut query = compiler(workspace, Tool::Cc)?;
        let machine = crate::process::run_traced(query.arg("-dumpmachine"), &workspace.tracer)?;
        (name, command) = ("clang", compiler(workspace, Tool::Clang)?);
        command.arg(format!("--target={}", String::from_utf8_lossy(&machine.stdout).trim()));
        command.args(["-Wno-override-module", "-x", "ir"]);
    } else {
        (name, command) = ("the assembler", compiler(workspace, Tool::Cc)?);
        for folder in &recipe.includes {
            command.arg("-I").arg(as_argument(folder));
        }
        command.args(["-x", if has_directives { "assembler-with-cpp" } else { "assembler" }]);
    }
    command
        .arg("-c")
        .arg(source)
        .args(["-x", "none", "-o", &generated("kernel.o")])
        .args(&recipe.flags);
    workspace.run(name, &mut command)?;

    let object = workspace.read("kernel.o")?;
    let file = object::File::parse(&*object)?;
    let exported = file.symbols().filter(|symbol| symbol.is_global() && !symbol.is_undefined());
    let exported: Vec<&str> = exported.filter_map(|symbol| symbol.name().ok()).collect();
    let missing = translation.entries.iter().find(|it| !exported.contains(&&*it.expression));
    if let Some(entry) = missing {
        return Err(no_such_function(entry, &exported));
    }
    if translation.language == Language::LlvmIr {
        check_ir(translation, &String::from_utf8_lossy(unmarked.unwrap_or(&bytes)))?;
    }
    Ok(())
}

fn check_ir(translation: &Translation, text: &str) -> Result<()> {
    let text = llvm::strip_comments(text);
    for entry in &translation.entries {
        let definition = llvm::definitions(&text).find(|(name, _)| *name == entry.expression);
        let declared =
            definition.and_then(|(_, list)| llvm::parameters(list)).ok_or_else(|| {
                entry.job.place("entry").error(
                    format!("`{}` has no `define` line to check `args` against", entry.expression),
                    "name a function that the file defines as text, and not an alias",
                )
            })?;
        signature::compare(entry, &declared, Language::LlvmIr)?;
    }
    Ok(())
}
