//! CUDA through nvcc: to PTX, which tells the entries' symbols and can be cleaned, then to a cubin.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::cached::{Product, Vendor};
use super::ptx;
use super::workspace::{Workspace, generated};
use crate::compile::backend::Context;
use crate::model::ImageKind;
use crate::plan::Job;
use crate::toolchain::Tool;
use crate::toolchain::cuda::Cuda;

pub struct Nvcc;

impl Vendor for Nvcc {
    fn locate_tools(&self, context: &Context, _: &Job) -> Result<Vec<PathBuf>> {
        let cuda = Cuda::of(context.toolchain)?;
        let cc = context.toolchain.path(Tool::Cc)?;
        Ok(vec![cuda.program("nvcc")?, cuda.include_folder().into(), cc.into()])
    }

    fn compile(&self, workspace: &mut Workspace) -> Result<Product> {
        let (context, translation) = (workspace.context, workspace.translation);
        let (job, cuda) = (translation.job(), Cuda::of(context.toolchain)?);
        let (nvcc, cc) = (cuda.program("nvcc")?, context.toolchain.path(Tool::Cc)?);
        let own = [&job.recipe.source].into_iter().chain(&job.recipe.includes);
        own.map(PathBuf::as_path).chain([cc]).try_for_each(|path| check_path(job, path))?;
        let command = |phase: &str, output: &str| {
            let mut command = workspace.command(&nvcc);
            command.arg(phase).arg(format!("-arch={}", job.target)).arg("-ccbin").arg(cc);
            command.args(job.recipe.line_info.then_some("-lineinfo"));
            command.args(["-o", &generated(output)]);
            command
        };
        let headers = cuda.root.join(cuda.include_folder());
        let mut front = command("-ptx", "unit.ptx");
        front.args(["-Xcompiler", "-Wno-builtin-macro-redefined"]);
        // For `__FILE__`. gcc resolves the links on the way to a system header.
        for path in [headers.clone(), headers.canonicalize().unwrap_or(headers.clone())] {
            check_path(job, &path)?;
            let map = format!("\\\"-fmacro-prefix-map={}=cuda/include\\\"", path.display());
            front.args(["-Xcompiler", &map]);
        }
        // The names of anonymous namespaces are seeded with this path.
        front.args(["-Xcicc", "--orig_src_path_name,unit", "-x", "cu"]);
        front.args(workspace.source_arguments(&translation.ending_with_addresses())?);
        // Nix's nvcc knows only its own package, and not the root that joins it with the headers.
        if cuda.root != Path::new("/usr") {
            front.arg("-I").arg(&headers).arg("-isystem").arg(headers.join("cccl"));
        }
        workspace.run("nvcc", &mut front)?;

        let (symbols, ptx) =
            ptx::take_addresses(&workspace.read_text("unit.ptx")?, translation.entries.len())
                .context("nvcc did not name an entry")?;
        let cleaned =
            workspace.write("clean.ptx", ptx::without_folders(&ptx, context.folder, cuda.root))?;
        workspace
            .run("ptxas", command("-cubin", "unit.cubin").args(&job.recipe.flags).arg(cleaned))?;
        Ok(Product::single(ImageKind::Cubin, workspace.read("unit.cubin")?, symbols))
    }
}

/// nvcc splits arguments at commas, and hands them to a shell between double quotes.
fn check_path(job: &Job, path: &Path) -> Result<()> {
    if !path.to_string_lossy().contains(['$', '`', '"', '\\', ',', '\n']) {
        return Ok(());
    }
    Err(job.place("source").error(
        format!("nvcc cannot take the path {}", path.display()),
        "rename it without any of $ ` \" \\ , or use `compiler: nvrtc`",
    ))
}
