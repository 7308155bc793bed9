//! `bin2obj`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Parser, ValueEnum};

use super::common::JobsOption;
use super::paths::OUTPUT_FILE;
use super::{Exit, Tool};
use crate::bundle::{Bundle, INDEX_FILE};
use crate::files::{self, Blob, Bytes, OutputPath, Outputs, Unchanged};
use crate::generate::onnxruntime;
use crate::pack::{self, Arch};

/// The largest page size of either architecture. Loaders align nothing further.
const MAX_ALIGN: usize = 64 << 10;

/// Embeds a bundle's images, or any files, in an ELF object
#[derive(Parser)]
#[command(
    name = "bin2obj",
    after_help = "Examples:\n  bin2obj bundle --compress --out images.o\n  \
                  bin2obj table.bin --out table.o    # defines _binary_table_bin_start, _end and _size"
)]
pub struct Args {
    /// A bundle or all its shards; or else files, which get objcopy's symbol names
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// The object to write
    #[arg(long, short, value_name = "FILE", value_parser = OUTPUT_FILE)]
    out: OutputPath,

    /// The machine that will run the program: x86_64 or aarch64
    #[arg(long, default_value_t = Arch::HOST)]
    arch: Arch,

    /// Start each file or uncompressed image at a multiple of N bytes
    #[arg(long, value_name = "N", default_value_t = pack::DEFAULT_ALIGN, value_parser = parse_align)]
    align: usize,

    /// Compress a bundle's images; the program then links with -lzstd
    #[arg(long)]
    compress: bool,

    /// Which header from gen-header a bundle's object goes with
    #[arg(long, value_enum, default_value_t = Format::C)]
    format: Format,

    /// Leave this folder out of the files' symbol names; of several, the longest that matches
    #[arg(long, value_name = "DIR")]
    strip_prefix: Vec<PathBuf>,

    #[command(flatten)]
    jobs: JobsOption,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// Hidden tables, for the C and Rust launchers
    #[value(alias = "rust")]
    C,
    /// Exported symbols, which ONNX Runtime looks up by name
    Onnxruntime,
}

impl Tool for Args {
    fn run(self, outputs: &mut Outputs) -> Result<()> {
        let Self { arch, align, compress, format, .. } = self;
        let options = pack::Options { arch, align, compress, jobs: self.jobs.jobs };
        let named = match (self.bundle()?, format) {
            (Some(bundle), Format::C) => {
                return outputs.stage_file(&self.out, Unchanged::Keep, |file| {
                    pack::embed_bundle(&bundle, &options, file)
                });
            }
            _ if compress => bail!(Exit::Usage(
                "--compress needs a bundle and its own launchers, which unpack it; drop the flag"
                    .to_owned()
            )),
            (Some(bundle), Format::Onnxruntime) => onnxruntime::images(&bundle)?,
            (None, _) => self.inputs.iter().map(|path| self.named(path)).collect::<Result<_>>()?,
        };
        outputs.stage_file(&self.out, Unchanged::Keep, |file| {
            pack::embed_files(&named, &options, file)
        })
    }
}

impl Args {
    /// `None` if the inputs are plain files.
    fn bundle(&self) -> Result<Option<Bundle>> {
        let (bundles, others): (Vec<_>, Vec<_>) = self.inputs.iter().partition(|p| is_bundle(p));
        let Some(file) = others.first() else { return Bundle::open(&self.inputs).map(Some) };
        // A mistyped bundle is missing, not a file that cannot be mixed or compressed.
        Blob::File(file.into()).size()?;
        match bundles.first() {
            None => Ok(None),
            Some(folder) => bail!(Exit::Usage(format!(
                "{} is taken as a bundle and {} as a plain file; give one kind at a time",
                folder.display(),
                file.display()
            ))),
        }
    }

    fn named(&self, path: &Path) -> Result<(String, Blob)> {
        // The object's layout needs every size beforehand.
        ensure!(
            path.is_file() || !path.exists(),
            "{} is not a regular file; save its content to one",
            path.display()
        );
        let tidy = files::tidy(path);
        let stripped = self.strip_prefix.iter().flat_map(|dir| tidy.strip_prefix(files::tidy(dir)));
        let name = stripped.min_by_key(|name| name.as_os_str().len()).unwrap_or(path);
        Ok((name.display().to_string(), Blob::File(path.to_owned())))
    }
}

/// Makefiles name a bundle by its index.
fn is_bundle(path: &Path) -> bool {
    let ours = |text: Bytes| text.starts_with(b"{\"format\":");
    path.is_dir() || (path.ends_with(INDEX_FILE) && Blob::File(path.into()).read().is_ok_and(ours))
}

fn parse_align(text: &str) -> Result<usize, String> {
    let align = text.parse().ok().filter(|n: &usize| n.is_power_of_two() && *n <= MAX_ALIGN);
    align.ok_or_else(|| format!("use a power of two up to {MAX_ALIGN}"))
}
