//! `gen-op`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;

use super::Tool;
use super::common::{CacheOptions, ToolchainOption};
use super::paths::OUTPUT_DIRECTORY;
use crate::bundle::{Bundle, Index};
use crate::files::{self, Blob, DirectoryContent, OutputPath, Outputs, Tree};
use crate::generate::ops::{self, Framework};
use crate::toolchain::host::HostCompiler;

/// Writes the source of a library's PyTorch, TensorFlow, JAX or Python operators, and can compile it
#[derive(Parser)]
#[command(
    name = "gen-op",
    after_help = "Examples:\n  gen-op bundle --framework jax --out ops\n  \
                  gen-op bundle --framework torch --library liblayers.a --header layers.h --out ops"
)]
pub struct Args {
    /// A bundle, or all its shards
    #[arg(required = true, value_name = "BUNDLE")]
    bundles: Vec<PathBuf>,

    /// What the operators are for
    #[arg(long, short)]
    framework: Framework,

    /// The folder that gets the Python package, NAME_FRAMEWORK
    #[arg(long, short, value_name = "DIR", value_parser = OUTPUT_DIRECTORY)]
    out: OutputPath,

    /// Also compile the package, with this static library of the bundle in it
    #[arg(long, value_name = "FILE", requires = "header")]
    library: Option<PathBuf>,

    /// That library's header
    #[arg(long, value_name = "FILE", requires = "library")]
    header: Option<PathBuf>,

    /// That library's images are compressed
    #[arg(long, requires = "library")]
    compressed: bool,

    #[command(flatten)]
    toolchain: ToolchainOption,

    #[command(flatten)]
    cache: CacheOptions,
}

impl Tool for Args {
    fn run(self, outputs: &mut Outputs) -> Result<()> {
        let index = Bundle::open(&self.bundles)?.index;
        let tree = match self.library.as_deref().zip(self.header.as_deref()) {
            Some((archive, header)) => self.compile(&index, archive, header, outputs)?,
            None => ops::generate(&index, self.framework)?,
        };
        let scope = self.framework.package(&index.name);
        let source = format!("{scope}/ops.c");
        // The binary has no notice, so the source beside it stands in. Without --library it is left
        // alone, since users compile their own at that path.
        let binary = self.library.map(|_| format!("{scope}/{}", self.framework.binary()));
        let find_owned_files = Box::new(move |out: &Path| {
            let binary = binary.clone().filter(|_| files::has_generated_notice(&out.join(&source)));
            binary.into_iter().map(|name| (name, None)).collect()
        });
        outputs.stage_directory(&self.out, DirectoryContent { tree, scope, find_owned_files });
        Ok(())
    }
}

impl Args {
    fn compile(
        &self,
        index: &Index,
        archive: &Path,
        header: &Path,
        outputs: &mut Outputs,
    ) -> Result<Tree> {
        let mut library = Tree::default();
        library.add(format!("lib/lib{}.a", index.name), Blob::File(archive.into()));
        library.add(format!("include/{}.h", index.name), Blob::File(header.into()));
        let cache = self.cache.open(outputs)?;
        let host = HostCompiler { toolchain: &self.toolchain.load()?, cache: &cache };
        ops::build(index, self.framework, &library, self.compressed, &host)
    }
}
