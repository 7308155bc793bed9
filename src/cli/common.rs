//! Options that several tools take.

use std::num::NonZero;
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use clap::Args;

use crate::cache::Cache;
use crate::files::Outputs;
use crate::process::Jobs;
use crate::toolchain::Toolchain;

#[derive(Args, Clone, Debug)]
pub struct ToolchainOption {
    /// The file that names the compilers; without one they are detected
    #[arg(long, env = "KILN_TOOLCHAIN", value_name = "FILE")]
    pub toolchain: Option<PathBuf>,
}

impl ToolchainOption {
    pub fn load(&self) -> Result<Toolchain> {
        Toolchain::load(self.toolchain.as_deref())
    }
}

#[derive(Args, Clone, Debug)]
pub struct JobsOption {
    /// How many compilers run at once [default: the number of cores, within Make's -j]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<NonZero<usize>>,
}

impl JobsOption {
    pub fn start(&self) -> Result<Jobs> {
        Jobs::new(self.jobs)
    }
}

#[derive(Args, Clone, Debug)]
pub struct CacheOptions {
    /// Keep results in this folder, and reuse them
    #[arg(long, value_name = "DIR")]
    pub cache: Option<PathBuf>,

    /// The cache's size cap, such as 500M or 20G
    #[arg(long, env = "KILN_CACHE_SIZE", value_name = "SIZE", default_value = "5G", value_parser = parse_size)]
    pub cache_size: u64,
}

impl CacheOptions {
    pub fn open(&self, outputs: &mut Outputs) -> Result<Rc<Cache>> {
        Ok(register_inputs(Cache::open(self.cache.as_deref(), self.cache_size)?, outputs))
    }
}

/// As [`CacheOptions`], for `kiln`, which caches unless told not to.
#[derive(Args, Clone, Debug)]
pub struct DefaultCacheOptions {
    #[command(flatten)]
    options: CacheOptions,

    /// Use no cache [default: --cache ~/.cache/kernelkiln, or under XDG_CACHE_HOME]
    #[arg(long, conflicts_with = "cache")]
    no_cache: bool,
}

impl DefaultCacheOptions {
    pub fn open(&self, outputs: &mut Outputs) -> Result<Rc<Cache>> {
        if self.no_cache || self.options.cache.is_some() {
            return self.options.open(outputs);
        }
        let xdg =
            std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let folder = xdg
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .map(|base| base.join("kernelkiln"));
        // A container often has no writable home, and the user asked for no cache in particular.
        let cache = Cache::open(folder.as_deref(), self.options.cache_size).unwrap_or_default();
        Ok(register_inputs(cache, outputs))
    }
}

/// Keeps `outputs` from replacing any file that the run goes on to read through `cache`.
fn register_inputs(cache: Cache, outputs: &mut Outputs) -> Rc<Cache> {
    let cache = Rc::new(cache);
    let shared = cache.clone();
    outputs.add_input_source(move |filter| shared.inputs.select_paths(filter));
    cache
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    let upper = text.trim().to_uppercase();
    let number = upper.trim_end_matches(['I', 'B']);
    let shift = ['K', 'M', 'G', 'T']
        .iter()
        .position(|unit| number.ends_with(*unit))
        .map_or(0, |unit| 10 * (unit + 1));
    let count = number.trim_end_matches(['K', 'M', 'G', 'T']).trim().parse::<u64>().ok();
    count
        .and_then(|count| count.checked_mul(1 << shift))
        .ok_or_else(|| "write a size such as 500M or 20G".to_owned())
}
