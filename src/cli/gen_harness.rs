//! `gen-harness`: writes a bundle's test cases, and a C program that runs them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;

use super::Tool;
use super::common::{CacheOptions, JobsOption, ToolchainOption};
use super::paths::OUTPUT_DIRECTORY;
use crate::bundle::Bundle;
use crate::files::{DirectoryContent, OutputPath, Outputs};
use crate::generate;
use crate::pipeline::ownership::find_test_files;

/// Writes test cases with expected values, and a C program that runs them
#[derive(Parser)]
#[command(
    name = "gen-harness",
    after_help = "Example:\n  gen-harness out/bundle --out out/tests\n  cc out/tests/layers_harness.c out/lib/liblayers.a -ldl -lpthread -o out/tests/harness"
)]
pub struct Args {
    /// A bundle, or all the shards of one
    #[arg(required = true, value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,

    /// The folder for cases.txt, data/ and NAME_harness.c
    #[arg(long, value_name = "DIR", value_parser = OUTPUT_DIRECTORY)]
    out: OutputPath,

    /// The manifest's directory, where references then run beside their data files [default: the
    /// working directory if it has the bundle's test files; else they run from the bundle's copies]
    #[arg(long, value_name = "DIR")]
    sources: Option<PathBuf>,

    #[command(flatten)]
    toolchain: ToolchainOption,

    #[command(flatten)]
    jobs: JobsOption,

    #[command(flatten)]
    cache: CacheOptions,
}

impl Tool for Args {
    fn run(self, outputs: &mut Outputs) -> Result<()> {
        let bundle = Bundle::open(&self.bundles)?;
        let (toolchain, cache) = (self.toolchain.load()?, self.cache.open(outputs)?);
        let is_here = |(name, digest): (&String, _)| {
            cache.inputs.digest(name.as_ref()).as_ref() == Some(digest)
        };
        let find_sources =
            || bundle.index.tests.files.iter().all(is_here).then_some(Path::new("."));
        let sources = self.sources.as_deref().or_else(find_sources);
        let tree =
            generate::harness::generate(&bundle, sources, &toolchain, &cache, &self.jobs.start()?)?;
        let (scope, find_owned_files) = ("tests".to_owned(), Box::new(find_test_files));
        outputs.stage_directory(&self.out, DirectoryContent { tree, scope, find_owned_files });
        Ok(())
    }
}
