//! Builds a manifest's kernels from `build.rs`, links them, and writes their bindings to
//! `$OUT_DIR/NAME.rs`.
//!
//! It runs `kiln` and `gen-header` from the folder `$KILN_BIN`, or else from `PATH`.

use std::ffi::{OsStr, OsString};
use std::io::{Error, Result};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// One library to build. Paths start at the package's folder.
#[must_use]
pub struct Build {
    manifest: PathBuf,
    arguments: Vec<OsString>,
    cache: Option<PathBuf>,
    compress: bool,
}

impl Build {
    pub fn new(manifest: impl Into<PathBuf>) -> Self {
        Self { manifest: manifest.into(), arguments: Vec::new(), cache: None, compress: false }
    }

    /// Adds a target. Those given here replace the manifest's.
    pub fn target(self, target: &str) -> Self {
        self.option("--target", target)
    }

    /// Names the compilers, in place of `$KILN_TOOLCHAIN`.
    pub fn toolchain(self, file: impl AsRef<Path>) -> Self {
        watch(file.as_ref());
        self.option("--toolchain", file.as_ref())
    }

    /// Picks variants by this file from `smoke-run --tune`.
    pub fn tuning(self, file: impl AsRef<Path>) -> Self {
        self.option("--tuning", file.as_ref())
    }

    /// Caches in this folder, in place of one in `$OUT_DIR`.
    pub fn cache(self, folder: impl Into<PathBuf>) -> Self {
        Self { cache: Some(folder.into()), ..self }
    }

    /// Compresses the images. The program then links the system's zstd.
    pub fn compress(mut self) -> Self {
        self.arguments.push("--compress".into());
        Self { compress: true, ..self }
    }

    /// Builds the library, and tells Cargo how to link it and when to run again.
    /// The tools write their own messages to stderr, which Cargo shows on failure.
    pub fn compile(self) -> Result<()> {
        let out_dir = PathBuf::from(env::var_os("OUT_DIR").ok_or_else(|| {
            Error::other("OUT_DIR is not set; call kernelkiln-build from a build script")
        })?);
        println!("cargo::rerun-if-env-changed=KILN_BIN");
        println!("cargo::rerun-if-env-changed=KILN_TOOLCHAIN");
        if let Some(file) = env::var_os("KILN_TOOLCHAIN") {
            watch(file.as_ref());
        }
        let work = unused_folder(&out_dir);
        let depfile = work.with_extension("d");
        let cache = self.cache.unwrap_or_else(|| out_dir.join("kiln-cache"));
        let mut build = tool("kiln");
        build.arg("build").arg(&self.manifest).args(&self.arguments);
        run(build
            .arg("--cache")
            .arg(cache)
            .arg("--depfile")
            .arg(&depfile)
            .arg("--out")
            .arg(&work))?;
        let mut bind = tool("gen-header");
        run(bind.arg(work.join("bundle")).args(["--format", "rust", "--out"]).arg(&out_dir))?;

        inputs(&fs::read_to_string(depfile)?).for_each(|input| watch(input.as_ref()));
        println!("cargo::rustc-link-search=native={}", work.join("lib").display());
        for header in fs::read_dir(work.join("include"))? {
            let name =
                header?.path().file_stem().unwrap_or_default().to_string_lossy().into_owned();
            println!("cargo::rustc-link-lib=static={name}");
        }
        if self.compress {
            println!("cargo::rustc-link-lib=dylib:+verbatim=libzstd.so.1");
        }
        Ok(())
    }

    fn option(mut self, flag: &str, value: impl AsRef<OsStr>) -> Self {
        self.arguments.extend([flag.into(), value.as_ref().into()]);
        self
    }
}

/// A script may build several libraries. Each gets the same folder on every run.
fn unused_folder(out_dir: &Path) -> PathBuf {
    use std::sync::atomic::{AtomicUsize, Ordering};
    static BUILT: AtomicUsize = AtomicUsize::new(0);
    out_dir.join(format!("kiln-{}", BUILT.fetch_add(1, Ordering::Relaxed)))
}

fn watch(file: &Path) {
    println!("cargo::rerun-if-changed={}", file.display());
}

/// A tool, which is watched so that an upgrade builds again.
fn tool(name: &str) -> Command {
    let folders = env::var_os("KILN_BIN").or_else(|| env::var_os("PATH")).unwrap_or_default();
    let found = env::split_paths(&folders).map(|folder| folder.join(name)).find(|p| p.is_file());
    Command::new(found.inspect(|path| watch(path)).unwrap_or_else(|| name.into()))
}

fn run(command: &mut Command) -> Result<()> {
    let name = command.get_program().to_string_lossy().into_owned();
    // Cargo reads a build script's stdout as instructions.
    let status = command.stdout(std::io::stderr()).status().map_err(|error| {
        let remedy = "install kernelkiln, or set KILN_BIN to the folder of its tools";
        Error::new(error.kind(), format!("cannot run {name}: {error}; {remedy}"))
    })?;
    if status.success() { Ok(()) } else { Err(Error::other(format!("{name} failed: {status}"))) }
}

/// `kiln` ends a depfile with an empty rule for each input.
fn inputs(depfile: &str) -> impl Iterator<Item = String> {
    let escaped =
        depfile.split("\n\n").skip(1).filter_map(|rule| rule.trim_end().strip_suffix(':'));
    let escapes = [("\\ ", " "), ("\\#", "#"), ("\\:", ":"), ("$$", "$")];
    escaped.map(move |path| escapes.iter().fold(path.into(), |p: String, (a, b)| p.replace(a, b)))
}
