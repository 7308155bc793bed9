//! A small process that outlives this one just long enough to stop its compilers and remove its
//! temporary files. It waits for a pipe to close, so it works after SIGKILL too.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{BufRead, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::Helper;

pub const REAPER: Helper = Helper { name: "reaper", main: reap };

const WATCH: u8 = b'+';
const FORGET: u8 = b'-';
const REMOVE: u8 = b'/';
const ALL_DONE: u8 = b'.';

static SCRATCH_PREFIX: LazyLock<String> = LazyLock::new(|| format!("kiln-{}-", std::process::id()));
static RUNNING: Mutex<Option<Child>> = Mutex::new(None);

fn running() -> MutexGuard<'static, Option<Child>> {
    RUNNING.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(super) fn start() -> Result<()> {
    let mut reaper = running();
    // A unit-test binary has no helpers to start.
    if reaper.is_none() && !cfg!(test) {
        let mut command = REAPER.command();
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        *reaper =
            Some(command.spawn().context("cannot start a helper process; is /proc mounted?")?);
    }
    Ok(())
}

fn send(order: u8, subject: &[u8]) {
    if let Some(pipe) = running().as_mut().and_then(|reaper| reaper.stdin.as_mut()) {
        _ = pipe.write_all(&[&[order], subject, &[0]].concat());
    }
}

pub(super) fn watch(group: u32) {
    send(WATCH, group.to_string().as_bytes());
}

pub(super) fn forget(group: u32) {
    send(FORGET, group.to_string().as_bytes());
}

/// Has a temporary file or folder of ours removed if this process dies before [`shut_down`].
pub fn remove_if_killed(path: &Path) {
    if start().is_ok() {
        send(REMOVE, path.as_os_str().as_bytes());
    }
}

/// A temporary folder, removed on drop or when this process dies.
pub fn scratch() -> Result<TempDir> {
    let folder = tempfile::Builder::new().prefix(&*SCRATCH_PREFIX).tempdir_in(temporary_root());
    let folder = folder.context("cannot create a temporary folder; check TMPDIR and free space")?;
    remove_if_killed(folder.path());
    Ok(folder)
}

/// With its links resolved, so that the tracer sees one name for a scratch file.
pub(super) fn temporary_root() -> &'static Path {
    static ROOT: LazyLock<PathBuf> =
        LazyLock::new(|| env::temp_dir().canonicalize().unwrap_or_else(|_| env::temp_dir()));
    &ROOT
}

/// Whether `path` is in a directory that [`scratch`] made.
pub(super) fn is_in_scratch(path: &Path) -> bool {
    let below_root = path.strip_prefix(temporary_root());
    below_root.is_ok_and(|rest| rest.as_os_str().as_bytes().starts_with(SCRATCH_PREFIX.as_bytes()))
}

/// Ends the reaper at a normal exit.
pub fn shut_down() {
    send(ALL_DONE, &[]);
    if let Some(mut reaper) = running().take() {
        _ = reaper.wait();
    }
}

pub(super) fn kill_group(group: u32) {
    // SAFETY: sending a signal touches no memory.
    unsafe { libc::killpg(group.cast_signed(), libc::SIGKILL) };
}

fn reap() -> Result<()> {
    let (mut groups, mut paths) = (BTreeSet::new(), Vec::new());
    for message in std::io::stdin().lock().split(0).map_while(Result::ok) {
        let group = |digits| String::from_utf8_lossy(digits).parse::<u32>();
        match message.split_first() {
            Some((&WATCH, digits)) => _ = groups.insert(group(digits)?),
            Some((&FORGET, digits)) => _ = groups.remove(&group(digits)?),
            Some((&REMOVE, path)) => paths.push(OsStr::from_bytes(path).to_owned()),
            _ => paths.clear(),
        }
    }
    groups.into_iter().for_each(kill_group);
    for path in paths {
        _ = fs::remove_dir_all(&path).or_else(|_| fs::remove_file(&path));
    }
    Ok(())
}
