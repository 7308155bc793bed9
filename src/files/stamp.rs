//! What the file system says about a file, as evidence that its content has not changed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// Includes the change time, which no program can set, so a forged `mtime` fools nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl From<&fs::Metadata> for Stamp {
    fn from(file: &fs::Metadata) -> Self {
        Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed: (file.ctime(), file.ctime_nsec()),
        }
    }
}

impl Stamp {
    /// `None` if there is no such file.
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().as_ref().map(Self::from)
    }

    /// The device and the inode.
    pub fn identity(&self) -> (u64, u64) {
        (self.device, self.inode)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Whether the last change came before `time`.
    pub fn precedes(&self, time: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let since_epoch = Duration::from_secs(seconds.unsigned_abs())
            + Duration::from_nanos(nanoseconds.unsigned_abs());
        UNIX_EPOCH + since_epoch < time
    }

    /// Whether any write after `time` must change this stamp, given how coarsely file clocks tick.
    pub fn settled_by(&self, time: SystemTime) -> bool {
        let whole_seconds = self.changed.1 == 0;
        self.precedes(time - Duration::from_millis(if whole_seconds { 2000 } else { 10 }))
    }
}
