//! Installs the pinned compilers into a virtual environment, and writes their toolchain file.

use std::fs::{self, File};
use std::io::IsTerminal;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};

use super::{Tool, Toolchain, line};
use crate::digest::Digest;
use crate::files;
use crate::process::{self, Command};

/// The minor versions of Python 3 that the pins have wheels for.
const PYTHONS: RangeInclusive<u32> = 10..=14;

const FILE: &str = "toolchain.yaml";
const PYTHON: &str = "env/bin/python";
const CUDA: &str = "env/cuda";
/// Marks the environment as ours. It holds the pins' digest once they are all installed.
const RECEIPT: &str = "env/kiln-receipt";

/// CUDA 12's wheels each have a root of their own, and are joined into this one, below `env`.
const CUDA_12_ROOT: &str = "cuda-12";

#[derive(Clone, Copy, PartialEq)]
pub enum CudaVersion {
    /// Its wheels have NVRTC, ptxas and the headers, and no nvcc.
    V12,
    V13,
}

impl CudaVersion {
    fn get_pins(self) -> String {
        let cuda = match self {
            Self::V12 => include_str!("pins/cuda-12.txt"),
            Self::V13 => include_str!("pins/cuda.txt"),
        };
        [include_str!("pins/python.txt"), cuda].concat()
    }

    /// The program whose presence shows that the toolkit is installed.
    fn get_program(self) -> &'static str {
        if self == Self::V12 { "bin/ptxas" } else { "bin/nvcc" }
    }
}

/// Returns the toolchain file. `python` builds the environment, if there is none yet. With no
/// `cuda`, an earlier install keeps its version.
pub fn install(folder: &Path, python: Option<&Path>, cuda: Option<CudaVersion>) -> Result<PathBuf> {
    let folder = std::path::absolute(folder)?;
    let unwritable = || format!("cannot install into {}", folder.display());
    let chosen = python.map(|python| base_python(Some(python))).transpose()?;
    fs::create_dir_all(&folder).with_context(unwritable)?;
    let lock = File::open(&folder).with_context(unwritable)?;
    lock.lock().with_context(unwritable)?;
    claim(&folder).with_context(unwritable)?;

    let has_cuda_12 = folder.join(CUDA).read_link().is_ok_and(|root| root.ends_with(CUDA_12_ROOT));
    let cuda = cuda.unwrap_or(if has_cuda_12 { CudaVersion::V12 } else { CudaVersion::V13 });
    let pins = cuda.get_pins();
    let receipt = format!("{}\n", Digest::of(&pins));
    let installed = fs::read_to_string(folder.join(RECEIPT)).is_ok_and(|text| text == receipt);
    if !installed || !is_linked(&folder, cuda) {
        files::write(&folder.join(RECEIPT), "")?;
        // An environment that was left half made has no pip.
        if !folder.join(PYTHON).is_file() || !folder.join("env/bin/pip").is_file() {
            create_environment(&chosen.map_or_else(|| base_python(None), Ok)?, &folder)?;
        }
        install_pins(&folder, &pins)?;
        link_cuda(&folder, cuda)?;
        files::write(&folder.join(RECEIPT), receipt)?;
    }
    write_file(&folder)
}

fn is_linked(folder: &Path, cuda: CudaVersion) -> bool {
    folder.join(PYTHON).is_file() && folder.join(CUDA).join(cuda.get_program()).is_file()
}

fn claim(folder: &Path) -> Result<()> {
    if folder.join(RECEIPT).is_file() {
        return Ok(());
    }
    let is_taken = |name: &&str| {
        let is_empty_folder = folder.join(name).read_dir().is_ok_and(|mut it| it.next().is_none());
        folder.join(name).symlink_metadata().is_ok() && !is_empty_folder
    };
    let is_ours =
        fs::read_to_string(folder.join(FILE)).is_ok_and(|text| text.starts_with(&heading()));
    let names: &[&str] = if is_ours { &["env"] } else { &["env", FILE] };
    match names.iter().copied().find(is_taken) {
        Some(name) => {
            Err(anyhow!("its `{name}` was not made by this command; choose another folder"))
        }
        None => files::write(&folder.join(RECEIPT), ""),
    }
}

fn minor_version(python: &Path) -> Option<u32> {
    let script = "import sys; print(sys.version_info[1])";
    let output = process::run(Command::new(python).args(["-I", "-c", script])).ok()?;
    String::from_utf8_lossy(&output.stdout).trim().parse().ok()
}

fn base_python(chosen: Option<&Path>) -> Result<PathBuf> {
    let fits = |python: &PathBuf| minor_version(python).is_some_and(|it| PYTHONS.contains(&it));
    let wanted = format!("Python 3.{} to 3.{}", PYTHONS.start(), PYTHONS.end());
    if let Some(python) = chosen.map(Path::to_owned) {
        ensure!(fits(&python), "{} does not run as {wanted}; name one that does", python.display());
        return Ok(python);
    }
    let default = Toolchain::default().find(Tool::Python).map(Path::to_owned);
    let numbered = PYTHONS.rev().filter_map(|minor| process::find(&format!("python3.{minor}")));
    let found = default.into_iter().chain(numbered).find(fits);
    found.with_context(|| {
        format!("found no {wanted} on PATH; install one, or name it with --python")
    })
}

fn create_environment(base: &Path, folder: &Path) -> Result<()> {
    // The links of an earlier environment may lead to a Python that has since been removed.
    for link in folder.join("env/bin").read_dir().into_iter().flatten().flatten() {
        if !link.path().exists() {
            fs::remove_file(link.path())?;
        }
    }
    run(Command::new(base).args(["-I", "-m", "venv"]).arg(folder.join("env")))
        .context("cannot create a virtual environment; on Debian or Ubuntu, install python3-venv")
}

/// pip keeps the user's environment, which may name a mirror or a proxy. The hashes vouch for it.
fn install_pins(folder: &Path, pins: &str) -> Result<()> {
    let scratch = process::scratch()?;
    let requirements = scratch.path().join("pins.txt");
    fs::write(&requirements, pins)?;
    let mut pip = Command::new(folder.join(PYTHON));
    pip.args(["-I", "-m", "pip", "install", "--no-deps", "--require-hashes", "--force-reinstall"])
        .args(["--only-binary=:all:", "--no-user", "--no-input", "--disable-pip-version-check"])
        .arg("--requirement")
        .arg(&requirements);
    for elsewhere in ["PIP_TARGET", "PIP_PREFIX", "PIP_ROOT"] {
        pip.env_remove(elsewhere);
    }
    run(&mut pip).context("cannot install the compilers; mend the cause below and run this again")
}

/// On a terminal the user watches; elsewhere only a failure prints.
fn run(command: &mut Command) -> Result<()> {
    if !std::io::stderr().is_terminal() {
        return process::run(command).map(drop);
    }
    let status = process::run_in_foreground(command.stdout(std::io::stderr()))?;
    ensure!(status.success(), "{} failed ({status})", command.get_program().display());
    Ok(())
}

/// Gives the toolkit a path that does not depend on Python's version.
fn link_cuda(folder: &Path, cuda: CudaVersion) -> Result<()> {
    let minor = minor_version(&folder.join(PYTHON)).context("the environment's Python fails")?;
    let wheels = PathBuf::from(format!("lib/python3.{minor}/site-packages/nvidia"));
    let root = match cuda {
        CudaVersion::V12 => join_cuda_12(&folder.join("env"), &wheels)?,
        CudaVersion::V13 => wheels.join("cu13"),
    };
    let link = folder.join(CUDA);
    _ = fs::remove_file(&link);
    std::os::unix::fs::symlink(root, &link)?;
    let program = link.join(cuda.get_program());
    ensure!(program.is_file(), "pip installed no {}; check its configuration", program.display());
    Ok(())
}

/// Returns the joined root, from `environment`. Hard links keep every resolved path below it.
fn join_cuda_12(environment: &Path, wheels: &Path) -> Result<PathBuf> {
    let root = environment.join(CUDA_12_ROOT);
    if root.exists() {
        fs::remove_dir_all(&root).with_context(|| format!("cannot remove {}", root.display()))?;
    }
    for (source, destination) in [
        ("cuda_cccl/include", "include/cccl"),
        ("cuda_nvcc/bin", "bin"),
        ("cuda_nvcc/include/crt", "include/crt"),
        ("cuda_nvrtc/lib", "lib"),
        ("cuda_runtime/include", "include"),
    ] {
        let source = environment.join(wheels).join(source);
        link_tree(&source, &root.join(destination))
            .with_context(|| format!("cannot link {} into {}", source.display(), root.display()))?;
    }
    Ok(CUDA_12_ROOT.into())
}

fn link_tree(source: &Path, destination: &Path) -> std::io::Result<()> {
    if !source.is_dir() {
        return fs::hard_link(source, destination);
    }
    fs::create_dir_all(destination)?;
    source.read_dir()?.try_for_each(|entry| {
        let name = entry?.file_name();
        link_tree(&source.join(&name), &destination.join(&name))
    })
}

fn heading() -> String {
    format!("# {}. Installing again keeps your edits.\n", files::GENERATED)
}

/// Adds the tools that the file lacks, and leaves the rest of it alone.
fn write_file(folder: &Path) -> Result<PathBuf> {
    let path = folder.join(FILE);
    let (before, mut text) = if path.exists() {
        (Some(Toolchain::load(Some(&path))?), fs::read_to_string(&path)?)
    } else {
        (None, heading())
    };
    let original = text.clone();
    let machine = Toolchain::default();
    let detected = [Tool::Clang, Tool::Rocm, Tool::Cc]
        .into_iter()
        .filter_map(|tool| Some((tool, machine.find(tool)?)));
    let installed = [(Tool::Python, Path::new(PYTHON)), (Tool::Cuda, Path::new(CUDA))];
    for (tool, found) in installed.into_iter().chain(detected) {
        if before.as_ref().is_none_or(|before| before.find(tool).is_none()) {
            text += if text.ends_with('\n') { "" } else { "\n" };
            text += &line(tool, found);
        }
    }
    if text != original {
        files::write(&path, text)?;
    }
    Ok(path)
}
