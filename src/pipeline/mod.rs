//! Chains the steps from a manifest to a folder that holds the library.

mod library;
pub mod ownership;
mod receipt;
pub mod verify;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

pub use receipt::Receipt;

use crate::bundle::{Bundle, FOLDER_IN_BUILD};
use crate::cache::Cache;
use crate::compile::{self, Share};
use crate::files::{self, DirectoryContent, Tree};
use crate::generate::harness;
use crate::generate::ops::{self, Framework};
use crate::manifest::{self, Overrides};
use crate::process::Jobs;
use crate::toolchain::Toolchain;
use crate::toolchain::host::HostCompiler;
use crate::tuning::Tuning;

pub const SUMS_FILE: &str = "SHA256SUMS";
const TESTS_FOLDER: &str = "tests";
const JOURNAL_SCOPE: &str = "build";

#[derive(Debug, Serialize)]
pub struct Request {
    pub manifest: PathBuf,
    pub overrides: Overrides,
    pub compress: bool,
    pub tuning: Option<PathBuf>,
    pub prune: bool,
    pub frameworks: Vec<Framework>,
    pub with_tests: bool,
}

pub struct Built {
    pub tree: Tree,
    /// From the manifest's folder.
    pub files_read: BTreeSet<PathBuf>,
}

pub fn build(
    request: &Request,
    toolchain: &Toolchain,
    cache: &Cache,
    jobs: &Jobs,
) -> Result<Built> {
    let plan = manifest::load(&request.manifest, &request.overrides, &cache.inputs)?;
    let tuning = request
        .tuning
        .as_deref()
        .inspect(|path| _ = cache.inputs.watch(path))
        .map(Tuning::read)
        .transpose()?;
    let compiled = compile::compile(&plan, Share::ALL, toolchain, cache, jobs);
    let compile::Output { mut bundle, mut files_read } = compiled?;
    drop(plan);
    if let Some(tuning) = &tuning {
        apply_tuning(tuning, request.prune, &mut bundle)?;
    }
    files_read.extend(request.tuning.as_deref().map(std::path::absolute).transpose()?);

    let host = HostCompiler { toolchain, cache };
    let (library, tests) = crate::process::both(
        || library_and_ops(&bundle, tuning.as_ref(), request, &host, jobs),
        || {
            request
                .with_tests
                .then(|| {
                    harness::generate(
                        &bundle,
                        Some(files::folder_of(&request.manifest)),
                        toolchain,
                        cache,
                        jobs,
                    )
                })
                .transpose()
        },
    );
    let mut tree = library?;
    tree.nest(TESTS_FOLDER, tests?.unwrap_or_default());
    tree.add(ownership::RECORD_FILE, ownership::format_record(&tree)?);
    tree.nest(FOLDER_IN_BUILD, bundle.tree()?);
    let format_line = |(name, _)| Ok(files::sums::line(name, tree.get_digest(name)?));
    let sums = tree.iter().map(format_line).collect::<Result<String>>()?;
    tree.add(SUMS_FILE, sums);
    Ok(Built { tree, files_read })
}

pub fn apply_tuning(tuning: &Tuning, prune: bool, bundle: &mut Bundle) -> Result<()> {
    tuning.check(&bundle.index)?;
    if prune { tuning.prune(&mut bundle.index) } else { Ok(()) }
}

fn library_and_ops(
    bundle: &Bundle,
    tuning: Option<&Tuning>,
    request: &Request,
    host: &HostCompiler,
    jobs: &Jobs,
) -> Result<Tree> {
    let mut tree = library::build(bundle, tuning, request.compress, host, jobs)?;
    let packages = jobs.map(&request.frameworks, |framework| {
        ops::build(&bundle.index, *framework, &tree, request.compress, host)
    })?;
    for (framework, package) in request.frameworks.iter().zip(packages) {
        tree.nest(&format!("ops/{framework}"), package);
    }
    Ok(tree)
}

/// A build's files as an output that replaces any earlier build.
pub fn to_directory_content(tree: Tree) -> DirectoryContent {
    DirectoryContent {
        tree,
        scope: JOURNAL_SCOPE.to_owned(),
        find_owned_files: Box::new(ownership::find_build_files),
    }
}
