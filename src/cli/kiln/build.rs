//! `kiln build`, which is also the first half of `kiln test`.

use std::time::Instant;

use anyhow::Result;

use crate::bundle::{FOLDER_IN_BUILD, INDEX_FILE};
use crate::cli::common::DefaultCacheOptions;
use crate::cli::compile_kernel;
use crate::cli::paths::OUTPUT_DIRECTORY;
use crate::files::{OutputPath, Outputs};
use crate::generate::ops::Framework;
use crate::pipeline::{self, Receipt, Request};

#[derive(clap::Args)]
#[group(id = "build")]
pub struct Args {
    /// The folder for include/, lib/, bundle/ and SHA256SUMS
    #[arg(long, value_parser = OUTPUT_DIRECTORY)]
    pub out: OutputPath,

    #[command(flatten)]
    compile: compile_kernel::Options,

    /// Store the images with zstd; programs that link the static library then need -lzstd
    #[arg(long)]
    compress: bool,

    #[command(flatten)]
    tuning: super::merge::TuningOptions,

    /// Also build this framework's operators, in OUT/ops/FRAMEWORK
    #[arg(long = "op", value_name = "FRAMEWORK", value_delimiter = ',')]
    frameworks: Vec<Framework>,

    #[command(flatten)]
    cache: DefaultCacheOptions,
}

impl Args {
    pub fn run(&self, with_tests: bool, outputs: &mut Outputs) -> Result<()> {
        // With tests, their reports are still to come.
        let commit = if with_tests { Outputs::commit } else { Outputs::finish };
        let out = &self.out.path;
        let started = Instant::now();
        let request = Request {
            manifest: self.compile.manifest.clone(),
            overrides: self.compile.overrides(),
            compress: self.compress,
            tuning: self.tuning.tuning.clone(),
            prune: self.tuning.prune,
            frameworks: self.frameworks.clone(),
            with_tests,
        };
        let (cache, toolchain) = (self.cache.open(outputs)?, self.compile.toolchain.load()?);
        let receipt = Receipt::new(&request, out, &toolchain, &cache)?;
        if !self.compile.wants_depfile()
            && let Some(paths) = receipt.get_current_paths()
        {
            outputs.add_inputs(paths.inputs);
            outputs.add_existing_results(paths.outputs);
            commit(outputs)?;
            super::say(&format!("{} is up to date", out.display()));
            return Ok(());
        }

        let built = pipeline::build(&request, &toolchain, &cache, &self.compile.jobs.start()?)?;
        toolchain.findings().inspect(|found| super::say(found));
        let index_path = out.join(FOLDER_IN_BUILD).join(INDEX_FILE);
        self.compile.add_dependencies(
            &index_path,
            &built.files_read,
            &toolchain,
            &cache,
            outputs,
        )?;
        outputs.stage_directory(&self.out, pipeline::to_directory_content(built.tree.clone()));
        commit(outputs)?;
        receipt.keep(&built.tree);
        let seconds = started.elapsed().as_secs_f64();
        super::say(&format!("built {} in {seconds:.2} s", out.display()));
        Ok(())
    }
}
