//! Turns a bundle's tests into cases with data, and writes the C program that runs them.

mod call;
mod coverage;
mod data;
mod program;
mod reference;

use std::path::Path;

use anyhow::{Context, Result};

use call::Call;
use data::Data;

use crate::bundle::Bundle;
use crate::cache::Cache;
use crate::cases::{self, Cases};
use crate::files::Tree;
use crate::process::Jobs;
use crate::toolchain::Toolchain;

/// References run in `source_directory`, which is the manifest's, or else from the bundle's copies.
pub fn generate(
    bundle: &Bundle,
    source_directory: Option<&Path>,
    toolchain: &Toolchain,
    cache: &Cache,
    jobs: &Jobs,
) -> Result<Tree> {
    let index = &bundle.index;
    let mut data = Data::default();
    let calls = Call::all(index, &mut data)?;
    for call in &calls {
        coverage::require_serving_variant(call).with_context(|| call.whereabouts.clone())?;
    }
    let computed =
        reference::compute(bundle, source_directory, &calls, &mut data, toolchain, cache, jobs)?;
    coverage::require_changed_outputs(&calls, &computed, &data)?;
    let cases = calls
        .iter()
        .zip(&computed)
        .map(|(call, computed)| call.to_case(computed).with_context(|| call.whereabouts.clone()));
    let cases = Cases::new(index, cases.collect::<Result<_>>()?);

    let mut tree = data.used_by(&cases);
    tree.add(cases::LIST_FILE, cases.to_string());
    tree.add(format!("{}_harness.c", index.name), program::generate(index, &cases)?);
    Ok(tree)
}
