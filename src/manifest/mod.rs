//! Reads a manifest into a plan. `docs/manifest.md` describes the format.

mod akg;
mod args;
mod config;
mod kernel;
mod names;
mod reach;
mod read;
mod source;
mod sweep;
mod test_calls;
mod test_files;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::bundle::Tests;
use crate::cache::Inputs;
use crate::diagnostic::suggest;
use crate::files;
use crate::model::{Target, is_identifier};
use crate::plan::Plan;
use crate::yaml::{self, Entry, Fields, Node};

/// The JSON Schema that editors check manifests with.
pub const SCHEMA: &str = include_str!("schema.json");

const KEYS: [&str; 3] = ["name", "targets", "kernels"];

/// What the command line changes.
#[derive(Clone, Debug, Default, serde::Serialize)]
pub struct Overrides {
    pub name: Option<String>,
    pub targets: Vec<Target>,
    /// Empty means all.
    pub kernels: Vec<String>,
    pub line_info: bool,
}

/// What every kernel of a manifest is read against.
struct Library<'a> {
    folder: &'a Path,
    targets: Vec<Target>,
    overrides: &'a Overrides,
    inputs: &'a Inputs,
    files_read: RefCell<Vec<PathBuf>>,
}

pub fn load(path: &Path, overrides: &Overrides, inputs: &Inputs) -> Result<Plan> {
    inputs.watch(path);
    plan(&yaml::read(path)?, path, overrides, inputs)
}

/// Plans from a manifest that is already parsed. Its paths start beside `path`.
pub fn plan(document: &Node, path: &Path, overrides: &Overrides, inputs: &Inputs) -> Result<Plan> {
    let fields = document.fields("a manifest", &KEYS)?;
    let name = library_name(&fields, overrides)?;
    let library = Library {
        folder: files::folder_of(path),
        targets: targets(&fields, overrides)?,
        overrides,
        inputs,
        files_read: RefCell::new(path.file_name().map(PathBuf::from).into_iter().collect()),
    };
    let mut plan = Plan {
        name,
        folder: library.folder.to_owned(),
        functions: Vec::new(),
        jobs: Vec::new(),
        tests: Tests::default(),
        test_files: Default::default(),
        files_read: Vec::new(),
    };
    let kernels = fields.require("kernels", "{add: {source: add.py, …}}")?;
    let mut owners = HashMap::new();
    for entry in selected(kernels, overrides)? {
        let known = plan.functions.len();
        kernel::add(&mut plan, entry, &library)?;
        for function in &plan.functions[known..] {
            if let Some(other) = owners.insert(function.name.clone(), entry.name) {
                let cause = format!(
                    "`{other}` and `{}` both give the function `{}`",
                    entry.name, function.name
                );
                return Err(entry.place.error(cause, "rename one, and set its `entry`"));
            }
        }
    }
    if plan.jobs.is_empty() {
        let cause = format!("no kernel builds for {}", read::listed(&library.targets));
        return Err(kernels
            .place
            .error(cause, "add a kernel, or choose a target that one supports"));
    }
    plan.files_read = library.files_read.into_inner();
    Ok(plan)
}

fn library_name(fields: &Fields, overrides: &Overrides) -> Result<String> {
    match &overrides.name {
        Some(name) => {
            ensure!(
                is_identifier(name),
                "--name {name:?} cannot prefix C functions; {}",
                read::NAME_RULE
            );
            Ok(name.clone())
        }
        None => {
            let node = fields.require("name", "layers")?;
            read::identifier(node.text("a name")?, &node.place).map(str::to_owned)
        }
    }
}

fn targets(fields: &Fields, overrides: &Overrides) -> Result<Vec<Target>> {
    let mut targets: indexmap::IndexSet<Target> = overrides.targets.iter().cloned().collect();
    if targets.is_empty() {
        for (name, place) in read::words(fields.require("targets", "[sm_80, sm_90a]")?, "a target")?
        {
            targets.insert(read::target(name, place)?);
        }
    }
    Ok(targets.into_iter().collect())
}

fn selected<'a>(kernels: &'a Node, overrides: &Overrides) -> Result<Vec<Entry<'a>>> {
    let mut entries = kernels.entries("a map from each kernel's name to its description")?;
    for wanted in &overrides.kernels {
        if !entries.iter().any(|entry| entry.name == wanted) {
            let remedy = suggest(wanted, entries.iter().map(|entry| entry.name));
            return Err(kernels
                .place
                .error(format!("--kernel {wanted}: there is no such kernel"), remedy));
        }
    }
    entries.retain(|entry| {
        overrides.kernels.is_empty() || overrides.kernels.iter().any(|name| name == entry.name)
    });
    Ok(entries)
}

impl Library<'_> {
    /// A path that the manifest names, which must be a file.
    fn file(&self, name: &str, node: &Node) -> Result<PathBuf> {
        let path = read::path(name);
        let full = self.folder.join(&path);
        self.inputs.watch(&full);
        if full.is_file() {
            return Ok(path);
        }
        let remedy = if name.contains('\\') {
            "write paths with `/`"
        } else {
            "paths start at the manifest's folder; under Bazel or Nix, also declare the file as a source"
        };
        Err(node.place.error(format!("there is no file {}", files::tidy(&full).display()), remedy))
    }

    /// As [`Self::file`], for a file that the plan itself depends on.
    fn read_file(&self, name: &str, node: &Node) -> Result<PathBuf> {
        let path = self.file(name, node)?;
        self.files_read.borrow_mut().push(path.clone());
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_schema_has_the_keys_that_we_read() {
        let schema: serde_json::Value = serde_json::from_str(SCHEMA).unwrap();
        let tables: [(&str, &[&str]); 5] = [
            ("", &KEYS),
            ("/$defs/kernel", &[&kernel::KEYS[..], &config::KEYS].concat()),
            ("/$defs/config", &config::KEYS),
            ("/$defs/argument", &args::KEYS),
            ("/$defs/mapping", &akg::KEYS),
        ];
        for (pointer, keys) in tables {
            let properties =
                schema.pointer(&format!("{pointer}/properties")).unwrap().as_object().unwrap();
            let described: std::collections::BTreeSet<_> =
                properties.keys().map(String::as_str).collect();
            assert_eq!(described, keys.iter().copied().collect(), "{pointer}");
        }
    }
}
