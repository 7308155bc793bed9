//! The command line of `kiln compile-triton`.

use std::io::Cursor;
use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexSet;

use super::Exit;
use super::common::{DefaultCacheOptions, JobsOption, ToolchainOption};
use super::paths::OUTPUT_FILE;
use crate::compile::{self, Share};
use crate::files::{OutputPath, Outputs};
use crate::generate::onnxruntime;
use crate::model::Target;
use crate::pack::{self, Arch};

/// Builds ONNX Runtime's Triton kernels, in place of its compile_triton.py
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  kiln compile-triton --script_files softmax.py --header infos.h \
    --obj_file infos.a --target gfx942"
)]
pub struct Args {
    /// Python files that define get_function_table()
    #[arg(long = "script_files", alias = "script-files", value_name = "F", required = true, num_args = 1..)]
    script_files: Vec<PathBuf>,

    /// The C++ header to write
    #[arg(long, value_name = "H", default_value = "triton_kernel_infos.h", value_parser = OUTPUT_FILE)]
    header: OutputPath,

    /// The static library to write
    #[arg(
        long = "obj_file",
        alias = "obj-file",
        value_name = "A",
        default_value = "triton_kernel_infos.a",
        value_parser = OUTPUT_FILE
    )]
    obj_file: OutputPath,

    /// Accepted and unused, as by the script
    #[arg(long = "ort_root", alias = "ort-root", value_name = "DIR")]
    ort_root: Option<PathBuf>,

    /// The GPUs to compile for: any of NVIDIA's, or one of AMD's
    #[arg(
        long = "target",
        value_name = "T",
        value_delimiter = ',',
        default_value = "sm_80,sm_90a"
    )]
    targets: Vec<Target>,

    /// The machine that will run the program: x86_64 or aarch64
    #[arg(long, default_value_t = Arch::HOST)]
    arch: Arch,

    #[command(flatten)]
    jobs: JobsOption,

    #[command(flatten)]
    cache: DefaultCacheOptions,

    #[command(flatten)]
    toolchain: ToolchainOption,
}

impl Args {
    pub fn run(self, outputs: &mut Outputs) -> Result<()> {
        let targets = Vec::from_iter(IndexSet::<Target>::from_iter(self.targets));
        onnxruntime::check_targets(&targets).map_err(|error| Exit::Usage(error.to_string()))?;

        let (toolchain, cache, jobs) =
            (self.toolchain.load()?, self.cache.open(outputs)?, self.jobs.start()?);
        let (plan, rows) =
            compile::triton::table::plan(&self.script_files, &targets, &toolchain, &cache, &jobs)?;
        let compile::Output { bundle, files_read, .. } =
            compile::compile(&plan, Share::ALL, &toolchain, &cache, &jobs)?;
        outputs.add_inputs(files_read);
        let mut entries = onnxruntime::entries(&bundle.index)?;
        for (entry, row) in entries.iter_mut().zip(rows) {
            (entry.name, entry.group) = (row.name, row.group);
        }
        let header = onnxruntime::header(&entries)?;

        let options = pack::Options { arch: self.arch, ..Default::default() };
        let (mut object, mut archive) = (Vec::new(), Cursor::new(Vec::new()));
        pack::embed_files(&onnxruntime::images(&bundle)?, &options, &mut object)?;
        pack::archive(&[(format!("{}.o", plan.name), object.into())], &mut archive)?;
        outputs.stage_bytes(&self.header, header)?;
        outputs.stage_bytes(&self.obj_file, archive.get_ref())
    }
}
