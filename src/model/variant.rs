//! One compiled form of a function: when it fits a call, and how to launch it.

use serde::{Deserialize, Serialize};

use super::{Expr, Function, Scalar, Target, Values};
use crate::digest::Digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Variant {
    /// Unique in its function and stable across edits, such as `sm_90a BLOCK=256 num_warps=4 aligned`.
    pub label: String,
    /// Its position among all the function's variants, by which shards merge.
    pub order: usize,
    pub target: Target,
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub constants: Values,
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub options: Values,
    /// Arguments that must equal these values: `null`, booleans and integers.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub specialized: Values,
    /// Pointers and integers that must be multiples of 16.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aligned: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Expr>,
    /// Programs along each axis. Each is one cluster of blocks.
    pub grid: [Expr; 3],
    pub block: [Expr; 3],
    /// Dynamic shared memory, in bytes.
    pub shared: Expr,
    #[serde(default, skip_serializing_if = "is_default")]
    pub launch: Launch,
    pub image: Image,
    /// The symbol to launch in the image.
    pub entry: String,
    /// The entry's true parameters, hidden ones included.
    pub params: Vec<Param>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Resources,
}

impl Variant {
    /// Its expressions, each with the manifest key that it comes from.
    pub fn expressions(&self) -> impl Iterator<Item = (&str, &Expr)> {
        let computed = self.params.iter().filter_map(|param| match &param.source {
            ParamSource::Computed { value, .. } => Some(("args", value)),
            _ => None,
        });
        let lists = [
            ("when", self.when.as_slice()),
            ("grid", &self.grid),
            ("block", &self.block),
            ("shared", std::slice::from_ref(&self.shared)),
        ];
        let own = lists.into_iter().flat_map(|(key, list)| list.iter().map(move |it| (key, it)));
        own.chain(computed)
    }
}

/// A planned variant that cannot launch on its target, and so is not in the bundle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DroppedVariant {
    pub function: String,
    pub label: String,
    pub target: Target,
    pub reason: String,
}

impl DroppedVariant {
    /// An error message, if its function has no other variant for its target.
    pub fn check_replaced(&self, functions: &[Function]) -> Result<(), String> {
        let Self { function: name, label, target, reason } = self;
        let function = functions.iter().find(|function| function.name == *name);
        if function.is_some_and(|it| it.variants.iter().any(|variant| variant.target == *target)) {
            return Ok(());
        }
        Err(format!("`{name}` has no variant that can launch on {target}; [{label}]: {reason}"))
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    pub sha256: Digest,
    pub kind: ImageKind,
    pub size: u64,
    /// Empty in a bundle from 0.1.0, where the driver alone rejects an image.
    #[serde(default, skip_serializing_if = "is_default")]
    pub requires: Requirements,
}

/// What loading an image requires, besides a device of its architecture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Requirements {
    /// The minimum result of `cuDriverGetVersion`, such as 12040 for CUDA 12.4.
    #[serde(skip_serializing_if = "is_default")]
    pub cuda_driver: u32,
    /// The settings of AMD's target features. `None` runs under both.
    #[serde(skip_serializing_if = "is_default")]
    pub xnack: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub sramecc: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ImageKind {
    Cubin,
    /// The driver compiles it, for its target or any later device.
    Ptx,
    Hsaco,
    /// A shared object for the CPU. Its entry runs the programs `begin..end`, x fastest:
    /// `void entry(void* const* params, const uint32_t grid[3], uint64_t begin, uint64_t end)`.
    So,
}

impl ImageKind {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Cubin => "cubin",
            Self::Ptx => "ptx",
            Self::Hsaco => "hsaco",
            Self::So => "so",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Param {
    pub source: ParamSource,
    /// In the packed parameter buffer.
    pub offset: u32,
    pub size: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ParamSource {
    /// An argument, given or computed, in its own type. Narrow floats are narrowed from `float`.
    Arg(String),
    /// An integer that the launcher computes, such as a memref's stride. It must fit the type.
    Computed {
        #[serde(rename = "type")]
        ty: Scalar,
        value: Expr,
    },
    TensorMap(TensorMap),
    /// A pointer to this much device memory for each block of the launch.
    Scratch {
        bytes_per_block: u64,
        align: u32,
    },
    /// Zero bytes, such as a hidden scratch pointer that the kernel never uses.
    Zero,
}

/// A 128-byte `CUtensorMap` over a pointer argument's `shape` and `strides`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TensorMap {
    pub arg: String,
    /// A `CUtensorMapDataType`.
    pub data_type: u32,
    /// A `CUtensorMapSwizzle`.
    pub swizzle: u32,
    /// The box that one copy moves, outermost axis first.
    pub block: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    /// Blocks in each program; the grid is multiplied by it.
    pub cluster: [u32; 3],
    pub cooperative: bool,
    /// Programmatic dependent launch.
    pub dependent: bool,
    /// The entry has `__block_size__`: the driver takes its block and cluster sizes from the image,
    /// and a grid that counts clusters.
    #[serde(skip_serializing_if = "is_default")]
    pub blocks_are_clusters: bool,
}

impl Default for Launch {
    fn default() -> Self {
        Self { cluster: [1; 3], cooperative: false, dependent: false, blocks_are_clusters: false }
    }
}

/// What the binary says that it uses. Zero where it does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Resources {
    pub registers: u32,
    /// Bytes of local memory for each thread: spills and stack.
    pub spilled: u32,
    pub static_shared: u32,
    /// Columns of tensor memory.
    #[serde(skip_serializing_if = "is_default")]
    pub tensor_memory: u32,
}
