//! The vendor compilers: where they are, and how to start them.

pub mod cuda;
mod detect;
pub mod host;
pub mod install;
pub mod python;
pub mod rocm;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow, ensure};

use crate::diagnostic::Place;
use crate::process::{self, Command};
use crate::{files, yaml};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Tool {
    Python,
    Cuda,
    Clang,
    Rocm,
    Cc,
    Ascend,
    /// The Python that has JAX or TensorFlow, where that is not [`Self::Python`].
    Frameworks,
}

const TOOLS: usize = 7;

impl Tool {
    pub const ALL: [Self; TOOLS] = [
        Self::Python,
        Self::Cuda,
        Self::Clang,
        Self::Rocm,
        Self::Cc,
        Self::Ascend,
        Self::Frameworks,
    ];

    pub fn key(self) -> &'static str {
        ["python", "cuda", "clang", "rocm", "cc", "ascend", "frameworks"][self as usize]
    }

    fn is_folder(self) -> bool {
        matches!(self, Self::Cuda | Self::Rocm | Self::Ascend)
    }

    /// What it is, and a typical path.
    fn description(self) -> (&'static str, &'static str) {
        match self {
            Self::Python => ("a Python interpreter", "env/bin/python"),
            Self::Cuda => ("the root of a CUDA toolkit", "/usr/local/cuda"),
            Self::Clang => ("a clang compiler", "/usr/bin/clang-19"),
            Self::Rocm => ("the root of ROCm", "/opt/rocm"),
            Self::Cc => ("a C compiler", "/usr/bin/cc"),
            Self::Ascend => ("the root of CANN", "/usr/local/Ascend/cann"),
            Self::Frameworks => ("the Python that has JAX or TensorFlow", "jax/bin/python"),
        }
    }

    fn how_to_get(self) -> &'static str {
        match self {
            Self::Python | Self::Frameworks => "put python3 on PATH",
            Self::Cuda => "set CUDA_HOME, or run `kiln toolchain install DIR`",
            Self::Clang => "install clang and lld, version 19 or later",
            Self::Rocm => "install HIP's headers and ROCm's device libraries, or set ROCM_PATH",
            Self::Cc => "install gcc or clang",
            Self::Ascend => "install CANN and set ASCEND_HOME_PATH",
        }
    }
}

/// By default, this machine's compilers, each looked for when it is first needed.
#[derive(Default)]
pub struct Toolchain {
    file: Option<PathBuf>,
    tools: [Slot; TOOLS],
}

#[derive(Default)]
struct Slot {
    path: OnceLock<Option<PathBuf>>,
    roots: OnceLock<Vec<PathBuf>>,
    /// In the toolchain file.
    place: Option<Place>,
    used: AtomicBool,
}

impl Toolchain {
    /// Reads a toolchain file, or with none, detects this machine's compilers.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let Some(file) = file else { return Ok(Self::default()) };
        ensure!(
            !file.is_dir(),
            "the toolchain {0} is a folder; name a file, such as {0}/toolchain.yaml",
            file.display()
        );
        let document = yaml::read(file)?;
        let mut toolchain = Self { file: Some(file.to_owned()), ..Self::default() };
        if document.is_null() {
            return Ok(toolchain);
        }
        let fields = document.fields("a toolchain file", &Tool::ALL.map(Tool::key))?;
        for (tool, slot) in Tool::ALL.into_iter().zip(&mut toolchain.tools) {
            if let Some(node) = fields.get(tool.key()) {
                let written = node.text("a path")?;
                let at_home = written.strip_prefix("~/").zip(std::env::home_dir());
                let path = at_home.map_or_else(|| written.into(), |(rest, home)| home.join(rest));
                slot.path = Some(std::path::absolute(files::folder_of(file).join(path))?).into();
                slot.place = Some(node.place.clone());
            }
        }
        Ok(toolchain)
    }

    fn find(&self, tool: Tool) -> Option<&Path> {
        let detect = || self.file.is_none().then(|| detect::find(tool, self)).flatten();
        self.tools[tool as usize].path.get_or_init(detect).as_deref()
    }

    /// The absolute path of a tool that the work at hand needs.
    pub fn path(&self, tool: Tool) -> Result<&Path> {
        let (key, (what, example)) = (tool.key(), tool.description());
        let Some(path) = self.find(tool) else {
            return match &self.file {
                _ if tool == Tool::Frameworks => self.path(Tool::Python),
                Some(file) => Err(Place::file(file.display()).error(
                    format!("this work needs `{key}`, {what}, and the toolchain file has none"),
                    format!("add a line such as `{key}: {example}`; `kiln toolchain detect` shows what is installed"),
                )),
                None => Err(anyhow!(
                    "this work needs `{key}`, {what}, and none was found\n  = help: {}; or name one in a file for --toolchain",
                    tool.how_to_get()
                )),
            };
        };
        self.tools[tool as usize].used.store(true, Ordering::Relaxed);
        let fault = match path.metadata() {
            Ok(found) if found.is_dir() == tool.is_folder() => return Ok(path),
            Ok(found) if found.is_dir() => "is a folder".to_owned(),
            Ok(_) => "is a file".to_owned(),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => "does not exist".into(),
            Err(error) => format!("cannot be read: {error}"),
        };
        Err(self.fault(
            tool,
            &format!("{} {fault}", path.display()),
            &format!("name {what}, such as {example}; relative paths start at the toolchain file"),
        ))
    }

    /// An error about a tool, at its line in the toolchain file.
    pub fn fault(&self, tool: Tool, cause: &str, remedy: &str) -> anyhow::Error {
        let detected = || Place::file(format!("the detected `{}`", tool.key()));
        self.tools[tool as usize].place.clone().unwrap_or_else(detected).error(cause, remedy)
    }

    /// Python, deaf to the user's environment and site packages.
    pub fn python(&self) -> Result<Command> {
        Ok(isolated_python(self.path(Tool::Python)?))
    }

    /// As [`Self::python`], for the one that has JAX or TensorFlow.
    pub fn frameworks_python(&self) -> Result<Command> {
        Ok(isolated_python(self.path(Tool::Frameworks)?))
    }

    /// The directories that hold the tools found so far, as named and with their links resolved.
    pub fn list_installations(&self) -> Vec<PathBuf> {
        let find_roots = |tool: Tool, path: &PathBuf| {
            let mut roots = Vec::new();
            // The prefix of a virtual environment is not that of the program that it links to.
            for path in [Ok(path.clone()), path.canonicalize()].into_iter().flatten() {
                let prefix = path.parent().filter(|it| it.ends_with("bin")).and_then(Path::parent);
                let root = prefix.filter(|_| !tool.is_folder()).unwrap_or(&path);
                roots.extend([Ok(root.to_owned()), root.canonicalize()].into_iter().flatten());
            }
            roots.dedup();
            roots
        };
        let roots = Tool::ALL.into_iter().zip(&self.tools).filter_map(|(tool, slot)| {
            let path = slot.path.get()?.as_ref()?;
            Some(slot.roots.get_or_init(|| find_roots(tool, path)))
        });
        roots.flatten().cloned().collect()
    }

    /// What a build's result depends on, besides the content of the files that it reads.
    pub fn paths(&self) -> Vec<(&'static str, &Path)> {
        Tool::ALL.into_iter().filter_map(|tool| Some((tool.key(), self.find(tool)?))).collect()
    }

    /// A line that names the tools that were both detected and used so far.
    pub fn findings(&self) -> Option<String> {
        let used = |tool: &Tool| self.tools[*tool as usize].used.load(Ordering::Relaxed);
        let name = |tool: Tool| Some(format!("{}: {}", tool.key(), self.find(tool)?.display()));
        let found: Vec<String> = Tool::ALL.into_iter().filter(used).filter_map(name).collect();
        (self.file.is_none() && !found.is_empty()).then(|| format!("detected {}", found.join(", ")))
    }

    /// The tools as a toolchain file, with a comment for each one that is missing.
    pub fn describe(&self) -> String {
        let describe = |tool: Tool| match self.find(tool) {
            Some(path) => line(tool, path),
            None if tool == Tool::Frameworks => String::new(),
            None => format!("# {} was not found: {}\n", tool.key(), tool.how_to_get()),
        };
        Tool::ALL.map(describe).concat()
    }
}

fn line(tool: Tool, path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        format!("{}: {text}\n", tool.key())
    } else {
        format!("{}: {}\n", tool.key(), serde_json::Value::from(text))
    }
}

fn isolated_python(path: &Path) -> Command {
    let mut command = process::command(path);
    command
        .args(["-s", "-B"])
        .env("PYTHONSAFEPATH", "1")
        .env("PYTHONHASHSEED", "0")
        .env("PYTHONUTF8", "1");
    command
}

/// The paths below `root` that match `pattern`, whose parts may end in `*`. Higher versions come first.
fn matching(root: &Path, pattern: &str) -> Vec<PathBuf> {
    let children = |folder: PathBuf, part: &str| {
        let Some(prefix) = part.strip_suffix('*') else { return vec![folder.join(part)] };
        let entries = folder.read_dir().into_iter().flatten().flatten();
        let mut names: Vec<String> = entries
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| name.starts_with(prefix))
            .collect();
        names.sort_by(|a, b| (b.len(), b).cmp(&(a.len(), a)));
        names.into_iter().map(|name| folder.join(name)).collect()
    };
    let descend = |folders: Vec<PathBuf>, part| {
        folders.into_iter().flat_map(|folder| children(folder, part)).collect()
    };
    let mut paths = pattern.split('/').fold(vec![root.to_owned()], descend);
    paths.retain(|path| path.exists());
    paths
}
