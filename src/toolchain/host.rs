//! Runs the host's C compiler on generated files, through the cache.

use std::fs::File;
use std::path::Path;

use anyhow::Result;

use super::{Tool, Toolchain};
use crate::cache::{self, Cache, Dependencies};
use crate::digest::Digest;
use crate::files::{Blob, Tree};
use crate::process;

/// Linking more than this again is as quick as caching it, and evicts no compiled kernels.
const MAX_CACHED_INPUT: u64 = 64 << 20;

pub struct HostCompiler<'a> {
    pub toolchain: &'a Toolchain,
    pub cache: &'a Cache,
}

impl HostCompiler<'_> {
    /// Compiles one source of `files` into an object. `arguments` name it.
    pub fn compile(&self, files: &Tree, arguments: &[&str]) -> Result<Blob> {
        self.link(files, &[arguments, &["-c"]].concat())
    }

    /// Links objects of `files`. `arguments` name them.
    pub fn link(&self, files: &Tree, arguments: &[&str]) -> Result<Blob> {
        let (cache, compiler) = (self.cache, self.toolchain.path(Tool::Cc)?);
        let size: u64 = files.iter().map(|(_, content)| content.size()).sum::<Result<_>>()?;
        if size > MAX_CACHED_INPUT {
            return Ok(self.run_compiler(compiler, files, arguments)?.0);
        }
        let key = cache::key("host compiler").value(compiler.as_os_str()).value(arguments);
        let (key, root) = (files.hash(key)?.finish(), Path::new("/"));
        let cached = cache.get_with_dependencies::<Digest>(key, root);
        if let Some(output) = cached.and_then(|(digest, _)| cache.get_blob(digest)) {
            return Ok(output);
        }
        let (output, dependencies) = self.run_compiler(compiler, files, arguments)?;
        cache.put_with_dependencies(key, root, &dependencies, &cache.put_blob(&output.read()?));
        Ok(output)
    }

    fn run_compiler(
        &self,
        compiler: &Path,
        files: &Tree,
        arguments: &[&str],
    ) -> Result<(Blob, Dependencies)> {
        let (directory, tracer) = (process::scratch()?, self.cache.create_tracer(None));
        files.unpack(directory.path())?;
        let mut command = process::command(compiler);
        command.current_dir(directory.path()).args(arguments).args(["-o", "kiln.out"]);
        process::run_traced(&mut command, &tracer)?;
        let output = Blob::taken_from(File::open(directory.path().join("kiln.out"))?)?;
        Ok((output, tracer.take_accesses(None).into()))
    }
}
