//! `gen-header`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::{Parser, ValueEnum};

use super::paths::OUTPUT_DIRECTORY;
use super::{Exit, Tool};
use crate::bundle::Bundle;
use crate::files::{DirectoryContent, OutputPath, Outputs, OwnedFiles};
use crate::generate;
use crate::tuning::Tuning;

/// Writes the source code that launches a bundle's kernels
#[derive(Parser)]
#[command(
    name = "gen-header",
    after_help = "Example:\n  gen-header bundle --out src && bin2obj bundle --out images.o\n  \
                  cc -Isrc main.c src/layers.c images.o -ldl -lpthread"
)]
pub struct Args {
    /// A bundle, or all its shards
    #[arg(required = true, value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,

    /// The folder to write to
    #[arg(long, short, value_name = "DIR", value_parser = OUTPUT_DIRECTORY)]
    out: OutputPath,

    /// What to write
    #[arg(long, value_enum, default_value_t = Format::C)]
    format: Format,

    /// Pick variants by this file from `smoke-run --tune`
    #[arg(long, value_name = "FILE")]
    tuning: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// NAME.h and NAME.c
    C,
    /// NAME.rs: Rust bindings to the library that the C source is built into
    Rust,
    /// NAME.h: the kernel table that ONNX Runtime loads
    Onnxruntime,
}

impl Tool for Args {
    fn run(self, outputs: &mut Outputs) -> Result<()> {
        if self.tuning.is_some() && self.format != Format::C {
            bail!(Exit::Usage("--tuning goes with --format c, which holds the dispatcher".into()));
        }
        let index = Bundle::open(&self.bundles)?.index;
        let tuning = self.tuning.as_deref().map(Tuning::read).transpose()?;
        let tree = match self.format {
            Format::C => generate::c::generate(&index, tuning.as_ref())?,
            Format::Rust => generate::rust::generate(&index)?,
            Format::Onnxruntime => generate::onnxruntime::generate(&index)?,
        };
        // Libraries and formats share a directory, so no file in it is stale.
        let scope = tree.iter().map(|(name, _)| name).collect();
        let find_owned_files = Box::new(|_: &_| OwnedFiles::new());
        outputs.stage_directory(&self.out, DirectoryContent { tree, scope, find_owned_files });
        Ok(())
    }
}
