//! The parts of ROCm, as AMD's installer, Debian and conda-forge lay them out.

use std::path::PathBuf;

use anyhow::Result;

use super::{Tool, Toolchain, matching};

const DEVICE_LIBRARY_FOLDERS: [&str; 6] = [
    "amdgcn/bitcode",
    "lib/amdgcn/bitcode",
    "lib/x86_64-linux-gnu/amdgcn/bitcode",
    "lib/aarch64-linux-gnu/amdgcn/bitcode",
    "lib/llvm/lib/clang/*/lib/amdgcn/bitcode",
    "lib/llvm-*/lib/clang/*/amdgcn/bitcode",
];

/// The folder of the bitcode that clang links into code for `processor`, such as `gfx942`.
pub fn device_libraries(toolchain: &Toolchain, processor: &str) -> Result<PathBuf> {
    let root = toolchain.path(Tool::Rocm)?;
    let needed = format!("oclc_isa_version_{}.bc", processor.trim_start_matches("gfx"));
    let mut folders = DEVICE_LIBRARY_FOLDERS.iter().flat_map(|pattern| matching(root, pattern));
    folders.find(|folder| folder.join(&needed).is_file()).ok_or_else(|| {
        toolchain.fault(
            Tool::Rocm,
            &format!("{} has no device libraries for {processor} ({needed})", root.display()),
            "install a rocm-device-libs that knows this processor, and name its root as `rocm`",
        )
    })
}
