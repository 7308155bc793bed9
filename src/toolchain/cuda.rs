//! The parts of a CUDA toolkit, as NVIDIA's installer, its wheels, Debian and Nix lay them out.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Tool, Toolchain, matching};
use crate::cache::Cache;

pub struct Cuda<'a> {
    toolchain: &'a Toolchain,
    pub root: &'a Path,
}

impl<'a> Cuda<'a> {
    pub fn of(toolchain: &'a Toolchain) -> Result<Self> {
        Ok(Self { toolchain, root: toolchain.path(Tool::Cuda)? })
    }

    /// `nvcc` or `ptxas`.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let path = self.root.join("bin").join(name);
        if path.is_file() {
            return Ok(path);
        }
        if name == "nvcc" && nvrtc_in(self.root).is_some() {
            return Err(self.toolchain.fault(
                Tool::Cuda,
                &format!("{} has no bin/nvcc", self.root.display()),
                "give the kernel `compiler: nvrtc`, name the root of a whole CUDA toolkit, \
                 or get one with `kiln toolchain install DIR --cuda 13`",
            ));
        }
        Err(self.lacks(&format!("bin/{name}")))
    }

    /// From the root. conda's packages leave the top one without CUDA's headers.
    pub fn include_folder(&self) -> &'static Path {
        let folders = ["targets/x86_64-linux/include", "targets/sbsa-linux/include"].map(Path::new);
        let has_headers = |folder: &&Path| self.root.join(folder).join("cuda.h").is_file();
        let top = Path::new("include");
        [top].into_iter().chain(folders).find(has_headers).unwrap_or(top)
    }

    pub fn find_nvrtc(&self, cache: &Cache) -> Result<PathBuf> {
        let library = nvrtc_in(self.root).ok_or_else(|| self.lacks("lib/libnvrtc.so"))?;
        // Another version beside it could take its place.
        cache.inputs.watch(crate::files::folder_of(&library));
        Ok(library)
    }

    fn lacks(&self, part: &str) -> anyhow::Error {
        self.toolchain.fault(
            Tool::Cuda,
            &format!("{} has no {part}", self.root.display()),
            "name the root of a whole CUDA toolkit, or get one with `kiln toolchain install DIR`",
        )
    }
}

pub(super) fn nvrtc_in(root: &Path) -> Option<PathBuf> {
    let debians = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    ["lib64", "lib", &debians]
        .iter()
        .flat_map(|lib| matching(&root.join(lib), "libnvrtc.so*"))
        .next()
}
