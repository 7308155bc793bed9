//! Results about one source file, cached until a path that they depend on changes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::environment::Environment;
use super::request::Kernel;
use crate::cache::{self, Dependencies};
use crate::compile::backend::Context;
use crate::digest::Digest;

pub struct Memo<T> {
    key: Digest,
    state: Mutex<State<T>>,
}

struct State<T> {
    results: HashMap<Digest, T>,
    dependencies: Dependencies,
    has_grown: bool,
}

impl<T: Clone + Serialize + DeserializeOwned> Memo<T> {
    /// All the entries of `kernel`'s source share it, as they share a worker.
    pub fn open(context: &Context, python: &Environment, purpose: &str, kernel: &Kernel) -> Self {
        let import = (&kernel.source, &kernel.includes, &kernel.target);
        let key = cache::key(purpose).value(&(python.startup_digest, import)).finish();
        let (results, dependencies) =
            context.cache.get_with_dependencies(key, context.folder).unwrap_or_default();
        Self { key, state: Mutex::new(State { results, dependencies, has_grown: false }) }
    }

    fn lock(&self) -> MutexGuard<'_, State<T>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, key: Digest) -> Option<T> {
        self.lock().results.get(&key).cloned()
    }

    pub fn insert(&self, key: Digest, result: T) {
        let mut state = self.lock();
        state.results.insert(key, result);
        state.has_grown = true;
    }

    pub fn add_dependencies(&self, dependencies: &Dependencies) {
        self.lock().dependencies.merge(dependencies);
    }

    pub fn save(&self, context: &Context) {
        let (cache, base, mut state) = (context.cache, context.folder, self.lock());
        if !state.has_grown {
            return;
        }
        // Another shard may have saved its variants in the meantime.
        if let Some((results, dependencies)) = cache.get_with_dependencies(self.key, base) {
            state.results.extend::<HashMap<_, _>>(results);
            state.dependencies.merge(&dependencies);
        }
        cache.put_with_dependencies(self.key, base, &state.dependencies, &state.results);
    }

    /// The files that were read, but for Python's own.
    pub fn list_files(&self, context: &Context, python: &Environment) -> Arc<[PathBuf]> {
        let files = self.lock().dependencies.list_files(context.cache, context.folder);
        files.into_iter().filter(|path| !python.holds(path)).collect()
    }
}
