//! The little that must be understood of a kernel's `flags`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::plan::Job;

/// Besides `@FILE`: nvcc's two, gcc's and clang's.
const OPTION_FILE_OPTIONS: [&str; 4] = ["optf", "options-file", "specs", "config"];
const SEPARATE_VALUE_OPTIONS: [&str; 11] = [
    "optf",
    "options-file",
    "specs",
    "config",
    "arch",
    "gpu-architecture",
    "code",
    "gpu-code",
    "Xcompiler",
    "compiler-options",
    "machine",
];

/// Rejects flags that tune for the build machine, wherever they are written.
pub fn check(job: &Job, directory: &Path) -> Result<()> {
    let arguments = expand_option_files(job, directory);
    match arguments.iter().find(|argument| selects_build_machine(argument)) {
        Some(flag) => Err(job.place("flags").error(
            format!("`{flag}` would make the library depend on the machine that builds it"),
            "name the processor, as in -march=x86-64-v3",
        )),
        None => Ok(()),
    }
}

/// Such as `-march=native`, `-mcpu=native+sve` or `--offload-arch=gfx90a,native`.
fn selects_build_machine(argument: &str) -> bool {
    let Some((option, values)) = argument.split_once('=') else { return false };
    let is_native = |value: &str| value.trim_matches('"') == "native";
    let takes_processor =
        ["arch", "cpu", "tune", "code", "Xcompiler", "compiler-options", "machine"]
            .iter()
            .any(|name| option.contains(name));
    takes_processor
        && !["-D", "-I", "-L"].iter().any(|prefix| option.starts_with(prefix))
        && values.split(['=', ',', '+', ' ']).any(is_native)
}

/// The flags, and the arguments in every file of options that they name, at any depth. The order
/// is unspecified, and an option of [`SEPARATE_VALUE_OPTIONS`] is joined to its value by `=`.
pub fn expand_option_files(job: &Job, directory: &Path) -> Vec<String> {
    let (mut expanded, mut visited) = (Vec::new(), HashSet::new());
    let mut pending = vec![job.recipe.flags.clone()];
    while let Some(arguments) = pending.pop() {
        let mut arguments = arguments.into_iter();
        while let Some(mut argument) = arguments.next() {
            if SEPARATE_VALUE_OPTIONS.contains(&argument.trim_start_matches('-')) {
                argument = format!("{argument}={}", arguments.next().unwrap_or_default());
            }
            for name in list_option_files(&argument).filter(|&it| visited.insert(it.to_owned())) {
                // The compiler reports a file that it cannot read.
                let path = Some(directory.join(name)).filter(|path| path.is_file());
                let bytes = path.and_then(|path| std::fs::read(path).ok());
                pending.extend(bytes.map(|it| split_arguments(&String::from_utf8_lossy(&it))));
            }
            expanded.push(argument);
        }
    }
    expanded
}

fn list_option_files(argument: &str) -> impl Iterator<Item = &str> {
    let (option, values) = argument.split_once('=').unwrap_or((argument, ""));
    let names_files = OPTION_FILE_OPTIONS.contains(&option.trim_start_matches('-'));
    let nested = argument.split([',', '=']).skip(1).filter_map(|part| part.strip_prefix('@'));
    let listed = values.split(',').filter(move |_| names_files);
    argument.strip_prefix('@').into_iter().chain(nested).chain(listed)
}

/// As gcc and clang split a response file. Unlike in a shell, `\` escapes inside any quotes.
fn split_arguments(text: &str) -> Vec<String> {
    let (mut arguments, mut argument, mut quote) = (Vec::new(), String::new(), None);
    let mut characters = text.trim_start_matches('\u{feff}').chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => argument.extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(character),
            _ if quote.is_none() && character.is_whitespace() => {
                arguments.push(std::mem::take(&mut argument));
            }
            _ => argument.push(character),
        }
    }
    arguments.push(argument);
    arguments.retain(|argument| !argument.is_empty());
    arguments
}

/// The flags, with each common option and its value in one word.
pub fn joined(job: &Job) -> Vec<String> {
    let mut words = job.recipe.flags.iter();
    let next = || {
        let word = words.next()?;
        let joint = match word.trim_start_matches('-') {
            _ if !word.starts_with('-') => None,
            "I" | "D" | "U" | "L" | "l" => Some(""),
            "Xptxas" | "ptxas-options" | "include-path" | "include" | "pre-include"
            | "maxrregcount" => Some("="),
            _ => None,
        };
        let joined = joint.and_then(|joint| Some(format!("{word}{joint}{}", words.next()?)));
        Some(joined.unwrap_or_else(|| word.clone()))
    };
    std::iter::from_fn(next).collect()
}

/// What [`joined`] flags give to an option with these two spellings.
pub fn values<'a>(flags: &'a [String], names: [&'a str; 2]) -> impl Iterator<Item = &'a str> {
    let value = move |flag: &'a String| names.iter().find_map(|name| flag.strip_prefix(name));
    flags.iter().filter_map(value).map(|value| value.trim_start_matches('='))
}

/// From `includes`, then from the flags.
pub fn include_folders(job: &Job) -> Vec<PathBuf> {
    let flags = joined(job);
    let named = values(&flags, ["-I", "--include-path"]).map(PathBuf::from);
    job.recipe.includes.iter().cloned().chain(named).collect()
}
