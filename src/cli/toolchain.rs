//! The command line of `kiln toolchain`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;

use crate::toolchain::Toolchain;
use crate::toolchain::install::{self, CudaVersion};

/// Installs the pinned compilers, or describes this machine's
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kiln toolchain install .toolchain")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Installs Triton, CUDA's compilers and NumPy with pip, and writes DIR/toolchain.yaml
    #[command(after_help = "Example:\n  kiln toolchain install .toolchain\n  \
                            export KILN_TOOLCHAIN=$PWD/.toolchain/toolchain.yaml")]
    Install {
        /// The folder to install into; it takes about 1.3 GB
        #[arg(value_name = "DIR")]
        folder: PathBuf,

        /// The Python to build a new environment on [default: the first on PATH that fits]
        #[arg(long, value_name = "PROGRAM")]
        python: Option<PathBuf>,

        /// CUDA's major version. Images from 13 need driver 580; 12 serves older drivers, but has
        /// NVRTC and no nvcc [default: the one in DIR, or else 13]
        #[arg(long, value_name = "VERSION", value_parser = ["12", "13"])]
        cuda: Option<String>,
    },
    /// Prints the compilers that a build with no toolchain file uses, as a toolchain file
    #[command(after_help = "Example:\n  kiln toolchain detect > toolchain.yaml")]
    Detect,
}

impl Args {
    pub fn run(self) -> Result<Vec<PathBuf>> {
        match self.action {
            Action::Install { folder, python, cuda } => {
                let cuda =
                    cuda.map(|it| if it == "12" { CudaVersion::V12 } else { CudaVersion::V13 });
                Ok(vec![install::install(&folder, python.as_deref(), cuda)?])
            }
            Action::Detect => super::print(&Toolchain::default().describe()).map(|()| Vec::new()),
        }
    }
}
