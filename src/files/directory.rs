//! Updates a directory that holds both kernelkiln's files and the user's.
//!
//! A commit takes many renames. Before the first, a journal in the directory lists each file that
//! will change, so the run after a kill still knows which files it owns.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::transaction::{JournalFile, TemporaryPaths, Transaction, WriteFailure};
use super::{Blob, Tree, has_generated_notice, stays_inside};
use crate::digest::Digest;

/// The files that earlier runs wrote, relative to the directory. Each may be replaced. One that is
/// no longer an output is removed, unless it has a digest here and its content no longer matches.
pub type OwnedFiles = BTreeMap<String, Option<Digest>>;

/// A file's name. With a digest it is the content about to be written, and proves ownership only
/// once the file has it.
type JournalEntry = (String, Option<Digest>);

pub struct DirectoryContent {
    pub tree: Tree,
    /// Separates the journals of outputs that may share a directory, such as two libraries' headers.
    pub scope: String,
    /// Called with the directory locked.
    pub find_owned_files: Box<dyn Fn(&Path) -> OwnedFiles>,
}

pub(super) struct DirectoryUpdate<'a> {
    root: &'a Path,
    tree: &'a Tree,
    journal_path: PathBuf,
    inherited_entries: Vec<JournalEntry>,
    owned_files: OwnedFiles,
    changed_files: Vec<(&'a str, &'a Blob)>,
    stale_names: Vec<String>,
}

impl<'a> DirectoryUpdate<'a> {
    /// Locks `root` and compares it with `content`.
    pub fn plan(
        root: &'a Path,
        content: &'a DirectoryContent,
        transaction: &mut Transaction,
    ) -> Result<Self> {
        let context = || WriteFailure(root.into());
        transaction.create_directories(root).with_context(context)?;
        // Some network file systems cannot lock a directory; only concurrent builds need it.
        _ = transaction.lock.insert(File::open(root).with_context(context)?).lock();

        let journal_path = get_journal_path(root, &content.scope);
        let inherited_entries = read_journal(&journal_path);
        let has_content = |name: &str, expected: &Option<Digest>| {
            let path = root.join(name);
            expected.map_or_else(
                || fs::symlink_metadata(&path).is_ok_and(|metadata| !metadata.is_dir()),
                |digest| path.is_file() && Blob::File(path.clone()).digest().ok() == Some(digest),
            )
        };
        let mut owned_files = (content.find_owned_files)(root);
        let confirmed = inherited_entries.iter().filter(|(name, digest)| has_content(name, digest));
        owned_files.extend(confirmed.map(|(name, _)| (name.clone(), None)));

        let tree = &content.tree;
        let stale_names = (owned_files.iter())
            .filter(|(name, digest)| tree.get(name).is_none() && has_content(name, digest))
            .map(|(name, _)| name.clone())
            .collect();
        let mut changed_files: Vec<_> =
            tree.iter().filter(|(name, blob)| !blob.is_at(&root.join(name))).collect();
        // Deepest first, so that an index never names a file that has yet to arrive.
        changed_files
            .sort_by_key(|(name, _)| std::cmp::Reverse((name.matches('/').count(), *name)));
        Ok(Self {
            root,
            tree,
            journal_path,
            inherited_entries,
            owned_files,
            changed_files,
            stale_names,
        })
    }

    /// The files that will be written or removed. That includes the unchanged ones, which a later
    /// run would take for its own.
    pub fn get_affected_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.tree.iter().map(|(name, _)| self.root.join(name)).chain(self.get_stale_paths())
    }

    pub fn get_stale_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.stale_names.iter().map(|name| self.root.join(name))
    }

    pub fn stage(&self, option: &str, transaction: &mut Transaction) -> Result<()> {
        let mut entries = Vec::from_iter(self.stale_names.iter().map(|name| (name.as_str(), None)));
        for &(name, _) in &self.changed_files {
            if self.check_is_replaceable(name, option)? {
                entries.push((name, None));
            }
            entries.push((name, Some(self.tree.get_digest(name)?)));
        }
        let is_inherited = self.journal_path.exists();
        if entries.is_empty() && !is_inherited {
            return Ok(());
        }
        for (name, _) in &self.inherited_entries {
            let path = self.root.join(name);
            TemporaryPaths::new(&path).remove().with_context(|| WriteFailure(path.clone()))?;
        }
        transaction.journal = Some(JournalFile { path: self.journal_path.clone(), is_inherited });
        append_to_journal(&self.journal_path, &entries)
            .with_context(|| WriteFailure(self.root.into()))?;

        for (name, blob) in &self.changed_files {
            let path = self.root.join(name);
            let fill = |file: &mut File| Ok(file.write_all(&blob.read()?)?);
            transaction.stage(&path, TemporaryPaths::new(&path), fill)?;
        }
        self.get_stale_paths().for_each(|path| transaction.stage_removal(&path));
        let inherited_names = self.inherited_entries.iter().map(|(name, _)| name);
        let parents: BTreeSet<&Path> = (self.stale_names.iter().chain(inherited_names))
            .flat_map(|name| Path::new(name).ancestors().skip(1))
            .filter(|parent| parent.file_name().is_some())
            .collect();
        transaction.stale_directories = parents.iter().map(|name| self.root.join(name)).collect();
        Ok(())
    }

    /// Returns whether there is a file to replace.
    fn check_is_replaceable(&self, name: &str, option: &str) -> Result<bool> {
        let path = self.root.join(name);
        let Ok(metadata) = fs::symlink_metadata(&path) else { return Ok(false) };
        let help = format!("move it, or choose another {option}");
        ensure!(!metadata.is_dir(), "{} is a directory; {help}", path.display());
        ensure!(
            self.owned_files.contains_key(name) || has_generated_notice(&path),
            "{} exists and kernelkiln has no record of writing it; {help}",
            path.display()
        );
        Ok(true)
    }
}

/// The file exists only during a commit, or after one was killed.
pub fn get_journal_path(root: &Path, scope: &str) -> PathBuf {
    root.join(format!(".kiln-journal-{}", Digest::of(scope).short()))
}

fn read_journal(path: &Path) -> Vec<JournalEntry> {
    let text = fs::read(path).unwrap_or_default();
    // An incomplete line is from a run that was killed before it changed anything.
    let lines = text.split(|&byte| byte == b'\n');
    let entries = lines.flat_map(serde_json::from_slice::<Vec<JournalEntry>>).flatten();
    entries.filter(|(name, _)| stays_inside(name)).collect()
}

fn append_to_journal(path: &Path, entries: &[(&str, Option<Digest>)]) -> Result<()> {
    let line = format!("\n{}", serde_json::to_string(entries)?);
    Ok(File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())?)
}
