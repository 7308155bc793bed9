//! Entries whose key is completed by the state of the paths that the work accessed.
//!
//! A key leads to the last few path lists that were seen for it. A list, with the present state of
//! its paths, leads to the result.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Cache;
use super::inputs::Input;
use super::status::Status;
use crate::digest::{Digest, Hasher};
use crate::process::{Access, Accesses};

const MAX_LISTS_PER_KEY: usize = 8;
const SYSTEM_ROOTS: [&str; 9] =
    ["/bin", "/etc", "/lib", "/lib32", "/lib64", "/nix", "/opt", "/sbin", "/usr"];

/// The paths that a result depends on. Relative ones start at a base directory, so that checkouts
/// share entries.
#[derive(Clone, Default)]
pub struct Dependencies {
    pub accesses: Accesses,
    /// Set if the work could access other paths in another checkout.
    only_in: Option<PathBuf>,
}

/// A path's state digest, for as long as its status stays the same.
type DigestHint = Option<(Status, Digest)>;

/// A [`Dependencies`] on disk.
#[derive(Serialize, Deserialize)]
struct StoredList(Option<PathBuf>, Vec<(PathBuf, Access, DigestHint)>);

/// A [`StoredList`] with the state in which this run found its paths.
pub(super) struct CheckedList {
    dependencies: Dependencies,
    inputs: Vec<Arc<Input>>,
    state_digest: Digest,
}

impl From<Accesses> for Dependencies {
    /// For work that runs in no checkout.
    fn from(accesses: Accesses) -> Self {
        Self { accesses, only_in: None }
    }
}

impl Dependencies {
    /// Adds the accesses of work that ran in `base`. `shared_roots` are the same in every checkout.
    ///
    /// A program may have been given an absolute path, or have derived it from `base`. The result
    /// must be right in both cases.
    pub fn add(&mut self, accesses: &Accesses, base: &Path, shared_roots: &[PathBuf]) {
        let bases = [base.to_owned(), base.canonicalize().unwrap_or_else(|_| base.to_owned())];
        let is_above_base = |path: &Path| bases.iter().any(|base| base.starts_with(path));
        let roots = shared_roots.iter().map(PathBuf::as_path).chain(SYSTEM_ROOTS.map(Path::new));
        let roots: Vec<&Path> = roots.filter(|root| !is_above_base(root)).collect();
        for (path, access) in accesses.iter() {
            let is_shared = |root: &&Path| {
                path.starts_with(root) || (access < Access::Listing && root.starts_with(path))
            };
            if access < Access::Listing && is_above_base(path) {
                continue;
            }
            if path.is_absolute() && !roots.iter().any(is_shared) {
                match bases.iter().find_map(|base| path.strip_prefix(base).ok()) {
                    Some(relative) => {
                        self.accesses.insert(relative, access);
                        // Compilers resolve the links of relative paths by their absolute names.
                        if access == Access::Link {
                            continue;
                        }
                    }
                    None => self.only_in = Some(base.to_owned()),
                }
            }
            self.accesses.insert(path, access);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.accesses.merge(&other.accesses);
        self.only_in = self.only_in.take().or_else(|| other.only_in.clone());
    }

    /// The regular files that were opened, each under one name.
    pub fn list_files(&self, cache: &Cache, base: &Path) -> Vec<PathBuf> {
        let opened = || self.accesses.iter().filter(|(_, access)| *access == Access::Content);
        let relative: std::collections::HashSet<&Path> =
            opened().map(|(path, _)| path).filter(|path| path.is_relative()).collect();
        let is_listed = |path: &&Path| {
            !path.strip_prefix(base).is_ok_and(|rest| path.is_absolute() && relative.contains(rest))
                && cache
                    .inputs
                    .observe(&base.join(path), Access::Content)
                    .status
                    .file_size()
                    .is_some()
        };
        opened().map(|(path, _)| path).filter(is_listed).map(Path::to_owned).collect()
    }
}

impl Cache {
    /// Stores `result` until one of its `dependencies` changes.
    pub fn put_with_dependencies(
        &self,
        key: Digest,
        base: &Path,
        dependencies: &Dependencies,
        result: &impl Serialize,
    ) {
        let Some(store) = self.writable_store() else { return };
        let (mut rows, mut states) = (Vec::new(), Hasher::new("states"));
        let only_in = dependencies.only_in.as_ref().map(|path| path.as_os_str());
        let mut paths = Hasher::new("paths").value(&only_in);
        for (path, access) in dependencies.accesses.iter() {
            let absolute = base.join(path);
            let digest = self.inputs.compute_state_digest(&absolute, access);
            if !self.inputs.is_unchanged(&absolute, access) {
                return;
            }
            let input = self.inputs.observe(&absolute, access);
            let hint =
                self.inputs.is_settled(&input, access).then(|| (input.status.clone(), digest));
            rows.push((path.to_owned(), access, hint));
            paths = paths.bytes(path.as_os_str().as_encoded_bytes()).bytes([access.into()]);
            states = states.bytes(digest.0);
        }
        let list_key = paths.bytes(env!("KILN_SOURCE_ID")).finish();
        store.put_compact(list_key, &StoredList(dependencies.only_in.clone(), rows));
        self.put(compute_result_key(key, list_key, states.finish()), result);
        let mut list_keys: Vec<Digest> = self.get(key).unwrap_or_default();
        if list_keys.first() != Some(&list_key) {
            list_keys.retain(|other| *other != list_key);
            list_keys.insert(0, list_key);
            list_keys.truncate(MAX_LISTS_PER_KEY);
            self.put(key, &list_keys);
        }
    }

    /// What [`Self::put_with_dependencies`] stored, if no dependency has changed.
    pub fn get_with_dependencies<T: DeserializeOwned>(
        &self,
        key: Digest,
        base: &Path,
    ) -> Option<(T, Dependencies)> {
        self.get::<Vec<Digest>>(key)?.into_iter().find_map(|list_key| {
            let list = self.check_list(list_key, base)?;
            let result = self.get(compute_result_key(key, list_key, list.state_digest))?;
            list.inputs.iter().for_each(|input| input.is_used.store(true, Ordering::Relaxed));
            Some((result, list.dependencies.clone()))
        })
    }

    /// A run sees each path in one state, and most variants share a list, so each is checked once.
    fn check_list(&self, list_key: Digest, base: &Path) -> Option<Arc<CheckedList>> {
        let lock = || self.checked_lists.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(list) = lock().get(&(list_key, base.to_owned())) {
            return Some(list.clone());
        }
        let StoredList(only_in, rows) = self.get(list_key)?;
        if only_in.as_ref().is_some_and(|directory| directory != base) {
            return None;
        }
        let (mut accesses, mut states) = (Accesses::default(), Hasher::new("states"));
        let mut inputs = Vec::with_capacity(rows.len());
        for (path, access, hint) in rows {
            let absolute = base.join(&path);
            let input = self.inputs.observe(&absolute, access);
            let digest = match hint.filter(|(status, _)| status.matches(&input.status, access)) {
                Some((_, digest)) => *input.digests[access as usize].get_or_init(|| digest),
                None => self.inputs.compute_state_digest(&absolute, access),
            };
            states = states.bytes(digest.0);
            accesses.insert(path, access);
            inputs.push(input);
        }
        let dependencies = Dependencies { accesses, only_in };
        let list = Arc::new(CheckedList { dependencies, inputs, state_digest: states.finish() });
        lock().insert((list_key, base.to_owned()), list.clone());
        Some(list)
    }
}

fn compute_result_key(key: Digest, list_key: Digest, state_digest: Digest) -> Digest {
    Hasher::new("result").bytes(key.0).bytes(list_key.0).bytes(state_digest.0).finish()
}
