//! Reads what a compiled GPU image says about itself, so that launchers can be checked against it.

mod bind;
mod cubin;
mod hsaco;
mod ptx;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use object::LittleEndian;
use serde::{Deserialize, Serialize};

pub use bind::Mismatch;

use crate::model::{CudaFeatures, ImageKind, Requirements, Resources, Target};

type Elf<'a> = object::read::elf::ElfFile64<'a, LittleEndian>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Module {
    pub kind: ImageKind,
    pub target: Target,
    pub entries: Vec<Entry>,
    /// The sizes of `__constant__` and `__device__` variables, by symbol.
    pub variables: BTreeMap<String, u64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    /// The parameters that the launcher passes. Those that the driver adds are left out.
    pub slots: Vec<Slot>,
    pub resources: Resources,
    pub bounds: LaunchBounds,
    /// Threads in a warp.
    pub warp_size: u32,
}

/// The block and cluster sizes that an entry was compiled for.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct LaunchBounds {
    /// The most threads that a block may have.
    pub max_threads: Option<u32>,
    /// The only block size that it accepts.
    pub block: Option<[u32; 3]>,
    /// The most blocks that a cluster may have.
    pub max_cluster_size: Option<u32>,
    /// The only cluster size that it accepts.
    pub cluster: Option<[u32; 3]>,
    /// A launch must have a cluster size, from the image or from an attribute.
    pub requires_cluster: bool,
    /// As in [`crate::model::Launch`].
    pub blocks_are_clusters: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slot {
    pub offset: u32,
    pub size: u32,
    pub class: Class,
}

/// As much of a parameter's type as the image tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Class {
    Unknown,
    Pointer,
    Float,
    IntegerOrPointer,
    NoPointer,
}

/// Reads a cubin, an hsaco or PTX. The error says what is wrong with it, and names no file.
pub fn read(kind: ImageKind, bytes: &[u8]) -> Result<Module> {
    let module = match kind {
        ImageKind::Cubin => cubin::read(bytes),
        ImageKind::Hsaco => hsaco::read(bytes),
        ImageKind::Ptx => ptx::read(bytes),
        ImageKind::So => bail!("a shared object has no parameter table"),
    };
    module.with_context(|| format!("not a valid {} file", kind.extension()))
}

pub fn read_requirements(kind: ImageKind, bytes: &[u8]) -> Result<Requirements> {
    let cuda_driver = match kind {
        ImageKind::Cubin => cubin::read_minimum_driver(bytes)?,
        ImageKind::Ptx => ptx::read_minimum_driver(bytes)?,
        ImageKind::Hsaco => return hsaco::read_target_features(bytes),
        ImageKind::So => 0,
    };
    Ok(Requirements { cuda_driver, ..Requirements::default() })
}

impl Module {
    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.name == name)
    }

    /// Whether the image runs on every device that a variant for `target` is launched on.
    pub fn serves(&self, target: &Target) -> bool {
        let (
            &Target::Cuda { capability: built, features },
            &Target::Cuda { capability: wanted, features: wanted_features },
        ) = (&self.target, target)
        else {
            return self.target == *target;
        };
        match (features, self.kind) {
            (CudaFeatures::Exact, _) => built == wanted && wanted_features == CudaFeatures::Exact,
            (CudaFeatures::Baseline, ImageKind::Ptx) => built <= wanted,
            _ if self.target.is_tegra() || target.is_tegra() => built == wanted,
            _ => built <= wanted && built / 10 == wanted / 10,
        }
    }
}

fn parse_elf(bytes: &[u8], machine: u16) -> Result<Elf<'_>> {
    let elf = Elf::parse(bytes).context("it is damaged, or no 64-bit ELF file")?;
    let found = elf.elf_header().e_machine.get(LittleEndian);
    ensure!(found == machine, "it is for another kind of processor (ELF machine {found})");
    Ok(elf)
}
