//! The command line of `kiln`.

mod build;
mod completions;
mod inspect;
mod merge;

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};

use super::Tool;
use crate::files::Outputs;
use crate::process::Helper;
use crate::{compile, manifest, pipeline, smoke};

/// Builds Triton, CUDA, HIP and CPU kernels into a native library, and tests it
#[derive(Parser)]
#[command(
    name = "kiln",
    after_help = "Example:\n  kiln toolchain install compilers\n  kiln test kernels.yaml --out out --toolchain compilers/toolchain.yaml"
)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Build a header and libraries from a manifest; it needs no GPU
    #[command(after_help = "Example:\n  kiln build kernels.yaml --out out --target sm_90a")]
    Build(build::Args),

    /// Build, write the test cases, and run them
    #[command(after_help = "Example:\n  kiln test kernels.yaml --out out --bench")]
    Test {
        #[command(flatten)]
        build: build::Args,
        #[command(flatten)]
        run: Box<super::smoke_run::Options>,
    },

    /// Show a build's variants, with their conditions, registers, spills and sizes
    #[command(after_help = "Example:\n  kiln inspect out")]
    Inspect(inspect::Args),

    /// Check every hash of a build
    #[command(after_help = "Example:\n  kiln verify out")]
    Verify {
        /// The folder that `kiln build` wrote, or a bundle
        out: PathBuf,
    },

    /// Install pinned compilers, or describe this machine's
    Toolchain(super::toolchain::Args),

    /// Write a manifest from the Triton launches of a Python run
    Record(super::record::Args),

    /// Stand in for ONNX Runtime's compile_triton.py
    CompileTriton(super::compile_triton::Args),

    /// Join shards into one bundle
    #[command(after_help = "Example:\n  kiln merge shard0 shard1 --out bundle")]
    Merge(merge::Args),

    /// Print the JSON Schema of manifests, for editors
    #[command(after_help = "Example:\n  kiln schema > kernels.schema.json")]
    Schema,

    /// Print a shell's completions
    #[command(
        after_help = "Example:\n  kiln completions bash > ~/.local/share/bash-completion/completions/kiln"
    )]
    Completions(completions::Args),
}

impl Tool for Args {
    const HELPERS: &[Helper] = &[compile::cfamily::NVRTC, smoke::WORKER];

    fn run(self, outputs: &mut Outputs) -> Result<()> {
        match self.command {
            Command::Build(build) => build.run(false, outputs),
            Command::Test { build, run } => {
                let tuning = run.read_tuning()?;
                build.run(true, outputs)?;
                run.run(&build.out.path, tuning, outputs)
            }
            Command::Inspect(inspect) => inspect.run(),
            Command::Verify { out } => {
                let count = pipeline::verify::verify(&out)?;
                outputs.add_input_source(move |_| pipeline::ownership::list_build_files(&out));
                say(&format!("all {count} files match their hashes"));
                Ok(())
            }
            Command::Toolchain(it) => it.run().map(|paths| outputs.add_existing_results(paths)),
            Command::Record(record) => record.run(outputs),
            Command::CompileTriton(table) => table.run(outputs),
            Command::Merge(merge) => merge.run(outputs),
            Command::Schema => super::print(manifest::SCHEMA),
            Command::Completions(completions) => completions.run(),
        }
    }
}

/// Tells a person at a terminal, and keeps logs quiet.
fn say(news: &str) {
    if std::io::stderr().is_terminal() {
        eprintln!("{news}");
    }
}
