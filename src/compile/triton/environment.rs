//! The toolchain's Python and its Triton. Once known, they are recognized without starting Python.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::server::{Greeting, Server};
use crate::cache::{self, Dependencies};
use crate::compile::backend::Context;
use crate::digest::{Digest, Hasher};
use crate::files;
use crate::model::Backend;
use crate::process::Accesses;
use crate::toolchain::{Tool, Toolchain};

const OLDEST: (u32, u32) = (3, 3);
const NEWEST: (u32, u32) = (3, 9);
/// The first version with a linker of its own for AMD.
const LINKS_HSACO: (u32, u32) = (3, 5);

#[derive(Serialize, Deserialize)]
pub struct Environment {
    /// Python's own import path, with and without its links resolved.
    path: Vec<PathBuf>,
    pub triton: PathBuf,
    version: (u32, u32),
    /// Of all that Python accessed until it had imported Triton.
    pub startup_digest: Digest,
    /// Of the part of that inside Triton, which installing another package leaves the same.
    pub triton_digest: Digest,
}

impl Environment {
    /// If it has to ask Python, it leaves that `server` running.
    pub fn find(context: &Context, server: &mut Option<Server>) -> Result<Self> {
        let (cache, python) = (context.cache, context.toolchain.path(Tool::Python)?);
        let key = cache::key("python").value(python.as_os_str()).finish();
        if let Some((environment, _)) = cache.get_with_dependencies(key, context.folder) {
            return Ok(environment);
        }
        let (started, greeting) = Server::start(context)?;
        *server = Some(started);
        let (triton, version) = Self::check_versions(python, &greeting)?;
        let accesses = Server::ready(server, context)?.take_startup_accesses();
        let hash_below = |root: &Path| {
            let below =
                accesses.iter().filter(|(path, _)| cache.is_enabled() && path.starts_with(root));
            let add = |hasher: Hasher, (path, access): (&Path, _)| {
                let state = cache.inputs.compute_state_digest(path, access);
                hasher.bytes(path.as_os_str().as_encoded_bytes()).bytes(state.0)
            };
            below.fold(Hasher::new("python"), add).finish()
        };
        let (startup_digest, triton_digest) = (hash_below("/".as_ref()), hash_below(&triton));
        let mut path = Vec::from_iter(greeting.path.iter().filter_map(|it| it.canonicalize().ok()));
        path.extend(greeting.path);
        let found = Self { path, triton, version, startup_digest, triton_digest };
        cache.put_with_dependencies(key, context.folder, &accesses.into(), &found);
        Ok(found)
    }

    /// Returns Triton's directory and version.
    fn check_versions(python: &Path, greeting: &Greeting) -> Result<(PathBuf, (u32, u32))> {
        const INSTALL: &str =
            "run `kiln toolchain install DIR`, and pass --toolchain DIR/toolchain.yaml";
        let name = python.display();
        ensure!(greeting.python >= (3, 10), "{name} is older than Python 3.10; {INSTALL}");
        let triton =
            greeting.triton.clone().ok_or_else(|| anyhow!("{name} has no Triton; {INSTALL}"))?;
        let init = triton.join("__init__.py");
        let text = files::read_text(&init, 1 << 20)?;
        let version = version_in(&text)
            .with_context(|| format!("{} names no version of Triton; {INSTALL}", init.display()))?;
        let show = |(major, minor): (u32, u32)| format!("{major}.{minor}");
        ensure!(
            (OLDEST..=NEWEST).contains(&version),
            "{name} has Triton {}, and kernelkiln works with {} to {}; {INSTALL}",
            show(version),
            show(OLDEST),
            show(NEWEST)
        );
        Ok((triton, version))
    }

    /// What a worker's `accesses` make its results depend on.
    pub fn to_dependencies(&self, accesses: &Accesses, context: &Context) -> Dependencies {
        let shared_roots = [&self.path[..], &context.toolchain.list_installations()].concat();
        let mut dependencies = Dependencies::default();
        dependencies.add(accesses, context.folder, &shared_roots);
        dependencies
    }

    /// The `ld.lld` that older versions need for AMD.
    pub fn linker(&self, backend: Backend, toolchain: &Toolchain) -> Result<Option<PathBuf>> {
        if backend != Backend::Hip || self.version >= LINKS_HSACO {
            return Ok(None);
        }
        let bundled = Some(self.triton.join("backends/amd/llvm/bin/ld.lld"));
        let of_rocm = || Some(toolchain.path(Tool::Rocm).ok()?.join("llvm/bin/ld.lld"));
        let of_clang = || {
            Some(toolchain.path(Tool::Clang).ok()?.canonicalize().ok()?.with_file_name("ld.lld"))
        };
        let found =
            [bundled, of_rocm(), of_clang()].into_iter().flatten().find(|path| path.is_file());
        found.map(Some).context(
            "before 3.5, Triton needs ld.lld for AMD targets; install lld beside the toolchain's `clang`, or upgrade Triton",
        )
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.path.iter().any(|folder| path.starts_with(folder))
    }
}

fn version_in(init: &str) -> Option<(u32, u32)> {
    let value = init.lines().find_map(|line| line.strip_prefix("__version__"))?;
    let mut numbers = value.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse().ok());
    numbers.next().zip(numbers.next())
}
