//! A set of files by relative name, not yet written.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::Blob;
use crate::digest::{Digest, Hasher};

#[derive(Clone, Default)]
pub struct Tree {
    files: BTreeMap<String, (Blob, OnceLock<Digest>)>,
}

impl Tree {
    pub fn add(&mut self, name: impl Into<String>, content: impl Into<Blob>) {
        self.files.insert(name.into(), (content.into(), OnceLock::new()));
    }

    /// Adds all of `other` below `folder`.
    pub fn nest(&mut self, folder: &str, other: Tree) {
        self.files
            .extend(other.files.into_iter().map(|(name, blob)| (format!("{folder}/{name}"), blob)));
    }

    pub fn get(&self, name: &str) -> Option<&Blob> {
        self.files.get(name).map(|(blob, _)| blob)
    }

    /// Hashes each file at most once.
    pub fn get_digest(&self, name: &str) -> Result<Digest> {
        let (blob, cached) = self.files.get(name).with_context(|| format!("no file {name}"))?;
        let digest = cached.get().map_or_else(|| blob.digest(), |digest| Ok(*digest))?;
        Ok(*cached.get_or_init(|| digest))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Blob)> {
        self.files.iter().map(|(name, (blob, _))| (name.as_str(), blob))
    }

    /// Feeds every name and its content to a cache key.
    pub fn hash(&self, hasher: Hasher) -> Result<Hasher> {
        self.iter()
            .try_fold(hasher, |hasher, (name, blob)| Ok(hasher.bytes(name).bytes(&*blob.read()?)))
    }

    /// Writes the files into a scratch folder, with none of the care that outputs need.
    pub fn unpack(&self, folder: &Path) -> Result<()> {
        self.iter().try_for_each(|(name, blob)| create(&folder.join(name), blob))
    }
}

fn create(path: &Path, blob: &Blob) -> Result<()> {
    fs::create_dir_all(super::folder_of(path))?;
    Ok(fs::write(path, &*blob.read()?)?)
}
