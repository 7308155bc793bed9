//! `kiln merge`.

use std::path::PathBuf;

use anyhow::Result;

use crate::bundle::Bundle;
use crate::cli::paths::OUTPUT_DIRECTORY;
use crate::files::{OutputPath, Outputs};
use crate::tuning::Tuning;

#[derive(clap::Args)]
pub struct Args {
    /// All the shards of one bundle, or a whole one
    #[arg(required = true, value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,

    /// The merged bundle's folder
    #[arg(long, value_name = "BUNDLE", value_parser = OUTPUT_DIRECTORY)]
    out: OutputPath,

    #[command(flatten)]
    tuning: TuningOptions,
}

#[derive(clap::Args)]
pub struct TuningOptions {
    /// A file from `smoke-run --tune`, which says which variants are fastest
    #[arg(long, value_name = "F")]
    pub tuning: Option<PathBuf>,

    /// Drop the variants that never win and that no call needs
    #[arg(long, requires = "tuning")]
    pub prune: bool,
}

impl Args {
    pub fn run(self, outputs: &mut Outputs) -> Result<()> {
        let mut bundle = Bundle::open(&self.bundles)?;
        if let Some(path) = &self.tuning.tuning {
            crate::pipeline::apply_tuning(&Tuning::read(path)?, self.tuning.prune, &mut bundle)?;
        }
        outputs.stage_directory(&self.out, bundle.to_directory_content()?);
        Ok(())
    }
}
