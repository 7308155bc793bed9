//! HIP through clang.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use object::{Object, ObjectSymbol, RelocationTarget, SymbolKind};

use super::cached::{Product, Vendor};

use super::translation::ADDRESS;
use super::workspace::{Workspace, generated};
use crate::compile::backend::Context;
use crate::model::ImageKind;
use crate::plan::Job;
use crate::toolchain::{Tool, rocm};

pub struct Hip;

impl Vendor for Hip {
    fn locate_tools(&self, context: &Context, job: &Job) -> Result<Vec<PathBuf>> {
        let toolchain = context.toolchain;
        let (clang, root) = (toolchain.path(Tool::Clang)?, toolchain.path(Tool::Rocm)?);
        let libraries = rocm::device_libraries(toolchain, &job.target.to_string())?;
        Ok(vec![clang.into(), root.into(), libraries])
    }

    fn compile(&self, workspace: &mut Workspace) -> Result<Product> {
        let (context, translation) = (workspace.context, workspace.translation);
        let (job, toolchain) = (translation.job(), context.toolchain);
        let (clang, root) = (toolchain.path(Tool::Clang)?, toolchain.path(Tool::Rocm)?);
        let libraries = rocm::device_libraries(toolchain, &job.target.to_string())?;
        let mut command = workspace.command(clang);
        command
            .args(["-x", "hip", "--offload-device-only", "--no-gpu-bundle-output", "-O3"])
            .arg(format!("--offload-arch={}", job.target))
            .arg(format!("--rocm-path={}", root.display()))
            .arg(format!("--rocm-device-lib-path={}", libraries.display()))
            // The unit's id is by default a hash of its path.
            .args(["-fuse-cuid=none", "-fdebug-compilation-dir=.", "-Wno-builtin-macro-redefined"])
            .arg(format!("-ffile-prefix-map={}=rocm/include", root.join("include").display()))
            .args(job.recipe.line_info.then_some("-gline-tables-only"))
            .args(["-o", &generated("unit.hsaco")])
            // nvcc includes CUDA's counterpart unasked, and sources written for it rely on that.
            .args(["-include", "hip/hip_runtime.h"])
            .args(workspace.source_arguments(&translation.ending_with_addresses())?);
        workspace.run("clang", &mut command)?;
        let bytes = workspace.read("unit.hsaco")?;
        let file = object::File::parse(&*bytes).context("clang wrote no code object")?;
        let symbols = (0..translation.entries.len())
            .map(|index| addressed_symbol(&file, index).context("clang did not name an entry"))
            .collect::<Result<_>>()?;
        Ok(Product::single(ImageKind::Hsaco, bytes, symbols))
    }
}

/// The function that an entry's address variable points to.
fn addressed_symbol(file: &object::File, index: usize) -> Option<String> {
    let variable = file.symbol_by_name(&format!("{ADDRESS}{index}"))?.address();
    let (_, relocation) = file.dynamic_relocations()?.find(|(place, _)| *place == variable)?;
    let is_target = |symbol: &object::Symbol| {
        symbol.kind() == SymbolKind::Text && symbol.address() == relocation.addend().cast_unsigned()
    };
    let target = match relocation.target() {
        RelocationTarget::Symbol(index) => file.dynamic_symbols().find(|it| it.index() == index),
        _ => file.symbols().find(is_target),
    };
    Some(target?.name().ok()?.to_owned())
}
