//! Recognizes a full `TMPDIR`. Compilers report one in many ways, and some only crash or truncate
//! their output, so their errors cannot be taken at face value.

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use indicatif::HumanBytes;

/// With more than this free, `ENOSPC` came from another file system.
const AMPLE_SPACE: u64 = 1 << 30;
/// One compiler call can need this much, and frees it when it fails.
const LOW_SPACE: u64 = 64 << 20;

/// Callers may reword or discard the error of [`check_space`].
static WAS_FULL: AtomicBool = AtomicBool::new(false);

/// Fails if a program that has just ended, and that printed `log`, ran out of temporary space.
pub fn check_space(log: &[u8]) -> Result<()> {
    let Some(free_bytes) = get_free_bytes().filter(|&bytes| bytes < AMPLE_SPACE) else {
        return Ok(());
    };
    if free_bytes == 0 || mentions_enospc(&String::from_utf8_lossy(log)) {
        WAS_FULL.store(true, Ordering::Relaxed);
        bail!(describe_full_directory());
    }
    Ok(())
}

/// The message to print for a run that failed with `message`.
pub fn explain_failure(message: String) -> String {
    match get_free_bytes() {
        _ if WAS_FULL.load(Ordering::Relaxed) => describe_full_directory(),
        Some(..AMPLE_SPACE) if mentions_enospc(&message) => describe_full_directory(),
        Some(free_bytes @ ..LOW_SPACE) => format!(
            "{message}\n  = note: TMPDIR ({}) has only {} of free space. A compiler that runs out \
             of it may report another cause",
            std::env::temp_dir().display(),
            HumanBytes(free_bytes)
        ),
        _ => message,
    }
}

fn describe_full_directory() -> String {
    format!(
        "cannot write temporary files in {}: No space left on device\n  = help: free some space \
         there, or set TMPDIR to another directory",
        std::env::temp_dir().display()
    )
}

fn mentions_enospc(text: &str) -> bool {
    text.contains("No space left on device")
}

/// 0 if no inode is free; `None` if the file system reports no size.
fn get_free_bytes() -> Option<u64> {
    let path = CString::new(std::env::temp_dir().into_os_string().into_vec()).ok()?;
    // SAFETY: the structure is plain data that `statvfs` fills, and `path` ends in NUL.
    let (status, is_root) = unsafe {
        let mut status: libc::statvfs = std::mem::zeroed();
        (libc::statvfs(path.as_ptr(), &mut status) == 0)
            .then_some((status, libc::geteuid() == 0))?
    };
    let free_blocks = if is_root { status.f_bfree } else { status.f_bavail };
    if status.f_files > 0 && status.f_ffree == 0 {
        return Some(0);
    }
    (status.f_blocks > 0).then(|| free_blocks.saturating_mul(status.f_frsize))
}
