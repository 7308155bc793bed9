//! What the driver gives a compiler back end, and what it gets back.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};

use super::binary::{self, Entry, LaunchBounds};
use crate::cache::Cache;
use crate::digest::Digest;
use crate::files::Blob;
use crate::model::{Image, ImageKind, Launch, Param, Resources};
use crate::plan::Job;
use crate::process::Jobs;
use crate::toolchain::Toolchain;

pub struct Context<'a> {
    /// Where the plan's relative paths start. Absolute.
    pub folder: &'a Path,
    pub toolchain: &'a Toolchain,
    pub cache: &'a Cache,
    pub jobs: &'a Jobs,
    /// Counts finished variants.
    pub progress: &'a ProgressBar,
}

/// The jobs that one compiler call serves. They depend on the manifest alone, never on sharding or
/// the job count, since they share an image.
pub type Unit<'a> = Vec<&'a Job>;

/// One job's result.
pub struct Compiled {
    pub binary: Binary,
    /// The image's bytes.
    pub content: Blob,
    /// The files that went into it. The user's are relative to the folder wherever the manifest
    /// names them so; the compilers' own are absolute, or left out.
    pub files_read: Arc<[PathBuf]>,
}

/// What compiling reveals about a variant. Back ends cache it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binary {
    pub image: Image,
    pub entry: String,
    pub params: Vec<Param>,
    /// Threads in a block, where the compiler chooses them.
    pub threads: Option<u32>,
    /// Dynamic shared memory, likewise.
    pub shared: Option<u32>,
    pub launch: Launch,
    pub resources: Resources,
    pub bounds: LaunchBounds,
    /// Pointer arguments whose comparison with None was compiled in as "not None".
    pub nonnull: Vec<String>,
}

impl Binary {
    /// With what `entry` declares, and no choices by the compiler.
    pub fn new(image: Image, entry: &Entry, params: Vec<Param>) -> Self {
        Self {
            image,
            entry: entry.name.clone(),
            params,
            threads: None,
            shared: None,
            launch: Launch::default(),
            resources: entry.resources,
            bounds: entry.bounds,
            nonnull: Vec::new(),
        }
    }
}

pub fn image_of(kind: ImageKind, bytes: &[u8]) -> Image {
    // `binary::read` reports a corrupt image, with its source location.
    let requires = binary::read_requirements(kind, bytes).unwrap_or_default();
    Image { sha256: Digest::of(bytes), kind, size: bytes.len() as u64, requires }
}
