//! Every path that one run depends on, as the run first saw it.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::time::SystemTime;

use super::Snapshot;
use super::status::{LARGE_FILE_SIZE, Status, hash_file};
use super::store::Store;
use crate::digest::{Digest, Hasher};
use crate::files::{Blob, InputFilter, Stamp};
use crate::process::{Access, Observer};

pub struct Inputs {
    start_time: SystemTime,
    /// For the digests of large files.
    store: Option<Arc<Store>>,
    entries: Mutex<HashMap<OsString, Arc<Input>>>,
    /// Why a program may have read files that are not among these.
    untraced_reason: OnceLock<String>,
    untraced_warning: Once,
}

pub(super) struct Input {
    pub status: Status,
    highest_access: AtomicU8,
    /// False if only a cache lookup that missed has looked at it.
    pub is_used: AtomicBool,
    /// For each level of [`Access`].
    pub digests: [OnceLock<Digest>; 4],
    content: OnceLock<Option<Digest>>,
}

impl Default for Inputs {
    fn default() -> Self {
        Self::new(None)
    }
}

impl Inputs {
    pub(super) fn new(store: Option<Arc<Store>>) -> Self {
        Self {
            start_time: SystemTime::now(),
            store,
            entries: Mutex::default(),
            untraced_reason: OnceLock::new(),
            untraced_warning: Once::new(),
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<OsString, Arc<Input>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn observe(&self, path: &Path, access: Access) -> Arc<Input> {
        let create = || Input {
            status: Status::read(path),
            highest_access: AtomicU8::new(0),
            is_used: AtomicBool::new(false),
            digests: Default::default(),
            content: OnceLock::new(),
        };
        let input = self.lock().entry(path.into()).or_insert_with(|| create().into()).clone();
        input.highest_access.fetch_max(access.into(), Ordering::Relaxed);
        input
    }

    fn mark_used(&self, path: &Path, access: Access) -> Arc<Input> {
        let input = self.observe(path, access);
        input.is_used.store(true, Ordering::Relaxed);
        input
    }

    /// Notes that the run depends on a file, on a directory's entries, or on their absence.
    pub fn watch(&self, path: &Path) -> Option<Stamp> {
        self.mark_used(path, Access::Listing).status.stamp()
    }

    /// The SHA-256 of a regular file.
    pub fn digest(&self, path: &Path) -> Option<Digest> {
        self.mark_used(path, Access::Content).status.file_size()?;
        Blob::File(path.into()).digest().ok()
    }

    /// Of all that `access` can learn about `path`.
    pub fn compute_state_digest(&self, path: &Path, access: Access) -> Digest {
        let input = self.observe(path, access);
        let compute =
            || input.status.compute_digest(path, access, || self.hash_content(path, &input));
        *input.digests[access as usize].get_or_init(compute)
    }

    /// Hashing a compiler takes longer than an unchanged build should, so its digest is stored.
    fn hash_content(&self, path: &Path, input: &Input) -> Option<Digest> {
        *input.content.get_or_init(|| {
            let size = input.status.file_size()?;
            let Some(store) = self.store.as_ref().filter(|_| size >= LARGE_FILE_SIZE) else {
                return hash_file(path, size);
            };
            let key = Hasher::new("large file").value(&input.status.stamp()).finish();
            store.get(key).or_else(|| {
                let digest = hash_file(path, size)?;
                let access = Access::Content;
                if self.is_settled(input, access) && self.is_unchanged(path, access) {
                    store.put(key, &digest);
                }
                Some(digest)
            })
        })
    }

    /// False for a file that was saved during the run, which a compiler may have read in any state.
    pub(super) fn is_unchanged(&self, path: &Path, access: Access) -> bool {
        let status = &self.observe(path, access).status;
        status.precedes(self.start_time, access) && Status::read(path).matches(status, access)
    }

    pub(super) fn is_settled(&self, input: &Input, access: Access) -> bool {
        input.status.is_settled(self.start_time, access)
    }

    fn list_used(&self) -> Vec<(PathBuf, Access, Status)> {
        let entries = self.lock();
        let used = entries.iter().filter(|(_, input)| input.is_used.load(Ordering::Relaxed));
        let describe = |(path, input): (&OsString, &Arc<Input>)| {
            (path.into(), input.highest_access.load(Ordering::Relaxed).into(), input.status.clone())
        };
        used.map(describe).collect()
    }

    /// `None` if an input could change without the snapshot showing it.
    pub fn take_snapshot(&self) -> Option<Snapshot> {
        let used = self.list_used();
        let is_settled = used.iter().all(|(_, access, it)| it.is_settled(self.start_time, *access));
        (is_settled && self.is_complete()).then(|| Snapshot::new(used, self.start_time))
    }

    pub fn select_paths(&self, is_selected: InputFilter) -> Vec<PathBuf> {
        let entries = self.lock();
        let selected = entries.iter().filter(|(path, input)| {
            input.is_used.load(Ordering::Relaxed)
                && is_selected(path.as_ref(), input.status.stamp())
        });
        selected.map(|(path, _)| path.into()).collect()
    }

    /// The large files that were opened, which any upgrade of a compiler replaces.
    pub fn list_large_files(&self) -> BTreeSet<PathBuf> {
        let is_large = |(_, access, status): &(_, _, Status)| {
            *access == Access::Content && status.file_size() >= Some(LARGE_FILE_SIZE)
        };
        self.list_used().into_iter().filter(is_large).map(|(path, ..)| path).collect()
    }

    /// What a list of opened files leaves out, among the paths that `is_selected`: the files that
    /// were only probed and the directories that were listed, and then the missing paths.
    pub fn list_probes(&self, is_selected: impl Fn(&Path) -> bool) -> [BTreeSet<PathBuf>; 2] {
        let (mut existing, mut missing) = (BTreeSet::new(), BTreeSet::new());
        for (path, access, status) in self.list_used().into_iter().filter(|it| is_selected(&it.0)) {
            match (status.stamp(), status.file_size(), access) {
                (None, ..) => missing.insert(path),
                (_, Some(_), Access::Metadata) | (_, None, Access::Listing) => {
                    existing.insert(path)
                }
                _ => false,
            };
        }
        [existing, missing]
    }

    /// Whether every program so far was traced in full.
    pub fn is_complete(&self) -> bool {
        self.untraced_reason.get().is_none()
    }

    /// Says once why the inputs are incomplete, if they are.
    pub fn warn_if_incomplete(&self) {
        if let Some(reason) = self.untraced_reason.get() {
            self.untraced_warning.call_once(|| {
                eprintln!(
                    "warning: cannot trace which files the compilers read ({reason}), so this \
                     build caches nothing and a depfile will force a rebuild"
                );
            });
        }
    }
}

impl Observer for Inputs {
    fn on_access(self: Arc<Self>, path: &Path, access: Access) {
        let input = self.mark_used(path, access);
        let is_large = input.status.file_size() >= Some(LARGE_FILE_SIZE);
        // A compiler that is new to the cache is hashed while it runs.
        if self.store.is_some()
            && access == Access::Content
            && is_large
            && input.content.get().is_none()
        {
            let path = path.to_owned();
            _ = std::thread::Builder::new().spawn(move || self.hash_content(&path, &input));
        }
    }

    fn on_incomplete(&self, reason: &str) {
        self.untraced_reason.get_or_init(|| reason.to_owned());
        if self.store.is_some() {
            self.warn_if_incomplete();
        }
    }
}
