//! Content that is either in memory or in a file, so that large files are never copied to the heap.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use memmap2::{Mmap, MmapOptions};

use crate::digest::Digest;

const MAP_FROM: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub enum Blob {
    Memory(Arc<Vec<u8>>),
    File(PathBuf),
    /// A large temporary file that has no name any more.
    Mapped(Arc<Mmap>),
}

pub enum Bytes {
    Memory(Arc<Vec<u8>>),
    Mapped(Arc<Mmap>),
}

impl Blob {
    /// What `fill` writes, which may be larger than memory.
    pub fn written_by(fill: impl FnOnce(&mut File) -> Result<()>) -> Result<Self> {
        let failed = "cannot write a temporary file; check TMPDIR and free space";
        let mut file = tempfile::tempfile().context(failed)?;
        fill(&mut file)
            .map_err(|error| if error.is::<io::Error>() { error.context(failed) } else { error })?;
        file.rewind()?;
        Self::taken_from(file)
    }

    /// The content of a temporary file, which may then be removed.
    pub fn taken_from(file: File) -> Result<Self> {
        Ok(match load(file)? {
            Bytes::Memory(bytes) => Self::Memory(bytes),
            Bytes::Mapped(map) => Self::Mapped(map),
        })
    }

    pub fn read(&self) -> Result<Bytes> {
        match self {
            Self::Memory(bytes) => Ok(Bytes::Memory(bytes.clone())),
            Self::Mapped(map) => Ok(Bytes::Mapped(map.clone())),
            Self::File(path) => File::open(path).and_then(load).with_context(|| unreadable(path)),
        }
    }

    pub fn size(&self) -> Result<u64> {
        match self {
            Self::Memory(_) | Self::Mapped(_) => Ok(self.read()?.len() as u64),
            Self::File(path) => Ok(fs::metadata(path).with_context(|| unreadable(path))?.len()),
        }
    }

    pub fn digest(&self) -> Result<Digest> {
        match self {
            Self::Memory(_) | Self::Mapped(_) => Ok(Digest::of(&*self.read()?)),
            Self::File(path) => {
                File::open(path).and_then(Digest::of_stream).with_context(|| unreadable(path))
            }
        }
    }

    /// Whether the file at `path` has exactly this content.
    pub fn is_at(&self, path: &Path) -> bool {
        let other = Self::File(path.into());
        let same = || anyhow::Ok(other.size()? == self.size()? && *other.read()? == *self.read()?);
        same().unwrap_or(false)
    }
}

fn unreadable(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

fn load(mut file: File) -> io::Result<Bytes> {
    if file.metadata()?.len() >= MAP_FROM {
        // SAFETY: like a linker, we rely on inputs not being truncated while they are read.
        return unsafe { MmapOptions::new().populate().map(&file) }
            .map(|map| Bytes::Mapped(map.into()));
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(Bytes::Memory(bytes.into()))
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Memory(bytes.into())
    }
}

impl From<String> for Blob {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl From<&str> for Blob {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Memory(bytes) => bytes,
            Self::Mapped(map) => map,
        }
    }
}
