//! A scratch folder in which the compiler sees only relative paths, so that no output names a real one.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::files::{self, Tree};
use crate::process;

pub struct WorkFolder {
    scratch: TempDir,
    /// What each link stands for, as the user named it.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl WorkFolder {
    pub fn holding(copies: &Tree) -> Result<Self> {
        let scratch = process::scratch()?;
        copies.unpack(scratch.path()).context("cannot write a temporary file; check TMPDIR")?;
        Ok(Self { scratch, links: BTreeMap::new() })
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    pub fn link(&mut self, name: impl Into<PathBuf>, target: &Path) -> Result<()> {
        let name = name.into();
        let link = self.path().join(&name);
        fs::create_dir_all(files::folder_of(&link))?;
        symlink(std::path::absolute(target)?, link)?;
        self.links.insert(name, target.to_owned());
        Ok(())
    }

    /// Links a file or folder under a name of our choosing, and returns that name.
    pub fn import(&mut self, target: &Path) -> Result<String> {
        let number = self.links.keys().filter(|name| name.starts_with("outside")).count();
        let name = format!("outside/{number}");
        self.link(&name, target)?;
        Ok(name)
    }

    /// Links the files of `original` into `folder`, save those of which it holds a copy. A header
    /// among them then finds the copies as its neighbours.
    pub fn mirror(&mut self, folder: &str, original: &Path) -> Result<()> {
        for entry in fs::read_dir(original).into_iter().flatten().flatten() {
            let name = Path::new(folder).join(entry.file_name());
            if entry.path().is_file() && !self.path().join(&name).exists() {
                self.link(name, &entry.path())?;
            }
        }
        Ok(())
    }

    /// The user's name for a file that the compiler read; `None` for a copy.
    pub fn original(&self, seen: &Path) -> Option<PathBuf> {
        let through_link = seen.ancestors().find_map(|link| {
            let (target, rest) = (self.links.get(link)?, seen.strip_prefix(link).ok()?);
            Some(target.iter().chain(rest).collect())
        });
        through_link.or_else(|| seen.is_absolute().then(|| seen.to_owned()))
    }
}
