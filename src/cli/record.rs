//! The command line of `kiln record`.

use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Result;

use super::common::parse_size;
use crate::cache::Inputs;
use crate::files::Outputs;
use crate::manifest::{self, Overrides};
use crate::model::Target;
use crate::record::{self, Options};
use crate::yaml;

/// Write a manifest from the Triton launches of a Python program, or add them to one
#[derive(clap::Args, Debug)]
#[command(after_help = "Example:\n  kiln record --out kernels.yaml -- python model.py")]
pub struct Args {
    /// The manifest; the calls and any saved data go in a folder beside it, NAME.recorded
    #[arg(long, value_name = "MANIFEST")]
    out: PathBuf,

    /// A target to write [default: the device that the program runs on]
    #[arg(long = "target", value_name = "TARGET", value_delimiter = ',')]
    targets: Vec<Target>,

    /// Store the tensors of each test, including any weights, so that `kiln test` can compare outputs
    #[arg(long)]
    save_data: bool,

    /// With --save-data, store a call's tensors only if they total at most this size
    #[arg(long, value_name = "SIZE", default_value = "4M", value_parser = parse_size)]
    max_data: u64,

    /// The program and its arguments
    #[arg(value_name = "COMMAND", required = true, last = true)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, outputs: &mut Outputs) -> Result<()> {
        let check = |text: &str| {
            let document = yaml::parse(self.out.display().to_string(), text.to_owned())?;
            manifest::plan(&document, &self.out, &Overrides::default(), &Inputs::default())
                .map(drop)
        };
        let outcome = record::record(&Options {
            manifest: &self.out,
            command: &self.command,
            targets: &self.targets,
            save_data: self.save_data,
            max_data: self.max_data,
            check: &check,
        })?;
        let mut stderr = std::io::stderr();
        outcome.warnings.iter().for_each(|warning| _ = writeln!(stderr, "warning: {warning}"));
        if stderr.is_terminal() {
            _ = writeln!(stderr, "kernels in {}: {}", self.out.display(), outcome.kernels);
        }
        if outputs.get_sums_path().is_some() {
            let plan = manifest::load(&self.out, &Overrides::default(), &Inputs::default())?;
            outputs.add_inputs(plan.files_read.iter().map(|file| plan.folder.join(file)));
        }
        outputs.add_existing_results(outcome.written);
        Ok(())
    }
}
