//! C, C++, LLVM IR and assembly for the CPU, linked with their adapters into a small shared object.

mod adapter;
mod c_signature;
mod dwarf;
mod llvm;
mod lowered;
mod residency;

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use indexmap::IndexMap;
use object::{Object, ObjectSymbol};

use self::adapter::Adapter;
use super::cached::{Product, Symbol, Vendor};
use super::flags;
use super::signature::Origin;
use super::spelling::{self, Language};
use super::translation::{EntryPoint, Translation};
use super::workspace::{GENERATED, Workspace, generated};
use crate::compile::backend::Context;
use crate::compile::binary::{Class, Entry, Module, Slot};
use crate::diagnostic::suggest;
use crate::model::{ImageKind, Target, Type};
use crate::plan::{Abi, Job};
use crate::process::Command;
use crate::toolchain::Tool;

const CODE_FLAGS: [&str; 6] = [
    "-O3",
    "-fPIC",
    "-fno-math-errno",
    "-fvisibility=hidden",
    "-ffunction-sections",
    "-fdata-sections",
];
/// Page-aligned segments would be mostly padding, of 64 KiB each on AArch64.
const LINK_FLAGS: &str = "-Wl,--as-needed,--gc-sections,--build-id=none,-z,defs,\
                          -z,noexecstack,-z,noseparate-code,-z,norelro";
/// The driver links these for flags such as `-ffast-math`, however those reach it. They change the
/// floating-point modes of the thread that loads the image, so `-B` finds empty ones first.
const FP_MODE_STARTUP_FILES: [&str; 4] =
    ["crtfastmath.o", "crtprec32.o", "crtprec64.o", "crtprec80.o"];

pub struct Cpu;

impl Vendor for Cpu {
    fn locate_tools(&self, context: &Context, job: &Job) -> Result<Vec<PathBuf>> {
        let clang = (Language::of(job) == Language::LlvmIr).then_some(Tool::Clang);
        let tools = [Tool::Cc].into_iter().chain(clang);
        tools.map(|tool| Ok(context.toolchain.path(tool)?.into())).collect()
    }

    fn compile(&self, workspace: &mut Workspace) -> Result<Product> {
        let translation = workspace.translation;
        let (job, language) = (translation.job(), translation.language);
        translation.entries.iter().try_for_each(|entry| check_entry(entry, language))?;
        workspace.write("kiln_cpu.h", include_str!("kiln_cpu.h"))?;
        let frees = !language.has_macros() && job.recipe.abi != Abi::Plain;
        let mut adapter = Adapter { language, frees, asserts_type: language == Language::C };
        compile_adapters(workspace, &mut adapter)?;
        let mut objects = vec![generated("unit.o")];
        if !language.has_macros() {
            lowered::assemble(workspace)?;
            objects.push(generated("kernel.o"));
        }
        // Each kernel gets an image of its own, which a program that does not call it can drop.
        let mut exports: IndexMap<&str, String> = IndexMap::new();
        let mut symbols = Vec::new();
        for (index, entry) in translation.entries.iter().enumerate() {
            let kernel = exports.entry(&entry.job.function.kernel);
            let name = adapter::symbol(index);
            symbols.push(Symbol { name: name.clone(), image: kernel.index() });
            *kernel.or_default() += &format!("{name}; {}; ", adapter::size_symbol(index, "*"));
        }
        let mut images = Vec::new();
        for exports in exports.values() {
            link(workspace, &adapter, &objects, exports)?;
            images.push(residency::mark_if_resident(workspace.read("unit.so")?)?);
        }
        Ok(Product { kind: ImageKind::So, images, symbols })
    }
}

/// The parameters that the runtime passes to each adapter in an image.
pub fn describe(translation: &Translation, image: &[u8]) -> Result<Module> {
    let file = object::File::parse(image)?;
    let exported = |name: &str| file.dynamic_symbols().find(|symbol| symbol.name() == Ok(name));
    let entry = |(index, entry): (usize, &EntryPoint)| {
        let (mut slots, mut end) = (Vec::new(), 0_u32);
        for (position, passed) in
            entry.passed.iter().enumerate().filter(|it| adapter::is_loaded(it.1))
        {
            let size = passed.ty.size().or_else(|| {
                exported(&adapter::size_symbol(index, position))?.size().try_into().ok()
            });
            let size = size.context("the linker dropped the size of a struct")?;
            let offset = end.next_multiple_of(size.next_power_of_two().min(16));
            slots.push(Slot { offset, size, class: Class::Unknown });
            end = offset + size;
        }
        Ok(Entry { name: adapter::symbol(index), slots, ..Entry::default() })
    };
    let all = translation.entries.iter().enumerate();
    let entries = all
        .filter(|(index, _)| exported(&adapter::symbol(*index)).is_some())
        .map(entry)
        .collect::<Result<_>>()?;
    Ok(Module { kind: ImageKind::So, target: Target::Cpu, entries, variables: <_>::default() })
}

fn check_entry(entry: &EntryPoint, language: Language) -> Result<()> {
    let is_symbol =
        entry.expression.chars().all(|c| c.is_ascii_alphanumeric() || "_.$".contains(c));
    if language != Language::Cpp && !is_symbol {
        let cause = format!("`{}` is no function's name", entry.expression);
        return Err(entry.job.place("entry").error(cause, "only C++ sources have templates"));
    }
    for passed in &entry.passed {
        let (cause, remedy) = match passed.ty {
            _ if passed.origin == Origin::TensorMap => {
                ("which only NVIDIA GPUs have", "narrow the kernel's `targets`")
            }
            Type::Bytes if language != Language::Cpp => {
                ("whose size only a C++ source tells", "use a .cpp file, or pass a `const u8*`")
            }
            ty if spelling::is_narrow_float(ty) && !language.has_macros() => {
                ("which compilers pass by value in different ways", "pass it as fp32")
            }
            _ => continue,
        };
        let key = format!("args.{}", passed.arg.as_deref().unwrap_or_default());
        return Err(entry.job.place(&key).error(format!("{passed}, {cause}"), remedy));
    }
    Ok(())
}

fn compiler(workspace: &Workspace, tool: Tool) -> Result<Command> {
    let mut command = workspace.command(workspace.context.toolchain.path(tool)?);
    command.args(CODE_FLAGS).arg("-ffile-prefix-map=/proc/self/cwd=.");
    command.args(workspace.translation.job().recipe.line_info.then_some("-g1"));
    Ok(command)
}

/// With the kernel's source, if that is C or C++, so that it can be inlined.
fn compile_adapters(workspace: &Workspace, adapter: &mut Adapter) -> Result<()> {
    let (translation, language) = (workspace.translation, adapter.language);
    let runtime = if language.has_macros() { "" } else { adapter::MLIR_RUNTIME };
    let support = [runtime, adapter::SUPPORT].concat();
    let ending = translation.ending_after(&support, |index, entry| adapter.code(index, entry));
    let mut command = compiler(workspace, Tool::Cc)?;
    command
        .args(["-c", "-x", if language == Language::Cpp { "c++" } else { "c" }, "-I", GENERATED])
        .args(["-Wno-builtin-macro-redefined", "-frandom-seed=kiln"])
        .args(["-o", &generated("unit.o")]);
    if language.has_macros() {
        command.args(workspace.source_arguments(&ending)?);
    } else {
        command.arg(workspace.write("unit", ending)?);
    }
    let (succeeded, log) = workspace.attempt("cc", &mut command)?;
    if succeeded {
        return Ok(());
    }
    if !adapter.asserts_type {
        return Err(workspace.explain(&log, None));
    }
    c_signature::check_debug_info(workspace)?;
    adapter.asserts_type = false;
    compile_adapters(workspace, adapter)
}

fn no_such_function(entry: &EntryPoint, known: &[&str]) -> anyhow::Error {
    let (name, source) = (&entry.expression, entry.job.recipe.source.display());
    let remedy = match known {
        [] => "set `entry` to the function's name".to_owned(),
        known => suggest(name, known),
    };
    entry.job.place("entry").error(format!("{source} has no function `{name}`"), remedy)
}

fn link(workspace: &Workspace, adapter: &Adapter, objects: &[String], exports: &str) -> Result<()> {
    // Everything else binds inside the object, whatever the program that loads it defines.
    let script = workspace.write("exports", format!("{{ global: {exports}local: *; }};"))?;
    let (recipe, flags) = (&workspace.translation.job().recipe, link_flags(workspace.translation));
    for name in FP_MODE_STARTUP_FILES {
        workspace.write(name, "/* An empty linker script. */\n")?;
    }
    let mut command = compiler(workspace, Tool::Cc)?;
    command
        .args(["-B", &generated("")])
        .args(["-shared", "-static-libgcc", LINK_FLAGS, "-o", &generated("unit.so")])
        .arg(format!("-Wl,--version-script={script}"))
        .args(adapter.frees.then_some("-Wl,--wrap=malloc,--wrap=aligned_alloc,--wrap=free"))
        .args((!recipe.line_info).then_some("-s"))
        .args(objects)
        .args(&flags)
        // After the kernel's flags, so that there is always a DT_FLAGS_1 entry.
        .arg("-Wl,-z,now")
        .args((adapter.language == Language::Cpp).then_some("-lstdc++"))
        .arg("-lm");
    if let (false, log) = workspace.attempt("the linker", &mut command)? {
        let remedy = "define what is missing, or name its library under `flags`, as in -lsleef";
        return Err(workspace.explain(&log, Some(remedy)));
    }
    Ok(())
}

fn link_flags(translation: &Translation) -> Vec<String> {
    let job = translation.job();
    if translation.language != Language::LlvmIr {
        return job.recipe.flags.clone();
    }
    // The others are for clang, and cc may not know them.
    let is_for_linker = |flag: &String| {
        ["-l", "-L", "-Wl,"].iter().any(|start| flag.starts_with(start))
            || [".a", ".o", ".so"].iter().any(|end| flag.ends_with(end))
    };
    flags::joined(job).into_iter().filter(is_for_linker).collect()
}
