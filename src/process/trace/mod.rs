//! Observes which paths a program and its descendants open, probe and list.
//!
//! A seccomp filter stops them at each system call that takes a path, and a thread reads the path
//! through ptrace. That needs no privilege. A seccomp listener would be simpler, but gVisor has
//! none, and it makes `stat` fail with `EINTR` in a shell that has children.

mod ptrace;
mod syscalls;

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};

pub(super) use ptrace::{Attachment, attach};

use super::reaper::{is_in_scratch, temporary_root};
use crate::files::remove_dots;

/// How much a program learned about a path. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "u8", from = "u8")]
pub enum Access {
    /// Whether it exists, and its target if it is a symbolic link.
    Link,
    Metadata,
    Content,
    /// The names in a directory.
    Listing,
}

impl From<Access> for u8 {
    fn from(access: Access) -> Self {
        access as Self
    }
}

impl From<u8> for Access {
    fn from(level: u8) -> Self {
        [Self::Link, Self::Metadata, Self::Content]
            .get(usize::from(level))
            .copied()
            .unwrap_or(Self::Listing)
    }
}

/// The highest access to each path. A relative path starts at the tracer's base directory.
#[derive(Clone, Debug, Default)]
pub struct Accesses(BTreeMap<OsString, Access>);

impl Accesses {
    /// Returns whether that is news.
    pub fn insert(&mut self, path: impl AsRef<Path>, access: Access) -> bool {
        let key = path.as_ref().as_os_str();
        let is_new = self.0.get(key).is_none_or(|&recorded| recorded < access);
        if is_new {
            self.0.insert(key.to_owned(), access);
        }
        is_new
    }

    pub fn merge(&mut self, other: &Self) {
        other.iter().for_each(|(path, access)| _ = self.insert(path, access));
    }

    pub fn retain(&mut self, mut predicate: impl FnMut(&Path) -> bool) {
        self.0.retain(|path, _| predicate(path.as_ref()));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Path, Access)> {
        self.0.iter().map(|(path, &access)| (path.as_ref(), access))
    }
}

pub trait Observer: Send + Sync {
    /// Called before the system call runs. `path` is absolute.
    fn on_access(self: Arc<Self>, path: &Path, access: Access);

    /// Called when a program may read files that the tracer cannot see.
    fn on_incomplete(&self, reason: &str);
}

/// Collects the accesses of any number of commands.
pub struct Tracer {
    /// As given, and with its links resolved.
    base: Option<(PathBuf, PathBuf)>,
    observer: Arc<dyn Observer>,
    /// By process group. Groups with no entry share that of `None`.
    logs: Mutex<HashMap<Option<u32>, Accesses>>,
}

impl Tracer {
    /// Paths that a program names relative to `base` stay relative. All others become absolute.
    pub fn new(base: Option<&Path>, observer: Arc<dyn Observer>) -> Arc<Self> {
        let base = base.map(|base| (base.into(), base.canonicalize().unwrap_or(base.into())));
        Arc::new(Self { base, observer, logs: Mutex::default() })
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Option<u32>, Accesses>> {
        self.logs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Keeps the later accesses of a process group apart from the others.
    pub fn add_group(&self, group: u32) {
        self.lock().insert(Some(group), Accesses::default());
    }

    pub fn remove_group(&self, group: u32) {
        self.lock().remove(&Some(group));
    }

    /// The accesses since the last call, of one added group or of all the other processes.
    pub fn take_accesses(&self, group: Option<u32>) -> Accesses {
        self.lock().get_mut(&group).map(std::mem::take).unwrap_or_default()
    }

    /// Records an access that this process is about to make on a program's behalf.
    pub fn record(&self, path: &Path, access: Access) {
        self.record_in_group(None, remove_dots(path), access);
    }

    /// `directory` gives the directory that a relative `path` starts at.
    fn record_syscall(
        &self,
        group: u32,
        path: &Path,
        directory: impl FnOnce() -> Option<PathBuf>,
        access: Access,
    ) {
        let mut path = path.to_owned();
        if path.is_relative() {
            let Some(directory) = directory() else { return };
            if self.base.as_ref().is_some_and(|(_, canonical)| *canonical == directory) {
                return self.record_in_group(Some(group), remove_dots(&path), access);
            }
            path = directory.join(path);
        }
        if is_in_scratch(&path) && access >= Access::Content {
            // A script may have linked a file into its temporary directory.
            path = path.canonicalize().unwrap_or(path);
        }
        let is_volatile = ["/proc", "/sys", "/dev"].iter().any(|root| path.starts_with(root))
            && !path.starts_with("/dev/shm");
        let leads_to_scratch = access < Access::Listing && temporary_root().starts_with(&path);
        if path.is_absolute() && !(is_volatile || leads_to_scratch || is_in_scratch(&path)) {
            self.record_in_group(Some(group), remove_dots(&path), access);
        }
    }

    fn record_in_group(&self, group: Option<u32>, path: PathBuf, access: Access) {
        // Python's bytecode comes and goes, and it probes the source of each file that it uses.
        if path.iter().any(|name| name == "__pycache__") {
            return;
        }
        let mut logs = self.lock();
        let key = group.filter(|group| logs.contains_key(&Some(*group)));
        if logs.entry(key).or_default().insert(&path, access) {
            drop(logs);
            let absolute = self.base.as_ref().map(|(base, _)| base.join(&path)).unwrap_or(path);
            self.observer.clone().on_access(&absolute, access);
        }
    }
}
