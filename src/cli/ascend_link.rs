//! `ascend-link`.

use std::ffi::c_int;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{BoolishValueParser, OsStringValueParser, TypedValueParser};
use clap::{ArgAction, Parser, ValueEnum, value_parser};

use super::common::{CacheOptions, JobsOption, ToolchainOption};
use super::paths::{OUTPUT_DIRECTORY, OUTPUT_FILE};
use super::{Exit, Tool};
use crate::ascend::sources::{self, Side, Unit};
use crate::ascend::{self, Flags, Initializer, Language, Probe, Request, Soc, Tiling};
use crate::depfile;
use crate::files::{
    self, Blob, DirectoryContent, OutputPath, Outputs, OwnedFiles, Tree, Unchanged,
};
use crate::process::Helper;

const MAX_TILING_SIZE: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Stage {
    /// Link the host code alone
    Host,
    /// Link the device code alone
    Device,
    /// Link both, with a constant tiling if the host code says that the shape is static
    All,
}

/// Compiles and links the host and device code of an Ascend kernel
#[derive(Parser)]
#[command(
    name = "ascend-link",
    after_help = "Example:\n  ascend-link --host host/add_tiling_func.cpp --device device/add_op_kernel.cpp \\\n    \
                  --soc-version Ascend910B1 --aiv-num 48 --ub-size 196608 --out libadd.so"
)]
pub struct Args {
    /// Host sources, in the order to link them
    #[arg(long, aliases = ["host-files", "host_files"], value_name = "FILE", num_args = 1..)]
    host: Vec<PathBuf>,

    /// The kernel's source
    #[arg(long, aliases = ["device-files", "device_files"], value_name = "FILE")]
    device: Option<PathBuf>,

    /// The shared library to write
    #[arg(long, short, aliases = ["output-file", "output_file"], value_name = "FILE", value_parser = OUTPUT_FILE)]
    out: OutputPath,

    /// The chip, such as Ascend910B4, Ascend910_9391 or Ascend950PR_9599
    #[arg(long, alias = "soc_version", value_name = "NAME", default_value = "Ascend910B")]
    soc_version: Soc,

    /// What to build
    #[arg(long, value_enum, default_value = "all")]
    stage: Stage,

    /// An autofuse work folder, whose host/ and device/ give the sources not named; it is only read
    #[arg(long, aliases = ["output-path", "output_path"], value_name = "DIR", value_parser = path_or_empty())]
    work_dir: Option<PathBuf>,

    /// The graph whose files to take from the work folder
    #[arg(long, alias = "graph_name", value_name = "NAME", default_value = "autofuse")]
    graph_name: String,

    /// Use this as autofuse_tiling_data.h [default: the one beside each source]
    #[arg(long, value_name = "FILE")]
    tiling_header: Option<PathBuf>,

    /// With --stage device: compile in this tiling, such as 'AutofuseTilingData{.block_dim = 8}'
    #[arg(long, alias = "tiling_repr", value_name = "TEXT")]
    tiling_repr: Option<String>,

    /// Likewise, from a file
    #[arg(long, value_name = "FILE", conflicts_with = "tiling_repr")]
    tiling_repr_file: Option<PathBuf>,

    /// Skip the static-shape probe, so that the tiling comes with each launch
    #[arg(
        long, alias = "force_unknown", value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1,
        default_value_t = false, default_missing_value = "true", value_parser = BoolishValueParser::new(),
        hide_possible_values = true
    )]
    force_unknown: bool,

    /// For a static shape: a tuned tiling for the host code to read
    #[arg(long, alias = "config_file", value_name = "FILE", value_parser = path_or_empty())]
    config_file: Option<PathBuf>,

    /// For a static shape: how many vector cores the chip has
    #[arg(long, alias = "aiv_num", value_name = "N", value_parser = value_parser!(c_int).range(1..))]
    aiv_num: Option<c_int>,

    /// For a static shape: the size of the chip's unified buffer
    #[arg(long, alias = "ub_size", value_name = "BYTES", value_parser = value_parser!(c_int).range(1..))]
    ub_size: Option<c_int>,

    /// Stop the probe after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = value_parser!(u64).range(1..))]
    probe_timeout: u64,

    /// Flags for the host compile, split at white space
    #[arg(long, alias = "compile_options", value_name = "FLAGS", allow_hyphen_values = true)]
    compile_options: Vec<String>,

    /// Flags for the device compile, likewise
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    device_options: Vec<String>,

    /// The language of the host sources
    #[arg(long, value_enum, value_name = "NAME", default_value = "asc")]
    host_language: Language,

    /// Search this folder for headers, before CANN's
    #[arg(long, short = 'I', value_name = "DIR")]
    include: Vec<PathBuf>,

    /// Link host code with this library, such as graph_base
    #[arg(long, short, value_name = "NAME")]
    library: Vec<String>,

    /// Search this folder for libraries, before CANN's
    #[arg(long, short = 'L', value_name = "DIR")]
    library_dir: Vec<PathBuf>,

    /// Also write the sources as they were compiled, and their objects, to this folder
    #[arg(long, value_name = "DIR", value_parser = OUTPUT_DIRECTORY)]
    keep: Option<OutputPath>,

    /// Write the files that the build read, as a Make rule for the --sums file or else for --out
    #[arg(long, value_name = "FILE", value_parser = OUTPUT_FILE)]
    depfile: Option<OutputPath>,

    #[command(flatten)]
    toolchain: ToolchainOption,

    #[command(flatten)]
    jobs: JobsOption,

    #[command(flatten)]
    cache: CacheOptions,
}

/// Autofuse's callers pass an empty path to mean none.
fn path_or_empty() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

fn given(path: Option<&PathBuf>) -> Option<&PathBuf> {
    path.filter(|path| !path.as_os_str().is_empty())
}

fn usage(message: &str) -> anyhow::Error {
    Exit::Usage(message.to_owned()).into()
}

impl Tool for Args {
    const HELPERS: &[Helper] = &[ascend::PROBE];

    fn run(self, outputs: &mut Outputs) -> Result<()> {
        let (tiling, flags) = (self.tiling()?, self.flags()?);
        let request = Request { host: self.host()?, device: self.device()?, tiling, flags };
        let (toolchain, cache) = (self.toolchain.load()?, self.cache.open(outputs)?);
        let built = ascend::build(request, &toolchain, &cache, &self.jobs.start()?)?;

        let named = [&self.tiling_repr_file, &self.config_file, &self.toolchain.toolchain];
        let named = named.into_iter().filter_map(|path| given(path.as_ref()).cloned());
        let mut inputs: Vec<PathBuf> = built.inputs.into_iter().chain(named).collect();
        if let Some(directory) = &self.keep {
            outputs.stage_unlisted_directory(directory, to_directory_content(built.work)?);
        }
        if let Some(output) = &self.depfile {
            inputs.extend(depfile::force_rebuild_if_incomplete(&cache.inputs));
            let text = depfile::render(outputs.get_sums_path().unwrap_or(&self.out.path), &inputs)?;
            outputs.stage_depfile(output, text)?;
        }
        outputs.add_inputs(inputs);
        outputs.stage_file(&self.out, Unchanged::Keep, |file| Ok(file.write_all(&built.library)?))
    }
}

impl Args {
    fn read(&self, side: Side, source: &Path) -> Result<Unit> {
        Unit::read(side, source, self.tiling_header.as_deref())
    }

    fn host(&self) -> Result<Vec<Unit>> {
        let graph = sources::file_stem(&self.graph_name);
        let paths = match given(self.work_dir.as_ref()) {
            _ if self.stage == Stage::Device => Vec::new(),
            _ if !self.host.is_empty() => self.host.clone(),
            Some(folder) => sources::host_sources_in(folder, &graph),
            None => bail!(usage("no host source; give --host, --work-dir or --stage device")),
        };
        let units = paths.iter().map(|path| self.read(Side::Host, path)?.split(&graph));
        Ok(units.collect::<Result<Vec<_>>>()?.concat())
    }

    fn device(&self) -> Result<Option<Unit>> {
        let graph = sources::file_stem(&self.graph_name);
        let path = match (&self.device, given(self.work_dir.as_ref())) {
            _ if self.stage == Stage::Host => return Ok(None),
            (Some(path), _) => path.clone(),
            (None, Some(folder)) => sources::device_source_in(folder, &graph),
            (None, None) => {
                bail!(usage("no device source; give --device, --work-dir or --stage host"))
            }
        };
        self.read(Side::Device, &path).map(Some)
    }

    fn tiling(&self) -> Result<Tiling> {
        let from_file =
            self.tiling_repr_file.as_ref().map(|path| files::read_text(path, MAX_TILING_SIZE));
        if let Some(text) = from_file.transpose()?.or(self.tiling_repr.clone()) {
            ensure!(self.stage == Stage::Device, usage("--tiling-repr needs --stage device"));
            let place = self.tiling_repr_file.as_deref().unwrap_or("--tiling-repr".as_ref());
            return Ok(Tiling::Given(
                Initializer::parse(&text).with_context(|| place.display().to_string())?,
            ));
        }
        let config_file = given(self.config_file.as_ref()).cloned();
        // The host code may take a file that it cannot read for no file at all.
        config_file.clone().map(|path| Blob::File(path).read()).transpose()?;
        if self.stage != Stage::All || self.force_unknown {
            return Ok(Tiling::FromEachLaunch);
        }
        let Self { aiv_num, ub_size, .. } = *self;
        let time_limit = Duration::from_secs(self.probe_timeout);
        Ok(Tiling::Probed(Probe { config_file, aiv_num, ub_size, time_limit }))
    }

    fn flags(&self) -> Result<Flags> {
        for folder in self.include.iter().chain(&self.library_dir) {
            ensure!(folder.is_dir(), "{} is not a folder; correct the path", folder.display());
        }
        Ok(Flags {
            soc: self.soc_version,
            host_language: self.host_language,
            host_options: self.compile_options.join(" "),
            device_options: self.device_options.join(" "),
            includes: self.include.clone(),
            libraries: self.library.clone(),
            library_folders: self.library_dir.clone(),
        })
    }
}

/// The files for `--keep`, with their record. A file that was edited since is the user's.
fn to_directory_content(mut tree: Tree) -> Result<DirectoryContent> {
    const RECORD_FILE: &str = "ascend-link.sha256";
    let format_line = |(name, _)| Ok(files::sums::line(name, tree.get_digest(name)?));
    let record = tree.iter().map(format_line).collect::<Result<String>>()?;
    tree.add(RECORD_FILE, record);
    let find_owned_files = Box::new(|directory: &Path| {
        let Ok(mut listed) = files::sums::read(&directory.join(RECORD_FILE)) else {
            return OwnedFiles::new();
        };
        listed.retain(|(name, digest)| {
            (name.starts_with("host/") || name.starts_with("device/"))
                && Blob::File(directory.join(name)).digest().ok() == Some(*digest)
        });
        let names = listed.into_iter().map(|(name, _)| name).chain([RECORD_FILE.to_owned()]);
        names.map(|name| (name, None)).collect()
    });
    Ok(DirectoryContent { tree, scope: "ascend".to_owned(), find_owned_files })
}
