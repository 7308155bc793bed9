//! A content-addressed cache that processes share. A corrupt entry is only ever a miss.

mod dependencies;
mod inputs;
mod snapshot;
mod status;
mod store;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use dependencies::CheckedList;
pub use dependencies::Dependencies;
pub use inputs::Inputs;
pub use snapshot::Snapshot;
use store::Store;

use crate::digest::{Digest, Hasher};
use crate::files::Blob;
use crate::process::Tracer;

/// Starts a cache key. It covers kernelkiln's own source.
pub fn key(purpose: &str) -> Hasher {
    Hasher::new(purpose).bytes(env!("KILN_SOURCE_ID"))
}

#[derive(Default)]
pub struct Cache {
    store: Option<Arc<Store>>,
    /// Every path that this run depends on.
    pub inputs: Arc<Inputs>,
    /// By the list's key and its base directory.
    checked_lists: Mutex<HashMap<(Digest, PathBuf), Arc<CheckedList>>>,
}

impl Cache {
    /// With no directory, nothing is found and nothing is stored.
    pub fn open(directory: Option<&Path>, size_cap: u64) -> Result<Self> {
        let store = directory.map(|path| Store::open(path, size_cap).map(Arc::new)).transpose()?;
        let inputs = Arc::new(Inputs::new(store.clone()));
        Ok(Self { store, inputs, checked_lists: Mutex::default() })
    }

    pub fn is_enabled(&self) -> bool {
        self.store.is_some()
    }

    /// A tracer whose observations also become inputs of this run.
    pub fn create_tracer(&self, base: Option<&Path>) -> Arc<Tracer> {
        Tracer::new(base, self.inputs.clone())
    }

    /// After a program has run untraced, no key can be trusted to cover its inputs.
    fn writable_store(&self) -> Option<&Store> {
        self.store.as_deref().filter(|_| self.inputs.is_complete())
    }

    pub fn get<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        self.store.as_ref()?.get(key)
    }

    pub fn put(&self, key: Digest, value: &impl Serialize) {
        self.writable_store().inspect(|store| store.put(key, value));
    }

    /// As [`Self::put`], with no field names. No field of `value` may be optional.
    pub fn put_compact(&self, key: Digest, value: &impl Serialize) {
        self.writable_store().inspect(|store| store.put_compact(key, value));
    }

    pub fn get_blob(&self, digest: Digest) -> Option<Blob> {
        let bytes = self.store.as_ref()?.read(digest)?;
        (Digest::of(&bytes) == digest).then(|| bytes.into())
    }

    /// Stores content, and returns the digest that finds it again.
    pub fn put_blob(&self, bytes: &[u8]) -> Digest {
        let digest = Digest::of(bytes);
        self.writable_store().inspect(|store| store.write(digest, bytes));
        digest
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        self.store.as_ref().inspect(|store| _ = store.enforce_cap());
    }
}
