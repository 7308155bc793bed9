//! The command line of `compile-kernel`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;

use super::Tool;
use super::common::{CacheOptions, JobsOption, ToolchainOption};
use super::paths::{OUTPUT_DIRECTORY, OUTPUT_FILE};
use crate::cache::Cache;
use crate::compile::{self, Share};
use crate::depfile::MissingPaths;
use crate::files::{self, OutputPath, Outputs};
use crate::manifest::{self, Overrides};
use crate::model::Target;
use crate::process::Helper;
use crate::toolchain::Toolchain;
use crate::{bundle, depfile};

/// Compiles every variant of a manifest's kernels into a bundle. It needs no GPU.
#[derive(Parser)]
#[command(
    name = "compile-kernel",
    after_help = "Example:\n  compile-kernel kernels.yaml --out bundle --target sm_80 --target sm_90a"
)]
pub struct Args {
    #[command(flatten)]
    options: Options,

    /// The bundle's folder
    #[arg(long, value_name = "BUNDLE", value_parser = OUTPUT_DIRECTORY)]
    out: OutputPath,

    /// Compile only part I of N, counting from 0; the other tools take all N bundles together
    #[arg(long, value_name = "I/N", value_parser = parse_share)]
    shard: Option<Share>,

    #[command(flatten)]
    cache: CacheOptions,
}

/// The options that `kiln build` also has.
#[derive(clap::Args)]
#[group(id = "compile")]
pub struct Options {
    /// The YAML file that describes the kernels
    pub manifest: PathBuf,

    /// Compile for these targets, not the manifest's: sm_90a, gfx942, cpu
    #[arg(long = "target", value_name = "T", value_delimiter = ',')]
    targets: Vec<Target>,

    /// Compile only these kernels
    #[arg(long = "kernel", value_name = "K", value_delimiter = ',')]
    kernels: Vec<String>,

    /// Name the library this, not as the manifest does
    #[arg(long, value_name = "N")]
    name: Option<String>,

    /// Keep source lines in the images, for profilers
    #[arg(long)]
    line_info: bool,

    /// Write the files that the build read, as a Make rule for the --sums file or else for index.json
    #[arg(long, value_name = "F", value_parser = OUTPUT_FILE)]
    depfile: Option<OutputPath>,

    /// Make the depfile also notice new files, such as a header that shadows another
    #[arg(long, value_name = "HOW", requires = "depfile")]
    depfile_missing: Option<MissingPaths>,

    #[command(flatten)]
    pub jobs: JobsOption,

    #[command(flatten)]
    pub toolchain: ToolchainOption,
}

impl Options {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            name: self.name.clone(),
            targets: self.targets.clone(),
            kernels: self.kernels.clone(),
            line_info: self.line_info,
        }
    }

    pub fn wants_depfile(&self) -> bool {
        self.depfile.is_some()
    }

    /// Adds `files_read`, which are relative to the manifest, to the inputs, and stages the depfile
    /// if there is one. Its target is the `--sums` file, or else `index_path`.
    pub fn add_dependencies(
        &self,
        index_path: &Path,
        files_read: &BTreeSet<PathBuf>,
        toolchain: &Toolchain,
        cache: &Cache,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let directory = self.manifest.parent().unwrap_or(Path::new(""));
        let paths = files_read.iter().map(|file| directory.join(file));
        outputs.add_inputs(paths.clone());
        let Some(depfile) = &self.depfile else { return Ok(()) };
        let mut inputs: Vec<_> = paths.filter(|file| file.is_file()).collect();
        inputs.extend(self.toolchain.toolchain.clone());
        inputs.extend(cache.inputs.list_large_files());
        inputs.extend(depfile::force_rebuild_if_incomplete(&cache.inputs));
        let base = std::path::absolute(files::folder_of(&self.manifest))?;
        let mut installations = toolchain.list_installations();
        installations.retain(|root| !base.starts_with(root));
        let [probed, missing] = cache.inputs.list_probes(|path| {
            path.starts_with(&base) && !installations.iter().any(|root| path.starts_with(root))
        });
        inputs.extend(
            probed
                .into_iter()
                .filter(|path| path.strip_prefix(&base).is_ok_and(|it| !files_read.contains(it))),
        );
        let target = outputs.get_sums_path().unwrap_or(index_path);
        let text = match self.depfile_missing {
            Some(method) => method.render(target, &inputs, &Vec::from_iter(missing)),
            None => depfile::render(target, &inputs),
        }?;
        outputs.stage_depfile(depfile, text)
    }
}

impl Tool for Args {
    const HELPERS: &[Helper] = &[compile::cfamily::NVRTC];

    fn run(self, outputs: &mut Outputs) -> Result<()> {
        let cache = self.cache.open(outputs)?;
        let plan =
            manifest::load(&self.options.manifest, &self.options.overrides(), &cache.inputs)?;
        let (toolchain, jobs) = (self.options.toolchain.load()?, self.options.jobs.start()?);
        let output =
            compile::compile(&plan, self.shard.unwrap_or(Share::ALL), &toolchain, &cache, &jobs)?;
        let index_path = self.out.path.join(bundle::INDEX_FILE);
        self.options.add_dependencies(
            &index_path,
            &output.files_read,
            &toolchain,
            &cache,
            outputs,
        )?;
        outputs.stage_directory(&self.out, output.bundle.to_directory_content()?);
        Ok(())
    }
}

fn parse_share(text: &str) -> Result<Share, &'static str> {
    let numbers = text
        .split_once('/')
        .and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    let share =
        numbers.filter(|(index, count)| index < count).map(|(index, count)| Share { index, count });
    share.ok_or("write I/N with I from 0 to N - 1, such as 0/4")
}
