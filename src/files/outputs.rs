//! The outputs of one run, and the check that none replaces an input or another output.
//!
//! Writing takes an [`OutputPath`], and every write is checked when it is committed.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io::Write;
use std::mem;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, bail};

use super::directory::{DirectoryContent, DirectoryUpdate};
use super::transaction::{Transaction, check_is_regular};
use super::{Blob, Stamp, Unchanged, folder_of, relative, sums};
use crate::process;

/// The same limit as Linux's.
const MAX_SYMLINK_DEPTH: u32 = 40;

/// The value of an option that names an output.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputPath {
    /// As in `--json`.
    pub option: String,
    pub path: PathBuf,
    pub kind: OutputKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OutputKind {
    File,
    /// A file that the tool parses and writes back, so it may be an input too.
    UpdatedFile,
    Directory,
}

/// An output that is also an input or another output.
#[derive(Debug)]
pub struct OutputConflict(String);

impl std::fmt::Display for OutputConflict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for OutputConflict {}

/// Tells, from the stamp that a run saw, whether an input may be one of the outputs.
pub type InputFilter<'a> = &'a dyn Fn(&Path, Option<Stamp>) -> bool;
type InputSource = Box<dyn Fn(InputFilter) -> Vec<PathBuf>>;

pub struct Outputs {
    declared: Vec<OutputPath>,
    sums: Option<OutputPath>,
    inputs: Vec<PathBuf>,
    input_sources: Vec<InputSource>,
    transaction: Transaction,
    directory: Option<(OutputPath, DirectoryContent)>,
    /// What `sums` lists, with the content of the files that are not committed yet.
    results: Vec<(PathBuf, Option<Blob>)>,
    /// The results that no option names by itself.
    implied_paths: Vec<PathBuf>,
}

impl Outputs {
    /// `declared` has every output option, `sums` included. Conflicts that the command line alone
    /// shows are reported now, before any work.
    pub fn new(
        declared: Vec<OutputPath>,
        sums: Option<OutputPath>,
        inputs: Vec<PathBuf>,
    ) -> Result<Self> {
        let outputs = Self {
            declared,
            sums,
            inputs,
            input_sources: Vec::new(),
            transaction: Transaction::default(),
            directory: None,
            results: Vec::new(),
            implied_paths: Vec::new(),
        };
        outputs.check(None)?;
        outputs.get_declared_files().try_for_each(|output| check_is_regular(&output.path))?;
        Ok(outputs)
    }

    pub fn get_sums_path(&self) -> Option<&Path> {
        self.sums.as_ref().map(|sums| sums.path.as_path())
    }

    pub fn get_declared_files(&self) -> impl Iterator<Item = &OutputPath> {
        self.declared.iter().filter(|output| output.kind != OutputKind::Directory)
    }

    pub fn add_inputs(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.inputs.extend(paths);
    }

    /// Adds inputs that are found as the run goes. `get_paths` is called at each check, and may
    /// leave out those that the filter rejects.
    pub fn add_input_source(&mut self, get_paths: impl Fn(InputFilter) -> Vec<PathBuf> + 'static) {
        self.input_sources.push(Box::new(get_paths));
    }

    pub fn stage_file(
        &mut self,
        output: &OutputPath,
        unchanged: Unchanged,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        // An update goes to a symlink's target, which other users of that file share.
        let is_update = output.kind == OutputKind::UpdatedFile && output.path.is_symlink();
        let path = if is_update { resolve_path(&output.path) } else { output.path.clone() };
        let content = self.transaction.stage_standalone(&path, unchanged, fill)?;
        self.results.push((output.path.clone(), Some(content)));
        Ok(())
    }

    pub fn stage_bytes(&mut self, output: &OutputPath, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.stage_file(output, Unchanged::Rewrite, |file| Ok(file.write_all(bytes.as_ref())?))
    }

    /// Stages a file that describes the run, and that `--sums` leaves out.
    pub fn stage_depfile(&mut self, output: &OutputPath, text: String) -> Result<()> {
        self.stage_bytes(output, text)?;
        self.results.pop();
        Ok(())
    }

    /// One commit takes one directory.
    pub fn stage_directory(&mut self, output: &OutputPath, content: DirectoryContent) {
        let files = content.tree.iter();
        self.results.extend(files.map(|(name, blob)| (output.path.join(name), Some(blob.clone()))));
        self.stage_unlisted_directory(output, content);
    }

    /// As [`Self::stage_directory`], for intermediate files that `--sums` leaves out.
    pub fn stage_unlisted_directory(&mut self, output: &OutputPath, content: DirectoryContent) {
        self.implied_paths.extend(content.tree.iter().map(|(name, _)| output.path.join(name)));
        self.directory = Some((output.clone(), content));
    }

    /// Adds results that are already on disk.
    pub fn add_existing_results(&mut self, paths: Vec<PathBuf>) {
        self.implied_paths.extend(paths.iter().cloned());
        self.results.extend(paths.into_iter().map(|path| (path, None)));
    }

    /// Checks all outputs, staged or not, and then writes those that are staged.
    pub fn commit(&mut self) -> Result<()> {
        self.commit_with(None)
    }

    /// As [`Self::commit`], and also writes the `--sums` file. A second call does nothing.
    pub fn finish(&mut self) -> Result<()> {
        let sums = self.sums.take();
        self.commit_with(sums)?;
        self.declared.clear();
        Ok(())
    }

    fn commit_with(&mut self, sums: Option<OutputPath>) -> Result<()> {
        let directory = self.directory.take();
        // Declared first, so that signals stay deferred until the transaction has cleaned up.
        let _signals;
        let mut transaction = mem::take(&mut self.transaction);
        if let Some((output, content)) = &directory {
            let update = DirectoryUpdate::plan(&output.path, content, &mut transaction)?;
            self.check(Some((output, &update)))?;
            _signals = process::DeferredSignals::new();
            update.stage(&output.option, &mut transaction)?;
        } else {
            self.check(None)?;
        }
        // Last, because build systems take its time as that of a complete run.
        if let Some(OutputPath { path, .. }) = &sums {
            let text = self.format_sums(folder_of(path))?;
            let fill = |file: &mut File| Ok(file.write_all(text.as_bytes())?);
            transaction.stage_standalone(path, Unchanged::Rewrite, fill)?;
        }
        self.results.iter_mut().for_each(|(_, content)| *content = None);
        transaction.commit()
    }

    fn format_sums(&self, directory: &Path) -> Result<String> {
        let format_line = |(path, content): &(PathBuf, Option<Blob>)| {
            let digest = content.clone().unwrap_or_else(|| Blob::File(path.clone())).digest()?;
            Ok(sums::line(&relative(path, directory)?.to_string_lossy(), digest))
        };
        self.results.iter().map(format_line).collect()
    }

    fn check(&self, directory: Option<(&OutputPath, &DirectoryUpdate)>) -> Result<()> {
        let stale_paths = directory.iter().flat_map(|(_, update)| update.get_stale_paths());
        self.check_outputs_are_distinct(stale_paths)?;

        // An updated file is parsed first, which shows what it is unless it is empty.
        let is_replaced = |output: &&OutputPath| {
            output.kind == OutputKind::File
                || fs::metadata(resolve_path(&output.path)).is_ok_and(|file| file.len() == 0)
        };
        let mut replaced_files = HashMap::new();
        for output in self.get_declared_files().filter(is_replaced) {
            let id = get_file_id(&resolve_path(&output.path));
            replaced_files.extend(id.map(|id| (id, (output.path.clone(), &output.option))));
        }
        if let Some((output, update)) = directory {
            let add_id = |path: PathBuf| Some((get_file_id(&path)?, (path, &output.option)));
            replaced_files.extend(update.get_affected_paths().filter_map(add_id));
        }
        if replaced_files.is_empty() {
            return Ok(());
        }
        // The name covers an input that an editor has replaced since the run saw it.
        let names: HashSet<_> = replaced_files.values().map(|(path, _)| path.file_name()).collect();
        let may_be_output = |path: &Path, stamp: Option<Stamp>| {
            stamp.is_some_and(|stamp| replaced_files.contains_key(&stamp.identity()))
                || names.contains(&path.file_name())
        };
        let found_inputs =
            Vec::from_iter(self.input_sources.iter().flat_map(|source| source(&may_be_output)));
        for input in self.inputs.iter().chain(&found_inputs) {
            if let Some((path, option)) = get_file_id(input).and_then(|id| replaced_files.get(&id))
            {
                let is_alias = path.file_name() != input.file_name();
                let alias = if is_alias { format!(" ({})", input.display()) } else { "".into() };
                bail!(OutputConflict(format!(
                    "{} is also an input{alias}; give {option} another name",
                    path.display()
                )));
            }
        }
        Ok(())
    }

    fn check_outputs_are_distinct(&self, stale_paths: impl Iterator<Item = PathBuf>) -> Result<()> {
        let files = Vec::from_iter(self.get_declared_files());
        if files.is_empty() {
            return Ok(());
        }
        let resolved_files = Vec::from_iter(files.iter().map(|file| resolve_path(&file.path)));
        let find_file = |count: usize, conflicts: &dyn Fn(&Path) -> bool| {
            resolved_files[..count].iter().position(|path| conflicts(path)).map(|at| files[at])
        };
        let overlap = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
        let make_error = |file: &OutputPath, cause: String| {
            let OutputPath { option, path, .. } = file;
            OutputConflict(format!(
                "{option} {} {cause}; give {option} another name",
                path.display()
            ))
        };
        let describe = |other: &OutputPath| {
            format!("conflicts with {} {}", other.option, other.path.display())
        };

        for (index, path) in resolved_files.iter().enumerate() {
            let id = get_file_id(path);
            let conflicts =
                |other: &Path| overlap(path, other) || (id.is_some() && id == get_file_id(other));
            if let Some(other) = find_file(index, &conflicts) {
                bail!(make_error(files[index], describe(other)));
            }
        }
        for directory in self.declared.iter().filter(|it| it.kind == OutputKind::Directory) {
            let root = resolve_path(&directory.path);
            if let Some(file) = find_file(files.len(), &|path| root.starts_with(path)) {
                bail!(make_error(file, describe(directory)));
            }
        }
        let mut resolved_parents = BTreeMap::new();
        for implied_path in self.implied_paths.iter().cloned().chain(stale_paths) {
            let parent = (resolved_parents.entry(folder_of(&implied_path).to_owned()))
                .or_insert_with_key(|parent| resolve_path(parent));
            let resolved = parent.join(implied_path.file_name().unwrap_or_default());
            if let Some(file) = find_file(files.len(), &|path| overlap(path, &resolved)) {
                let cause = format!("conflicts with the output {}", implied_path.display());
                bail!(make_error(file, cause));
            }
        }
        Ok(())
    }
}

/// The device and inode of a regular file, which all links to it share.
fn get_file_id(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|file| (file.dev(), file.ino()))
}

/// As [`fs::canonicalize`], once the missing directories of `path` have been created.
fn resolve_path(path: &Path) -> PathBuf {
    fn append(resolved: &mut PathBuf, path: &Path, symlink_count: &mut u32) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => _ = resolved.pop(),
                _ => {
                    resolved.push(component);
                    if *symlink_count < MAX_SYMLINK_DEPTH
                        && let Ok(target) = fs::read_link(&resolved)
                    {
                        *symlink_count += 1;
                        resolved.pop();
                        append(resolved, &target, symlink_count);
                    }
                }
            }
        }
    }
    let mut resolved = std::env::current_dir().unwrap_or_default();
    append(&mut resolved, path, &mut 0);
    resolved
}
