//! Checks every hash of a build or a bundle.

use std::path::Path;

use anyhow::{Result, ensure};

use super::SUMS_FILE;
use crate::bundle::{self, Bundle, Index};
use crate::files::{self, Blob};

/// Returns how many files were checked.
pub fn verify(folder: &Path) -> Result<usize> {
    let bundle = bundle::locate(folder);
    let check_bundle = || Ok(Bundle::open(std::slice::from_ref(&bundle))?.tree()?.iter().count());
    if bundle != folder.join(bundle::FOLDER_IN_BUILD) {
        return check_bundle();
    }
    let listed = files::sums::read(&folder.join(SUMS_FILE))?;
    let fault = |(name, digest): &(String, _)| match Blob::File(folder.join(name)).digest() {
        Ok(actual) if actual == *digest => None,
        Ok(_) => Some(format!("\n  {name} has changed")),
        Err(error) => Some(format!("\n  {name}: {}", error.root_cause())),
    };
    let faults: String = listed.iter().filter_map(fault).collect();
    ensure!(
        faults.is_empty(),
        "{} does not match its {SUMS_FILE}; build it again{faults}",
        folder.display()
    );
    // The list ends with the library, so a list that was cut short lacks it.
    let library = format!("lib/lib{}.so", Index::read(&bundle)?.name);
    ensure!(
        listed.iter().any(|(name, _)| *name == library),
        "{SUMS_FILE} does not list {library}; build {} again",
        folder.display()
    );
    check_bundle().map(|_: usize| listed.len())
}
