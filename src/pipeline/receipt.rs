//! Skips a whole build when no file that it read or wrote has been touched since.
//!
//! This is only a shortcut: any touched file leads to the ordinary build, which goes by content.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{JOURNAL_SCOPE, Request, SUMS_FILE};
use crate::cache::{self, Cache, Snapshot};
use crate::digest::Digest;
use crate::files::{self, Stamp, Tree};
use crate::toolchain::Toolchain;

pub struct Receipt<'a> {
    cache: &'a Cache,
    out: &'a Path,
    /// None if a path is not text, and so cannot be stored.
    key: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
struct Stamps {
    inputs: Snapshot,
    outputs: Vec<(PathBuf, Option<Stamp>)>,
}

pub struct BuildPaths {
    pub inputs: Vec<PathBuf>,
    pub outputs: Vec<PathBuf>,
}

impl<'a> Receipt<'a> {
    pub fn new(
        request: &Request,
        out: &'a Path,
        toolchain: &Toolchain,
        cache: &'a Cache,
    ) -> Result<Self> {
        let described =
            serde_json::to_vec(&(request, out, std::env::current_dir()?, toolchain.paths()));
        Ok(Self {
            cache,
            out,
            key: described.ok().map(|text| cache::key("receipt").bytes(text).finish()),
        })
    }

    /// The files that the build read and wrote, if it is up to date.
    pub fn get_current_paths(&self) -> Option<BuildPaths> {
        let Stamps { inputs, outputs } = self.cache.get(self.key?)?;
        let is_current = !files::get_journal_path(self.out, JOURNAL_SCOPE).exists()
            && inputs.is_current()
            && outputs.iter().all(|(path, stamp)| Stamp::of(path) == *stamp);
        let outputs = outputs.into_iter().map(|(path, _)| path).collect();
        is_current.then(|| BuildPaths { inputs: inputs.into_paths(), outputs })
    }

    pub fn keep(&self, tree: &Tree) {
        let out = self.out;
        if let Some((key, inputs)) = self.key.zip(self.cache.inputs.take_snapshot()) {
            let outputs =
                tree.iter().map(|(name, _)| (out.join(name), Stamp::of(&out.join(name)))).collect();
            // A racing build writes its sums last, so either this fails or their stamp changes.
            if tree.get(SUMS_FILE).is_some_and(|sums| sums.is_at(&out.join(SUMS_FILE))) {
                self.cache.put_compact(key, &Stamps { inputs, outputs });
            }
        }
    }
}
