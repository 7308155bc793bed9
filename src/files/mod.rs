//! Reading inputs, and writing outputs whole or not at all.

mod blob;
mod stamp;
pub mod sums;
mod tree;

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

pub use blob::{Blob, Bytes};
pub use stamp::Stamp;
pub use tree::{GENERATED, Tree};

use crate::process;

/// Reads UTF-8 text of at most `limit` bytes, without its byte-order mark.
pub fn read_text(path: &Path, limit: u64) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    ensure!(
        bytes.len() as u64 <= limit,
        "{name} is over the limit of {} MiB; split it",
        limit >> 20
    );
    let text = String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        anyhow!("{name}:{line}: this is not UTF-8 text; save the file as UTF-8")
    })?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

/// The start of a regular file, or nothing if there is none to read.
fn head(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        _ = File::open(path).and_then(|file| file.take(512).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Replaces `path` with `bytes`.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    replace(path, Unchanged::Rewrite, |file| Ok(std::io::Write::write_all(file, bytes.as_ref())?))
}

/// What to do when an output already has the right content.
#[derive(Clone, Copy, PartialEq)]
pub enum Unchanged {
    /// Keep its time, so that build systems redo nothing downstream.
    Keep,
    /// Renew its time, so that it serves as a stamp.
    Rewrite,
}

/// Replaces `path` with what `fill` writes, once all of it is written.
pub fn replace(
    path: &Path,
    unchanged: Unchanged,
    fill: impl FnOnce(&mut File) -> Result<()>,
) -> Result<()> {
    let failed = || format!("cannot write {}", path.display());
    // Renaming over a device such as /dev/null would remove it.
    let replaceable = fs::metadata(path).map_or(true, |old| old.is_file());
    ensure!(replaceable, "{}: it is not a regular file; name a file", failed());
    let folder = folder_of(path);
    fs::create_dir_all(folder).with_context(failed)?;
    let mut draft = tempfile::Builder::new()
        .prefix(".kiln-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
        .with_context(failed)?;
    process::remove_if_killed(draft.path());
    fill(draft.as_file_mut()).with_context(failed)?;
    if unchanged == Unchanged::Rewrite || !Blob::File(draft.path().into()).is_at(path) {
        draft.persist(path).map_err(|error| error.error).with_context(failed)?;
    }
    Ok(())
}

/// Whether `path` is an existing file that one of `others` also names, through any links.
pub fn is_among(path: &Path, others: &[PathBuf]) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(path).is_some_and(|file| others.iter().any(|other| identity(other) == Some(file)))
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The way from `folder` to `path`, by their names alone.
pub fn relative(path: &Path, folder: &Path) -> Result<PathBuf> {
    let (path, folder) = (tidy(&std::path::absolute(path)?), tidy(&std::path::absolute(folder)?));
    let shared = path.components().zip(folder.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| Component::ParentDir);
    Ok(up.chain(path.components().skip(shared)).collect())
}

/// Drops `.` and `name/..` from a path without following links.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => _ = tidied.pop(),
            part => tidied.push(part),
        }
    }
    tidied
}

/// Whether a name from a stored file stays inside the folder that it is joined to.
pub fn stays_inside(name: &str) -> bool {
    !name.is_empty()
        && Path::new(name).components().all(|part| matches!(part, Component::Normal(_)))
}
