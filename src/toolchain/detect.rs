//! Finds this machine's compilers. Every build asks, so it looks at files and avoids starting programs.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Tool, Toolchain, matching};
use crate::process::{self, Command};

const SHIM_LIMIT: Duration = Duration::from_secs(30);

pub fn find(tool: Tool, toolchain: &Toolchain) -> Option<PathBuf> {
    match tool {
        Tool::Python => python(),
        Tool::Cuda => cuda(toolchain),
        Tool::Clang => clang(toolchain),
        Tool::Rocm => variable("ROCM_PATH").or_else(|| {
            let usual = ["/opt/rocm", "/usr"].map(PathBuf::from);
            usual.into_iter().find(|root| root.join("include/hip/hip_runtime.h").is_file())
        }),
        Tool::Cc => {
            let named = std::env::var("CC").ok().and_then(|name| {
                if name.contains('/') { variable("CC") } else { process::find(&name) }
            });
            named
                .filter(|path| path.is_file())
                .or_else(|| ["cc", "gcc", "clang"].into_iter().find_map(process::find))
        }
        Tool::Ascend => ["ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"]
            .into_iter()
            .find_map(variable)
            .or_else(|| {
                let usual = ["cann", "ascend-toolkit/latest"].into_iter();
                usual.flat_map(|name| matching(Path::new("/usr/local/Ascend"), name)).next()
            }),
        Tool::Frameworks => None,
    }
}

/// A variable that names something that exists.
fn variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(name)?).ok().filter(|path| path.exists())
}

/// Compilers run in a bare environment, where a version manager's shim would pick another Python.
fn python() -> Option<PathBuf> {
    let active = variable("VIRTUAL_ENV").map(|root| root.join("bin/python"));
    let found = active
        .filter(|path| path.is_file())
        .or_else(|| ["python3", "python"].into_iter().find_map(process::find))?;
    let folder = found.parent()?;
    if folder.file_name() != Some("shims".as_ref()) {
        return Some(found);
    }
    pyenv_choice(folder.parent()?).or_else(|| ask_shim(&found))
}

fn pyenv_choice(root: &Path) -> Option<PathBuf> {
    let versions =
        std::env::var("PYENV_VERSION").ok().filter(|text| !text.is_empty()).or_else(|| {
            let here = variable("PYENV_DIR").or_else(|| std::env::current_dir().ok())?;
            let local = here.ancestors().map(|folder| folder.join(".python-version"));
            local.chain([root.join("version")]).find_map(|file| fs::read_to_string(file).ok())
        })?;
    let first = versions.trim_start().split([':', ' ', '\r', '\n']).next()?;
    let mut installed = [first.to_owned(), format!("{first}.*")]
        .into_iter()
        .flat_map(|version| matching(root, &format!("versions/{version}/bin/python3")));
    installed.next()
}

fn ask_shim(shim: &Path) -> Option<PathBuf> {
    let mut command = Command::new(shim);
    command.args(["-I", "-c", "import sys; print(sys.executable)"]);
    let output = process::capture(&mut command, Some(SHIM_LIMIT)).ok()?;
    Some(PathBuf::from(OsStr::from_bytes(output.stdout.trim_ascii()))).filter(|path| path.is_file())
}

fn cuda(toolchain: &Toolchain) -> Option<PathBuf> {
    if let Some(root) = ["CUDA_HOME", "CUDA_PATH"].into_iter().find_map(variable) {
        return Some(root);
    }
    let root_of = |program: &Path| Some(program.parent()?.parent()?.to_owned());
    let on_path = process::find("nvcc").into_iter().flat_map(|nvcc| {
        [root_of(&nvcc), nvcc.canonicalize().ok().and_then(|real| root_of(&real))]
    });
    let wheels = toolchain.find(Tool::Python).and_then(root_of).into_iter().flat_map(|prefix| {
        ["lib/python3*/site-packages/nvidia/cu1*", "local/lib/python3*/dist-packages/nvidia/cu1*"]
            .map(|pattern| matching(&prefix, pattern))
    });
    let usual = ["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from);
    let roots: Vec<PathBuf> = on_path.flatten().chain(wheels.flatten()).chain(usual).collect();
    let has = |root: &Path, file| root.join(file).is_file();
    // PyTorch brings wheels with NVRTC and no nvcc, so a whole toolkit goes first.
    let has_headers = |root: &Path| has(root, "include/cuda.h") || root.join("targets").is_dir();
    let whole = roots.iter().find(|root| has(root, "bin/nvcc") && has_headers(root));
    whole.or_else(|| roots.iter().find(|root| super::cuda::nvrtc_in(root).is_some())).cloned()
}

fn clang(toolchain: &Toolchain) -> Option<PathBuf> {
    let rocms = toolchain.find(Tool::Rocm).map(|root| root.join("llvm/bin/clang"));
    let versioned = || (17..=30).rev().find_map(|major| process::find(&format!("clang-{major}")));
    // Distributions often keep an old default beside the newer, numbered ones.
    rocms.filter(|path| path.is_file()).or_else(versioned).or_else(|| process::find("clang"))
}
