//! The status of every input of a run, which a later run can check without reading a file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::status::Status;
use crate::process::Access;

/// A directory that has changed more recently than this will probably change again soon.
const STABLE_AGE: Duration = Duration::from_secs(60);

type Row = (PathBuf, Access, Status);

/// While it is current, no input of the run that took it has changed.
#[derive(Serialize, Deserialize)]
pub struct Snapshot(Vec<Row>);

impl Snapshot {
    /// Half of the paths are missing ones that a compiler probed. The stamp of a directory that has
    /// not changed since before `start_time` replaces all of those in it.
    pub(super) fn new(rows: Vec<Row>, start_time: SystemTime) -> Self {
        let mut statuses: HashMap<&Path, Status> = HashMap::new();
        let (mut kept, mut parents) = (Vec::new(), HashMap::new());
        for row @ (path, access, status) in &rows {
            let ancestors =
                path.ancestors().skip(1).filter(|_| status.follows_from_parent(*access));
            let mut ancestors = ancestors.map(|ancestor| {
                (
                    ancestor,
                    statuses.entry(ancestor).or_insert_with(|| Status::read(ancestor)).clone(),
                )
            });
            let is_stable = |(_, status): &(_, Status)| {
                status.is_directory() && status.is_settled(start_time - STABLE_AGE, Access::Listing)
            };
            match ancestors.find(|(_, status)| status.exists()).filter(is_stable) {
                // `..` is an entry of no directory.
                Some((parent, status)) if path.file_name().is_some() => {
                    parents.insert(parent, status);
                }
                _ => kept.push(row.clone()),
            }
        }
        kept.extend(
            parents.into_iter().map(|(path, status)| (path.into(), Access::Listing, status)),
        );
        Self(kept)
    }

    pub fn is_current(&self) -> bool {
        self.0.iter().all(|(path, access, status)| Status::read(path).matches(status, *access))
    }

    /// They include every regular file that the run read.
    pub fn into_paths(self) -> Vec<PathBuf> {
        self.0.into_iter().map(|(path, ..)| path).collect()
    }
}
