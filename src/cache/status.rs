//! The state of a path: cheaply from its metadata, and exactly as a digest.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSegment, ReadCache};
use serde::{Deserialize, Serialize};

use crate::digest::{Digest, Hasher};
use crate::files::Stamp;
use crate::process::Access;

/// From this size on, a file's digest is stored, and a probe alone does not make it worth reading.
pub const LARGE_FILE_SIZE: u64 = 1 << 20;
const HUGE_LIBRARY_SIZE: u64 = 128 << 20;

/// The target, if the path is a symbolic link, and what it leads to. Two equal statuses mean equal
/// content once the first has settled.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Status(Option<PathBuf>, Option<(Kind, Stamp)>);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Kind {
    /// With the owner's permission bits.
    File(u32),
    Directory,
    Special,
}

impl Status {
    pub fn read(path: &Path) -> Self {
        let (mut metadata, mut target) = (fs::symlink_metadata(path), None);
        if metadata.as_ref().is_ok_and(fs::Metadata::is_symlink) {
            (metadata, target) = (fs::metadata(path), fs::read_link(path).ok());
        }
        let node = metadata.ok().map(|metadata| {
            let kind = match metadata.file_type() {
                kind if kind.is_file() => Kind::File(metadata.permissions().mode() & 0o700),
                kind if kind.is_dir() => Kind::Directory,
                _ => Kind::Special,
            };
            (kind, Stamp::from(&metadata))
        });
        Self(target, node)
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.1.map(|(_, stamp)| stamp)
    }

    /// Whether `access` found out only what the entries of the parent directory determine.
    pub fn follows_from_parent(&self, access: Access) -> bool {
        self.0.is_none() && self.relevant_stamp(access).is_none()
    }

    /// True for a dangling link too.
    pub fn exists(&self) -> bool {
        self.0.is_some() || self.1.is_some()
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.1, Some((Kind::Directory, _)))
    }

    pub fn file_size(&self) -> Option<u64> {
        self.1.filter(|(kind, _)| matches!(kind, Kind::File(_))).map(|(_, stamp)| stamp.size())
    }

    /// The stamp, where `access` reveals what it guards. A directory's changes with its entries.
    fn relevant_stamp(&self, access: Access) -> Option<Stamp> {
        match self.1? {
            (Kind::File(_), stamp) if access >= Access::Metadata => Some(stamp),
            (Kind::Directory, stamp) if access == Access::Listing => Some(stamp),
            _ => None,
        }
    }

    /// Whether `access` finds the same in both.
    pub fn matches(&self, other: &Self, access: Access) -> bool {
        let identify = |status: &Self| {
            status
                .1
                .map(|(kind, stamp)| (kind, (access >= Access::Content).then(|| stamp.identity())))
        };
        self.0 == other.0
            && identify(self) == identify(other)
            && self.relevant_stamp(access) == other.relevant_stamp(access)
    }

    pub fn precedes(&self, time: SystemTime, access: Access) -> bool {
        self.relevant_stamp(access).is_none_or(|stamp| stamp.precedes(time))
    }

    pub fn is_settled(&self, time: SystemTime, access: Access) -> bool {
        self.relevant_stamp(access).is_none_or(|stamp| stamp.settled_by(time))
    }

    /// Of all that `access` can learn about `path`, which has this status. It is the same for a
    /// copy of the file.
    pub fn compute_digest(
        &self,
        path: &Path,
        access: Access,
        hash_content: impl FnOnce() -> Option<Digest>,
    ) -> Digest {
        let target = self.0.as_ref().map(|target| target.as_os_str());
        let hasher = Hasher::new("path").value(&(target, self.1.map(|(kind, _)| kind)));
        match (self.1, access) {
            (None | Some((Kind::Special, _)), _) | (_, Access::Link) => hasher,
            (Some((Kind::File(_), stamp)), Access::Metadata) if stamp.size() >= LARGE_FILE_SIZE => {
                hasher.value(&stamp.size())
            }
            (Some((Kind::File(_), _)), _) => hasher.value(&hash_content()),
            (Some((Kind::Directory, _)), Access::Metadata) => hasher,
            (Some((Kind::Directory, _)), _) => hash_directory(hasher, path, access),
        }
        .finish()
    }
}

fn hash_directory(mut hasher: Hasher, path: &Path, access: Access) -> Hasher {
    // Paths below an open directory are recorded with its links resolved.
    for link in path.ancestors().filter_map(|ancestor| fs::read_link(ancestor).ok()) {
        let resolved = path.canonicalize().unwrap_or(link);
        hasher = hasher.bytes(resolved.as_os_str().as_encoded_bytes());
    }
    if access < Access::Listing {
        return hasher;
    }
    let entries = fs::read_dir(path).into_iter().flatten().flatten();
    let mut entries: Vec<_> = entries
        .map(|entry| {
            (entry.file_name(), entry.file_type().ok().map(|it| (it.is_dir(), it.is_file())))
        })
        .filter(|(name, _)| name != "__pycache__")
        .collect();
    entries.sort();
    hasher.value(&entries)
}

/// Two thirds of Triton's library is debug information, which is never loaded.
pub fn hash_file(path: &Path, size: u64) -> Option<Digest> {
    let find_loaded_size = || {
        let headers = ReadCache::new(File::open(path).ok()?);
        let library = ElfFile64::<Endianness, _>::parse(&headers).ok()?;
        let ranges = library.segments().map(|segment| segment.file_range());
        ranges.map(|(offset, length)| offset.saturating_add(length)).max()
    };
    let is_huge_library = size >= HUGE_LIBRARY_SIZE && path.extension() == Some("so".as_ref());
    let limit = is_huge_library.then(find_loaded_size).flatten().unwrap_or(u64::MAX);
    Digest::of_stream(File::open(path).ok()?.take(limit)).ok()
}
