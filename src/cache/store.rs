//! The cache's files on disk, and its size cap.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::digest::{Digest, Hasher};

const DRAFT_PREFIX: &str = ".draft-";
const BLOCK_SIZE: u64 = 4096;

pub struct Store {
    folder: PathBuf,
    size_cap: u64,
    added: AtomicU64,
    warning: Once,
}

impl Store {
    pub fn open(root: &Path, size_cap: u64) -> Result<Self> {
        let folder = root.join("kiln-entries");
        fs::create_dir_all(&folder).with_context(|| {
            format!("cannot use {} as the cache; choose another with --cache", root.display())
        })?;
        Ok(Self { folder, size_cap, added: AtomicU64::new(0), warning: Once::new() })
    }

    fn path(&self, key: Digest) -> PathBuf {
        let name = key.to_string();
        self.folder.join(&name[..1]).join(name)
    }

    pub fn get<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let entry = self.read(key)?;
        let (checksum, body) = entry.split_first_chunk()?;
        (compute_checksum(key, body).0 == *checksum).then(|| rmp_serde::from_slice(body).ok())?
    }

    pub fn put(&self, key: Digest, value: &impl Serialize) {
        self.put_encoded(key, rmp_serde::to_vec_named(value));
    }

    pub fn put_compact(&self, key: Digest, value: &impl Serialize) {
        self.put_encoded(key, rmp_serde::to_vec(value));
    }

    fn put_encoded(&self, key: Digest, body: Result<Vec<u8>, rmp_serde::encode::Error>) {
        if let Ok(body) = body {
            self.write(key, &[&compute_checksum(key, &body).0[..], &body].concat());
        }
    }

    pub fn read(&self, key: Digest) -> Option<Vec<u8>> {
        let mut file = File::open(self.path(key)).ok()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        // Eviction goes by this time.
        _ = file.set_modified(SystemTime::now());
        Some(bytes)
    }

    /// A build does not need its cache, so a failure here only warns.
    pub fn write(&self, key: Digest, bytes: &[u8]) {
        match write_whole(&self.path(key), bytes) {
            Ok(()) => {
                _ = self
                    .added
                    .fetch_add((bytes.len() as u64).next_multiple_of(BLOCK_SIZE), Ordering::Relaxed)
            }
            Err(error) => self.warning.call_once(|| {
                eprintln!(
                    "warning: cannot write to the cache in {}: {error}",
                    self.folder.display()
                );
            }),
        }
    }

    /// Adds this run's writes to a running total, and walks the cache only when that is over the cap.
    pub fn enforce_cap(&self) -> io::Result<()> {
        let added = self.added.swap(0, Ordering::Relaxed);
        if added == 0 {
            return Ok(());
        }
        let mut ledger = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.folder.join("size"))?;
        ledger.lock()?;
        let known = io::read_to_string(&ledger).ok().and_then(|text| text.parse::<u64>().ok());
        let total = match known.map(|size| size.saturating_add(added)) {
            Some(total) if total <= self.size_cap => total,
            _ => self.evict(),
        };
        ledger.rewind()?;
        ledger.set_len(0)?;
        ledger.write_all(total.to_string().as_bytes())
    }

    /// Removes the least recently used entries, and returns the size of the rest.
    fn evict(&self) -> u64 {
        let abandoned = SystemTime::now() - Duration::from_secs(3600);
        let mut entries = Vec::new();
        for entry in
            walkdir::WalkDir::new(&self.folder).min_depth(2).max_depth(2).into_iter().flatten()
        {
            let name = entry.file_name().to_string_lossy();
            let Ok(file) = entry.metadata() else { continue };
            let used = file.modified().unwrap_or(abandoned);
            if name.parse::<Digest>().is_ok() {
                entries.push((
                    used,
                    file.len().next_multiple_of(BLOCK_SIZE),
                    entry.path().to_owned(),
                ));
            } else if name.starts_with(DRAFT_PREFIX) && used < abandoned {
                _ = fs::remove_file(entry.path());
            }
        }
        entries.sort();
        let found: u64 = entries.iter().map(|(_, size, _)| size).sum();
        // Going well below the cap keeps walks rare.
        let goal = if found > self.size_cap { self.size_cap / 5 * 4 } else { found };
        let mut total = 0;
        for (_, size, path) in entries.into_iter().rev() {
            if total + size <= goal || fs::remove_file(path).is_err() {
                total += size;
            }
        }
        total
    }
}

fn compute_checksum(key: Digest, body: &[u8]) -> Digest {
    Hasher::new("entry").bytes(key.0).bytes(body).finish()
}

fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = crate::files::folder_of(path);
    let mut builder = tempfile::Builder::new();
    builder.prefix(DRAFT_PREFIX).permissions(fs::Permissions::from_mode(0o666));
    let mut draft = builder.tempfile_in(folder).or_else(|_| {
        fs::create_dir_all(folder)?;
        builder.tempfile_in(folder)
    })?;
    draft.write_all(bytes)?;
    draft.persist(path)?;
    Ok(())
}
