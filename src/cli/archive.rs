//! `archive`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

use super::Tool;
use super::paths::OUTPUT_FILE;
use crate::files::{Blob, OutputPath, Outputs, Unchanged};
use crate::pack;

/// Writes a static library with its symbol index, the same on every machine
#[derive(Parser)]
#[command(name = "archive", after_help = "Example:\n  archive images.o layers.o --out liblayers.a")]
pub struct Args {
    /// ELF objects, in the order that the library keeps
    #[arg(required = true, value_name = "OBJECT")]
    objects: Vec<PathBuf>,

    /// The library to write; nothing of an earlier one is kept
    #[arg(long, short, value_name = "FILE", value_parser = OUTPUT_FILE)]
    out: OutputPath,
}

impl Tool for Args {
    fn run(self, outputs: &mut Outputs) -> Result<()> {
        let member = |path: PathBuf| (path.display().to_string(), Blob::File(path));
        let members: Vec<_> = self.objects.into_iter().map(member).collect();
        outputs.stage_file(&self.out, Unchanged::Keep, |file| pack::archive(&members, file))
    }
}
