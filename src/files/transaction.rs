//! Replaces and removes a set of files, or none of them if a step fails.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow};

use super::{Blob, Unchanged, folder_of};
use crate::digest::Hasher;
use crate::process;

/// Dropping a transaction removes its temporary files and, unless it was committed, its directories.
#[derive(Default)]
pub(super) struct Transaction {
    steps: Vec<Step>,
    created_directories: Vec<PathBuf>,
    is_committed: bool,
    /// Removed after a commit if they are empty, last one first.
    pub stale_directories: Vec<PathBuf>,
    pub journal: Option<JournalFile>,
    pub lock: Option<File>,
}

/// Outlives the temporary files, so that a later run can find those that a kill leaves.
pub(super) struct JournalFile {
    pub path: PathBuf,
    /// A killed run wrote part of it, so it must survive a rollback.
    pub is_inherited: bool,
}

struct Step {
    path: PathBuf,
    temporary: TemporaryPaths,
    is_removal: bool,
    has_backup: bool,
}

/// Siblings of the destination, since a rename cannot cross file systems.
pub(super) struct TemporaryPaths {
    staged: PathBuf,
    backup: PathBuf,
}

impl TemporaryPaths {
    /// The same in every run, so the caller must hold a lock.
    pub fn new(path: &Path) -> Self {
        Self::with_salt(path, "")
    }

    fn with_salt(path: &Path, salt: &str) -> Self {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let suffix = Hasher::new("temporary").bytes(name).bytes(salt).finish().short();
        let get_path = |kind| folder_of(path).join(format!(".kiln-{kind}-{suffix}"));
        Self { staged: get_path("new"), backup: get_path("old") }
    }

    pub fn remove(&self) -> io::Result<()> {
        [&self.staged, &self.backup].into_iter().try_for_each(|path| match fs::remove_file(path) {
            Err(_) if fs::symlink_metadata(path).is_err() => Ok(()),
            result => result,
        })
    }
}

impl Transaction {
    pub fn create_directories(&mut self, path: &Path) -> io::Result<()> {
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.is_dir();
        for directory in Vec::from_iter(path.ancestors().take_while(is_missing)).into_iter().rev() {
            match fs::create_dir(directory) {
                Ok(()) => self.created_directories.push(directory.to_owned()),
                Err(_) if directory.is_dir() => {}
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    let message = format!("{} is not a directory", directory.display());
                    return Err(io::Error::new(ErrorKind::NotADirectory, message));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Stages a file that no journal lists, and returns where its content is until the commit.
    pub fn stage_standalone(
        &mut self,
        path: &Path,
        unchanged: Unchanged,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<Blob> {
        check_is_regular(path)?;
        let salt = format!("{} {:?}", std::process::id(), SystemTime::now());
        let temporary = TemporaryPaths::with_salt(path, &salt);
        process::remove_if_killed(&temporary.staged);
        process::remove_if_killed(&temporary.backup);
        let content = Blob::File(temporary.staged.clone());
        self.stage(path, temporary, fill)?;
        if unchanged == Unchanged::Keep && content.is_at(path) {
            self.steps.pop().map(|step| step.temporary.remove()).transpose()?;
            return Ok(Blob::File(path.to_owned()));
        }
        Ok(content)
    }

    pub fn stage(
        &mut self,
        path: &Path,
        temporary: TemporaryPaths,
        fill: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let context = || WriteFailure(path.into());
        self.create_directories(folder_of(path)).with_context(context)?;
        let mut file = File::create_new(&temporary.staged).with_context(context)?;
        self.steps.push(Step {
            path: path.into(),
            temporary,
            is_removal: false,
            has_backup: false,
        });
        fill(&mut file).with_context(context)
    }

    pub fn stage_removal(&mut self, path: &Path) {
        let temporary = TemporaryPaths::new(path);
        self.steps.push(Step { path: path.into(), temporary, is_removal: true, has_backup: true });
    }

    /// Applies the steps in the order in which they were staged.
    pub fn commit(mut self) -> Result<()> {
        let _signals = process::DeferredSignals::new();
        // The last step is never rolled back.
        for step in self.steps.iter_mut().rev().skip(1).filter(|step| !step.is_removal) {
            step.create_backup().with_context(|| WriteFailure(step.path.clone()))?;
        }
        for (index, step) in self.steps.iter().enumerate() {
            if let Err(error) = step.apply() {
                let applied = self.steps[..index].iter().rev();
                if applied.filter(|step| step.roll_back().is_err()).count() > 0 {
                    self.journal = None;
                }
                return Err(error).context(WriteFailure(step.path.clone()));
            }
        }
        self.is_committed = true;
        drop(self);
        Ok(())
    }
}

impl Step {
    fn create_backup(&mut self) -> io::Result<()> {
        self.has_backup = fs::symlink_metadata(&self.path).is_ok();
        if self.has_backup && fs::hard_link(&self.path, &self.temporary.backup).is_err() {
            // Some file systems have no hard links.
            fs::copy(&self.path, &self.temporary.backup)?;
        }
        Ok(())
    }

    fn apply(&self) -> io::Result<()> {
        if self.is_removal {
            fs::rename(&self.path, &self.temporary.backup)
        } else {
            fs::rename(&self.temporary.staged, &self.path)
        }
    }

    fn roll_back(&self) -> io::Result<()> {
        if self.has_backup {
            fs::rename(&self.temporary.backup, &self.path)
        } else {
            fs::remove_file(&self.path)
        }
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let is_committed = self.is_committed;
        let with_files = self.steps.iter().filter(|step| step.has_backup || !is_committed);
        let is_clean = with_files.filter(|step| step.temporary.remove().is_err()).count() == 0;
        if is_committed {
            remove_empty_directories(&self.stale_directories);
        }
        if let Some(journal) = &self.journal
            && is_clean
            && (is_committed || !journal.is_inherited)
        {
            _ = fs::remove_file(&journal.path);
        }
        if !is_committed {
            remove_empty_directories(&self.created_directories);
        }
    }
}

fn remove_empty_directories(paths: &[PathBuf]) {
    paths.iter().rev().for_each(|path| _ = fs::remove_dir(path));
}

/// The context of an error in writing an output.
#[derive(Debug)]
pub struct WriteFailure(pub(super) PathBuf);

impl std::fmt::Display for WriteFailure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cannot write {}", self.0.display())
    }
}

/// A rename onto `/dev/null`, or onto the symlink `/dev/stdout`, would remove it.
pub(super) fn check_is_regular(path: &Path) -> Result<()> {
    let is_descriptor = fs::read_link(path).is_ok_and(|target| target.starts_with("/proc"));
    if is_descriptor || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        let error = anyhow!("it is not a regular file; name a file");
        return Err(error.context(WriteFailure(path.into())));
    }
    Ok(())
}
